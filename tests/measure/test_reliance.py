import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from jaguar_utils.measure.background import bounded_scene_share, clipped_share, rank_agreement

WHO = np.arange(120) % 10


def test_agreement_is_scipy_s_rho_among_strangers():
    first, noise = np.random.default_rng(0).integers(5, size=(2, 120, 120))
    second = first + noise
    rho = [spearmanr(first[q, WHO[q] != WHO], second[q, WHO[q] != WHO]).statistic for q in range(120)]
    assert rank_agreement(first, second, WHO).tolist() == pytest.approx(pd.Series(rho).groupby(WHO).mean().tolist())
    assert rank_agreement(first, np.ones((120, 120)), WHO).tolist() == [0] * 10


@pytest.mark.parametrize(
    ("leads", "expected"),
    [
        ((0.4, 0.4, 0), (0, 0, 0)),
        ((0.4, 0, 0.4), (1, 1, 1)),
        ((0.4, 0.4, 0.4), (0.5, 0, 1)),
        ((0.4, 0.3, 0.2), (0.4, 0.25, 0.5)),
    ],
)
def test_without_a_swap_the_scene_s_share_is_only_bounded(leads, expected):
    found = bounded_scene_share(*(pd.Series([lead] * 10) for lead in leads), 100)
    assert (found.value, found.low, found.high) == pytest.approx(expected)


def test_a_share_of_noise_is_withheld():
    noise = pd.Series(np.random.default_rng(0).normal(size=20))
    noise += 0.05 - noise.mean()
    assert np.isnan(clipped_share(noise / 2, noise).value)
    assert clipped_share((noise + 3) / 2, noise + 3).value == pytest.approx(0.5)
