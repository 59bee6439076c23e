"""Files that 843fc51 wrote still open, and give the numbers that they gave."""

import json
import tarfile

import numpy as np
import pytest
from released import cases
from released.cases import SECOND, assert_same_table, read_table, unpack

from jaguar_utils import lab
from jaguar_utils.models.exported import with_export_settings
from jaguar_utils.models.matchers import two_stage
from jaguar_utils.present import records

# The files hold six significant digits.
ROUNDING = 1e-5


@pytest.mark.slow
def test_a_trained_model_that_reranks_gives_the_same_table(tmp_path, monkeypatch):
    shortlist = two_stage.shortlist  # that release drew it before any photo had left the ranking
    monkeypatch.setattr(two_stage, "shortlist", lambda scores, own, length, *_: shortlist(scores, own, length))
    unpack(tmp_path, SECOND / "trained.tar.xz")
    assert json.loads((tmp_path / "trained/training.json").read_bytes())["format_version"] == 2
    found = cases.audit_small(tmp_path, "trained")
    # SIFT's features depend on the processor. A model knows its photos by their bytes, which depend on the PNG library.
    assert_same_table(found, read_table(SECOND / "diagnostics-trained.csv"), 0.005, ignore=["n_trained_on"])


def test_vectors_in_an_export_folder_give_the_same_table(tmp_path):
    found = cases.audit_small(unpack(tmp_path, SECOND / "export.tar.xz"), "export/mine.npy")
    assert_same_table(found, read_table(SECOND / "diagnostics-export.csv"), ROUNDING)


def test_shuffled_vectors_in_such_a_folder_are_refused(tmp_path):
    file = unpack(tmp_path, SECOND / "export.tar.xz") / "export/mine.npy"
    np.save(file, np.random.default_rng(0).permutation(np.load(file)))
    with pytest.raises(ValueError, match="do not belong"):
        cases.audit_small(tmp_path, "export/mine.npy")


def test_such_a_folder_gives_its_settings_where_the_study_has_none(tmp_path):
    study = lab.load_study(unpack(tmp_path, SECOND / "export.tar.xz") / "small.yml", seed=3)
    study = with_export_settings(study, lab.load_models(study.replace(models=[tmp_path / "export/mine.npy"])))
    assert (study.inpainter, study.banner_top, study.seed) == ("telea", 0, 3)


def test_a_record_gives_the_same_estimate(tmp_path, monkeypatch):
    with tarfile.open(SECOND / "record.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setattr(records, "RESULTS", tmp_path / "results")
    assert cases.recorded_ratio() == pytest.approx(json.loads((SECOND / "record.json").read_bytes()))


@pytest.mark.slow
def test_a_new_audit_replaces_every_file_of_the_folder_and_gives_the_same_tables(jaguar, tmp_path):
    folder = unpack(tmp_path, SECOND / "audit.tar.xz") / "audit"
    released = {name: read_table(folder / name) for name in ("diagnostics.csv", "identities.csv", "comparisons.csv")}
    files = {file: file.stat().st_mtime_ns for file in folder.rglob("*.*")}
    cases.write_small_audit(jaguar, tmp_path)
    assert [file.name for file, time in files.items() if file.exists() and file.stat().st_mtime_ns == time] == []
    for name, table in released.items():
        assert_same_table(read_table(folder / name), table, ROUNDING, ignore=["notes"], name=name)
