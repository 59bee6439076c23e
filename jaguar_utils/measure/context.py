"""Axis 1: how much identity the background holds, once what shuffled labels would score is taken away."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.measure.matrix import Matrix, rows
from jaguar_utils.measure.protocols import UNKNOWN, Protocol, may_share
from jaguar_utils.measure.retrieval import average_precision, per_identity
from jaguar_utils.measure.statistics import RESAMPLES, Estimate, ratio_interval, resampled_means

PERMUTATIONS = 200
LEVEL = 0.01


def clearly_positive(values: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> bool:
    """Whether the mean of one value per identity is above 0 in 99% of the resamples."""
    return len(values) > 0 and bool(np.quantile(resampled_means(values, resamples, seed), LEVEL) > 0)


@dataclass(frozen=True)
class AboveNull:
    """One variant's AP per identity beside its null: the same scores, with the identities shuffled."""

    observed: pd.Series
    null: pd.Series
    shuffled_maps: NDArray[np.float64]

    @property
    def excess(self) -> pd.Series:
        return self.observed - self.null

    @property
    def p(self) -> float:
        """The share of shuffles, the true labels among them, whose mAP is at least the observed one."""
        as_good = np.count_nonzero(self.shuffled_maps >= self.observed.mean() - 1e-12)
        return (1 + int(as_good)) / (1 + len(self.shuffled_maps))

    def clear(self, resamples: int = RESAMPLES, seed: int = 0) -> bool:
        """Whether it is above its null at the 1% level, both among the shuffles and among resamples of identities."""
        return self.p <= LEVEL and clearly_positive(self.excess, resamples, seed)


def shuffled_identities(protocol: Protocol, permutations: int, seed: int) -> NDArray[np.intp]:
    """(permutations, photos) identity codes. One animal's photos from one group move together, so bursts stay whole."""
    known = protocol.groups != UNKNOWN
    pairs = np.column_stack([protocol.codes, protocol.groups])[known]
    units, unit_of = np.unique(pairs, axis=0, return_inverse=True)
    dealt = np.random.default_rng(seed).permuted(np.tile(units[:, 0], (permutations, 1)), axis=1)
    shuffled = np.tile(protocol.codes, (permutations, 1))
    shuffled[:, known] = dealt[:, unit_of.ravel()]
    return shuffled


def _shuffled_precisions(scores: Matrix, protocol: Protocol, shuffled: NDArray[np.intp]) -> NDArray[np.float64]:
    """`average_precision` under every shuffle, (permutations, photos). Each query is sorted once for all of them."""
    precision = np.full(shuffled.shape, np.nan)
    labels = np.ascontiguousarray(shuffled.T)
    for query, row in enumerate(rows(scores, len(labels), "scores")):
        order = np.argsort(row)[::-1]
        order = order[order != query]
        ascending = row[order[::-1]]
        end_of_tie = len(order) - 1 - np.searchsorted(ascending, row[order])
        same = labels[order] == labels[query]
        leaves = same & may_share(protocol.groups, slice(query, query + 1))[0, order, None]
        match = same & ~leaves
        found, seen = np.cumsum(match, axis=0, dtype=np.int32), np.cumsum(~leaves, axis=0, dtype=np.int32)
        place, shuffle = np.nonzero(match)
        at = (end_of_tie[place], shuffle)
        total = np.bincount(shuffle, found[at] / seen[at], minlength=len(shuffled))
        np.divide(total, found[-1], out=precision[:, query], where=found[-1] > 0)
    return precision


def above_null(scores: Matrix, protocol: Protocol, seed: int = 0, permutations: int = PERMUTATIONS) -> AboveNull:
    """Score the true identities and shuffled ones. Unlike the formula for chance, this null keeps bursts and ties."""
    observed = per_identity(average_precision(scores, protocol.identities, protocol.exclude), protocol.identities)
    shuffled = shuffled_identities(protocol, permutations, seed)
    precision = _shuffled_precisions(scores, protocol, shuffled)
    shuffle = np.repeat(np.arange(permutations), shuffled.shape[1])
    means = pd.Series(precision.ravel()).groupby([shuffle, shuffled.ravel()]).mean().unstack()
    means.columns = pd.unique(protocol.identities)
    return AboveNull(observed, means.mean().reindex(observed.index), means.mean(axis=1).dropna().to_numpy())


def corrected_ratio(
    background: AboveNull, foreground: AboveNull, resamples: int = RESAMPLES, seed: int = 0
) -> Estimate:
    """(BG - its null) / (FG - its null): 0 when the background holds nothing, 1 when it holds as much as the animal.

    Dividing by noise gives any number at all, so the ratio is withheld unless FG is clearly above its null.
    """
    if not foreground.clear(resamples, seed):
        return Estimate()
    return ratio_interval(background.excess, foreground.excess, resamples, seed)
