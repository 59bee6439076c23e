"""Whether a score is above chance: its mAP and its top matches, beside those with the identities shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, Step, as_ranked, in_one_pass, sorted_block
from jaguar_utils.measure.protocols import UNKNOWN, Protocol
from jaguar_utils.measure.retrieval import Ranking, ranking_step
from jaguar_utils.measure.statistics import RESAMPLES, TAILS, Estimate, mean_interval, resampled_means

PERMUTATIONS = 200
ALL_QUERIES = 256  # up to this many photos of a label all query in a shuffle
MIN_QUERIES = 32  # of more, fewer do, down to these
LEVEL = 0.01  # of significance


def clearly_positive(values: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> bool:
    """Whether the mean of one value per identity is above 0 in 99% of the resamples."""
    return len(values) > 0 and bool(np.quantile(resampled_means(values, resamples, seed), LEVEL) > 0)


@dataclass(frozen=True)
class PermutationTest:
    """One variant's AP per identity beside its null: the same scores, with the identities shuffled.

    `top_match` is the same test of how often the top match is right.
    """

    observed: pd.Series
    null: pd.Series
    shuffled_maps: NDArray[np.float64]
    top_match: "PermutationTest | None" = None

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
        lead = mean_interval(self.excess, resamples, seed, signed=True)
        if np.isnan(lead.low) or not len(self.shuffled_maps):
            return lead
        low, high = np.quantile(self.shuffled_maps, TAILS) - self.shuffled_maps.mean()
        return Estimate(lead.value, min(lead.low, lead.value - high), max(lead.high, lead.value - low))

    def clear(self, resamples: int = RESAMPLES, seed: int = 0) -> bool:
        """Whether mAP or the top match is clearly above chance, both among the shuffles and among resamples of animals.

        Every verdict, mark and sentence that says "above chance" rests on this. A matcher's signal may lie in its
        first ranks alone, where mAP dilutes it. As the second chance to pass, the top match has half the level.
        """
        tests = (self, LEVEL), (self.top_match, LEVEL / 2)
        return any(test and test.p <= level and clearly_positive(test.excess, resamples, seed) for test, level in tests)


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
    """The step of `in_one_pass` that gives each query's AP and top match under each shuffle.

    A label's queries cost the square of their number. So of a label with very many, each shuffle takes only a sample.
    """
    from jaguar_utils.measure.shuffles import shuffled_precisions

    by_label = np.argsort(shuffled, axis=1, kind="stable").astype(np.uint32).ravel()
    sizes = np.array([np.bincount(labels, minlength=protocol.codes.max() + 1) for labels in shuffled])
    starts = sizes.cumsum().reshape(sizes.shape) - sizes  # where each shuffle's labels begin in `by_label`
    groups = protocol.groups.astype(np.intp)
    known = np.array([np.bincount(labels, groups != UNKNOWN, sizes.shape[1]) for labels in shuffled]).clip(min=1)
    sampled = np.maximum(ALL_QUERIES**2 / known, MIN_QUERIES) / known
    draws = np.random.default_rng([seed, 4]).random(shuffled.shape[::-1], np.float32)

    def step(scores: LazyMatrix, block: slice) -> NDArray[np.float64]:
        rows, ordered = sorted_block(as_ranked(scores, protocol.exclude), block, np.zeros((1, len(groups)), bool))
        if np.isnan(ordered[:, -1]).any():  # where a pair is never ranked, as on the diagonal
            rows = np.where(np.isnan(rows), -np.inf, rows)
            ordered = np.sort(rows)
        # Numba compiles anew for each type and layout of array.
        dtype = np.float32 if ordered.dtype == np.float32 else np.float64
        arrays = [np.ascontiguousarray(part, dtype) for part in (rows, ordered)]
        labels = np.arange(len(shuffled)), np.ascontiguousarray(shuffled[:, block].T)
        taken = sizes[labels] * (draws[block] < sampled[labels])
        return shuffled_precisions(arrays[0], arrays[1], groups[block], groups, by_label, starts[labels], taken)

    return step


def _against(
    observed: pd.Series, null: NDArray[np.float64], shuffled: NDArray[np.intp], protocol: Protocol
) -> PermutationTest:
    """The test of a value by identity. `null` has each photo's value under each shuffle, (permutations, photos)."""
    names = pd.unique(protocol.identities)
    measured = ~np.isnan(null)
    cells = (shuffled + len(names) * np.arange(len(null))[:, None])[measured]
    totals = np.bincount(cells, null[measured], len(null) * len(names))
    queries = np.bincount(cells, None, len(null) * len(names))
    means = pd.DataFrame((totals / np.where(queries, queries, np.nan)).reshape(-1, len(names)), columns=names)
    return PermutationTest(observed, means.mean().reindex(observed.index), means.mean(axis=1).dropna().to_numpy())


def rank_and_test(
    scores: Matrix, protocol: Protocol, rules: Sequence[Matrix], seed: int, permutations: int = PERMUTATIONS
) -> tuple[PermutationTest, list[Ranking]]:
    """`permutation_test`, and in the same pass the rankings under the protocol and then under each of these rules."""
    shuffled = shuffled_identities(protocol, permutations, seed)
    steps = [ranking_step(protocol.identities, exclude) for exclude in (protocol.exclude, *rules)]
    *results, null = in_one_pass(scores, len(protocol.codes), *steps, _null_step(protocol, shuffled, seed))
    rankings = [Ranking(protocol.identities, ranks) for ranks in results]

    plain = rankings[0]
    top_match = _against(plain.sole_top_match, null[..., 1].T, shuffled, protocol)
    return replace(_against(plain.ap, null[..., 0].T, shuffled, protocol), top_match=top_match), rankings


def permutation_test(
    scores: Matrix, protocol: Protocol, seed: int = 0, permutations: int = PERMUTATIONS
) -> PermutationTest:
    """Test a variant's mAP against the mAP that the same scores give when the identities are shuffled.

    Parameters:
        scores, protocol: Shape (n, n), where higher is closer; and one of `protocols`.
        seed, permutations: The shuffles' seed and number. Unlike the formula for chance, they keep bursts and ties.
    Returns:
        Each identity's AP as `.observed`, its mean over the shuffles as `.null`, their difference as `.excess`; `.p`.
        `.above_chance()` gives the mean difference, with its interval. `.top_match` is the same test of the top
        match, and `.clear()` says whether either is clearly above chance.
    Example:
        >>> permutation_test(np.ones((32, 32)), protocol).p  # a model that ties every pair is no better than a shuffle
        1.0
    """
    return rank_and_test(scores, protocol, (), seed, permutations)[0]
