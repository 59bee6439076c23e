"""Bootstrap intervals: over identities, over training seeds, and over models for Spearman's rho."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import BLOCK_ENTRIES

RESAMPLES = 20_000
TAILS = (0.025, 0.975)
MAX_KEPT = 100_000_000  # bytes of draws, which an audit would otherwise repeat for each of its intervals


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. NaN stands for what the data cannot give."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def columns(self, name: str) -> dict[str, float]:
        """The three as table columns: `name`, `name_low` and `name_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "not measured"
        return f"{self.value:.3f}" + ("" if np.isnan(self.low) else f" [{self.low:.3f}, {self.high:.3f}]")


def _times_drawn(identities: int, resamples: int, seed: int) -> Iterator[NDArray[np.uint8]]:
    """How often each resample holds each identity, as blocks of a (resamples, identities) table."""
    rng = np.random.default_rng(seed)
    for size in np.diff([*range(0, resamples, max(1, BLOCK_ENTRIES // identities)), resamples]):
        picks = rng.integers(identities, size=(size, identities)) + identities * np.arange(size)[:, None]
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.uint8)


@lru_cache(maxsize=4)
def _kept(identities: int, resamples: int, seed: int) -> list[NDArray[np.uint8]]:
    return list(_times_drawn(identities, resamples, seed))


def resampled_means(values: ArrayLike, resamples: int, seed: int) -> NDArray[np.float64]:
    """The mean of each bootstrap resample of one value per identity, shape (resamples,).

    The draws depend on the seed and the number of identities alone, so every variant and model gets the same ones.
    """
    sample = np.asarray(values, dtype=float)
    drawn = _kept if len(sample) * resamples <= MAX_KEPT else _times_drawn
    sums = [np.einsum("ri,i->r", block, sample) for block in drawn(len(sample), resamples, seed)]
    return np.concatenate(sums) / len(sample)


def ratio_interval(top: pd.Series, bottom: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """mean(top) / mean(bottom), for two values per identity, with a percentile interval over identities.

    Resamples whose denominator is not positive have no ratio, and are left out.
    """
    if not top.index.equals(bottom.index):
        raise ValueError("the two sides of a ratio must list the same identities in the same order")
    if not bottom.mean() > 0:
        return Estimate()
    value = float(top.mean() / bottom.mean())
    if len(top) < 2:
        return Estimate(value)
    above, below = resampled_means(top, resamples, seed), resampled_means(bottom, resamples, seed)
    low, high = np.quantile(above[below > 0] / below[below > 0], TAILS)
    return Estimate(value, float(low), float(high))


def mean_interval(values: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """The mean of one value per identity, with a percentile interval over identities."""
    return ratio_interval(values, pd.Series(1.0, index=values.index), resamples, seed)


@dataclass(frozen=True)
class Spearman:
    """Spearman's rho, its two-sided p, and a 95% percentile interval from resampling the pairs.

    `degenerate` counts the resamples in which x or y took one value only. They have no rho and are not in `draws`.
    """

    rho: float
    p: float
    low: float
    high: float
    degenerate: int
    draws: NDArray[np.float64]

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={getattr(self, name):.4g}" for name in ("rho", "p", "low", "high"))
        return f"Spearman({numbers}, degenerate={self.degenerate})"


def spearman_bootstrap(x: ArrayLike, y: ArrayLike, resamples: int = RESAMPLES, seed: int = 0) -> Spearman:
    """Rank correlation of paired values. p comes from Student's t with n - 2 degrees of freedom, as in SciPy."""
    first, second = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if first.ndim != 1 or first.shape != second.shape or len(first) < 3:
        raise ValueError(f"x and y must be equally long lists of 3 or more values, not {first.shape}, {second.shape}")
    if np.isnan(first).any() or np.isnan(second).any():
        raise ValueError("x or y holds NaN; leave out the pairs that lack a value")
    if (first == first[0]).all() or (second == second[0]).all():
        raise ValueError("x or y takes one value only, so it has no ranks to correlate")
    if resamples < 1:
        raise ValueError(f"resamples must be at least 1, not {resamples}")

    from scipy import stats  # a second to import, which an audit need not pay

    picks = np.random.default_rng(seed).integers(len(first), size=(resamples, len(first)))
    a, b = (stats.rankdata(values[picks], axis=1) - (len(first) + 1) / 2 for values in (first, second))
    spread = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    draws = (a * b).sum(axis=1)[spread > 0] / spread[spread > 0]
    low, high = np.quantile(draws, TAILS) if len(draws) else (np.nan, np.nan)
    rho, p = stats.spearmanr(first, second)
    return Spearman(float(rho), float(p), float(low), float(high), resamples - len(draws), draws)


# One model's figure: a value per identity, which is averaged, or two, whose means are divided.
Measurement: TypeAlias = pd.Series | tuple[pd.Series, pd.Series]


def _ratio(figure: Measurement) -> tuple[pd.Series, pd.Series]:
    return figure if isinstance(figure, tuple) else (figure, pd.Series(1.0, index=figure.index))


def _values(runs: Sequence[Measurement]) -> NDArray[np.float64]:
    return np.array([top.mean() / bottom.mean() if bottom.mean() > 0 else np.nan for top, bottom in map(_ratio, runs)])


def _over_identities(runs: Sequence[Measurement], resamples: int, seed: int) -> NDArray[np.float64]:
    """The mean over the runs, in each resample of the identities."""
    draws = np.full((len(runs), resamples), np.nan)
    for run, (top, bottom) in enumerate(map(_ratio, runs)):
        above, below = resampled_means(top, resamples, seed), resampled_means(bottom, resamples, seed)
        np.divide(above, below, out=draws[run], where=below > 0)
    return draws.mean(axis=0)


def _seed_noise(values: NDArray[np.float64], resamples: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """How far the mean of these seeds may be off, by Student's t. Resampling so few would understate it."""
    if len(values) < 2:
        return np.zeros(resamples)
    return rng.standard_t(len(values) - 1, resamples) * values.std(ddof=1) / np.sqrt(len(values))


def mean_over_seeds(
    runs: Sequence[Measurement], reference: Sequence[Measurement] = (), resamples: int = RESAMPLES, seed: int = 0
) -> Estimate:
    """The mean of one figure a seed, less that of `reference` if there is one, with a 95% percentile interval.

    Both sides get the same resamples of identities, and the spread between seeds is added to each. Equally many runs
    are taken to share their seeds, and are compared in pairs. With one run, the luck of training is left out.
    """
    identities = [part.index for figure in (*runs, *reference) for part in _ratio(figure)]
    if not all(index.equals(identities[0]) for index in identities):
        raise ValueError("every run must list the same identities in the same order")
    if identities[0].empty:
        return Estimate()
    values, draws = [_values(runs)], _over_identities(runs, resamples, seed)
    if reference:
        values, draws = [*values, -_values(reference)], draws - _over_identities(reference, resamples, seed)
    values = [values[0] + values[1]] if len(runs) == len(reference) else values
    value, rng = float(sum(part.mean() for part in values)), np.random.default_rng([seed, 1])
    draws += sum(_seed_noise(part, resamples, rng) for part in values)
    if len(identities[0]) < 2 or np.isnan(value):
        return Estimate(value)
    low, high = np.nanquantile(draws, TAILS)
    return Estimate(value, float(low), float(high))
