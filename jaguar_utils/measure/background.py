"""The first test: how much identity the background holds above chance, and whether a model uses it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, as_square, iter_rows, row_blocks, sorted_block
from jaguar_utils.measure.protocols import UNKNOWN, Protocol, may_share
from jaguar_utils.measure.retrieval import (
    ap_by_identity,
    average_precision,
    chance_precision,
    identity_codes,
    per_identity,
)
from jaguar_utils.measure.statistics import RESAMPLES, Estimate, ratio_interval, resampled_means

PERMUTATIONS = 200
LEVEL = 0.01


def clearly_positive(values: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> bool:
    """Whether the mean of one value per identity is above 0 in 99% of the resamples."""
    return len(values) > 0 and bool(np.quantile(resampled_means(values, resamples, seed), LEVEL) > 0)


@dataclass(frozen=True)
class PermutationTest:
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
    matrix = as_square(scores, photos, "scores")
    for block in row_blocks(photos, photos):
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


def permutation_test(
    scores: Matrix, protocol: Protocol, seed: int = 0, permutations: int = PERMUTATIONS
) -> PermutationTest:
    """Score the true identities and shuffled ones. Unlike the formula for chance, this null keeps bursts and ties."""
    observed = ap_by_identity(scores, protocol.identities, protocol.exclude)
    shuffled = shuffled_identities(protocol, permutations, seed)
    means = pd.DataFrame(_shuffled_precisions(scores, protocol, shuffled), columns=pd.unique(protocol.identities))
    return PermutationTest(observed, means.mean().reindex(observed.index), means.mean(axis=1).dropna().to_numpy())


def corrected_ratio(
    background: PermutationTest, foreground: PermutationTest, resamples: int = RESAMPLES, seed: int = 0
) -> Estimate:
    """(BG - its null) / (FG - its null): 0 when the background holds nothing, 1 when it holds as much as the animal.

    Dividing by noise gives any number at all, so the ratio is withheld unless FG is clearly above its null.
    """
    if not foreground.clear(resamples, seed):
        return Estimate()
    return ratio_interval(background.excess, foreground.excess, resamples, seed)


def rank_agreement(first: Matrix, second: Matrix, identities: ArrayLike) -> pd.Series:
    """For each identity, the mean Spearman's rho between a query's two rankings. A ranking that is all ties gives 0.

    Only other animals are ranked, or two rankings would agree merely by both being right.
    """
    from scipy.stats import rankdata

    codes, found = identity_codes(identities), []
    for code, *pair in zip(
        codes, iter_rows(first, len(codes), "first"), iter_rows(second, len(codes), "second"), strict=True
    ):
        ranks = rankdata(np.array(pair)[:, codes != code], axis=1)
        a, b = ranks - (ranks.shape[1] + 1) / 2
        found.append(a @ b / (np.sqrt((a @ a) * (b @ b)) or 1))
    return per_identity(found, identities)


def clipped_share(part: pd.Series, whole: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """mean(part) / mean(whole), held between 0 and 1. It is withheld unless the whole is clearly positive."""
    if not clearly_positive(whole, resamples, seed):
        return Estimate()
    found = ratio_interval(part, whole, resamples, seed)
    return Estimate(*np.clip([found.value, found.low, found.high], 0, 1).tolist())


def bounded_scene_share(
    whole: pd.Series, animal: pd.Series, scene: pd.Series, resamples: int = RESAMPLES, seed: int = 0
) -> Estimate:
    """What three leads allow of the scene's share, short of a swap. The value is scene / (scene + animal).

    The scene can give a whole photo no more than it holds alone, and must give what the animal alone does not. The
    interval is widened to take in both of those limits, so it is narrow only if one part holds little.
    """
    held = clipped_share(scene, scene + animal, resamples, seed)
    if np.isnan(held.low):
        return held
    found = [held, clipped_share(scene, whole, resamples, seed), clipped_share(whole - animal, whole, resamples, seed)]
    ends = [end for estimate in found for end in (estimate.low, estimate.high) if not np.isnan(end)]
    return Estimate(held.value, min(ends), max(ends))


@dataclass(frozen=True)
class Donors:
    """For each photo, the numbers of the two photos that lend it a scene.

    `near` is true where `own` may be from the photo's own group, whose light suits the animal better than another's.
    """

    own: NDArray[np.intp]
    stranger: NDArray[np.intp]
    near: NDArray[np.bool_]


def draw_donors(protocol: Protocol, seed: int = 0) -> Donors:
    """For each photo, an `own` photo of its animal and a `stranger` photo of another. All animals are as likely.

    The own photo must leave the query a match, and is from another group if it can be. Failing all, it is the query.
    """
    rng, codes = np.random.default_rng([seed, 2]), protocol.codes
    photos_of = [np.flatnonzero(codes == animal) for animal in range(codes.max() + 1)]
    matchable = [np.intersect1d(photos, protocol.queries) for photos in photos_of]
    own, stranger = np.arange(len(codes)), np.arange(len(codes))
    for animal, photos in enumerate(photos_of):
        groups = protocol.groups[photos]
        known = np.unique(groups[groups != UNKNOWN])
        others = [lent for other, lent in enumerate(matchable) if other != animal and len(lent)]
        others = others or [np.flatnonzero(codes != animal)]
        for place, photo in enumerate(photos):
            apart = ~may_share(groups, slice(place, place + 1))[0]
            if len(known) > 2 and apart.any():  # a third group is left to hold the match
                usable = apart
            elif apart.any():
                usable = (groups == groups[place]) & (photos != photo)
            else:  # no query here, but perhaps one under a looser protocol
                usable = (photos != photo) & (len(photos) > 2)
            if usable.any():
                own[photo] = rng.choice(photos[usable])
            stranger[photo] = rng.choice(others[rng.integers(len(others))])
    groups = protocol.groups
    return Donors(own, stranger, (groups[own] == groups) | (groups[own] == UNKNOWN) | (groups == UNKNOWN))


def _without(protocol: Protocol, *donors: NDArray[np.intp]) -> LazyMatrix:
    """The protocol's rule for the query and for these donors. Otherwise a scene need only find its own copy."""
    codes, photos = protocol.codes, np.arange(len(protocol.codes))

    def block(queries: slice) -> NDArray[np.bool_]:
        parties = [some[queries] for some in (photos, *donors)]
        return np.any([(codes[some, None] == codes) & may_share(protocol.groups, some) for some in parties], axis=0)

    return LazyMatrix((len(codes), len(codes)), block)


def swap_table(own: Matrix, stranger: Matrix, protocol: Protocol, donors: Donors) -> pd.DataFrame:
    """One row an identity, from the scores of the two swapped sets against the photos as they are.

    `own`, `stranger` and `chance` are AP. In a stranger's scene, `follows_scene` is the share of top matches that show
    that stranger, `follows_animal` the share that show the query's animal, and `follows_by_chance` a random ranking's
    `follows_scene`. Tied top matches share the place. A query counts in those three if both animals can be found.
    """
    codes, exclude, n = protocol.codes, _without(protocol, donors.own, donors.stranger), len(protocol.codes)
    # In this contest each animal loses one group. With the own donor's too, the query's would lose two.
    follows, contest = np.full((3, n), np.nan), _without(protocol, donors.stranger)
    for query, (row, leaves) in enumerate(
        zip(iter_rows(stranger, n, "stranger"), iter_rows(contest, n, "exclude"), strict=True)
    ):
        scene, animal = (codes[~leaves] == codes[photo] for photo in (donors.stranger[query], query))
        if scene.any() and animal.any():
            top = row[~leaves] == row[~leaves].max()
            follows[:, query] = scene[top].mean(), animal[top].mean(), scene.mean()
    by_query = {
        "own": average_precision(own, protocol.identities, exclude),
        "stranger": average_precision(stranger, protocol.identities, exclude),
        "chance": chance_precision(protocol.identities, exclude),
        **dict(zip(("follows_scene", "follows_animal", "follows_by_chance"), follows, strict=True)),
    }
    table = pd.DataFrame({name: per_identity(values, protocol.identities) for name, values in by_query.items()})
    return table.reindex([name for name in pd.unique(protocol.identities) if name in table.index]).dropna(subset="own")
