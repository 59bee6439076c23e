import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from jaguar_utils.measure.reliance import rank_agreement, scene_weight, share

WHO = np.arange(120) % 10


def test_agreement_is_scipy_s_rho_among_strangers():
    first, noise = np.random.default_rng(0).integers(5, size=(2, 120, 120))
    second = first + noise
    rho = [spearmanr(first[q, WHO[q] != WHO], second[q, WHO[q] != WHO]).statistic for q in range(120)]
    assert rank_agreement(first, second, WHO).tolist() == pytest.approx(pd.Series(rho).groupby(WHO).mean().tolist())
    assert rank_agreement(first, np.ones((120, 120)), WHO).tolist() == [0] * 10


@pytest.mark.parametrize("weight", [0, 0.25, 0.5, 1])
def test_the_weight_of_a_known_mixture_is_found_even_if_its_parts_share_their_light(weight):
    animal, scene, light = np.random.default_rng(0).normal(size=(3, 120, 120))
    animal, scene = animal + light, scene + light
    found = scene_weight((1 - weight) * animal + weight * scene, animal, scene, WHO)
    assert found == pytest.approx(weight, abs=0.03)


def test_a_share_of_noise_is_withheld():
    noise = pd.Series(np.random.default_rng(0).normal(size=20))
    noise += 0.05 - noise.mean()
    assert np.isnan(share(noise / 2, noise).value)
    assert share((noise + 3) / 2, noise + 3).value == pytest.approx(0.5)
