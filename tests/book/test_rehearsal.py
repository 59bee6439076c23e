import re

import pytest
from tiny_backbone import save_tiny_backbone

from jaguar_utils.book.rehearsal import Rehearsal, _empty_store
from jaguar_utils.datasets.locating import study_manifest
from jaguar_utils.runtime import store
from jaguar_utils.study.loading import study_from_data

BROKEN = """
def embed(frames):
    raise RuntimeError("no kernel image")
"""


def rows(said):
    return dict(re.findall(r"(?m)^  (\S.*?)  +(failed|[\d.]+ min +[\d.]+ MB)$", said))


def test_a_model_that_fails_is_named_and_the_later_ones_still_run(jaguar, manifest, tmp_path):
    (tmp_path / "model.py").write_text(BROKEN)
    models = f"mine={tmp_path / 'model.py'}:embed,thumbnail"
    status, said = jaguar("audit", manifest, "--models", models, "--rehearse", "--out", tmp_path / "out")
    assert (status, rows(said)["mine"], "MB" in rows(said)["thumbnail"]) == (2, "failed", True)
    assert re.search("mine failed: .*no kernel image", said)
    assert not (tmp_path / "out").exists()
    assert not [file for file in store.root().rglob("*") if file.is_file()]


def test_the_estimate_of_the_store_s_size_is_near_the_audit_s(jaguar, manifest, tmp_path):
    words = "audit", manifest, "--models", "thumbnail", "--out", tmp_path / "out"
    estimate = float(rows(jaguar(*words, "--rehearse")[1])["total"].split()[-2])
    jaguar(*words)
    assert estimate == pytest.approx(sum(f.stat().st_size for f in store.root().rglob("*.*")) / 1e6, rel=0.3)


def test_training_costs_as_much_when_its_backbone_was_rehearsed_as_a_model(manifest, tmp_path):
    backbone = str(save_tiny_backbone(tmp_path / "net"))
    training = {"backbone": backbone, "tune": "head", "epochs": 1, "batch": 16, "copies": 1}
    study = study_from_data(manifest, training=training)

    def size(models):
        rehearsal = Rehearsal(study, study_manifest(study), book=True, controls=False)
        with _empty_store():
            rehearsal.read()
            for name in models:
                rehearsal.model(name)
            return rehearsal.training(backbone, {"arcface": 1}).size

    assert size([backbone]) == pytest.approx(size([]), rel=0.02)


@pytest.mark.slow
def test_the_paper_s_study_is_rehearsed_on_the_kaggle_layout(jaguar, manifest, tmp_path):
    from stand_in import write_stand_in

    from jaguar_utils import lab

    status, said = jaguar("check", write_stand_in(tmp_path / "stand-in", manifest), "--rehearse")
    assert status == 0, said
    stages = "checking masks with sam3", "inpainting with flux-fill", "22 training runs", "training dinov3-large"
    assert {*stages, *lab.load_study("paper").models, "total"} <= rows(said).keys()
