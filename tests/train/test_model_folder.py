import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import ROOT, blocks, edit, photos_of
from jaguar_utils import audit, lab
from jaguar_utils.models.base import Features
from jaguar_utils.models.trained import Trained
from jaguar_utils.study.training import METHODS, Training

FORMAT_1 = ROOT / "tests/train/format-1"


@pytest.fixture
def train(jaguar, divided, backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *more: jaguar("train", divided, "--backbone", backbone, "--epochs", 2, "--out", "my model", *more)


@pytest.mark.parametrize(
    ("method", "score"), [("lorentz", "distance"), pytest.param("ArcFace", "cosine", marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_a_trained_folder_is_audited_without_the_backbone_s_folder(train, backbone, method, score):
    status, said = train("--method", method)
    assert status == 0, said
    shutil.rmtree(backbone)
    assert len({file.stat().st_mode for file in Path("my model").rglob("*.*")}) == 1
    row = audit("my model/split.csv", "my model", split="test").iloc[0]
    assert (row["score"], row["n_queries"], row["n_trained_on"]) == (score, 16, 0)


@pytest.mark.slow
def test_the_audit_that_train_suggests_runs(train, jaguar, backbone):
    suggested = next(line for line in train()[1].splitlines() if line.startswith("  jaguar audit"))
    assert jaguar(*shlex.split(suggested)[1:])[0] == 0
    assert set(pd.read_csv("audit/diagnostics.csv")["model"]) == {"./my model", str(backbone)}


@pytest.mark.slow
def test_a_model_knows_the_photos_that_it_has_learned_from(divided, split_of, tmp_path):
    lab.train(split_of(divided, tune="head", epochs=1, copies=0)).save(folder := tmp_path / "mine")
    photos = photos_of(divided, split="all", models=[folder, f"shortlist:{folder}+sift", "thumbnail"])
    notes = [" ".join(lab.training_overlap_notes(photos, model)) for model in lab.load_models(photos.study)]
    assert ["trained or validated on 48 of these 64 photos" in note for note in notes] == [True, True, False]


@pytest.mark.slow
def test_an_audit_counts_the_photos_that_a_model_has_learned_from(train, jaguar, divided, tmp_path):
    train("--tune", "head")
    status, said = jaguar("audit", divided, "--split", "all", "--models", "my model,shortlist:my model+sift,thumbnail")
    assert status == 0, said
    counts = pd.read_csv("audit/diagnostics.csv").query("protocol == 'paper'")["n_trained_on"]
    assert counts.fillna(-1).tolist() == [48, 48, -1]
    warning = "my model was trained or validated on 48 of these 64 photos"
    assert warning in said and warning in (tmp_path / "audit/report.html").read_text("utf-8")


def test_test_photos_are_not_even_opened(train, divided):
    edit(divided, lambda table: table.assign(path=table["path"].where(table["split"] == "train", "gone.png")))
    assert train()[0] == 0


@pytest.mark.slow
def test_other_weights_in_one_folder_give_other_results(divided, split_of, tmp_path):
    split, folder, found = split_of(divided, epochs=1), tmp_path / "mine", []
    for seed in (0, 1):
        shutil.rmtree(folder, ignore_errors=True)
        lab.train(split, seed).save(folder)
        (model,) = lab.load_models(split.known.study.replace(models=[folder]))
        found.append(model.embed(lab.Pictures(split.test, lambda frame: frame.rgb)).values)
    assert not np.allclose(*found)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--method", "arcfase"], "Did you mean 'arcface'"),
        (["--antisymmetry", "-1"], "antisymmetry is -1.0"),
        (["--antisymmetry", "nan"], "antisymmetry is nan"),
        (["--tune", "some"], "'head', 'last' or 'all'"),
        (["--backbone", "sift"], "cannot be a backbone"),
        (["--backbone", "resnet81"], "Did you mean 'resnet18'"),
        (["--backbone", "./moved"], "that folder does not exist"),
        (["--out", "eight"], "is not empty"),
    ],
)
def test_a_mistake_names_its_fix(train, words, message):
    status, said = train(*words)
    assert (status, message in said) == (2, True), said


@pytest.mark.slow
def test_a_finished_model_is_never_overwritten_and_a_half_saved_one_is(train, tmp_path):
    assert train("--seed", 1)[0] == 0
    record = Trained.read(tmp_path / "my model").record
    assert (record.seed, record.format_version) == (1, 2)
    assert "holds a trained model already" in train()[1]
    (tmp_path / "my model/.unfinished").touch()
    assert train()[0] == 0


@pytest.mark.parametrize("lost", ["model.safetensors", "backbone/model.safetensors", "training.json"])
def test_a_damaged_folder_is_named(jaguar, manifest, tmp_path, lost):
    folder = shutil.copytree(FORMAT_1, tmp_path / "my model")
    (folder / lost).write_text("{}")
    status, said = jaguar("audit", manifest, "--models", folder, "--out", tmp_path / "audit")
    assert (status, "my model" in said) == (2, True)


def test_a_later_format_is_not_guessed_at(jaguar, manifest, tmp_path):
    record = shutil.copytree(FORMAT_1, tmp_path / "my model") / "training.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"format_version": 3}))
    assert "Try upgrading" in jaguar("audit", manifest, "--models", record.parent, "--out", tmp_path / "audit")[1]


def test_the_guide_describes_every_method_and_setting():
    guide = (ROOT / "book/guide/reference/training.md").read_text("utf-8")
    assert [name for name in (*METHODS, *Training.model_fields) if f"`{name}`" not in guide] == []


def test_a_folder_of_format_1_still_gives_the_scores_that_it_gave():
    """`format-1` is a random network that was trained briefly on this suite's squares. Never make it anew."""
    (model,) = lab.load_models(lab.load_study(models=[FORMAT_1], device="cpu"))
    features = Features((), model.extract([blocks(seed) for seed in range(3)]))
    assert model.score(features, features)[0] == pytest.approx([0, -0.131446, -0.148868], abs=1e-4)
    assert lab.lorentz_points(features)["variance"].tolist() == pytest.approx([0.99394, 0.99333, 0.99374], abs=1e-4)


@pytest.mark.parametrize(
    ("method", "pictures"), [("full-photos", "whole photos"), ("background-swap", "swapped scenes")]
)
def test_the_summary_names_the_pictures_that_the_method_trains_on(method, pictures):
    assert f"on {pictures}." in Training(method=method).summary
