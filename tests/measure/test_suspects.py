import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore

from jaguar_utils import lab
from jaguar_utils.measure import matrix

ANIMALS = np.arange(8).repeat(6)


def scores(seed, signal):
    rng = np.random.default_rng(seed)
    vectors = signal * rng.normal(size=(8, 20))[ANIMALS] + rng.normal(size=(48, 20))
    return np.asarray(matrix.cosine_scores(vectors))


@given(st.integers(0, 99), st.booleans())
def test_margins_agree_with_a_plain_loop_even_with_ties(seed, ties):
    rng = np.random.default_rng(seed)
    labels = rng.permutation([0, 0, 1, 1, 1, 2, 2, 2, 2, 3])
    views = rng.integers(4, size=(2, 10, 10)) + (0 if ties else rng.random((2, 10, 10)))
    own, other = [], []
    for photo in range(10):
        rest = np.arange(10) != photo
        row = zscore(sum(zscore(view[photo, rest]) for view in views))
        best = {animal: np.sort(row[labels[rest] == animal])[-2:].mean() for animal in set(labels[rest])}
        own.append(best.pop(labels[photo], np.nan))
        other.append(max(best.values()))
    expected = other - np.nan_to_num(own, nan=np.nanmedian(own))
    assert lab.label_margins(views, labels)["score"].tolist() == pytest.approx(expected, abs=1e-4)


def test_blocks_of_rows_give_the_same_margins(monkeypatch):
    whole = lab.label_margins([scores(0, 1)], ANIMALS)
    monkeypatch.setattr(matrix, "MIN_ROWS", 5)
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 1)
    assert lab.label_margins([scores(0, 1)], ANIMALS).equals(whole)


def test_changed_labels_come_first_with_the_true_animal_even_beside_a_useless_model():
    labels = ANIMALS.copy()
    labels[[3, 20, 40]] = 5, 0, 1
    margins = [lab.label_margins([one], labels) for one in (scores(1, 0), scores(0, 2), np.ones((48, 48)))]
    found = lab.label_suspects(margins, labels).head(3).sort_values("photo")
    assert found[["photo", "suggested_identity"]].to_numpy().tolist() == [[3, 0], [20, 3], [40, 6]]
    assert ANIMALS[found["match"]].tolist() == [0, 3, 6]


@pytest.mark.parametrize("clean", [scores(0, 3), np.ones((48, 48))], ids=["good model", "all tied"])
def test_right_labels_and_tied_scores_give_no_suspects(clean):
    assert lab.label_suspects([lab.label_margins([clean], ANIMALS)], ANIMALS).empty
