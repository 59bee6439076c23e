"""Each photo queries all the others: average precision, its value by chance, and CMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import comb
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, Step, as_square, in_one_pass, row_blocks, sorted_block

TIERS = ("head", "middle", "tail")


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
) -> Callable[[slice], tuple[NDArray[np.bool_], list[int], list[NDArray[np.intp]]]]:
    """For a block of queries: who leaves each one's ranking, how many stay, and which of those show its animal."""
    n = len(codes)
    excluded = None if exclude is None else as_square(exclude, n, "exclude")
    photos_of = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))

    def gallery(block: slice) -> tuple[NDArray[np.bool_], list[int], list[NDArray[np.intp]]]:
        leaves = np.zeros((len(codes[block]), n), bool) if excluded is None else excluded[block].astype(bool)
        np.fill_diagonal(leaves[:, block], True)
        matches = [photos_of[code][~row[photos_of[code]]] for code, row in zip(codes[block], leaves, strict=True)]
        return leaves, [n - int(np.count_nonzero(row)) for row in leaves], matches

    return gallery


def ranking_step(identities: ArrayLike, exclude: Matrix | None) -> Step:
    """The step of `in_one_pass` whose result makes a `Ranking`."""
    gallery = _galleries(identity_codes(identities), exclude)

    def step(scores: LazyMatrix, block: slice) -> NDArray[np.float64]:
        leaves, sizes, matches = gallery(block)
        results = np.full((len(sizes), 6), np.nan)
        results[:, 0], results[:, 1] = sizes, [*map(len, matches)]
        queries = zip(*sorted_block(scores, block, leaves), sizes, matches, strict=True)
        for query, (row, ordered, size, own) in enumerate(queries):
            if not len(own):
                continue
            ranked, right = ordered[:size], np.sort(row[own])
            if np.isnan(ranked[-1]):
                raise ValueError(
                    f"scores has NaN in row {block.start + query}; a ranking needs a number for every pair"
                )
            found, seen = len(right) - right.searchsorted(right), size - ranked.searchsorted(right)
            ahead = size - ranked.searchsorted(right[-1], "right")
            results[query, 2:] = (found / seen).sum() / len(right), ahead, seen[-1] - ahead, found[-1]
        return results

    return step


@dataclass(frozen=True)
class Ranking:
    """How each query's ranking came out. The columns of `results` count its photos and its matches; give its AP; and
    count the photos ahead of its best match, those tied with that, and the matches among these.
    """

    identities: ArrayLike
    results: NDArray[np.float64]

    @classmethod
    def of(cls, scores: Matrix, identities: ArrayLike, exclude: Matrix | None) -> Self:
        step = ranking_step(identities, exclude)
        return cls(identities, *in_one_pass(scores, len(identity_codes(identities)), step))

    @property
    def precisions(self) -> NDArray[np.float64]:
        return self.results[:, 2].copy()

    @property
    def ap(self) -> pd.Series:
        return per_identity(self.precisions, self.identities)

    @property
    def chance(self) -> pd.Series:
        return per_identity(expected_ap(*self.results[:, :2].astype(np.intp).T), self.identities)

    def hits(self, ranks: Sequence[int]) -> pd.DataFrame:
        hit, queries = np.full((len(self.results), len(ranks)), np.nan), np.flatnonzero(self.results[:, 1])
        for query, (ahead, tied, right) in zip(queries, self.results[queries, 3:].astype(int).tolist(), strict=True):
            places = (min(max(k - ahead, 0), tied) for k in ranks)
            hit[query] = [1 - comb(tied - right, k) / comb(tied, k) for k in places]
        return pd.DataFrame({k: per_identity(column, self.identities) for k, column in zip(ranks, hit.T, strict=True)})


def average_precision(scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None) -> NDArray[np.float64]:
    """Compute the average precision (AP) of each photo as a query against all the others.

    AP is the mean, over the query's matches, of (matches scoring at least as high) / (photos scoring at least as
    high). Tied photos thus enter the ranking together, as in scikit-learn, and the order of rows cannot matter.

    Parameters:
        scores, identities, exclude: As in `identity_balanced_map`.
    Returns:
        Shape (n,); NaN where the query has no possible match.
    Example:
        >>> average_precision([[9, 1, 2], [1, 9, 0], [2, 0, 9]], ["a", "a", "b"]).tolist()  # photo 0 ranks b first
        [0.5, 1.0, nan]
    """
    return Ranking.of(scores, identities, exclude).precisions


def chance_precision(identities: ArrayLike, exclude: Matrix | None = None) -> NDArray[np.float64]:
    """Compute the expected AP of each query under a random ranking with no ties.

    Parameters:
        identities, exclude: As in `identity_balanced_map`.
    Returns:
        Shape (n,); NaN where the query has no possible match. For R matches among N photos it is
        (R - 1) / (N - 1) + (N - R) H_N / (N (N - 1)), with H_N the harmonic number.
    Example:
        >>> chance_precision(["a", "a", "b"]).tolist()  # the match is first (AP 1) or second (AP 0.5)
        [0.75, 0.75, nan]
    """
    codes = identity_codes(identities)
    galleries = map(_galleries(codes, exclude), row_blocks(len(codes), len(codes)))
    return expected_ap(*np.hstack([(sizes, list(map(len, matches))) for _, sizes, matches in galleries]))


def expected_ap(n: NDArray[np.intp], r: NDArray[np.intp]) -> NDArray[np.float64]:
    """Apply the formula of `chance_precision` to each photo's `r` matches among `n` ranked photos."""
    harmonic = np.cumsum(1 / np.arange(1, len(n) + 1))[n - 1]
    expected = ((r - 1) + (n - r) * harmonic / np.maximum(n, 1)) / np.maximum(n - 1, 1)
    return np.where(r == 0, np.nan, np.where(r == n, 1.0, expected))


def per_identity(values: ArrayLike, identities: ArrayLike) -> pd.Series:
    """Average a value of each photo within each identity, ignoring NaN.

    Parameters:
        values, identities: A number and a label for each photo, both of shape (n,).
    Returns:
        The means, indexed by identity. An identity that has only NaN is left out.
    Example:
        >>> per_identity([1, 0.5, 0.2, np.nan], ["a", "a", "b", "c"]).to_dict()
        {'a': 0.75, 'b': 0.2}
    """
    labels = np.asarray(identities, dtype=object)
    return pd.Series(np.asarray(values, dtype=float)).groupby(labels, sort=False).mean().dropna()


def ap_by_identity(scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None) -> pd.Series:
    """Compute the mean average precision of each identity's queries.

    Parameters:
        scores, identities, exclude: As in `identity_balanced_map`.
    Returns:
        A series indexed by the identities that have a possible match. Its mean is the identity-balanced mAP.
    Example:
        >>> ap_by_identity([[9, 1, 2], [1, 9, 0], [2, 0, 9]], ["a", "a", "b"]).to_dict()
        {'a': 0.75}
    """
    return per_identity(average_precision(scores, identities, exclude), identities)


def identity_balanced_map(scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None) -> float:
    """Compute mean average precision (mAP), so that every animal counts equally however many photos it has.

    Parameters:
        scores: Shape (n, n); higher is closer. Row q is photo q as a query.
        identities: A label for each photo, shape (n,).
        exclude: Shape (n, n). `exclude[q, g]` takes g out of q's ranking. A query is always taken out of its own.
    Returns:
        AP, averaged within each identity and then over identities. A query with no possible match is dropped.
    Example:
        >>> identity_balanced_map([[9, 1, 2], [1, 9, 0], [2, 0, 9]], ["a", "a", "b"])  # APs of 0.5 and 1
        0.75
    """
    means = ap_by_identity(scores, identities, exclude)
    if means.empty:
        raise ValueError("no query has a possible match: some identity needs two photos that may rank each other")
    return float(means.mean())


def cmc_by_identity(
    scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None, ranks: Sequence[int] = (1, 5, 10)
) -> pd.DataFrame:
    """Compute, for each identity, the share of its queries that have a match among their top k.

    Parameters:
        scores, identities, exclude, ranks: As in `cmc`.
    Returns:
        A table with a row for each identity that has a possible match, and a column for each k in `ranks`.
    Example:
        >>> cmc_by_identity([[9, 1, 2], [1, 9, 0], [2, 0, 9]], ["a", "a", "b"]).loc["a"].to_dict()
        {1: 0.5, 5: 1.0, 10: 1.0}
    """
    return Ranking.of(scores, identities, exclude).hits(ranks)


def cmc(
    scores: Matrix, identities: ArrayLike, exclude: Matrix | None = None, ranks: Sequence[int] = (1, 5, 10)
) -> pd.Series:
    """Compute the cumulative matching characteristic (CMC): the share of queries with a match among their top k.

    Parameters:
        scores, identities, exclude: As in `identity_balanced_map`.
        ranks: The values of k. A tie across rank k counts as the probability of a match if it is broken at random.
    Returns:
        The shares, indexed by k. Every identity counts equally.
    Example:
        >>> cmc([[9, 1, 2], [1, 9, 0], [2, 0, 9]], ["a", "a", "b"], ranks=(1, 2)).to_dict()
        {1: 0.5, 2: 1.0}
    """
    return cmc_by_identity(scores, identities, exclude, ranks).mean()


def frequency_tiers(identities: ArrayLike) -> pd.Series:
    """Divide the identities into thirds by their number of photos.

    Parameters:
        identities: A label for each photo, shape (n,). Identities with equally many photos are ordered by name.
    Returns:
        `head`, `middle` or `tail` for each identity. If the thirds cannot be equal, the earlier ones are larger.
    Example:
        >>> frequency_tiers(list("abbccc")).to_dict()
        {'c': 'head', 'b': 'middle', 'a': 'tail'}
    """
    photos = pd.Series(np.asarray(identities, dtype=object)).value_counts().sort_index()
    ordered = photos.sort_values(ascending=False, kind="stable").index
    sizes = [len(third) for third in np.array_split(np.arange(len(ordered)), len(TIERS))]
    return pd.Series(np.repeat(TIERS, sizes), index=ordered, name="tier")
