"""The second test: whether a model tells a photo from its mirror image."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, iter_rows
from jaguar_utils.measure.retrieval import identity_codes
from jaguar_utils.measure.statistics import RESAMPLES, Estimate, weighted_interval

# The paper's bands of the mirrored-query ratio (Fig. 10). The name of the third is ours.
BAND_EDGES = (0.90, 0.95)
BANDS = ("pattern-aware", "moderate", "flip-tolerant")
NO_BAND = "none: not above chance"
# Scores are single precision, so a smaller gap between a photo and other animals is rounding.
RESOLUTION = 1e-6


def mirror_table(scores: Matrix, mirrored: Matrix, identities: ArrayLike) -> pd.DataFrame:
    """Compare each photo's score with its mirror image to its scores with other animals.

    Parameters:
        scores, mirrored: Cut-outs against cut-outs, and their mirror images against cut-outs. Both have shape (n, n).
        identities: A label for each photo, shape (n,).
    Returns:
        A row for each photo, with its `identity`. `own` and `mirror` are its scores with itself and its mirror image.
        `strangers` counts the photos of other animals, `stranger` is its mean score with them, and `nearest` is the
        index of the one that scores highest. `danger_margin` is that highest score minus `mirror`.
    Example:
        >>> mirror_table([[1, 0.2], [0.2, 1]], np.diag([0.9, 0.1]), ["a", "b"]).danger_margin.round(2).tolist()
        [-0.7, 0.1]
    """
    codes = identity_codes(identities)
    if codes.max() == 0:
        raise ValueError("all photos show one identity, so there is no other animal to compare a mirror image with")
    mirrors = [float(row[photo]) for photo, row in enumerate(iter_rows(mirrored, len(codes), "mirrored"))]
    records = []
    for photo, row in enumerate(iter_rows(scores, len(codes), "scores")):
        strangers = np.flatnonzero(codes != codes[photo])
        theirs = row[strangers].astype(float)
        records.append(
            {
                "own": float(row[photo]),
                "mirror": mirrors[photo],
                "stranger": theirs.mean(),
                "strangers": len(strangers),
                "nearest": strangers[theirs.argmax()],
                "danger_margin": theirs.max() - mirrors[photo],
            }
        )
    return pd.DataFrame(records).assign(identity=np.asarray(identities, dtype=object))


def _ratio_of_sums(top: pd.Series, bottom: pd.Series, table: pd.DataFrame, resamples: int, seed: int) -> Estimate:
    """A ratio of sums over photos, whose interval is over identities."""
    above, below = (values.groupby(table["identity"], sort=False) for values in (top, bottom))
    return weighted_interval(above.mean(), below.mean(), above.size(), resamples, seed)


def _above_strangers(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each photo's scores with its mirror image and with itself, minus the mean score between different animals."""
    stranger = np.average(table["stranger"], weights=table["strangers"])
    if table["own"].mean() - stranger < RESOLUTION:
        stranger = np.nan
    return table["mirror"] - stranger, table["own"] - stranger


def mirror_similarity(table: pd.DataFrame, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """Estimate the mean score between a cut-out and its mirror image.

    Parameters:
        table, resamples, seed: A `mirror_table`; the number of bootstrap resamples of identities; and their seed.
    Returns:
        An `Estimate` of the mean over photos.
    Example:
        >>> mirror_similarity(mirror_table([[1, 0.2], [0.2, 1]], np.diag([0.9, 0.1]), ["a", "b"])).value
        0.5
    """
    return _ratio_of_sums(table["mirror"], pd.Series(1.0, index=table.index), table, resamples, seed)


def mirror_calibrated(table: pd.DataFrame, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """Estimate mirror similarity on a scale where the photo itself scores 1 and another animal scores 0.

    Parameters:
        table, resamples, seed: A `mirror_table`; the number of bootstrap resamples of identities; and their seed.
    Returns:
        An `Estimate` of (mirror - s) / (own - s), where s is the mean score between different animals.
    Example:
        >>> round(mirror_calibrated(mirror_table([[1, 0.2], [0.2, 1]], np.diag([0.9, 0.1]), ["a", "b"])).value, 3)
        0.375
    """
    mirror, own = _above_strangers(table)
    return _ratio_of_sums(mirror, own, table, resamples, seed)


def mirror_by_identity(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Split calibrated mirror similarity into its numerator and denominator, each summed within identities.

    Parameters:
        table: A `mirror_table`.
    Returns:
        A pair for `mean_over_seeds`. Both are NaN if a photo is no closer to itself than to other animals.
    Example:
        >>> mirror_by_identity(mirror_table([[1, 0.5], [0.5, 1]], np.diag([0.75, 1]), ["a", "b"]))[0].to_dict()
        {'a': 0.25, 'b': 0.5}
    """
    mirror, own = (part.groupby(table["identity"], sort=False).sum(min_count=1) for part in _above_strangers(table))
    return mirror, own


def danger_rate(table: pd.DataFrame) -> float:
    """Compute the share of photos to which some other animal is closer than their own mirror image.

    Parameters:
        table: A `mirror_table`.
    Returns:
        The share of its rows with a positive `danger_margin`.
    Example:
        >>> danger_rate(mirror_table([[1, 0.2], [0.2, 1]], np.diag([0.9, 0.1]), ["a", "b"]))
        0.5
    """
    return float((table["danger_margin"] > 0).mean())


def exclude_far_photos(scores: LazyMatrix, exclude: LazyMatrix) -> LazyMatrix:
    """`exclude`, and also all but the third of the photos that score highest with the query.

    It replaces unknown sides: to a model that cares which way an animal faces, that third faces the query's way.
    """

    def block(queries: slice) -> NDArray[np.bool_]:
        rows = scores[queries]
        return exclude[queries] | (rows < np.quantile(rows, 2 / 3, axis=1, keepdims=True))

    return LazyMatrix(scores.shape, block)


def mirror_band(mirror_query_ratio: float, above_chance: bool = True) -> str:
    """Name the band into which a mirrored-query ratio falls.

    Parameters:
        mirror_query_ratio: The mAP with mirrored queries, divided by the mAP with the queries as they are.
        above_chance: Whether the model is better than chance. If not, it has nothing to lose by a flip, and no band.
    Returns:
        `pattern-aware` below 0.90, `moderate` from 0.90 to 0.95, and `flip-tolerant` above, or else no band.
    Example:
        >>> mirror_band(0.6), mirror_band(0.99)
        ('pattern-aware', 'flip-tolerant')
    """
    if not above_chance or np.isnan(mirror_query_ratio):
        return NO_BAND
    if mirror_query_ratio < BAND_EDGES[0]:
        return BANDS[0]
    return BANDS[1] if mirror_query_ratio <= BAND_EDGES[1] else BANDS[2]
