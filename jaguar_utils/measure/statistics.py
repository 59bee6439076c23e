"""Bootstrap intervals: over identities for a model's figures, and over models for Spearman's rho."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import BLOCK_ENTRIES

RESAMPLES = 20_000
TAILS = (0.025, 0.975)
MOST_KEPT = 100_000_000  # bytes of draws, which an audit would otherwise repeat for each of its intervals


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
    drawn = _kept if len(sample) * resamples <= MOST_KEPT else _times_drawn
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
