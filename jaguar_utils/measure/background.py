"""The first test: how much identity the background holds above chance, and whether a model uses it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, Step, in_one_pass, iter_rows, sorted_block
from jaguar_utils.measure.protocols import UNKNOWN, Protocol, may_share
from jaguar_utils.measure.retrieval import (
    Ranking,
    average_precision,
    chance_precision,
    identity_codes,
    per_identity,
    ranking_step,
)
from jaguar_utils.measure.statistics import RESAMPLES, TAILS, Estimate, mean_interval, ratio_interval, resampled_means

PERMUTATIONS = 200
ALL_QUERIES, MIN_QUERIES = 256, 32  # up to this many photos of a label all query; of more, fewer do, down to these
LEVEL = 0.01  # of significance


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

    def above_chance(self, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
        """The mean `excess`, with a 95% interval that is never narrower than the shuffles' own spread.

        An animal with many photos is in every ranking, so its luck moves all the identities together. Their spread
        cannot show that, and the shuffles do.
        """
        found = mean_interval(self.excess, resamples, seed, signed=True)
        if np.isnan(found.low) or not len(self.shuffled_maps):
            return found
        low, high = np.quantile(self.shuffled_maps, TAILS) - self.shuffled_maps.mean()
        return Estimate(found.value, min(found.low, found.value - high), max(found.high, found.value - low))

    def clear(self, resamples: int = RESAMPLES, seed: int = 0) -> bool:
        """Whether it is above its null at the 1% level, both among the shuffles and among resamples of identities."""
        return self.p <= LEVEL and clearly_positive(self.excess, resamples, seed)


def shuffled_identities(protocol: Protocol, permutations: int, seed: int) -> NDArray[np.intp]:
    """(permutations, photos) identity codes. One animal's photos from one group move together, so bursts stay whole."""
    known = protocol.groups != UNKNOWN
    pairs = np.column_stack([protocol.codes, protocol.groups])[known]
    units, unit_of = np.unique(pairs, axis=0, return_inverse=True)
    permuted = np.random.default_rng(seed).permuted(np.tile(units[:, 0], (permutations, 1)), axis=1)
    shuffled = np.tile(protocol.codes, (permutations, 1))
    shuffled[:, known] = permuted[:, unit_of.ravel()]
    return shuffled


def _null_step(protocol: Protocol, shuffled: NDArray[np.intp], seed: int) -> Step:
    """The step of `in_one_pass` that gives each query's AP under each shuffle, (photos, permutations).

    A label's queries cost the square of their number. So of a label with very many, each shuffle takes only a sample.
    """
    from jaguar_utils.measure.shuffles import shuffled_precisions

    by_label = np.argsort(shuffled, axis=1, kind="stable").astype(np.uint32).ravel()
    sizes = np.array([np.bincount(labels, minlength=protocol.codes.max() + 1) for labels in shuffled])
    starts, groups = sizes.cumsum().reshape(sizes.shape) - sizes, protocol.groups.astype(np.intp)
    known = np.array([np.bincount(labels, groups != UNKNOWN, sizes.shape[1]) for labels in shuffled]).clip(min=1)
    sampled = np.maximum(ALL_QUERIES**2 / known, MIN_QUERIES) / known
    draws = np.random.default_rng([seed, 4]).random(shuffled.shape[::-1], np.float32)

    def step(scores: LazyMatrix, block: slice) -> NDArray[np.float64]:
        rows, ordered = sorted_block(scores, block, np.zeros((1, len(groups)), bool))
        if np.isnan(ordered[:, -1]).any():  # where a pair is never ranked, as on the diagonal
            ordered = np.sort(rows := np.where(np.isnan(rows), -np.inf, rows))
        dtype = np.float32 if ordered.dtype == np.float32 else np.float64
        own = np.arange(len(shuffled)), np.ascontiguousarray(shuffled[:, block].T)
        arrays = (np.ascontiguousarray(part, dtype) for part in (rows, ordered))
        taken = sizes[own] * (draws[block] < sampled[own])
        return shuffled_precisions(*arrays, groups[block], groups, by_label, starts[own], taken)

    return step


def rank_and_test(
    scores: Matrix, protocol: Protocol, rules: Sequence[Matrix], seed: int, permutations: int = PERMUTATIONS
) -> tuple[PermutationTest, list[Ranking]]:
    """`permutation_test`, and in the same pass the rankings under the protocol and then under each of these rules."""
    shuffled, names = shuffled_identities(protocol, permutations, seed), pd.unique(protocol.identities)
    steps = [ranking_step(protocol.identities, exclude) for exclude in (protocol.exclude, *rules)]
    *results, null = in_one_pass(scores, len(protocol.codes), *steps, _null_step(protocol, shuffled, seed))
    rankings, measured = [Ranking(protocol.identities, one) for one in results], ~np.isnan(null.T)
    cells = (shuffled + len(names) * np.arange(permutations)[:, None])[measured]
    total, queries = (np.bincount(cells, weights, permutations * len(names)) for weights in (null.T[measured], None))
    means = pd.DataFrame((total / np.where(queries, queries, np.nan)).reshape(-1, len(names)), columns=names)
    observed = rankings[0].ap
    return PermutationTest(
        observed, means.mean().reindex(observed.index), means.mean(axis=1).dropna().to_numpy()
    ), rankings


def permutation_test(
    scores: Matrix, protocol: Protocol, seed: int = 0, permutations: int = PERMUTATIONS
) -> PermutationTest:
    """Test a variant's mAP against the mAP that the same scores give when the identities are shuffled.

    Parameters:
        scores, protocol: Shape (n, n), where higher is closer; and one of `protocols`.
        seed, permutations: The shuffles' seed and number. Unlike the formula for chance, they keep bursts and ties.
    Returns:
        Each identity's AP as `.observed`, its mean over the shuffles as `.null`, their difference as `.excess`; `.p`.
        `.above_chance()` gives the mean difference, with its interval.
    Example:
        >>> permutation_test(np.ones((32, 32)), protocol).p  # a model that ties every pair is no better than a shuffle
        1.0
    """
    return rank_and_test(scores, protocol, (), seed, permutations)[0]


def corrected_ratio(
    background: PermutationTest, foreground: PermutationTest, resamples: int = RESAMPLES, seed: int = 0
) -> Estimate:
    """Estimate BG/FG corrected for chance, which is (BG - its null) / (FG - its null).

    Parameters:
        background, foreground: The `permutation_test` of each variant.
        resamples, seed: The number of bootstrap resamples of the identities, and their seed.
    Returns:
        An `Estimate`: 0 if the background holds no identity, 1 if it holds as much as the animal. Dividing by noise
        gives any number at all, so it is NaN unless FG is clearly above its null.
    Example:
        >>> perfect = permutation_test(np.equal.outer(identities, identities) * 1.0, protocol)
        >>> print(corrected_ratio(perfect, perfect))
        1.000 [1.000, 1.000]
    """
    if not foreground.clear(resamples, seed):
        return Estimate()
    return ratio_interval(background.excess, foreground.excess, resamples, seed)


def rank_agreement(first: Matrix, second: Matrix, identities: ArrayLike) -> pd.Series:
    """Measure how alike two sets of scores rank the photos of other animals.

    Parameters:
        first, second: Two sets of scores, both of shape (n, n).
        identities: Shape (n,). A query's own animal is left out, or two rankings would agree just by both being right.
    Returns:
        For each identity, the mean Spearman's rho between a query's two rankings. A ranking that is all ties gives 0.
    Example:
        >>> rank_agreement([[1, 2, 3]] * 3, [[3, 2, 1]] * 3, ["a", "b", "c"]).to_dict()
        {'a': -1.0, 'b': -1.0, 'c': -1.0}
    """
    from scipy.stats import rankdata

    codes, found = identity_codes(identities), []
    rows = iter_rows(first, len(codes), "first"), iter_rows(second, len(codes), "second")
    for code, *pair in zip(codes, *rows, strict=True):
        ranks = rankdata(np.array(pair)[:, codes != code], axis=1)
        a, b = ranks - (ranks.shape[1] + 1) / 2
        found.append(a @ b / (np.sqrt((a @ a) * (b @ b)) or 1))
    return per_identity(found, identities)


def clipped_share(part: pd.Series, whole: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """Estimate mean(part) / mean(whole) as a share, clipped to between 0 and 1.

    Parameters:
        part, whole: One value per identity, with the same index.
        resamples, seed: The number of bootstrap resamples of the identities, and their seed.
    Returns:
        An `Estimate`. It is NaN unless the mean of `whole` is above 0 in 99% of the resamples.
    Example:
        >>> print(clipped_share(pd.Series([3, 3]), pd.Series([2, 2])), clipped_share(pd.Series([1]), pd.Series([-1])))
        1.000 [1.000, 1.000] not measured
    """
    if not clearly_positive(whole, resamples, seed):
        return Estimate()
    found = ratio_interval(part, whole, resamples, seed)
    return Estimate(*np.clip([found.value, found.low, found.high], 0, 1).tolist())


def widened_share(share: Estimate, factor: float) -> Estimate:
    ends = share.value + factor * (np.array([share.low, share.high]) - share.value)
    return Estimate(share.value, *ends.clip(0, 1).tolist())


def bounded_scene_share(
    whole: pd.Series, animal: pd.Series, scene: pd.Series, resamples: int = RESAMPLES, seed: int = 0
) -> Estimate:
    """Estimate the background's share of the mAP above chance, without a background swap.

    The value is scene / (scene + animal). The scene can give a whole photo no more than it holds alone, and must give
    what the animal alone does not. The interval takes in both limits, so it is narrow only if one part holds little.
    """
    share = clipped_share(scene, scene + animal, resamples, seed)
    if np.isnan(share.low):
        return share
    found = [share, clipped_share(scene, whole, resamples, seed), clipped_share(whole - animal, whole, resamples, seed)]
    ends = [end for estimate in found for end in (estimate.low, estimate.high) if not np.isnan(end)]
    return Estimate(share.value, min(ends), max(ends))


@dataclass(frozen=True)
class Donors:
    """For each photo, the indices of the two photos that lend it a scene: of its own animal, and of another.

    `near` is true where `own` may be from the photo's own group, whose light suits the animal better than another's.
    """

    own: NDArray[np.intp]
    stranger: NDArray[np.intp]
    near: NDArray[np.bool_]


def draw_donors(protocol: Protocol, seed: int = 0) -> Donors:
    """Choose, for each photo, the two photos whose backgrounds it gets in a background swap.

    Parameters:
        protocol, seed: One of `protocols`, and the seed of the draws.
    Returns:
        Photos' indices, shape (n,). `.stranger` shows another animal, all animals being equally likely. `.own` shows
        the same animal, from another group if that leaves the query a match. If no photo will do, it is the query.
    Example:
        >>> donors = draw_donors(protocol)
        >>> [float(np.mean(identities[donor] == identities)) for donor in (donors.own, donors.stranger)]
        [1.0, 0.0]
    """
    rng, codes = np.random.default_rng([seed, 2]), protocol.codes
    photos_of = [np.flatnonzero(codes == animal) for animal in range(codes.max() + 1)]
    matchable = [np.intersect1d(photos, protocol.queries) for photos in photos_of]
    own, stranger = np.arange(len(codes)), np.arange(len(codes))
    for animal, photos in enumerate(photos_of):
        groups = protocol.groups[photos]
        known = np.unique(groups[groups != UNKNOWN])
        others = [theirs for other, theirs in enumerate(matchable) if other != animal and len(theirs)]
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


def _exclude_with_donors(protocol: Protocol, *donors: NDArray[np.intp]) -> LazyMatrix:
    """Apply the protocol to the query and to these donors. Otherwise a scene need only find its own copy."""
    codes, photos = protocol.codes, np.arange(len(protocol.codes))

    def block(queries: slice) -> NDArray[np.bool_]:
        involved = [some[queries] for some in (photos, *donors)]
        return np.any([(codes[some, None] == codes) & may_share(protocol.groups, some) for some in involved], axis=0)

    return LazyMatrix((len(codes), len(codes)), block)


def swap_table(own: Matrix, stranger: Matrix, protocol: Protocol, donors: Donors) -> pd.DataFrame:
    """Measure whether a model follows the animal or the scene when backgrounds are swapped.

    Parameters:
        own, stranger: Scores (n, n) of the photos in the scenes of those donors, against the photos as they are.
        protocol, donors: One of `protocols`, and its `draw_donors`.
    Returns:
        A row for each identity. `own`, `stranger` and `chance` are AP. In another animal's scene, `follows_scene` is
        the share of top matches that show that animal, `follows_animal` the share that show the query's, and
        `follows_by_chance` a random ranking's `follows_scene`. Tied top matches share the place. A query counts in
        those three only if both animals can be found.
    Example:
        >>> perfect = np.equal.outer(identities, identities) * 1.0
        >>> swap_table(perfect, perfect, protocol, draw_donors(protocol))["follows_animal"].tolist()
        [1.0, 1.0, 1.0, 1.0]
    """
    codes, n = protocol.codes, len(protocol.codes)
    exclude, follows = _exclude_with_donors(protocol, donors.own, donors.stranger), np.full((3, n), np.nan)
    # For the top match, each animal loses one group. With the own donor's too, the query's would lose two.
    excluded = iter_rows(_exclude_with_donors(protocol, donors.stranger), n, "exclude")
    for query, (row, leaves) in enumerate(zip(iter_rows(stranger, n, "stranger"), excluded, strict=True)):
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
