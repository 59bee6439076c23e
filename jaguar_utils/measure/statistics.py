"""95% intervals over identities, and over training seeds. `benchmarks/intervals.py` measures their coverage."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import BLOCK_ENTRIES

RESAMPLES = 20_000
TAILS = (0.025, 0.975)
MAX_STRETCH = 2  # times Student's margin. A resample of nearly equal values would stretch an interval without limit
ROUNDING = 1e-6  # scores are single precision, so a smaller difference is none
MAX_CACHED = 100_000_000  # bytes of draws, which an audit would otherwise repeat for each of its intervals
Values: TypeAlias = NDArray[np.float64]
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

    @classmethod
    def from_columns(cls, row: Any, name: str) -> Self:
        """Read the three numbers from a table's row, as `columns` wrote them. One that is absent is NaN."""
        return cls(*(float(row.get(column, np.nan)) for column in cls().columns(name)))

    def __format__(self, style: str) -> str:
        """As in `f"{estimate:.2f}"`, which sets the format of all three numbers."""
        if np.isnan(self.value):
            return "not measured"
        style = re.sub(r"^\+?(?=\.)", r"\g<0>z", style or ".3f")  # z: never -0.00
        # A half rounds up. By its last bits, 9 photos of 40 would be 22% in one place and 0.23 in another.
        value, low, high = (format(number * (1 + 1e-9), style) for number in (self.value, self.low, self.high))
        return value if np.isnan(self.low) else f"{value} [{low}, {high}]"

    def __str__(self) -> str:
        return format(self)


def _times_drawn(identities: int, resamples: int, seed: int) -> Iterator[NDArray[np.uint8]]:
    """How often each resample holds each identity, as blocks of a (resamples, identities) table."""
    rng = np.random.default_rng(seed)
    step = max(1, BLOCK_ENTRIES // identities)
    for start in range(0, resamples, step):
        picks = rng.integers(identities, size=(min(step, resamples - start), identities))
        picks += identities * np.arange(len(picks))[:, None]  # each resample counts in its own row
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.uint8)


@lru_cache(maxsize=4)
def _cached_times_drawn(identities: int, resamples: int, seed: int) -> list[NDArray[np.uint8]]:
    return list(_times_drawn(identities, resamples, seed))


def resampled_means(values: ArrayLike, resamples: int, seed: int) -> Values:
    """The mean of each bootstrap resample of one value per identity, shape (resamples,).

    The draws depend on the seed and the number of identities alone, so every variant and model gets the same ones.
    """
    sample = np.asarray(values, dtype=float)
    drawn = _cached_times_drawn if len(sample) * resamples <= MAX_CACHED else _times_drawn
    sums = [np.einsum("ri,i->r", block, sample) for block in drawn(len(sample), resamples, seed)]
    return np.concatenate(sums) / len(sample)


def _student(number: int) -> float:
    """Student's t for a 95% interval of the mean of this many values."""
    from scipy.special import stdtrit

    return float(stdtrit(number - 1, TAILS[1]))


def _margins(top: Values, bottom: Values, resamples: int, seed: int) -> Values:
    """How far the interval of mean(top) / mean(bottom) reaches down and up: by Student's t, or bootstrap-t if further.

    AP is skewed. A few animals are easy and most are not, so a sample that misses those few has both a low mean and a
    low spread. The bootstrap-t sees that, and Student's t does not. Standard errors are by the delta method.
    """
    n = len(top)
    student = _student(n)
    residual = top - bottom * top.mean() / bottom.mean()
    resampled = partial(resampled_means, resamples=resamples, seed=seed)
    error = resampled(residual)
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = error / resampled(bottom)  # of each resample's ratio from the sample's
        # The mean of (residual - shift * bottom) ** 2, multiplied out.
        variance = resampled(residual**2) - 2 * shift * resampled(residual * bottom) + shift**2 * resampled(bottom**2)
        pivots = np.nan_to_num(error / np.sqrt(variance.clip(min=0) / (n - 1)))
    low, high = np.quantile(pivots.clip(-MAX_STRETCH * student, MAX_STRETCH * student), TAILS)
    return np.maximum([high, -low], student) * residual.std(ddof=1) / np.sqrt(n) / bottom.mean()


def _as_share(estimate: Estimate, values: Values) -> Estimate:
    """If the values are shares, as AP is, keep the interval between 0 and 1.

    Ten perfect scores have no spread, and yet the next animal may fail. So it also takes in the mean with one more
    animal that scores 0, and, if any scores 0, with one more that scores 1.
    """
    if values.min() < 0 or values.max() > 1:
        return estimate
    n = values.shape[-1]
    low = min(estimate.low, estimate.value * n / (n + 1))
    high = estimate.high
    if values.min() == 0:
        high = max(high, (estimate.value * n + 1) / (n + 1))
    return Estimate(estimate.value, max(0.0, low), min(1.0, high))


def ratio_interval(top: pd.Series, bottom: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """Estimate mean(top) / mean(bottom), with a 95% interval over identities.

    Each end is that of Student's t or of the bootstrap-t, whichever is further out.

    Parameters:
        top, bottom: One value per identity, with the same index.
        resamples, seed: The number of bootstrap resamples of the identities, and their seed.
    Returns:
        An `Estimate`, NaN unless mean(bottom) is positive. With one identity, it has no interval.
    Example:
        >>> print(ratio_interval(pd.Series([1, 2, 2, 3] * 3), pd.Series([4] * 12)))
        0.500 [0.383, 0.617]
    """
    return mean_over_seeds([(top, bottom)], (), resamples, seed)


def mean_interval(values: pd.Series, resamples: int = RESAMPLES, seed: int = 0, *, signed: bool = False) -> Estimate:
    """Estimate the mean of one value per identity, with a 95% interval over identities.

    Parameters:
        values, resamples, seed: One value per identity; the number of bootstrap resamples; and their seed.
        signed: Whether another identity's value could be negative, as a difference can.
    Returns:
        An `Estimate`, as from `ratio_interval`. If all values are between 0 and 1, so is its interval, unless `signed`.
    Example:
        >>> print(mean_interval(pd.Series([1.0] * 9)))  # the tenth animal may fail
        1.000 [0.900, 1.000]
    """
    return mean_over_seeds([values], [0 * values] if signed else (), resamples, seed)


def weighted_interval(top: pd.Series, bottom: pd.Series, weights: pd.Series, resamples: int, seed: int) -> Estimate:
    """As `ratio_interval`, of weighted means. All identities tell the spread, or a heavy one would have to alone."""
    shares = weights / weights.sum()
    below = float(shares @ bottom)
    if not below > 0:
        return Estimate()
    ratio = float(shares @ top) / below
    if len(top) < 2:
        return Estimate(ratio)
    residual = (top - bottom * ratio).to_numpy(float) / below
    unevenness = np.sqrt(len(top) * (shares @ shares))  # 1 if all weights are equal
    down, up = (_margins(residual, np.ones(len(top)), resamples, seed) * unevenness).tolist()
    return Estimate(ratio, ratio - down, ratio + up)


def linearised(top: pd.Series, bottom: pd.Series, weights: pd.Series) -> pd.Series:
    """The delta method: a value for each animal, whose weighted mean and spread are those of the ratio."""
    ratio = (weights @ top) / (weights @ bottom)
    return ratio + (top - ratio * bottom) / np.average(bottom, weights=weights)


def paired_difference(gaps: pd.Series, weights: pd.Series, resamples: int, seed: int) -> tuple[Estimate, float]:
    """The weighted mean of each identity's gap between two `linearised` ratios, and its two-sided p-value.

    The p-value is Student's, with the standard error that the interval implies. It is never under 2 / 2 ** n, the
    chance that all n identities favour the same one of two equal models.
    """
    from scipy.special import stdtr

    n = len(weights)
    gap = weighted_interval(gaps, pd.Series(1.0, gaps.index), weights, resamples, seed)
    if n < 2:
        return gap, np.nan
    margin = gap.value - gap.low if gap.value > 0 else gap.high - gap.value
    t = _student(n) * abs(gap.value) / max(margin, ROUNDING)
    return gap, max(2 * float(stdtr(n - 1, -t)), 2.0 ** (1 - n))


def animals_needed(top: pd.Series, bottom: pd.Series, half_width: float) -> float:
    """How many animals would bring the interval of mean(top) / mean(bottom) to this half-width, if they were alike."""
    if not bottom.mean() > 0:
        return np.nan
    spread = (top - bottom * np.clip(top.mean() / bottom.mean(), 0, 1)).std() / bottom.mean()
    return np.ceil((1.96 * spread / half_width) ** 2 + 2.5)  # the last term allows for Student's t


def holm(p: Values) -> Values:
    """Adjust p-values by Holm's method, so that a level holds for the chance of any false finding among them."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def _pair(run: Measurement) -> tuple[pd.Series, pd.Series]:
    return run if isinstance(run, tuple) else (run, pd.Series(1.0, index=run.index))


def _seed_margin(values: Values) -> float:
    """How far the mean of these seeds may be off, by Student's t. Resampling so few would understate it."""
    return _student(len(values)) * float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0


def mean_over_seeds(
    runs: Sequence[Measurement], reference: Sequence[Measurement] = (), resamples: int = RESAMPLES, seed: int = 0
) -> Estimate:
    """Estimate a mean over training seeds, or its difference from a reference, with a 95% interval.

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
    pairs = [_pair(run) for run in (*runs, *reference)]
    if not all(part.index.equals(pairs[0][0].index) for pair in pairs for part in pair):
        raise ValueError("every series of values must list the same identities in the same order")
    tops, bottoms = np.array(pairs, dtype=float).swapaxes(0, 1)  # each (runs, identities)
    if not tops.size or np.isnan(tops).all(axis=1).any() or not all(bottom.mean() > 0 for _, bottom in pairs):
        return Estimate()
    values = np.array([top.mean() / bottom.mean() for top, bottom in pairs])
    weights = np.array([1 / len(runs)] * len(runs) + [-1 / len(reference) for _ in reference])
    value = float(weights @ values)
    if tops.shape[1] < 2 or np.isnan([tops, bottoms]).any():
        return Estimate(value)

    # The runs become one ratio, in which each identity moves the value as much as it does through all of them.
    scale = bottoms.mean(axis=1, keepdims=True)
    bottom = np.ones(tops.shape[1]) if reference else (bottoms / scale).mean(axis=0)
    top = value * bottom + weights @ ((tops - values[:, None] * bottoms) / scale)
    ours, theirs = np.split(values, [len(runs)])
    paired = len(ours) == len(theirs)
    seeds = _seed_margin(ours - theirs) if paired else np.hypot(_seed_margin(ours), _seed_margin(theirs))
    down, up = np.hypot(_margins(top, bottom, resamples, seed), seeds).tolist()
    estimate = Estimate(value, value - down, value + up)
    if reference:
        return estimate
    if not isinstance(runs[0], tuple):
        return _as_share(estimate, tops)
    if np.min(pairs) >= 0:  # a ratio of values that are never negative is not negative
        return replace(estimate, low=max(0.0, estimate.low))
    return estimate
