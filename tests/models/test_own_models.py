"""A user's own model, in each of the ways that it can be written."""

import errno
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

from helpers import edit, photos_of, write_photos
from jaguar_utils import audit, lab
from jaguar_utils.auditing.audit import run_audit
from jaguar_utils.models.exported import REPEATS
from jaguar_utils.runtime.errors import FREE_MEMORY
from jaguar_utils.runtime.model_names import short_names, split_label

NETWORK = """
import numpy as np, timm, torch
from PIL import Image
from sizes import SIZE

net = timm.create_model("test_resnet", num_classes=7).eval()
net.load_state_dict(torch.load(__file__.replace("model.py", "best.pth")))
net.reset_classifier(0)

def embed(frames):
    pixels = np.stack([Image.fromarray(frame).resize((SIZE, SIZE), Image.BICUBIC) for frame in frames]) / 127.5 - 1
    with torch.no_grad():
        return net(torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write_photos(tmp_path / "photos", animals=3, encounters=2)
    (tmp_path / "study.yml").write_text("data: photos\nresamples: 100\nframe_size: 96")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def embed_export(function, folder="export"):
    listed = pd.read_csv(f"{folder}/pictures.csv")["path"]
    assert [f"pictures/{file.name}" for file in sorted(Path(folder, "pictures").iterdir())] == listed.tolist()
    vectors = np.asarray(function(np.stack([Image.open(f"{folder}/{path}") for path in listed])))
    np.save(f"{folder}/mine.npy", vectors)
    return vectors


def colours(frames):
    return frames[:, 4::8, 4::8].reshape(len(frames), -1) - 128.0


@pytest.mark.slow
def test_one_set_of_weights_gives_one_table_in_every_form(jaguar, folder):
    torch.manual_seed(0)
    (folder / "mine").mkdir()
    weights = timm.create_model("test_resnet", num_classes=7, zero_init_last=False).state_dict()
    torch.save(weights, "mine/best.pth")
    torch.save({"state_dict": {f"model.{key}": value for key, value in weights.items()}}, "mine/epoch=1.ckpt")
    Path("mine/model.py").write_text(NETWORK)
    Path("mine/sizes.py").write_text("SIZE = 96")
    assert jaguar("export", "study.yml", "--out", "export", "--controls")[0] == 0
    (function,) = lab.load_models(lab.load_study("study.yml", models="mine/model.py:embed"))
    embed_export(lambda frames: function.extract(list(frames)))
    Path("mine/study.yml").write_text(
        "extends: ../study.yml\n"
        "models: ['pth=best.pth:test_resnet:size=96', 'ckpt = epoch=1.ckpt:test_resnet:size=96', "
        "'function=model.py:embed', 'module=model.py:net:size=96', npy=../export/mine.npy]"
    )
    table = audit("study.yml", lab.load_study("mine/study.yml").models, controls=True).set_index("model")
    assert table.index.unique().tolist() == ["pth", "ckpt", "function", "module", "npy"]
    numbers = table.select_dtypes(float).drop(columns="batch_effect")
    for name in table.index.unique():
        pd.testing.assert_frame_equal(*(numbers.loc[n].reset_index(drop=True) for n in (name, "pth")), atol=1e-3)


@pytest.mark.slow
def test_the_command_that_export_prints_audits_its_vectors_like_the_function(jaguar, folder):
    printed = jaguar("export", "study.yml", "--out", "export", "--banner-top", "5%", "--side", "left")[1]
    assert embed_export(colours).shape[0] == 8 * 6 + 3 * 12 + REPEATS
    command = next(line for line in printed.splitlines() if line.startswith("  jaguar audit"))
    assert jaguar(*shlex.split(command)[1:])[0] == 0
    expected = run_audit(lab.load_study("study.yml", banner_top="5%"), False, {"mine": colours}, "left").table
    assert pd.read_csv("audit/diagnostics.csv")["bg_fg"].tolist() == pytest.approx(expected["bg_fg"].tolist(), abs=1e-5)


@pytest.mark.slow
def test_vectors_that_do_not_belong_to_these_pictures_are_refused(jaguar, folder):
    jaguar("export", "study.yml", "--out", "export")
    vectors, name = embed_export(colours), "export/mine.npy"
    assert "is not empty" in jaguar("export", "study.yml", "--out", "export")[1]
    for arguments, message in (
        ({"inpainter": "telea"}, "telea here and patches there"),
        ({"controls": True}, "--controls"),
    ):
        with pytest.raises(ValueError, match=message):
            audit("study.yml", name, **arguments)
    for wrong, message in (
        (vectors[1:], "has 148 rows"),
        (vectors.ravel(), r"\(148, d\)"),
        (vectors * np.nan, "NaN"),
        (np.random.default_rng(0).permutation(vectors), "do not belong"),
        (vectors[::-1], "do not belong"),
        (np.roll(vectors, 1, axis=0), "do not belong"),
    ):
        np.save(name, wrong)
        with pytest.raises(ValueError, match=message):
            audit("study.yml", name)
    np.save(name, vectors * np.random.default_rng(0).normal(1, 0.004, vectors.shape))  # as half precision rounds
    photos = photos_of("photos", frame_size=96)
    for model in lab.load_models(photos.study.replace(models=[name, f"shortlist:{name}+sift", "thumbnail"])):
        assert model.can_embed(lab.Pictures(photos, lab.variants(photos.study)["mirror"]))
        assert model.can_embed(lab.mosaics(photos)) == (model.name == "thumbnail")
    Image.open("photos/0-0-0.png").rotate(180).save("photos/0-0-0.png")
    with pytest.raises(ValueError, match=r"no vector for 1 of 12 pictures. The photos or masks are not those"):
        audit("study.yml", name)
    jaguar("export", "study.yml", "--out", "again")  # as long as before, and only one photo has changed
    with pytest.raises(ValueError, match="do not belong"):
        audit("study.yml", shutil.copy(name, "again"))


def test_an_export_that_was_cut_short_is_finished_by_the_same_command(jaguar, folder, monkeypatch):
    def fill_the_disk(file, **_):
        if len(list(file.parent.iterdir())) > 20:
            raise OSError(errno.ENOSPC, "No space left on device")
        file.write_text("from the first try")

    with monkeypatch.context() as patch:
        patch.setattr("jaguar_utils.models.exported.Image", Mock(**{"fromarray.return_value.save": fill_the_disk}))
        assert jaguar("export", "study.yml", "--out", "export")[0] == 2
    for name in ("pictures/0009999.png", f"pictures/.{'a' * 32}.png", "notes.txt"):  # as a kill leaves, and the user's
        Path("export", name).write_text("left")
    assert jaguar("export", "study.yml", "--out", "export")[0] == 0
    assert (len(embed_export(colours)), Path("export/notes.txt").read_text()) == (148, "left")


@pytest.mark.slow
def test_vectors_can_be_rehearsed(jaguar, manifest, tmp_path):
    jaguar("export", manifest, "--out", out := tmp_path / "export", "--controls")
    vectors, words = embed_export(colours, out), ("audit", manifest, "--models", out / "mine.npy", "--controls")
    assert jaguar(*words, "--rehearse")[0] == 0
    np.save(out / "mine.npy", vectors[::-1])
    assert jaguar(*words, "--rehearse")[0] == 2


@pytest.mark.parametrize("when", ["", "    "], ids=["at import", "when called"])
def test_a_file_that_changes_the_working_folder_changes_only_its_own(jaguar, folder, monkeypatch, when):
    Path("mine").mkdir()
    Path("mine/shift.txt").write_text("128")
    lines = ["import os", "def embed(frames):", "    shift = float(open('shift.txt').read())"]
    lines += ["    return frames[:, 4::8, 4::8].reshape(len(frames), -1) - shift"]
    lines.insert(2 if when else 1, f"{when}os.chdir(os.path.dirname(__file__))")
    Path("mine/model.py").write_text("\n".join(lines))
    monkeypatch.setenv("JAGUAR_CACHE", "cache")
    models = lab.load_models(lab.load_study("study.yml", models="mine/model.py:embed,again=mine/model.py:embed"))
    pictures = lab.Pictures(photos_of("photos"), lambda frame: frame.rgb)
    assert [len(model.embed(pictures).values) for model in models] == [12, 12]
    assert (Path.cwd(), sorted(file.name for file in Path("mine").iterdir())) == (folder, ["model.py", "shift.txt"])


@pytest.mark.parametrize(
    "greed",
    [
        "numpy.empty(2**60, 'u1')",
        "torch.empty(2**60, dtype=torch.uint8)",
        "cv2.resize(frames[0], (2**29, 2**29))",
        "raise torch.OutOfMemoryError('CUDA out of memory')",
        "raise RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED')",
    ],
)
def test_running_out_of_memory_is_said_as_that(jaguar, folder, shared_store, greed):
    Path("model.py").write_text(f"import cv2, numpy, torch\ndef embed(frames):\n    {greed}")
    status, printed = jaguar("audit", "study.yml", "--models", "model.py:embed")
    assert (status, FREE_MEMORY in printed) == (2, True), printed


@pytest.mark.parametrize(
    ("code", "target", "message"),
    [
        ("def embed(frames):\n    return frames.oops", "embed", "model.py, line 2: AttributeError"),
        ("import nothing_such", "embed", "model.py, line 1: ModuleNotFoundError"),
        ("def embed(:", "embed", "SyntaxError"),
        ("raise SystemExit(1)", "embed", "__main__"),
        ("def embed(frames): ...", "embedd", "Did you mean 'embed'"),
        ("class Net: ...", "Net", "is a class"),
        ("def embed(frames): ...", "embed:size=96", "Delete the options"),
        ("", "", "model.py:embed"),
    ],
)
def test_a_fault_in_the_user_s_file_exits_2_with_its_place(jaguar, folder, code, target, message):
    Path("model.py").write_text(code)
    status, printed = jaguar("audit", "study.yml", "--models", f"model.py:{target}")
    assert (status, message in printed) == (2, True), printed


def test_checking_a_study_runs_none_of_the_user_s_code(jaguar, folder):
    Path("model.py").write_text("open('ran', 'w')")
    Path("study.yml").write_text("data: photos\nmodels: model.py:embed\nsegment_sample: 0\nmethods: []")
    assert (jaguar("check", "study.yml")[0], Path("ran").exists()) == (0, False)


def test_a_label_names_any_model_and_chooses_its_controls(folder):
    study = lab.load_study(
        "study.yml", models="ViT-B/16 = Thumbnail, both=shortlist:thumbnail+sift, sift", control_models="both"
    )
    assert [(model.name, study.has_controls(model.name)) for model in lab.load_models(study)] == [
        ("ViT-B/16", False),
        ("both", True),
        ("sift", False),
    ]
    assert lab.model_notes(study, lab.load_models(study)) == []
    with pytest.raises(ValueError, match="same label"):
        study.replace(models="a=sift,a=thumbnail")
    Path("lr=0.1").mkdir()
    assert [split_label(entry)[0] for entry in ("lr=0.1", "a=lr=0.1", "best.pth:resnet18:size=64")] == ["", "a", ""]


def test_short_names_stay_apart():
    names = ["/home/me/a/best.pth:resnet18:mean=1/1/1", "/home/me/b/best.pth:resnet18:mean=1/1/1", "hf:a/b", "./x/y"]
    assert [*short_names(names).values()] == [name.removeprefix("/home/me/") for name in names]


@pytest.mark.slow
def test_a_data_frame_or_a_data_set_gives_the_table_of_its_manifest(folder):
    from pycocotools import mask as coco

    edit(
        folder / "photos/manifest.csv",
        lambda table: table.assign(identity=table["identity"].str[3:], bbox="[8, 0, 80, 64]"),
    )
    expected, table = audit("photos", "thumbnail"), pd.read_csv("photos/manifest.csv")
    mask = coco.encode(np.asfortranarray(Image.open("photos/mask.png"), np.uint8))
    table = table.assign(bbox=[np.array([8.0, 0, 80, 64])] * 12, identity=table["identity"].astype(float))
    theirs = table.drop(columns="mask").assign(segmentation=[mask] * 12).rename(columns={"side": "orientation"})
    for data in (
        table.assign(path=[Path("photos", name) for name in table["path"]], mask="photos/mask.png").set_index("path"),
        SimpleNamespace(df=theirs, root="photos", metadata={"year": 2020}),
        SimpleNamespace(metadata=theirs.rename(columns={"identity": "who"}), root=folder / "photos", col_label="who"),
    ):
        pd.testing.assert_frame_equal(audit(data, "thumbnail"), expected)
    with pytest.raises(ValueError, match="DataFrame, index 105: side is 'port'"):
        audit(
            SimpleNamespace(
                df=table.assign(side=table["side"].mask(table.index == 5, "port")).rename(lambda n: n + 100),
                root="photos",
            )
        )
    for data, message in ((table.drop(columns="identity"), "Name one `identity`"), (7, "data is a int")):
        with pytest.raises(ValueError, match=message):
            audit(data)


def test_two_models_each_import_the_files_beside_them(folder):
    for run in (1, 2):
        Path(f"run{run}").mkdir()
        Path(f"run{run}/config.py").write_text(f"K = {run}")
        Path(f"run{run}/model.py").write_text(
            "def embed(frames):\n    from config import K\n    return [[K, 1]] * len(frames)"
        )
    models = lab.load_models(lab.load_study("study.yml", models="run1/model.py:embed,run2/model.py:embed"))
    assert [model.extract([np.zeros((8, 8, 3), np.uint8)])[0][0] for model in models * 2] == [1, 2, 1, 2]
