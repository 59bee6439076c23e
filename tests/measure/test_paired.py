import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaguar_utils.measure.statistics import mean_interval, mean_over_seeds, ratio_interval

TOP, BOTTOM = (pd.Series(values) for values in np.random.default_rng(0).uniform(0.1, 1, (2, 20)))


def test_one_run_has_the_audit_s_interval():
    assert vars(mean_over_seeds([TOP])) == pytest.approx(vars(mean_interval(TOP)))
    assert vars(mean_over_seeds([(TOP, BOTTOM)])) == pytest.approx(vars(ratio_interval(TOP, BOTTOM)))


def test_what_two_sides_share_cancels_whether_it_is_the_animal_s_or_the_seed_s():
    runs = [TOP + luck for luck in (0, 0.3, 0.9)]
    assert list(vars(mean_over_seeds([run + 0.05 for run in runs], runs)).values()) == pytest.approx([0.05] * 3)


def test_where_only_the_seeds_vary_the_interval_is_student_s():
    lucks = [-0.1, 0.3, 0.2]
    found = mean_over_seeds([TOP + luck for luck in lucks], [TOP], resamples=200_000)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(lucks, 0).confidence_interval(), abs=0.01)


def test_a_figure_that_was_not_measured_stays_empty_and_other_animals_are_refused():
    for run in (TOP[:0], TOP * np.nan, (TOP * np.nan, BOTTOM), (TOP, BOTTOM * 0)):
        assert str(mean_over_seeds([run], [run])) == "not measured"
    with pytest.raises(ValueError, match="same identities"):
        mean_over_seeds([TOP], [TOP[::-1]])
