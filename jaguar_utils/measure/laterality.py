"""Axis 2: does a model tell a photo from its mirror image?"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, iter_rows
from jaguar_utils.measure.retrieval import identity_codes
from jaguar_utils.measure.statistics import RESAMPLES, Estimate, ratio_interval

# The paper's bands of the mirrored-query ratio (Fig. 10). The name of the third is ours.
BAND_EDGES = (0.90, 0.95)
BANDS = ("pattern-aware", "moderate", "flip-tolerant")
NO_BAND = "none: not above chance"
# Scores are single precision, so a smaller gap between a photo and strangers is rounding.
RESOLUTION = 1e-6


def mirror_table(scores: Matrix, mirrored: Matrix, identities: ArrayLike) -> pd.DataFrame:
    """One row a photo. `scores` is cut-outs against cut-outs; `mirrored` is their mirror images against cut-outs.

    `own` and `mirror` are the photo's score with itself and with its mirror image. `stranger` is its mean score with
    the `strangers` photos of other animals, of which number `nearest` scores highest. `danger_margin` is that highest
    score minus `mirror`.
    """
    codes = identity_codes(identities)
    if codes.max() == 0:
        raise ValueError("all photos show one identity, so there are no strangers to compare a mirror image with")
    records = []
    pairs = zip(iter_rows(scores, len(codes), "scores"), iter_rows(mirrored, len(codes), "mirrored"), strict=True)
    for photo, (row, mirrored_row) in enumerate(pairs):
        others = np.flatnonzero(codes != codes[photo])
        nearest, mirror = others[np.argmax(row[others])], float(mirrored_row[photo])
        stranger = row[others].mean(dtype=float)
        records.append((float(row[photo]), mirror, stranger, len(others), nearest, float(row[nearest]) - mirror))
    table = pd.DataFrame(records, columns=["own", "mirror", "stranger", "strangers", "nearest", "danger_margin"])
    return table.assign(identity=np.asarray(identities, dtype=object))


def _over_identities(top: pd.Series, bottom: pd.Series, table: pd.DataFrame, resamples: int, seed: int) -> Estimate:
    """A ratio of sums over photos, whose interval resamples whole identities."""
    above, below = (values.groupby(table["identity"], sort=False).sum() for values in (top, bottom))
    return ratio_interval(above, below, resamples, seed)


def mirror_similarity(table: pd.DataFrame, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """The mean, over photos, of the score between a cut-out and its mirror image."""
    return _over_identities(table["mirror"], pd.Series(1.0, index=table.index), table, resamples, seed)


def mirror_calibrated(table: pd.DataFrame, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """(mirror - s) / (own - s), s being the mean score between different animals.

    It is 1 when a mirror image passes for the photo, and 0 when it is as foreign as a stranger.
    """
    stranger = np.average(table["stranger"], weights=table["strangers"])
    if table["own"].mean() - stranger < RESOLUTION:
        return Estimate()
    return _over_identities(table["mirror"] - stranger, table["own"] - stranger, table, resamples, seed)


def danger_rate(table: pd.DataFrame) -> float:
    """The share of photos to which some other animal is closer than their own mirror image."""
    return float((table["danger_margin"] > 0).mean())


def beyond_the_nearest(scores: LazyMatrix, exclude: LazyMatrix) -> LazyMatrix:
    """`exclude`, and also all but the third of the photos that score highest with the query.

    It stands in for unknown sides: to a model that cares which way an animal faces, that third faces the query's way.
    """

    def block(queries: slice) -> NDArray[np.bool_]:
        found = scores[queries]
        return exclude[queries] | (found < np.quantile(found, 2 / 3, axis=1, keepdims=True))

    return LazyMatrix(scores.shape, block)


def mirror_band(mirror_query_ratio: float, above_chance: bool = True) -> str:
    """Below 0.90, from 0.90 to 0.95, or above. A model that is no better than chance has nothing to lose by a flip."""
    if not above_chance or np.isnan(mirror_query_ratio):
        return NO_BAND
    return BANDS[int(mirror_query_ratio >= BAND_EDGES[0]) + int(mirror_query_ratio > BAND_EDGES[1])]
