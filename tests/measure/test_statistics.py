import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaguar_utils import spearman_bootstrap
from jaguar_utils.measure.retrieval import average_precision, per_identity
from jaguar_utils.measure.statistics import Estimate, mean_interval, mean_over_seeds, ratio_interval, weighted_interval

TOP, BOTTOM = (pd.Series(values) for values in np.random.default_rng(0).uniform(0.1, 1, (2, 20)))


def test_the_paper_s_rho_and_p():
    x, y = np.arange(1, 16), np.array([13, 9, 3, 4, 5, 6, 7, 8, 2, 11, 10, 12, 1, 14, 15])
    assert ((x - y) ** 2).sum() == 388
    found = spearman_bootstrap(x, y)
    assert (round(found.rho, 3), round(found.p, 3)) == (0.307, 0.265)


def test_spearman_s_interval_agrees_with_scipy_s_bootstrap():
    rng = np.random.default_rng(0)
    x = rng.integers(8, size=15)
    y = x + rng.integers(12, size=15)

    def rho(a, b, axis):
        return stats.pearsonr(stats.rankdata(a, axis=axis), stats.rankdata(b, axis=axis), axis=axis).statistic

    oracle = stats.bootstrap((x, y), rho, paired=True, method="percentile", n_resamples=20_000, rng=1)
    found = spearman_bootstrap(x, y)
    assert (found.low, found.high) == pytest.approx(oracle.confidence_interval, abs=0.02)


def test_resamples_with_no_spread_are_counted_and_left_out():
    found = spearman_bootstrap([1, 2, 3], [1, 2, 3], resamples=9000)
    assert found.degenerate == pytest.approx(9000 * 3 / 27, rel=0.1)
    assert len(found.draws) == 9000 - found.degenerate
    assert (found.low, found.high) == pytest.approx((1, 1))


def test_the_seed_fixes_the_interval():
    x, y = np.random.default_rng(0).random((2, 12))
    lows = [spearman_bootstrap(x, y, 200, seed).low for seed in (0, 0, 1)]
    assert lows[0] == lows[1] != lows[2]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [([1, 2], [1, 2], "3 or more"), ([1, 2, 3], [1, 1, 1], "one value"), ([1, 2, np.nan], [1, 2, 3], "NaN")],
)
def test_what_has_no_rho_is_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        spearman_bootstrap(x, y)


def test_the_mean_of_symmetric_values_has_student_s_interval():
    values = stats.norm.ppf(np.linspace(0.01, 0.99, 30))
    found = mean_interval(pd.Series(values))
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=0.01)


def test_a_skewed_ratio_reaches_as_far_as_a_plain_bootstrap_t_and_no_less_far_than_student_s():
    rng = np.random.default_rng(0)
    bottom = rng.uniform(0.3, 0.9, 20)
    top = bottom * rng.lognormal(-1, 0.8, 20)

    def ratio_and_error(a, b):
        ratio = a.mean() / b.mean()
        return ratio, stats.sem(a - ratio * b) / b.mean()

    ratio, error = ratio_and_error(top, bottom)
    drawn = np.array([ratio_and_error(top[picks], bottom[picks]) for picks in rng.integers(20, size=(3000, 20))])
    upwards = -np.quantile((drawn[:, 0] - ratio) / drawn[:, 1], 0.025)
    found = ratio_interval(pd.Series(top), pd.Series(bottom))
    assert upwards > 1.1 * stats.t.ppf(0.975, 19)
    assert (found.value, found.low) == pytest.approx((ratio, ratio - stats.t.ppf(0.975, 19) * error))
    assert found.high - ratio == pytest.approx(upwards * error, rel=0.1)


@given(st.lists(st.floats(0, 1, width=16), min_size=2, max_size=12))
def test_the_interval_of_shares_holds_their_mean_and_stays_between_0_and_1(values):
    found = mean_interval(pd.Series(values), 200)
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high


@pytest.mark.parametrize("values", [[0.01, 0.02, 0.3], [0.3, 0.32, 0.31, 0.29], [0.0] * 5])
def test_a_difference_has_the_same_interval_either_way_round(values):
    up, down = (mean_interval(sign * pd.Series(values), signed=True) for sign in (1, -1))
    assert (up.low, up.high) == pytest.approx((-down.high, -down.low))


def test_equal_weights_change_nothing_and_a_heavy_identity_widens_the_interval():
    ones = pd.Series(np.ones(20))
    even, heavy = (weighted_interval(TOP, ones, weights, 2000, 0) for weights in (ones, pd.Series([19] + [1] * 19)))
    assert vars(even) == pytest.approx(vars(ratio_interval(TOP, ones, 2000)))
    # The variance of a weighted mean is that of one value times the sum of the squared weights.
    assert heavy.high - heavy.low == pytest.approx((even.high - even.low) * np.sqrt(20 * (1 / 4 + 1 / 76)))


def test_one_identity_has_a_value_and_no_interval():
    found = mean_interval(pd.Series([0.4]))
    assert found.value == 0.4
    assert np.isnan(found.low)


def test_a_ratio_of_different_identities_is_refused():
    with pytest.raises(ValueError, match="same identities"):
        ratio_interval(pd.Series({"a": 1, "b": 2}), pd.Series({"b": 1, "a": 2}))


@pytest.mark.slow
def test_intervals_for_bg_fg_cover_the_mean_of_other_sets():
    """Unlike in the chapter, animals have unequal numbers of photos, and an easy one is easy in both variants."""
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(20), [2, 3, 4, 7] * 5)

    def one_set():
        ease, same = rng.gamma(3, 0.5, 20)[who, None], who[:, None] == who
        tables = (strength * ease * same + rng.normal(size=same.shape) for strength in (0.6, 1))
        return [per_identity(average_precision(table + table.T, who), who) for table in tables]

    truth = np.mean([scene.mean() / animal.mean() for scene, animal in (one_set() for _ in range(500))])
    found = [ratio_interval(*one_set(), 1000, seed) for seed in range(1000)]
    assert 0.92 <= np.mean([interval.low <= truth <= interval.high for interval in found]) <= 0.98


def test_one_run_has_the_audit_s_interval():
    assert vars(mean_over_seeds([TOP])) == pytest.approx(vars(mean_interval(TOP)))
    assert vars(mean_over_seeds([(TOP, BOTTOM)])) == pytest.approx(vars(ratio_interval(TOP, BOTTOM)))


def test_what_runs_and_reference_share_cancels_whether_it_is_the_animal_s_or_the_seed_s():
    runs = [TOP + offset for offset in (0, 0.3, 0.9)]
    assert list(vars(mean_over_seeds([run + 0.05 for run in runs], runs)).values()) == pytest.approx([0.05] * 3)


def test_where_only_the_seeds_vary_the_interval_is_student_s():
    offsets = [-0.1, 0.3, 0.2]
    found = mean_over_seeds([TOP + offset for offset in offsets], [TOP], resamples=200_000)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(offsets, 0).confidence_interval(), abs=0.01)


def test_a_figure_that_was_not_measured_stays_empty_and_other_animals_are_refused():
    for run in (TOP[:0], TOP * np.nan, (TOP * np.nan, BOTTOM), (TOP, BOTTOM * 0)):
        assert str(mean_over_seeds([run], [run])) == "not measured"
    with pytest.raises(ValueError, match="same identities"):
        mean_over_seeds([TOP], [TOP[::-1]])


@pytest.mark.parametrize("noise", [-1e-16, 0, 1e-16])
def test_a_half_is_written_alike_as_a_percentage_and_as_a_decimal(noise):
    share = Estimate(9 / 40 + noise)
    assert (f"{share:.0%}", f"{share:.2f}") == ("23%", "0.23")
