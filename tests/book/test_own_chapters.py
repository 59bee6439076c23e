"""What the chapters do only where the truth is known."""

import json

import pandas as pd
import pytest
from released.cases import MOVED

from helpers import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def tables(jaguar, tmp_path, no_kernel):
    rows = pd.read_csv(ROOT / "data_manifest.csv")
    rows = rows[rows["identity"].isin(rows["identity"].value_counts().index[:2])].drop_duplicates("encounter")
    rows.groupby("identity").head(3).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "few.yml").write_text("data: rows.csv\nsimulation: {scene: 1}\nmodels: thumbnail\nresamples: 10")

    def run(chapter, *words):
        status, printed = jaguar("run", chapter, "--study", tmp_path / "few.yml", "--out", tmp_path, *words)
        return (status, printed) if status else {f.name.split(".")[1]: pd.read_csv(f) for f in tmp_path.glob("*.*.csv")}

    return run


def test_the_fills_are_set_against_the_plates_and_only_the_cheat_echoes_the_coat(tables):
    found = tables("inpainting")
    paper = found["errors"].iloc[0]
    assert paper["map_plates"] + paper["patches"] == pytest.approx(found["controls"]["map_inpainted"][0], abs=1e-5)
    assert found["traces"].query("echo > 0.1")["fill"].tolist() == ["leaky"]


def test_both_dials_are_turned_and_the_shares_rise_with_the_planted_ones(tables):
    found = tables("validity")
    assert found["mixtures"]["wrong"].sum() == 0
    for _, rows in found["mixtures"].groupby(["cue", "photos"]):
        assert rows["share"].diff().min() > -0.05
        assert rows["share"].iloc[-1] - rows["share"].iloc[0] > 0.5
    for name, columns in json.loads((ROOT / "tests/released/44912af/tables.json").read_bytes())["validity"].items():
        assert f"validity.{name}" in MOVED or set(found[name]) >= set(columns), name
    scene, flank = (found[f"{dial}_dial"].set_index("model") for dial in ("scene", "flank"))
    assert scene["scene_lead"]["scene reader"].nunique() > 1
    assert flank["calibrated"]["coat reader"].nunique() > 1
    assert flank["calibrated"]["flip-blind reader"].tolist() == pytest.approx([1, 1])
