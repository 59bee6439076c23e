"""Spearman's rho over models, with the paper's percentile bootstrap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.statistics import RESAMPLES, TAILS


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
