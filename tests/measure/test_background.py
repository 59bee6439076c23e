import numpy as np
import pandas as pd
import pytest

from helpers import sklearn_map
from jaguar_utils.measure.background import corrected_ratio, permutation_test, shuffled_identities
from jaguar_utils.measure.protocols import protocols

ANIMAL, ENCOUNTER = np.repeat(np.arange(12), 12), np.repeat(np.arange(48), 3)
LABELS = pd.DataFrame({"identity": ANIMAL.astype(str), "encounter": ENCOUNTER.astype(str), "site": ""})


def scores_from(groups, strength, seed):
    rng = np.random.default_rng(seed)
    vectors = strength * rng.normal(size=(groups.max() + 1, 32))[groups] + rng.normal(size=(len(groups), 32))
    return vectors @ vectors.T


def corrected(background, foreground, protocol):
    return corrected_ratio(
        *(permutation_test(scores, protocols(LABELS)[protocol]) for scores in (background, foreground))
    )


@pytest.mark.parametrize("name", ["paper", "cross_encounter"])
def test_the_null_equals_scoring_each_shuffle_afresh(name):
    rng = np.random.default_rng(1)
    labels = LABELS.iloc[:36].assign(encounter=lambda table: table["encounter"].mask(rng.random(36) < 0.1, ""))
    protocol, scores, group = protocols(labels)[name], rng.integers(6, size=(36, 36)), list(labels["encounter"])

    def afresh(who):
        if name == "paper":
            return sklearn_map(scores, who)
        return sklearn_map(
            scores, who, lambda q, g: who[q] == who[g] and (group[q] == group[g] or "" in (group[q], group[g]))
        )

    expected = [afresh(who) for who in shuffled_identities(protocol, 5, seed=3)]
    np.testing.assert_allclose(permutation_test(scores, protocol, seed=3, permutations=5).shuffled_maps, expected)


def test_shuffling_keeps_bursts_whole():
    shuffled = shuffled_identities(protocols(LABELS)["cross_encounter"], 20, seed=0)
    assert (np.ptp(shuffled.reshape(20, 48, 3), axis=2) == 0).all()
    assert (shuffled != ANIMAL).mean() > 0.8


def test_a_scene_that_is_only_bursts_counts_under_paper_and_not_across_encounters():
    bursts, coat = scores_from(ENCOUNTER, 3, seed=0), scores_from(ANIMAL, 1, seed=1)
    assert corrected(bursts, coat, "paper").low > 0.1
    across = corrected(bursts, coat, "cross_encounter")
    assert across.low < 0 < across.high
    assert abs(across.value) < 0.05


def test_a_scene_as_good_as_the_animal_gives_one():
    coat = scores_from(ANIMAL, 1, seed=1)
    assert corrected(coat, coat, "paper").value == pytest.approx(1)


@pytest.mark.parametrize("foreground", [scores_from(ANIMAL, 0, seed=2), np.ones((144, 144))], ids=["noise", "tied"])
def test_the_ratio_is_withheld_when_the_animal_gives_nothing(foreground):
    assert np.isnan(corrected(scores_from(ANIMAL, 1, seed=1), foreground, "paper").value)
