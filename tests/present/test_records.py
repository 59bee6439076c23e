"""The records of real animals: complete, at one with each other, and still what the code gives."""

import json
import os
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from helpers import ROOT
from jaguar_utils import lab
from jaguar_utils.present import recomputed, records
from jaguar_utils.runtime.errors import UserError

STUDIES = ("tigers", "nyala")
CHAPTERS = sorted(file.stem for file in (ROOT / "notebooks").glob("*.ipynb"))
REAL_DATA = os.environ.get("JAGUAR_DATA")


@pytest.mark.parametrize("study", STUDIES)
def test_every_chapter_has_a_record_that_says_how_it_was_made_and_nothing_else_is_there(study):
    about = records.read_about(ROOT / "results" / study)
    assert (list(about["chapters"]), about["credit"]) == (CHAPTERS, lab.load_study(study).credit)
    listed = {"about.json"}
    for chapter, run in about["chapters"].items():
        assert re.fullmatch("[0-9a-f]{7,}", run["commit"]), "record from a clean checkout"
        listed |= {records.table_file(chapter, name) for name in run["tables"]}
    files = list((ROOT / "results" / study).iterdir())
    assert {file.name for file in files} == listed
    assert [file.name for file in files if ".jpg" in file.read_text("utf-8").lower()] == []


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_record_s_own_command_would_compare_every_table(chapter):
    """A record that was made with other models or methods than its study now has is compared only in part."""
    for record in lab.records(chapter):
        study, run = lab.load_study(record.study), record.about["chapters"][chapter]
        assert (run["models"], run["methods"]) == (list(study.models), study.methods)


@pytest.mark.parametrize("chapter", ["frozen_sweep", "laterality"])
def test_a_chapter_s_record_has_eight_networks_and_agrees_with_the_recorded_audit(chapter):
    for record in lab.records(chapter):
        models = next(iter(record.tables.values()))
        assert (models["kind"] == "pretrained").sum() == 8
        table = recomputed.compare(record, record.tables, lab.load_study(record.study))
        assert set(table.loc[table["quantity"].str.contains("diagnostics"), "status"]) == {"match"}


def test_the_predictors_are_the_values_of_the_chapters_that_explain_them():
    def of_tigers(chapter, table, rows="model == model"):
        return lab.records(chapter)[0].tables[table].query(rows).set_index("model")

    predictors = of_tigers("validity", "predictors")
    strict = of_tigers("verdict", "diagnostics", "protocol == 'cross_encounter'")
    sources = {
        "ssi": of_tigers("bursts", "shortcut", "protocol == 'paper' and fill == 'black'")["ssi"],
        "scene_share": strict["scene_share"],
        "taken_for_resident": strict["newcomer_same_site"],
    }
    for name, source in sources.items():
        assert predictors[name].to_dict() == pytest.approx(source.to_dict(), abs=1e-4, nan_ok=True), name


def test_an_unknown_model_and_a_later_format_are_refused(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="Did you mean 'resnet18'"):
        lab.recorded_results().runs("tigers", "resnet-18", "ap_full")
    (tmp_path / "new").mkdir()
    (tmp_path / "new/about.json").write_text(json.dumps({"format_version": 3}))
    monkeypatch.setattr(records, "RESULTS", tmp_path)
    with pytest.raises(UserError, match="has format 3"):
        lab.recorded_results()


@pytest.mark.slow
@pytest.mark.skipif(not REAL_DATA, reason="JAGUAR_DATA does not name a folder of the public photos")
def test_the_nyala_are_recomputed_with_scikit_learn(monkeypatch):
    monkeypatch.setenv("JAGUAR_DATA", REAL_DATA)
    study = lab.load_study("nyala", models="resnet18, thumbnail")
    photos, found = lab.open_photos(study), lab.recorded_results()
    same, burst = (np.equal.outer(*[photos.table[name].to_numpy(object)] * 2) for name in ("identity", "encounter"))
    for model in lab.load_models(study):
        for variant in ("foreground", "inpainted"):
            features = model.embed(lab.Pictures(photos, lab.variants(study)[variant]))
            rows = zip(same & ~burst, np.asarray(model.score(features, features)), ~(same & burst), strict=True)
            ap = [
                average_precision_score(right[kept], row[kept]) if right.any() else np.nan for right, row, kept in rows
            ]
            (recorded,) = found.runs("nyala", model.name, f"ap_{variant}")
            assert recorded.mean() == pytest.approx(pd.Series(ap).groupby(photos.identities).mean().mean(), abs=0.002)
