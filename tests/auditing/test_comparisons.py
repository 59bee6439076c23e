import numpy as np
import pandas as pd
import pytest
from scipy import stats

from helpers import write_photos
from jaguar_utils import lab
from jaguar_utils.auditing.audit import run_audit
from jaguar_utils.auditing.comparisons import RATIOS
from jaguar_utils.measure.statistics import holm, paired_difference

ONES = pd.Series(np.ones(20))


@pytest.mark.parametrize("seed", range(6))
def test_a_difference_of_means_is_no_bolder_than_the_paired_t_test_and_agrees_with_its_interval(seed):
    rng = np.random.default_rng(seed)
    hard = pd.Series(rng.uniform(0, 0.8, 20))
    first, second = hard + rng.normal(0.03, 0.05, 20), hard + rng.normal(0, 0.05, 20)
    found, p = paired_difference(first - second, ONES, 2000, 0)
    oracle = stats.ttest_rel(first, second)
    assert found.value == pytest.approx((first - second).mean())
    assert oracle.pvalue - 1e-9 <= p <= max(3 * oracle.pvalue, 0.02)
    assert (p < 0.05) == (found.low > 0 or found.high < 0)
    assert found.high - found.low < lab.mean_interval(first).high - lab.mean_interval(first).low


def test_equal_models_and_a_handful_of_animals_give_no_winner():
    values = pd.Series(np.linspace(0.1, 0.5, 20))
    assert paired_difference(0 * values, ONES, 100, 0)[1] == 1
    assert paired_difference(0.3 * ONES[:5], ONES[:5], 100, 0)[1] == 2 / 2**5


def test_holm_s_method_on_a_worked_example():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005, 0.9])) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


@pytest.mark.slow
def test_each_difference_is_that_of_the_table_and_the_identities_give_its_means(tmp_path):
    manifest = write_photos(tmp_path / "photos", animals=8)
    pd.read_csv(manifest).drop(index=[0, 1, 2, 9], columns="site").to_csv(manifest, index=False)  # unequal animals
    (study := tmp_path / "study.yml").write_text("data: photos\nframe_size: 96\nresamples: 200")
    corner, coat = (
        (lambda frames: frames[:, 2, 2] - 128.0),
        (lambda frames: frames[:, 30:66:6, 26:70:4, 0].reshape(len(frames), -1) - 128.0),
    )
    found = run_audit(lab.load_study(study), False, {"corner": corner, "coat": coat, "again": coat})
    table, pairs = found.table.set_index(["model", "protocol"]), found.comparisons
    assert {*pairs["quantity"]} == {*RATIOS}
    for row in pairs.itertuples():
        a, b = (table.at[(model, row.protocol), row.quantity] for model in (row.model_a, row.model_b))
        assert row.low - 1e-9 <= row.difference <= row.high + 1e-9 and row.difference == pytest.approx(a - b, abs=1e-6)
    across = pairs.query("protocol == 'cross_encounter'").set_index("quantity")
    assert across.loc["map_foreground", "higher"].tolist() == ["coat", "again", ""]
    assert across.loc["map_foreground", "p_adjusted"].min() == pytest.approx(
        3 * across.loc["map_foreground", "p"].min()
    )
    assert across.loc["bg_fg", "higher"].tolist() == [""] * 3  # the corner is at chance on the animal
    means = found.identities.groupby(["model", "protocol"], sort=False)["ap_foreground"].mean()
    assert means.tolist() == pytest.approx(table["map_foreground"].tolist())


def test_chance_for_the_top_match_is_what_random_rankings_give():
    rng = np.random.default_rng(0)
    labels = pd.DataFrame({"identity": rng.integers(4, size=30), "encounter": rng.integers(3, size=30), "site": ""})
    for protocol in lab.protocols(labels).values():
        tied = lab.cmc(np.ones((30, 30)), protocol.identities, protocol.exclude)[1]
        assert protocol.chance_top_match == pytest.approx(tied)
