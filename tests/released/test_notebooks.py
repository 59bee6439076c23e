"""The notebooks of 843fc51, unchanged, run on this package and write the tables that its guide lists."""

import pandas as pd
import pytest
from released.cases import OF_OLD_RECORDS, SECOND, recorded_surface, succeed, unpack

from helpers import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("released"), pytest.mark.usefixtures("no_kernel")]

TABLES = {name: tables for name, tables in recorded_surface()["tables"].items() if name not in OF_OLD_RECORDS}
TABLES["mitigation"].remove("tiers")  # `rare_animals` writes it
STUDY = """
data: photos/manifest.csv
models: colour-histogram, texture-histogram, gradient-histogram, thumbnail, sift
control_models: colour-histogram, thumbnail
resamples: 100
segment_sample: 0
infer_sides: false
check_masks: false
device: cpu
training: {backbone: trained/backbone, epochs: 2, copies: 1}
methods: arcface:2, antisymmetry:1, lorentz:2
antisymmetry_weights: 0, 1
"""
SIMULATED_STUDY = "data: rows.csv\nsimulation: {scene: 1}\nmodels: thumbnail\nresamples: 10\ndevice: cpu"
SIMULATED_TABLES = {"fills": ["errors"], "validity": ["scene_dial", "flank_dial"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = unpack(tmp_path_factory.mktemp("released"), SECOND / "notebooks.tar.xz", SECOND / "trained.tar.xz")
    (folder / "study.yml").write_text(STUDY)
    (folder / "simulated.yml").write_text(SIMULATED_STUDY)
    rows = pd.read_csv(ROOT / "data_manifest.csv")
    rows = rows[rows["identity"].isin(rows["identity"].value_counts().index[:2])].drop_duplicates("encounter")
    rows.groupby("identity").head(3).to_csv(folder / "rows.csv", index=False)
    return folder


@pytest.mark.parametrize("chapter", TABLES)
def test_a_chapter_writes_its_tables(chapter, jaguar, folder, tmp_path, monkeypatch):
    """The chapters share a store, and their figures are made but not turned into pixels."""
    monkeypatch.chdir(folder / "my-book")
    monkeypatch.setenv("JAGUAR_CACHE", str(folder / "store"))
    monkeypatch.setattr("jaguar_utils.present.page.save_figure", lambda figure, label: b"")
    study = "simulated.yml" if chapter in SIMULATED_TABLES else "study.yml"
    succeed(jaguar, "run", chapter, "--study", folder / study, "--out", tmp_path)
    written = {file.name.split(".")[1] for file in tmp_path.glob("*.csv")}
    assert written >= {*TABLES[chapter], *SIMULATED_TABLES.get(chapter, ())}
