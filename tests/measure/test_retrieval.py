from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from helpers import sklearn_map
from jaguar_utils import identity_balanced_map
from jaguar_utils.measure import matrix
from jaguar_utils.measure.retrieval import average_precision, chance_precision, cmc


@st.composite
def tied_cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, levels = draw(st.integers(3, 14)), draw(st.sampled_from([1, 2, 5, 1000]))
    exclude = rng.random((n, n)) < draw(st.sampled_from([0, 0.3, 0.7]))
    return rng.integers(levels, size=(n, n)) / levels, rng.integers(4, size=n), exclude


@pytest.mark.parametrize("seed", range(5))
def test_equals_pytorch_metric_learning_without_ties(seed):
    import torch
    from pytorch_metric_learning.distances import CosineSimilarity
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
    from pytorch_metric_learning.utils.inference import CustomKNN

    rng = np.random.default_rng(seed)
    identities = rng.permutation(np.repeat(np.arange(7), [20, 11, 7, 4, 2, 2, 1]))
    vectors = rng.normal(size=(7, 16))[identities] + 2 * rng.normal(size=(len(identities), 16))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    oracle = AccuracyCalculator(
        include=("mean_average_precision",),
        k=None,
        avg_of_avgs=True,
        knn_func=CustomKNN(CosineSimilarity()),
        device=torch.device("cpu"),
    )
    expected = oracle.get_accuracy(torch.tensor(vectors), torch.tensor(identities))["mean_average_precision"]
    assert identity_balanced_map(vectors @ vectors.T, identities) == pytest.approx(expected, abs=1e-6)


@given(tied_cases())
def test_equals_scikit_learn_with_ties_and_exclusions(case):
    scores, identities, exclude = case
    expected = sklearn_map(scores, identities, lambda query, other: exclude[query, other])
    assume(expected is not None)
    assert identity_balanced_map(scores, identities, exclude) == pytest.approx(expected, abs=1e-12)


@given(tied_cases(), st.randoms())
def test_row_order_changes_nothing(case, random):
    scores, identities, exclude = case
    order = random.sample(range(len(scores)), len(scores))
    both = np.ix_(order, order)
    shuffled = scores[both], identities[order], exclude[both]
    np.testing.assert_allclose(average_precision(*shuffled), average_precision(*case)[order])
    np.testing.assert_allclose(cmc(*shuffled), cmc(*case))


def test_blocks_of_rows_give_the_whole_matrix_s_answer(monkeypatch):
    rng = np.random.default_rng(0)
    scores, identities, asked = rng.random((23, 23)), rng.integers(4, size=23), []
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 23 * 5)
    monkeypatch.setattr(matrix, "MIN_ROWS", 1)
    lazy = matrix.LazyMatrix((23, 23), lambda rows: asked.append(len(scores[rows])) or scores[rows])
    assert identity_balanced_map(lazy, identities) == pytest.approx(sklearn_map(scores, identities))
    assert asked == [5, 5, 5, 5, 3]


@pytest.mark.parametrize(("matches", "others"), [(1, 0), (1, 1), (1, 4), (2, 3), (3, 3), (4, 0)])
def test_chance_is_the_mean_over_every_ranking(matches, others):
    identities = ["a"] * (matches + 1) + list(range(others))
    ranks = np.sort([order[:matches] for order in permutations(range(1, matches + others + 1))], axis=1)
    assert chance_precision(identities)[0] == pytest.approx((np.arange(1, matches + 1) / ranks).mean())


def test_cmc_with_a_tie_is_the_mean_over_ways_to_break_it():
    identities, row = ["a", "a", "a", "b", "c", "d"], np.array([9, 1, 1, 2, 1, 1])
    exclude = np.ones((6, 6), bool)
    exclude[0] = False
    first_hit = [min(order.index(1), order.index(2)) + 2 for order in permutations([1, 2, 4, 5])]
    expected = [np.mean(np.array(first_hit) <= k) for k in (1, 2, 3, 4, 10)]
    np.testing.assert_allclose(cmc(np.tile(row, (6, 1)), identities, exclude, (1, 2, 3, 4, 10)), expected)


def test_identities_are_not_merged_by_their_look():
    precision = average_precision(np.eye(5), ["007", "7", 7, "NA", "NA"])
    assert np.isnan(precision).tolist() == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("scores", "identities", "message"),
    [
        (np.zeros((2, 3)), "aa", "one label a photo"),
        (np.zeros((2, 3)), ["a", "a"], r"shape \(2, 2\)"),
        (np.full((2, 2), np.nan), ["a", "a"], "NaN"),
        (np.eye(2), ["a", "b"], "no query has a possible match"),
        (np.eye(3), ["a", "a", None], "photo 2 has no identity"),
    ],
)
def test_what_has_no_map_is_refused(scores, identities, message):
    with pytest.raises(ValueError, match=message):
        identity_balanced_map(scores, identities)
