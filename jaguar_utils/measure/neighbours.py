"""Which photos lie closest to each photo: by a model's scores, by perceptual hash, and in a layout."""

import math
from collections.abc import Sequence
from itertools import repeat

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaguar_utils.measure.hashes import bits_between, close_pairs, packed
from jaguar_utils.measure.matrix import Matrix, as_ranked, iter_rows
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
    codes = identity_codes(identities)
    precision = average_precision(scores, identities, exclude)
    n = len(codes)
    excluded = repeat(np.zeros(n, bool), n) if exclude is None else iter_rows(exclude, n, "exclude")
    cases = []
    for query, (row, leaves) in enumerate(
        zip(iter_rows(as_ranked(scores, exclude), n, "scores"), excluded, strict=True)
    ):
        ranked = np.logical_not(leaves) & (np.arange(n) != query)
        matches = np.flatnonzero(ranked & (codes == codes[query]))
        others = np.flatnonzero(ranked & (codes != codes[query]))
        if len(matches) and len(others):
            right = matches[row[matches].argmax()]
            wrong = others[row[others].argmax()]
            ahead = np.count_nonzero(row[others] >= row[right])
            cases.append((query, precision[query], right, float(row[right]), wrong, float(row[wrong]), ahead))
    columns = ["query", "ap", "right", "right_score", "wrong", "wrong_score", "wrong_ahead"]
    return pd.DataFrame(cases, columns=columns).sort_values("ap", kind="stable", ignore_index=True)


def confident_mistakes(scores: Matrix, identities: ArrayLike, exclude: Matrix, most: int = 2) -> pd.DataFrame:
    """Those of `hard_cases` whose top match is wrong, with the highest score first. No two confuse the same animals."""
    cases = hard_cases(scores, identities, exclude).query("wrong_ahead > 0")
    cases = cases.sort_values("wrong_score", ascending=False, kind="stable")
    animals = np.sort(identity_codes(identities)[cases[["query", "wrong"]].to_numpy(int)], axis=1)
    return cases[~pd.DataFrame(animals).duplicated().to_numpy()].head(most)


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
    codes = identity_codes(identities)
    kinds = [np.asarray(kind, dtype=bool) for kind in hashes]
    words = list(map(packed, kinds))
    # Each photo's closest of its own identity, and of another. As a complex number, a distance sorts before an index.
    closest = np.full((2, len(codes)), np.inf, complex)
    for pair in close_pairs(kinds[0], math.ceil(limit * kinds[0].shape[1])):
        shares = [bits_between(bits, *pair) / kind.shape[1] for bits, kind in zip(words, kinds, strict=True)]
        for photo, other in (pair, pair[::-1]):
            differs = (codes[photo] != codes[other]).astype(int)
            np.minimum.at(closest, (differs, photo), np.max(shares, axis=0) + 1j * other)
    conflict, photo = np.nonzero(closest.real <= limit)
    other = closest.imag[conflict, photo].astype(int)
    table = pd.DataFrame(
        {
            "first": np.minimum(photo, other),
            "second": np.maximum(photo, other),
            "distance": closest.real[conflict, photo],
            "conflict": conflict == 1,
        }
    )
    order = ["conflict", "distance", "first", "second"]
    return table.drop_duplicates().sort_values(order, ascending=[False, True, True, True], ignore_index=True)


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
