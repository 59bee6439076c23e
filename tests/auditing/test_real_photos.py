import pandas as pd
import pytest

from helpers import ROOT
from jaguar_utils import audit

DATA = ROOT.parent / "shared" / "data"


@pytest.mark.slow
@pytest.mark.skipif(not (DATA / "reference.csv").exists(), reason="the real photos are not in ../shared/data")
def test_the_tigers_agree_with_an_independent_program_and_need_no_encounters(tmp_path):
    """`benchmarks/reference.py` does the same for both networks on all three sets."""
    reference = pd.read_csv(DATA / "reference.csv").query("data == 'tiger' and model == 'resnet18'")
    expected, found = reference.set_index("protocol"), audit(DATA / "tiger", ["resnet18"]).set_index("protocol")
    maps = ["map_full", "map_foreground", "map_silhouette", "map_bg_silhouette", "map_inpainted"]
    for column, tolerance in {**dict.fromkeys(maps, 0.04), "chance_map": 0.01, "mirror_similarity": 0.02}.items():
        assert found[column].to_dict() == pytest.approx(expected[column].to_dict(), abs=tolerance), column
    assert found["map_cross_flank"].isna().all()

    table = pd.read_csv(DATA / "tiger/manifest.csv")[["path", "identity", "mask"]]
    files = {name: [DATA / "tiger" / file for file in table[name]] for name in ("path", "mask")}
    table.assign(**files).to_csv(tmp_path / "bare.csv", index=False)
    inferred = audit(tmp_path / "bare.csv", ["resnet18"]).set_index("protocol")
    assert inferred["map_foreground"].to_dict() == pytest.approx(found["map_foreground"].to_dict(), abs=0.03)
