"""Which photos lie closest to each photo: by a model's scores, by perceptual hash, and in a layout."""

import math
from collections.abc import Sequence
from itertools import repeat

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaguar_utils.measure.hashes import bits_between, close_pairs, packed
from jaguar_utils.measure.matrix import Matrix, iter_rows
from jaguar_utils.measure.retrieval import average_precision, identity_codes


def hard_cases(scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None) -> pd.DataFrame:
    """List each query's best right match and best wrong match, hardest query first.

    Parameters:
        scores, identities, exclude: As in `identity_balanced_map`.
    Returns:
        A row for each query that has both. `query`, `right` and `wrong` are photos' indices; then come its `ap`,
        `right_score`, `wrong_score`, and `wrong_ahead`, the photos of other animals that score at least `right_score`.
    Example:
        >>> hard_cases([[9, 1, 2], [1, 9, 0], [2, 0, 9]], ["a", "a", "b"])[["query", "wrong_ahead"]].values.tolist()
        [[0, 1], [1, 0]]
    """
    codes, precision = identity_codes(identities), average_precision(scores, identities, exclude)
    n = len(codes)
    excluded = repeat(np.zeros(n, bool), n) if exclude is None else iter_rows(exclude, n, "exclude")
    found = []
    for query, (row, leaves) in enumerate(zip(iter_rows(scores, n, "scores"), excluded, strict=True)):
        ranked = np.logical_not(leaves) & (np.arange(n) != query)
        own, others = (np.flatnonzero(ranked & ((codes == codes[query]) == same)) for same in (True, False))
        if len(own) and len(others):
            right, wrong = own[row[own].argmax()], others[row[others].argmax()]
            ahead = np.count_nonzero(row[others] >= row[right])
            found.append((query, precision[query], right, float(row[right]), wrong, float(row[wrong]), ahead))
    columns = ["query", "ap", "right", "right_score", "wrong", "wrong_score", "wrong_ahead"]
    return pd.DataFrame(found, columns=columns).sort_values("ap", kind="stable", ignore_index=True)


def worst_queries(scores: Matrix, identities: ArrayLike, exclude: Matrix, most: int = 3) -> pd.DataFrame:
    """The worst of `hard_cases` that are mistakes, one an animal."""
    cases = hard_cases(scores, identities, exclude).query("wrong_ahead > 0")
    return cases[~pd.Series(identity_codes(identities)[cases["query"].tolist()]).duplicated().to_numpy()].head(most)


def near_duplicates(hashes: Sequence[ArrayLike], identities: ArrayLike, limit: float) -> pd.DataFrame:
    """Find pairs of photos with nearly equal hashes: each photo's closest of its own identity, and of another.

    Parameters:
        hashes, identities: One array of shape (n, bits) for each kind of hash, and a label for each photo.
        limit: The largest share of bits in which a pair may differ. Every kind of hash must meet it.
    Returns:
        A row for each pair: the indices `first` and `second`, their largest `distance` over the kinds, and `conflict`,
        which is true if their identities differ. Conflicts come first.
    Example:
        >>> near_duplicates([[[0, 0, 0, 0], [0, 0, 0, 1], [1, 1, 1, 1]]], ["a", "b", "b"], 0.3).values.tolist()
        [[0, 1, 0.25, True]]
    """
    codes, kinds = identity_codes(identities), [np.asarray(kind, dtype=bool) for kind in hashes]
    n, whole, words = len(codes), math.lcm(*(kind.shape[1] for kind in kinds)), [*map(packed, kinds)]
    # For each photo and either side of `conflict`: the distance in parts of `whole`, and then the other photo's index.
    best, bits = np.full(2 * n, none := (whole + 1) * n), kinds[0].shape[1]
    for pair in close_pairs(kinds[0], sum(some / bits <= limit for some in range(1, bits + 1))):
        apart = [bits_between(own, *pair) * (whole // kind.shape[1]) for own, kind in zip(words, kinds, strict=True)]
        parts = np.max(apart, axis=0)
        for photo, other in (pair, pair[::-1]):
            np.minimum.at(best, photo + n * (codes[photo] != codes[other]), parts * n + other)
    found = np.flatnonzero((best < none) & (best // n / whole <= limit))
    (conflict, photo), (parts, other) = np.divmod(found, n), np.divmod(best[found], n)
    columns = {"first": np.minimum(photo, other), "second": np.maximum(photo, other), "distance": parts / whole}
    table = pd.DataFrame(columns | {"conflict": conflict == 1}).drop_duplicates()
    order = ["conflict", "distance", "first", "second"]
    return table.sort_values(order, ascending=[False, True, True, True], ignore_index=True)


def neighbours_kept(scores: Matrix, points: ArrayLike, k: int) -> float:
    """Measure how well a layout keeps each photo's k best-scoring photos as its k nearest points.

    Parameters:
        scores, points: Shape (n, n), where higher is closer; and each photo's place in the layout, shape (n, d).
        k: The number of neighbours. Scores that tie across rank k share the places that are left.
    Returns:
        The mean share that is kept. Chance is k / (n - 1). With no more than k other photos, it is NaN.
    Example:
        >>> neighbours_kept([[9, 2, 1], [2, 9, 1], [1, 2, 9]], [[0, 0], [1, 0], [5, 0]], k=1)
        1.0
    """
    places = np.asarray(points, dtype=float)
    if len(places) - 1 <= k:
        return float("nan")
    shares = []
    for photo, row in enumerate(iter_rows(scores, len(places), "scores")):
        others = np.delete(row, photo)
        last = np.sort(others)[-k]
        credit = (others > last) + (others == last) * (k - np.sum(others > last)) / np.sum(others == last)
        gaps = np.linalg.norm(np.delete(places, photo, axis=0) - places[photo], axis=1)
        shares.append(credit[np.argsort(gaps)[:k]].mean())
    return float(np.mean(shares))
