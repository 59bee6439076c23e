"""The records of real animals: complete, and still what the code gives."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from helpers import ROOT
from jaguar_utils import lab
from jaguar_utils.present import records
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import file_digest
from jaguar_utils.study.loading import study_from_data

DATA = ROOT.parent / "shared/data"
needs_photos = pytest.mark.skipif(not (DATA / "nyala").exists(), reason="the real photos are not in ../shared/data")


def test_every_record_says_how_it_was_made_and_holds_no_photo():
    found = lab.recorded_results()
    assert {file.suffix for file in (ROOT / "results").rglob("*.*")} == {".csv", ".json", ".md"}
    for about in found.about.to_dict("records"):
        assert about["command"].endswith(f"ONLY={about['experiment']}")
        assert re.fullmatch("[0-9a-f]{7,}", about["commit"]), "record from a clean checkout"
        assert about["credit"] and about["manifest_sha256"] and about["checkpoints"]
    assert not found.identities.duplicated(["animals", "model", "seed", "protocol", "identity"]).any()


def test_an_unknown_model_and_a_later_format_are_refused(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="Did you mean 'resnet18'"):
        lab.recorded_results().runs("tigers", "resnet-18", "ap_full")
    (tmp_path / "new").mkdir()
    (tmp_path / "new/about.json").write_text(json.dumps({"format_version": 2}))
    monkeypatch.setattr(records, "RESULTS", tmp_path)
    with pytest.raises(UserError, match="has format 2"):
        lab.recorded_results()


@needs_photos
def test_the_records_are_of_these_photos():
    for about in lab.recorded_results().about.itertuples():
        assert file_digest(DATA / about.manifest) == about.manifest_sha256, about.experiment


@pytest.mark.slow
@needs_photos
def test_a_sample_is_recomputed_with_scikit_learn():
    study = study_from_data(
        DATA / "nyala/manifest.csv", models="resnet18, thumbnail", inpainter="telea", infer_sides=False
    )
    photos, found = lab.open_photos(study), lab.recorded_results()
    same, burst = (np.equal.outer(*[photos.table[name].to_numpy(object)] * 2) for name in ("identity", "encounter"))
    for model in lab.load_models(study):
        for variant in ("foreground", "inpainted"):
            features = model.embed(lab.Pictures(photos, lab.variants(study)[variant]))
            rows = zip(same, np.asarray(model.score(features, features)), ~(same & burst), strict=True)
            ap = [average_precision_score(right[kept], scores[kept]) for right, scores, kept in rows]
            (recorded,) = found.runs("nyala", model.name, f"ap_{variant}")
            expected = pd.Series(ap).groupby(photos.identities).mean()
            # On another processor, rounding may swap two near neighbours.
            assert recorded.to_dict() == pytest.approx(expected.to_dict(), abs=0.01)
            assert recorded.mean() == pytest.approx(expected.mean(), abs=0.001)
