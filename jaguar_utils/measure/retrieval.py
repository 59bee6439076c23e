"""Each photo queries all the others: average precision, its value by chance, and CMC."""

from collections.abc import Iterator, Sequence
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import Matrix, as_square, row_blocks, sorted_block


def identity_codes(identities: ArrayLike) -> NDArray[np.intp]:
    """One integer per photo, equal where the identities are. `7` and `"7"` stay apart."""
    labels = np.asarray(identities, dtype=object)
    if labels.ndim != 1:
        raise ValueError(f"identities must hold one label a photo, not an array of shape {labels.shape}")
    codes = pd.factorize(labels)[0]
    if (codes < 0).any():
        raise ValueError(f"photo {int(np.argmin(codes))} has no identity; leave unlabelled photos out")
    return codes


def _galleries(
    codes: NDArray[np.intp], exclude: Matrix | None
) -> Iterator[tuple[slice, NDArray[np.bool_], list[int], list[NDArray[np.intp]]]]:
    """For each block of queries: who leaves each one's ranking, how many stay, and which of those show its animal."""
    n = len(codes)
    excluded = None if exclude is None else as_square(exclude, n, "exclude")
    photos_of = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
    for block in row_blocks(n, n):
        leaves = np.zeros((len(codes[block]), n), bool) if excluded is None else excluded[block].astype(bool)
        np.fill_diagonal(leaves[:, block], True)
        matches = [photos_of[code][~row[photos_of[code]]] for code, row in zip(codes[block], leaves, strict=True)]
        yield block, leaves, [n - int(np.count_nonzero(row)) for row in leaves], matches


def _rankings(
    scores: Matrix, identities: ArrayLike, exclude: Matrix | None
) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
    """For each query with a possible match: its index, all its ranked scores and its matches' scores, ascending."""
    codes = identity_codes(identities)
    matrix = as_square(scores, len(codes), "scores")
    for block, leaves, sizes, matches in _galleries(codes, exclude):
        queries = zip(*sorted_block(matrix, block, leaves), sizes, matches, strict=True)
        for query, (row, ordered, size, own) in enumerate(queries, start=block.start):
            if len(own):
                if np.isnan(ordered[size - 1]):
                    raise ValueError(f"scores has NaN in row {query}; a ranking needs a number for every pair")
                yield query, ordered[:size], np.sort(row[own])


def average_precision(scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None) -> NDArray[np.float64]:
    """AP of each query, shape (n,); NaN where the query has no possible match.

    AP is the mean, over the query's matches, of (matches scoring at least as high) / (photos scoring at least as
    high). Tied photos thus enter the ranking together, as in scikit-learn, and the order of rows cannot matter.
    """
    precision = np.full(len(identity_codes(identities)), np.nan)
    for query, ranked, matches in _rankings(scores, identities, exclude):
        found = len(matches) - matches.searchsorted(matches)
        seen = len(ranked) - ranked.searchsorted(matches)
        precision[query] = (found / seen).sum() / len(matches)
    return precision


def chance_precision(identities: ArrayLike, exclude: Matrix | None = None) -> NDArray[np.float64]:
    """Expected AP of each query under a random, untied ranking; NaN where it has no possible match.

    For R matches among N photos: (R - 1) / (N - 1) + (N - R) H_N / (N (N - 1)), with H_N the harmonic number.
    """
    galleries = _galleries(identity_codes(identities), exclude)
    return expected_ap(*np.hstack([(sizes, list(map(len, matches))) for _, _, sizes, matches in galleries]))


def expected_ap(n: NDArray[np.intp], r: NDArray[np.intp]) -> NDArray[np.float64]:
    """That formula, for each photo's `r` matches among `n`."""
    harmonic = np.cumsum(1 / np.arange(1, len(n) + 1))[n - 1]
    expected = ((r - 1) + (n - r) * harmonic / np.maximum(n, 1)) / np.maximum(n - 1, 1)
    return np.where(r == 0, np.nan, np.where(r == n, 1.0, expected))


def per_identity(values: ArrayLike, identities: ArrayLike) -> pd.Series:
    """The mean of a per-query value within each identity. Identities with no valid query are left out."""
    labels = np.asarray(identities, dtype=object)
    return pd.Series(np.asarray(values, dtype=float)).groupby(labels, sort=False).mean().dropna()


def ap_by_identity(scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None) -> pd.Series:
    """Each identity's mean average precision. The mean of these is the identity-balanced mAP."""
    return per_identity(average_precision(scores, identities, exclude), identities)


def identity_balanced_map(scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None) -> float:
    """Mean average precision, averaged within each identity and then over identities.

    `scores` is (n, n), higher is closer, and row q is photo q's query. `exclude[q, g]` takes g out of q's ranking;
    the diagonal always leaves. A query with no possible match is dropped.
    """
    means = ap_by_identity(scores, identities, exclude)
    if means.empty:
        raise ValueError("no query has a possible match: some identity needs two photos that may rank each other")
    return float(means.mean())


def cmc_by_identity(
    scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None, ranks: Sequence[int] = (1, 5, 10)
) -> pd.DataFrame:
    """For each identity, and as a column each k in `ranks`: the share of its queries with a match among their top k.

    A tie across rank k counts as the probability of a match when the tied photos are put in random order.
    """
    hit = np.full((len(identity_codes(identities)), len(ranks)), np.nan)
    for query, ranked, matches in _rankings(scores, identities, exclude):
        below, up_to = ranked.searchsorted(matches[-1]), ranked.searchsorted(matches[-1], "right")
        tied = up_to - below
        wrong = tied - np.count_nonzero(matches == matches[-1])
        places = np.clip(np.asarray(ranks) - (len(ranked) - up_to), 0, tied)
        hit[query] = [1 - comb(wrong, k) / comb(tied, k) for k in places]
    return pd.DataFrame({k: per_identity(column, identities) for k, column in zip(ranks, hit.T, strict=True)})


def cmc(
    scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None, ranks: Sequence[int] = (1, 5, 10)
) -> pd.Series:
    """For each k in `ranks`, the identity-balanced share of queries with a match among their top k."""
    return cmc_by_identity(scores, identities, exclude, ranks).mean()


TIERS = ("head", "middle", "tail")


def frequency_tiers(identities: ArrayLike) -> pd.Series:
    """Each identity's tier. An identity that is left over goes to the head first, and equal counts go by name."""
    photos = pd.Series(np.asarray(identities, dtype=object)).value_counts().sort_index()
    ordered = photos.sort_values(ascending=False, kind="stable").index
    sizes = [len(third) for third in np.array_split(np.arange(len(ordered)), len(TIERS))]
    return pd.Series(np.repeat(TIERS, sizes), index=ordered, name="tier")
