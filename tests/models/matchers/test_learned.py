"""ALIKED, LightGlue and LoFTR through kornia's classes, with random weights in the published files' form."""

import re
import shutil

import cv2
import numpy as np
import pytest
import torch

from jaguar_utils.models.base import Features
from jaguar_utils.models.matchers.learned import ALIKED_WEIGHTS, KEYPOINTS, LOFTR_WEIGHTS, loftr_input
from jaguar_utils.models.registry import MODELS
from jaguar_utils.runtime import hub, store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import study_from_data

kornia = pytest.importorskip("kornia")
FILES = {"aliked": "aliked-n16.pth", "aliked-mnn": "aliked-n16.pth", "loftr": "loftr_outdoor.ckpt"}


def grain(seed):
    return cv2.GaussianBlur(np.random.default_rng(seed).integers(0, 256, (64, 96, 3), dtype=np.uint8), (0, 0), 0.7)


def tensor(picture):
    return kornia.image.image_to_tensor(picture, keepdim=False).float() / 255


def settled(network, picture):
    """With its batch norms fitted to one picture, a random network gives each patch a descriptor of its own."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        network.train()(tensor(picture))
    return network


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    sparse = settled(kornia.feature.ALIKED(), grain(9)).state_dict()
    sparse["desc_head.agg_weights"] -= 0.5  # all positive, they would point every descriptor the same way
    # The coarse layers see all of so small a picture, and would make a descriptor depend on the framing.
    torch.save(sparse | {f"conv{n}.weight": 0 * sparse[f"conv{n}.weight"] for n in (3, 4)}, folder / FILES["aliked"])

    # Layers that change little and a sharp last projection make LightGlue match descriptors that are alike.
    glue = {}
    for name, values in kornia.feature.LightGlue(None, input_dim=128).named_parameters():
        values = values.detach() * (0.001 if re.search(r"ffn\.3|_proj\.bias", name) else 1)
        if re.search(r"(input|final)_proj\.weight", name):
            values = torch.eye(*values.shape) * (60 if "final" in name else 1)
        older_name = re.sub(r"transformers\.(\d+)\.(\w+)", r"\2.\1", name)
        glue[older_name] = values + 5 * ("matchability.bias" in name)
    torch.save(glue, folder / "aliked_lightglue.pth")

    dense = kornia.feature.LoFTR(None)
    settled(dense.backbone, grain(9)[..., 0])
    torch.save({"state_dict": {f"matcher.{k}": v for k, v in dense.state_dict().items()}}, folder / FILES["loftr"])
    return folder


def study(name, folder=None):
    return study_from_data("unread.csv", device="cpu", checkpoints={name: folder} if folder else {})


def load(name, folder=None):
    return MODELS[name].load(name, study(name, folder))


def scores(model, query, *gallery):
    first, rest = (Features([*map(store.digest, p)], model.extract(list(p))) for p in ([query], gallery))
    return model.score(first, rest)[0]


@pytest.mark.parametrize("name", FILES)
def test_a_moved_pattern_matches_and_another_or_a_blank_does_not(name, folder):
    model, blank = load(name, folder), 0 * grain(0)
    own, moved, other, nothing = scores(model, grain(0), grain(0), grain(0)[:, 32:].copy(), grain(1), blank)
    assert own > moved > other >= nothing == 0
    assert scores(model, blank, blank) == 0
    assert (model.kind, model.unit) == ("supplied", "matches")


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_the_matched_points_add_up_to_the_score_and_follow_a_shift(name, folder):
    model, pair = load(name, folder), sorted([grain(0), grain(0)[:, 32:].copy()], key=store.digest)
    points = model.matched_points(*pair)
    assert points[:, 4].sum() == scores(model, *pair)
    shift = np.median(points[:, :2] - points[:, 2:4], axis=0)
    assert shift == pytest.approx([pair[0].shape[1] - pair[1].shape[1], 0], abs=1)


@pytest.mark.slow
def test_mutual_nearest_neighbours_are_those_of_kornia(folder):
    model, pair = load("aliked-mnn", folder), [grain(0), grain(0) // 2 + grain(1) // 6]
    distances, _ = kornia.feature.match_mnn(*(torch.tensor(points[:, 4:]) for points in model.extract(pair)))
    assert scores(model, *pair) == (1 - distances**2 / 2 >= 0.75).sum() > 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", FILES)
def test_cuda_finds_the_cpu_s_matches(name, folder, tmp_path, monkeypatch):
    pictures = grain(0), grain(0), grain(0)[:, 32:].copy()
    exact = scores(load(name, folder), *pictures)
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path))
    on_gpu = MODELS[name].load(name, study(name, folder).replace(device="cuda"))
    assert scores(on_gpu, *pictures) == pytest.approx(exact, rel=0.1, abs=2)


@pytest.mark.slow
def test_counts_are_those_of_kornias_own_pretrained_classes(folder, monkeypatch):
    def from_folder(urls, **_):
        source, file = urls[0].removeprefix("https://huggingface.co/").split("/resolve/main/")
        assert {**ALIKED_WEIGHTS.files, **LOFTR_WEIGHTS.files}[source] == file
        return torch.load(folder / file, weights_only=True)

    for module in ("aliked.aliked", "lightglue", "loftr.loftr"):
        monkeypatch.setattr(f"kornia.feature.{module}.load_state_dict_from_url", from_folder)
    pair = sorted([grain(0), grain(0) // 2 + grain(1) // 6], key=store.digest)
    detect = kornia.feature.ALIKED.from_pretrained("aliked-n16", KEYPOINTS)
    with torch.no_grad():
        found = [detect(tensor(picture))[0] for picture in pair]
        given = {
            f"image{n}": {
                "keypoints": points.keypoints[None],
                "descriptors": points.descriptors[None],
                "image_size": torch.tensor([[96, 64]]),
            }
            for n, points in enumerate(found)
        }
        sparse = kornia.feature.LightGlue("aliked", width_confidence=-1)(given)["scores"][0]
        greys = {f"image{n}": tensor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)) for n, picture in enumerate(pair)}
        dense = kornia.feature.LoFTR("outdoor")(greys)["confidence"]
    for name, confidence in (("aliked", sparse), ("loftr", dense)):
        model = load(name, folder)
        assert scores(model, *pair) == scores(model, *pair[::-1]) == int((confidence > 0.5).sum()) > 0


@pytest.mark.parametrize(("shape", "prepared"), [((61, 99), (64, 96)), ((2, 50), (8, 48)), ((1024, 4096), (256, 1024))])
def test_loftr_takes_whole_cells_and_keeps_the_aspect(shape, prepared):
    assert loftr_input(np.zeros((*shape, 3), np.uint8)).shape == prepared


def test_the_key_follows_the_weights_and_not_their_place(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert load("aliked", copy).key == load("aliked", folder).key
    with (copy / "aliked_lightglue.pth").open("ab") as file:
        file.write(b"0")
    assert load("aliked", copy).key != load("aliked", folder).key


class NotWeights:
    def __init__(self, trace):
        self.trace = trace

    def __reduce__(self):
        return self.trace.touch, ()


@pytest.mark.parametrize("fault", ["short", "nan", "code"])
def test_unsound_weights_are_refused(fault, folder, tmp_path):
    state = torch.load(folder / FILES["aliked"])
    first = next(iter(state))
    changed = {"nan": {first: state[first] * np.nan}, "code": {first: NotWeights(tmp_path / "ran")}, "short": {}}
    torch.save({k: v for k, v in state.items() if k != first} | changed[fault], tmp_path / FILES["aliked"])
    shutil.copy(folder / "aliked_lightglue.pth", tmp_path)
    with pytest.raises(UserError, match=r"aliked-n16\.pth .*Download it again"):
        load("aliked", tmp_path).extract([grain(0)])
    assert not (tmp_path / "ran").exists()


def test_what_is_missing_is_named_and_nothing_is_fetched(folder, tmp_path, fake_hub):
    missing = MODELS["aliked"].missing
    assert missing("aliked", study("aliked", folder)) == []
    shutil.copy(folder / FILES["aliked"], tmp_path)
    (fault,) = missing("aliked", study("aliked", tmp_path))
    assert (fault.kind, fault.values["absent"]) == ("checkpoint_incomplete", ["aliked_lightglue.pth"])
    with pytest.raises(UserError, match="kornia/loftr"):
        load("loftr")
    assert not fake_hub.downloads


def test_downloaded_weights_are_pretrained(folder, monkeypatch):
    monkeypatch.setattr(hub.Repository, "cached", lambda self: folder)
    assert (load("loftr").kind, load("loftr").key) == ("pretrained", load("loftr", folder).key)
