"""Each photo queries all the others: average precision, its value by chance, and CMC."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, Step, as_square, in_one_pass, sorted_block

TIERS = ("head", "middle", "tail")
# How one query's ranking came out: the photos that were `ranked`, the `matches` among them, and its `ap`; then how many
# photos are `ahead` of its best match, how many are `tied` with that, and the `tied_matches` among these.
OUTCOME = np.dtype(
    [("ranked", int), ("matches", int), ("ap", float), ("ahead", int), ("tied", int), ("tied_matches", int)]
)


def identity_codes(identities: ArrayLike) -> NDArray[np.intp]:
    """One integer per photo, equal where the identities are. `7` and `"7"` stay apart."""
    labels = np.asarray(identities, dtype=object)
    if labels.ndim != 1:
        raise ValueError(f"identities must hold one label a photo, not an array of shape {labels.shape}")
    codes = pd.factorize(labels)[0]
    if (codes < 0).any():
        raise ValueError(f"photo {int(np.argmin(codes))} has no identity; leave unlabelled photos out")
    return codes


def _outcome(ranked: NDArray[Any], matches: NDArray[Any]) -> tuple[float, ...]:
    """An `OUTCOME`, from the ascending scores of all the photos in a query's ranking, and of its matches alone."""
    if not len(matches):
        return len(ranked), 0, np.nan, 0, 0, 0
    # For each match, the matches and the photos that score at least as high.
    right = len(matches) - matches.searchsorted(matches)
    seen = len(ranked) - ranked.searchsorted(matches)
    ahead = len(ranked) - ranked.searchsorted(matches[-1], "right")
    return len(ranked), len(matches), (right / seen).sum() / len(matches), ahead, seen[-1] - ahead, right[-1]


def ranking_step(identities: ArrayLike, exclude: Matrix | None) -> Step:
    """The step of `in_one_pass` whose result makes a `Ranking`."""
    codes = identity_codes(identities)
    n = len(codes)
    excluded = as_square(np.broadcast_to(False, (n, n)) if exclude is None else exclude, n, "exclude")
    photos_of = pd.Series(codes).groupby(codes).indices

    def step(scores: LazyMatrix, block: slice) -> NDArray[Any]:
        leaves = excluded[block].astype(bool)
        np.fill_diagonal(leaves[:, block], True)
        rows, ordered = sorted_block(scores, block, leaves)
        outcomes = []
        for row, code in enumerate(codes[block]):
            ranked = ordered[row, : n - np.count_nonzero(leaves[row])]
            own_photos = photos_of[code]
            matches = own_photos[~leaves[row, own_photos]]
            if len(matches) and np.isnan(ranked[-1]):
                raise ValueError(f"scores has NaN in row {block.start + row}; a ranking needs a number for every pair")
            outcomes.append(_outcome(ranked, np.sort(rows[row, matches])))
        return np.array(outcomes, OUTCOME)

    return step


@dataclass(frozen=True)
class Ranking:
    """The `OUTCOME` of each photo as a query, and what they come to for each identity."""

    identities: ArrayLike
    outcomes: NDArray[Any]

    @classmethod
    def of(cls, scores: Matrix, identities: ArrayLike, exclude: Matrix | None) -> Self:
        step = ranking_step(identities, exclude)
        [outcomes] = in_one_pass(scores, np.size(identities), step)
        return cls(identities, outcomes)

    @property
    def ap(self) -> pd.Series:
        return per_identity(self.outcomes["ap"], self.identities)

    @property
    def chance(self) -> pd.Series:
        return per_identity(expected_ap(self.outcomes["ranked"], self.outcomes["matches"]), self.identities)

    @property
    def sole_top_match(self) -> pd.Series:
        """For each identity, the share of its queries for which no other animal scores as high as the best match."""
        first = (self.outcomes["ahead"] == 0) & (self.outcomes["tied"] == self.outcomes["tied_matches"])
        return per_identity(np.where(self.outcomes["matches"], first, np.nan), self.identities)

    def hits(self, ranks: Sequence[int]) -> pd.DataFrame:
        """For each identity and each k, the share of its queries that have a match among their top k."""
        tops = self.outcomes[["ahead", "tied", "tied_matches"]].tolist()
        return pd.DataFrame({k: per_identity([_hit(k, *top) for top in tops], self.identities) for k in ranks})


def _hit(k: int, ahead: int, tied: int, tied_matches: int) -> float:
    """The probability of a match among the top k, if the tie at the best match is broken at random."""
    if not tied_matches:
        return np.nan
    places = min(max(k - ahead, 0), tied)
    return 1 - comb(tied - tied_matches, places) / comb(tied, places)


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
    return Ranking.of(scores, identities, exclude).outcomes["ap"].copy()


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
    all_tied = np.broadcast_to(np.float32(0), (np.size(identities),) * 2)  # any scores give the same counts
    outcomes = Ranking.of(all_tied, identities, exclude).outcomes
    return expected_ap(outcomes["ranked"], outcomes["matches"])


def expected_ap(n: NDArray[np.intp], r: NDArray[np.intp]) -> NDArray[np.float64]:
    """Apply the formula of `chance_precision` to each photo's `r` matches among `n` ranked photos."""
    harmonic = np.cumsum(1 / np.arange(1, n.max() + 2))[n - 1]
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
    return Ranking.of(scores, identities, exclude).ap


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
