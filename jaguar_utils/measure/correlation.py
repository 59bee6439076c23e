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
        return (
            f"Spearman(rho={self.rho:.4g}, p={self.p:.4g}, low={self.low:.4g}, high={self.high:.4g}, "
            f"degenerate={self.degenerate})"
        )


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
    x = np.asarray(x, dtype=float)
    y = np.asarray(y, dtype=float)
    if x.ndim != 1 or x.shape != y.shape or len(x) < 3:
        raise ValueError(f"x and y must be equally long lists of 3 or more values, not {x.shape}, {y.shape}")
    pairs = np.stack([x, y])
    if np.isnan(pairs).any():
        raise ValueError("x or y holds NaN; leave out the pairs that lack a value")
    if (x == x[0]).all() or (y == y[0]).all():
        raise ValueError("x or y takes one value only, so it has no ranks to correlate")
    if resamples < 1:
        raise ValueError(f"resamples must be at least 1, not {resamples}")

    from scipy import stats  # a second to import, which an audit need not pay

    picks = np.random.default_rng(seed).integers(len(x), size=(resamples, len(x)))
    x_ranks, y_ranks = stats.rankdata(pairs[:, picks], axis=-1) - (len(x) + 1) / 2  # centred
    spread = np.sqrt(np.vecdot(x_ranks, x_ranks) * np.vecdot(y_ranks, y_ranks))
    draws = np.vecdot(x_ranks, y_ranks)[spread > 0] / spread[spread > 0]
    low, high = np.quantile(draws, TAILS) if len(draws) else (np.nan, np.nan)
    rho, p = stats.spearmanr(x, y)
    return Spearman(float(rho), float(p), float(low), float(high), resamples - len(draws), draws)
