"""Axis 1: how much identity the background holds, once what shuffled labels would score is taken away."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.measure.matrix import Matrix, blocks, sorted_block, square
from jaguar_utils.measure.protocols import UNKNOWN, Protocol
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


def _rankings(scores: Matrix, photos: int) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Each query's row, and the same in ascending order."""
    matrix = square(scores, photos, "scores")
    for block in blocks(photos, photos):
        yield from zip(*sorted_block(matrix, block, np.zeros((1, photos), bool)), strict=True)


def _shuffled_precisions(scores: Matrix, protocol: Protocol, shuffled: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each identity's mean `average_precision` under each shuffle, (permutations, identities); NaN if it has none.

    A query is sorted once for all the shuffles, and each then looks up only the photos of the query's label.
    """
    (permutations, n), groups, every = shuffled.shape, protocol.groups, np.arange(len(shuffled))
    by_label = np.argsort(shuffled, axis=1, kind="stable").ravel()
    sizes = np.array([np.bincount(labels, minlength=protocol.codes.max() + 1) for labels in shuffled])
    ends = sizes.cumsum().reshape(sizes.shape)
    total, queries = np.zeros(sizes.shape), np.zeros(sizes.shape)
    for query, (row, ordered) in enumerate(_rankings(scores, n)):
        if groups[query] == UNKNOWN:
            continue
        own = every, shuffled[:, query]
        shuffle = every.repeat(sizes[own])
        photos = by_label[np.arange(len(shuffle)) + (ends[own] - sizes[own].cumsum())[shuffle]]
        below = ordered.searchsorted(row)[photos] if n < len(photos) else ordered.searchsorted(row[photos])
        # Each shuffle has its own stretch of places, so that one sort serves all. Place 1 is the highest score.
        places = shuffle * (n + 1) + n - below
        leaves = (groups[photos] == groups[query]) | (groups[photos] == UNKNOWN)
        matches, gone = np.sort(places[~leaves]), np.sort(places[leaves])
        shuffle, place = np.divmod(matches, n + 1)
        found, left = (
            some.searchsorted(matches, "right") - some.searchsorted(every * (n + 1))[shuffle]
            for some in (matches, gone)
        )
        counts = np.bincount(shuffle, minlength=permutations)
        total[own] += np.bincount(shuffle, found / (place - left), permutations) / np.maximum(counts, 1)
        queries[own] += counts > 0
    return total / np.where(queries, queries, np.nan)


def above_null(scores: Matrix, protocol: Protocol, seed: int = 0, permutations: int = PERMUTATIONS) -> AboveNull:
    """Score the true identities and shuffled ones. Unlike the formula for chance, this null keeps bursts and ties."""
    observed = per_identity(average_precision(scores, protocol.identities, protocol.exclude), protocol.identities)
    shuffled = shuffled_identities(protocol, permutations, seed)
    means = pd.DataFrame(_shuffled_precisions(scores, protocol, shuffled), columns=pd.unique(protocol.identities))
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
