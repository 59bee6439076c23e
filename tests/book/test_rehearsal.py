import re

import pytest
from tiny_backbone import save_tiny_backbone
from tiny_sam import save_tiny_sam

from jaguar_utils.runtime import store

BROKEN = """
def embed(frames):
    raise RuntimeError("no kernel image")
"""
BOOK = """
data: manifest.csv
models: thumbnail
resamples: 10
segmenter: sam-vit-base
detector: none
checkpoints: {sam-vit-base: sam}
methods: arcface, triplet
"""


def rows(said):
    return dict(re.findall(r"(?m)^  (\S.*?)  +(failed|[\d.,]+ s)$", said))


def test_a_model_that_fails_is_named_and_the_later_ones_still_run(jaguar, manifest, tmp_path):
    (tmp_path / "model.py").write_text(BROKEN)
    models = f"mine={tmp_path / 'model.py'}:embed,thumbnail"
    status, said = jaguar("audit", manifest, "--models", models, "--rehearse", "--out", tmp_path / "out")
    assert (status, rows(said)["mine"], rows(said)["thumbnail"][-1]) == (2, "failed", "s")
    assert re.search("mine failed: .*no kernel image", said)
    assert not (tmp_path / "out").exists()
    assert not [file for file in store.root().rglob("*") if file.is_file()]


@pytest.mark.slow
def test_the_estimate_of_the_store_s_size_is_near_the_audit_s(jaguar, manifest, tmp_path):
    words = "audit", manifest, "--models", "thumbnail", "--out", tmp_path / "out"
    estimate = float(re.search(r"([\d.]+) MB", jaguar(*words, "--rehearse")[1])[1])
    jaguar(*words)
    assert estimate == pytest.approx(sum(f.stat().st_size for f in store.root().rglob("*.*")) / 1e6, rel=0.3)


@pytest.mark.slow
def test_a_book_s_rehearsal_also_segments_and_trains_by_each_method(jaguar, manifest):
    save_tiny_sam(manifest.parent / "sam")
    backbone = save_tiny_backbone(manifest.parent / "net")
    study = manifest.with_name("study.yml")
    study.write_text(f"{BOOK}training: {{backbone: {backbone}, copies: 0}}")
    status, said = jaguar("check", study, "--rehearse")
    assert status == 0, said
    stages = ["checking masks with sam-vit-base", "thumbnail", "training by arcface", "training by triplet"]
    assert list(rows(said))[1:] == stages


@pytest.mark.slow
def test_the_paper_s_study_is_rehearsed_on_the_kaggle_layout(jaguar, manifest, tmp_path):
    from stand_in import write_stand_in

    from jaguar_utils import lab

    status, said = jaguar("check", write_stand_in(tmp_path / "stand-in", manifest), "--rehearse")
    assert status == 0, said
    stages = "checking masks with sam3", "inpainting with flux-fill", "training by lorentz", "training dinov3-large"
    assert {*stages, *lab.load_study("paper").models} <= rows(said).keys()
