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
MAX_CACHED = 100_000_000  # bytes of draws, which an audit would otherwise repeat for each of its intervals
# One model's result: a value per identity, which is averaged, or two, whose means are divided.
Measurement: TypeAlias = pd.Series | tuple[pd.Series, pd.Series]


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval.

    Parameters:
        value, low, high: The value and the ends of its interval. NaN means that the data cannot give it.
    Example:
        >>> print(Estimate(0.5, 0.4, 0.6), Estimate(), sep="; ")
        0.500 [0.400, 0.600]; not measured
    """

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def columns(self, name: str) -> dict[str, float]:
        """Return the three numbers as table columns: `name`, `name_low` and `name_high`."""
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
def _cached_times_drawn(identities: int, resamples: int, seed: int) -> list[NDArray[np.uint8]]:
    return list(_times_drawn(identities, resamples, seed))


def resampled_means(values: ArrayLike, resamples: int, seed: int) -> NDArray[np.float64]:
    """The mean of each bootstrap resample of one value per identity, shape (resamples,).

    The draws depend on the seed and the number of identities alone, so every variant and model gets the same ones.
    """
    sample = np.asarray(values, dtype=float)
    drawn = _cached_times_drawn if len(sample) * resamples <= MAX_CACHED else _times_drawn
    sums = [np.einsum("ri,i->r", block, sample) for block in drawn(len(sample), resamples, seed)]
    return np.concatenate(sums) / len(sample)


def ratio_interval(top: pd.Series, bottom: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """Estimate mean(top) / mean(bottom), with a 95% percentile interval over identities.

    Parameters:
        top, bottom: One value per identity, with the same index.
        resamples, seed: The number of bootstrap resamples of the identities, and their seed.
    Returns:
        An `Estimate`, NaN unless mean(bottom) is positive. Resamples in which it is not positive are left out.
    Example:
        >>> print(ratio_interval(pd.Series([1, 3]), pd.Series([4, 4])))
        0.500 [0.250, 0.750]
    """
    if not top.index.equals(bottom.index):
        raise ValueError("top and bottom must list the same identities in the same order")
    if not bottom.mean() > 0:
        return Estimate()
    value = float(top.mean() / bottom.mean())
    if len(top) < 2:
        return Estimate(value)
    above, below = resampled_means(top, resamples, seed), resampled_means(bottom, resamples, seed)
    low, high = np.quantile(above[below > 0] / below[below > 0], TAILS)
    return Estimate(value, float(low), float(high))


def mean_interval(values: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """Estimate the mean of one value per identity, with a 95% percentile interval over identities.

    Parameters:
        values, resamples, seed: One value per identity; the number of bootstrap resamples; and their seed.
    Returns:
        An `Estimate`. With one identity, it has no interval.
    Example:
        >>> print(mean_interval(pd.Series([0.2, 0.6])))
        0.400 [0.200, 0.600]
    """
    return ratio_interval(values, pd.Series(1.0, index=values.index), resamples, seed)


def _as_ratio(run: Measurement) -> tuple[pd.Series, pd.Series]:
    return run if isinstance(run, tuple) else (run, pd.Series(1.0, index=run.index))


def _run_values(runs: Sequence[Measurement]) -> NDArray[np.float64]:
    means = [(top.mean(), bottom.mean()) for top, bottom in map(_as_ratio, runs)]
    return np.array([top / bottom if bottom > 0 else np.nan for top, bottom in means])


def _resampled_runs(runs: Sequence[Measurement], resamples: int, seed: int) -> NDArray[np.float64]:
    """The mean over the runs, in each resample of the identities."""
    draws = np.full((len(runs), resamples), np.nan)
    for run, (top, bottom) in enumerate(map(_as_ratio, runs)):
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
    """Estimate a mean over training seeds, or its difference from a reference, with a 95% percentile interval.

    Parameters:
        runs: For each seed, one value per identity, which is averaged, or a pair of them, whose means are divided.
        reference: Runs to subtract. Equally many are taken to share the seeds of `runs`, and are compared in pairs.
        resamples, seed: The number of bootstrap resamples of the identities, which all runs share, and their seed.
    Returns:
        An `Estimate`. Its interval includes the variation between seeds, unless there is only one run.
    Example:
        >>> before = [pd.Series([0.2, 0.4]), pd.Series([0.3, 0.7])]
        >>> print(mean_over_seeds([run + 0.1 for run in before], before))  # the same gain for every seed and animal
        0.100 [0.100, 0.100]
    """
    identities = [part.index for run in (*runs, *reference) for part in _as_ratio(run)]
    if not all(index.equals(identities[0]) for index in identities):
        raise ValueError("every run must list the same identities in the same order")
    if identities[0].empty:
        return Estimate()
    values, draws = [_run_values(runs)], _resampled_runs(runs, resamples, seed)
    if reference:
        values, draws = [*values, -_run_values(reference)], draws - _resampled_runs(reference, resamples, seed)
    values = [values[0] + values[1]] if len(runs) == len(reference) else values
    value, rng = float(sum(part.mean() for part in values)), np.random.default_rng([seed, 1])
    draws += sum(_seed_noise(part, resamples, rng) for part in values)
    if len(identities[0]) < 2 or np.isnan(value):
        return Estimate(value)
    low, high = np.nanquantile(draws, TAILS)
    return Estimate(value, float(low), float(high))


@dataclass(frozen=True)
class Spearman:
    """The result of `spearman_bootstrap`, which describes the fields."""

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
    """Compute Spearman's rank correlation, with a 95% percentile interval from resampling the pairs.

    Parameters:
        x, y: Paired values, both of shape (n,), with n at least 3.
        resamples, seed: The number of bootstrap resamples, and their seed.
    Returns:
        `.rho`; its two-sided `.p`, from Student's t with n - 2 degrees of freedom as in SciPy; `.low` and `.high`; each
        resample's rho in `.draws`; and `.degenerate`, the number of resamples with no rho because x or y was constant.
    Example:
        >>> round(spearman_bootstrap([1, 2, 3, 4], [1, 3, 2, 4]).rho, 3)
        0.8
    """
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
