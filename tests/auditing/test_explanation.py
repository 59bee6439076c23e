import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from tiny_backbone import save_tiny_backbone

from helpers import body, edit, photos_of
from jaguar_utils import lab
from jaguar_utils.curation.opening import open_pair
from jaguar_utils.present.explanation_plot import ON_ANIMAL, draw_explanation
from jaguar_utils.study.loading import study_from_data

MODEL = """
def coat(frames):
    return frames[:, 130:320:8, 130:320:8].reshape(len(frames), -1) - 128.0

def scene(frames):
    return frames[:, :90:8, ::8].reshape(len(frames), -1) - 128.0
"""


def share(printed):
    [percent] = re.findall(r"(\d+)% from the animal", printed)
    return int(percent)


@pytest.mark.slow
@pytest.mark.parametrize(("reader", "percent"), [("coat", 100), ("scene", 0)])
def test_the_command_says_what_a_planted_reader_reads(jaguar, manifest, tmp_path, reader, percent):
    (tmp_path / "model.py").write_text(MODEL)
    words = "--model", f"{tmp_path}/model.py:{reader}", "--out", tmp_path / "new/why.png", "--cells", 3
    status, printed = jaguar("explain", manifest, "0-0-0.png", "0-0-1", *words)
    assert (status, share(printed)) == (0, percent)
    assert Image.open(tmp_path / "new/why.png").width > 1000


@pytest.mark.slow
def test_the_simulator_s_planted_readers_are_explained():
    photos = lab.open_photos(lab.load_study("demo", photos_per_animal=2))
    coat, scene = (
        [lab.explain(lab.planted_models()[name], photos, first, first + 1) for first in range(0, 12, 2)]
        for name in ("coat reader", "scene reader")
    )
    shares = [pair.from_animal for pair in coat if pair.score]  # it gives no score where it finds no torso
    assert len(shares) >= 3
    assert min(shares) >= 0.9
    assert all(pair.from_animal <= 0.1 for pair in scene)


@pytest.mark.parametrize("name", ["sift", "shortlist:thumbnail+sift"])
def test_a_matcher_s_points_add_up_to_its_score_and_lie_where_the_photos_agree(manifest, name):
    for file in manifest.parent.glob("*.png"):
        Image.open(file).resize((288, 192), Image.Resampling.NEAREST).save(file)
    photos = photos_of(edit(manifest, lambda table: table.iloc[[0, 1, 4, 8]]), models=name)
    (model,) = lab.load_models(photos.study)
    features = model.embed(lab.Pictures(photos, lab.variants(photos.study)["full"]))
    scores = np.asarray(model.score(features, features))
    burst, other_day, backwards = (lab.explain(model, photos, *pair) for pair in ((0, 1), (0, 2), (2, 0)))
    assert (burst.score, other_day.score) == pytest.approx((scores[0, 1], scores[0, 2]), rel=1e-5)
    assert other_day.from_animal > 0.95 > burst.from_animal  # a burst shares its scene too
    assert backwards.points[:, [2, 3, 0, 1, 4]] == pytest.approx(other_day.points)
    assert len(lab.explanation_plot(burst).axes) == 2


def test_a_function_that_cannot_take_a_batch_of_one_is_explained(manifest):
    def embed(frames):
        vectors = (frames[:, 2:3, :, 0] - 128.0).squeeze()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    assert (
        lab.explain(embed, photos_of(edit(manifest, lambda table: table.iloc[[0, 1, 8]])), 0, 1, cells=2).from_animal
        == 0
    )


@pytest.mark.slow
def test_a_network_and_a_trained_model_are_explained(jaguar, manifest, tmp_path):
    net = save_tiny_backbone(tmp_path / "net")
    assert (
        jaguar("train", manifest, "--backbone", net, "--tune", "head", "--epochs", 1, "--out", tmp_path / "mine")[0]
        == 0
    )
    for model in (net, tmp_path / "mine"):  # the second figure replaces the first
        status, printed = jaguar("explain", manifest, "0-0-0", "0-0-1", "--model", model, "--out", tmp_path / "why.png")
        assert status == 0 and 0 < share(printed) < 100


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "0-0-0.png 3-3-l.png --model thumbnail",
            "'3-3-l.png' fits no photo. Write its path as the manifest does, such as 3-3-",
        ),
        ("0-0-0.png 0-0-0 --model thumbnail", "are the same photo"),
        ("0-0-0.png 0-0-1.png --model thumbnial", "thumbnail"),
        ("0-0-0.png 0-0-1.png --model thumbnail,sift", "one at a time"),
        ("0-0-0.png 0-0-1.png --model thumbnail --out why.jpg", "ends in .png"),
        ("0-0-0.png 0-0-1.png --model thumbnail --out 0-0-0.png", "would be lost"),
    ],
)
def test_a_mistake_is_named_and_no_photo_is_overwritten(jaguar, manifest, monkeypatch, words, message):
    monkeypatch.chdir(manifest.parent)
    before = {file: file.read_bytes() for file in manifest.parent.iterdir()}
    status, printed = jaguar("explain", ".", *shlex.split(words))
    assert (status, message in printed) == (2, True), printed
    assert {file: file.read_bytes() for file in manifest.parent.iterdir()} == before


def test_a_pair_is_framed_as_in_an_audit_whatever_its_split_and_the_other_photos_faults(manifest):
    for file in manifest.parent.glob("?-*.png"):
        pixels = np.array(Image.open(file))
        pixels[-8:], pixels[-6:-3, 4:40:3] = 0, 255
        Image.fromarray(pixels).save(file)
    audited = photos_of(manifest)
    edit(manifest, lambda table: table.assign(split=np.where(table["identity"] < "cat2", "train", "test")))
    manifest.with_name("1-0-0.png").write_bytes(b"broken")
    pair = open_pair(study_from_data(manifest), "3-0-0", "0-0-0")
    assert len(pair.frame(0).mask) < len(body())
    assert [source.key for source in pair.sources] == [audited.sources[row].key for row in (24, 0)]


def test_a_point_at_the_mask_s_edge_is_drawn_as_it_is_counted(manifest):
    photos = photos_of(manifest, models="sift")
    y, x = np.argwhere(photos.frame(0).mask)[0] - 0.3
    points = np.array([[x, y, x, y, 1.0]])
    matcher = replace(lab.load_models(photos.study)[0], matched_points=lambda first, second: points)
    explanation = lab.explain(matcher, photos, 0, 1)
    assert explanation.from_animal == 1
    assert (draw_explanation(explanation) == ON_ANIMAL).all(axis=2).any()
