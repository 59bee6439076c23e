from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaguar_utils.measure.neighbours import hard_cases, near_duplicates, neighbours_kept

IDENTITIES = ["a", "a", "b", "b", "c"]
SCORES = np.array([[9, 1, 5, 1, 0], [8, 9, 2, 3, 0], [1, 0, 9, 4, 6], [0, 1, 7, 9, 2], [3, 3, 3, 3, 9]])


def test_hard_cases_worked_by_hand():
    cases = hard_cases(SCORES, IDENTITIES)
    assert cases["query"].tolist() == [0, 2, 1, 3]
    assert cases.loc[0].tolist() == pytest.approx([0, 1 / 3, 1, 1, 2, 5, 2])
    assert cases.loc[1].tolist() == pytest.approx([2, 1 / 2, 3, 4, 4, 6, 1])
    assert cases.loc[2, "wrong_ahead"] == 0


def test_a_photo_that_leaves_the_ranking_is_neither_the_right_match_nor_the_wrong_one():
    exclude = np.zeros((5, 5), bool)
    exclude[0, 2] = exclude[2, 3] = True
    cases = hard_cases(SCORES, IDENTITIES, exclude).set_index("query")
    assert (cases.loc[0, "wrong"], 2 in cases.index) == (3, False)


def test_near_duplicates_need_every_hash_and_conflicts_come_first():
    whole = np.arange(20) < np.array([0, 0, 2, 20, 19])[:, None]
    cut_out = np.arange(20) < np.array([0, 1, 3, 20, 10])[:, None]
    pairs = near_duplicates([whole, cut_out], IDENTITIES, limit=0.15)
    assert pairs.to_numpy().tolist() == [[1, 2, 0.1, True], [0, 2, 0.15, True], [0, 1, 0.05, False]]
    assert [3, 4] in near_duplicates([whole], IDENTITIES, limit=0.15)[["first", "second"]].to_numpy().tolist()
    assert near_duplicates([whole, cut_out], IDENTITIES, limit=0).empty


def test_neighbours_kept_runs_from_chance_to_one():
    points, shuffled = np.random.default_rng(0).random((2, 101, 2))
    scores = -np.linalg.norm(points[:, None] - points, axis=2)
    assert neighbours_kept(scores, points, 10) == 1
    assert neighbours_kept(scores, shuffled, 10) == pytest.approx(0.1, abs=0.03)
    assert neighbours_kept(np.zeros((101, 101)), points, 10) == pytest.approx(0.1)
    assert np.isnan(neighbours_kept(scores[:11, :11], points[:11], 10))


@given(st.integers(0, 10**6), st.sampled_from([0, 0.05, 0.25, 1]))
def test_near_duplicates_are_those_of_comparing_every_pair(seed, limit):
    rng = np.random.default_rng(seed)
    kinds = [
        rng.integers(2, size=(4, bits))[rng.integers(4, size=23)] ^ (rng.random((23, bits)) < 0.02)
        for bits in (100, 256)
    ]
    animals, expected = rng.integers(3, size=23), set()
    apart = np.max([(kind[:, None] != kind).mean(axis=2) for kind in kinds], axis=0) + np.diag([9] * 23)
    for photo, conflict in np.ndindex(23, 2):
        other = np.where((animals != animals[photo]) == conflict, apart[photo], 9).argmin()
        if apart[photo, other] <= limit and (animals[other] != animals[photo]) == conflict:
            expected.add((min(photo, other), max(photo, other), apart[photo, other], conflict))
    with patch("jaguar_utils.measure.hashes.TILE", 8):
        found = near_duplicates(kinds, animals, limit)
    assert sorted(found.itertuples(index=False)) == sorted(expected)
