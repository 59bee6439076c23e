"""Tell a visit from a camera. Photos that look alike may be one burst, or all that a fixed camera took in a year.

Within a burst the light stays, and the animal keeps much the same pose. Between two visits, both change.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation.appearance import Appearance
from jaguar_utils.curation.look_alikes import batches
from jaguar_utils.measure import groups
from jaguar_utils.measure.groups import Rows

NEIGHBOURS = 15  # each photo is paired with as many of its animal's nearest in light, and as many others
MIN_PAIRS = 20
SAME_POSE = 0.01  # the share of the pairs from two different scenes whose poses are as alike as a burst's
STILL = 0.8  # the correlation of two scenes, cell by cell, from which the camera has not moved
CLEAR_GAP = 1.5  # between nine tenths of the pairs within visits, and nine tenths of the others


@dataclass(frozen=True)
class Visits:
    """The photos by visit, and by camera. Without `cameras`, the visits are only one reading of the photos."""

    grouping: Rows
    cameras: Rows | None = None


def _compare(rows: Rows, looks: Appearance) -> pd.DataFrame:
    """Pairs of these photos: how far they differ in pose and in light, in grey levels, and how their scenes line up."""
    from sklearn.metrics import euclidean_distances

    shown = looks.open_cells[rows, ..., None].repeat(3, axis=3).astype(float)
    scenes = looks.view[rows] * shown
    centred = scenes - shown * scenes.sum(axis=(1, 2), keepdims=True) / shown.sum(axis=(1, 2), keepdims=True).clip(
        min=1
    )
    shown, scenes, centred, poses = (part.reshape(len(rows), -1) for part in (shown, scenes, centred, looks.pose[rows]))
    # Each sum is over the cells that show scenery in both photos.
    squares = scenes**2 @ shown.T
    spread = centred**2 @ shown.T
    light = np.sqrt((squares + squares.T - 2 * scenes @ scenes.T) / (shown @ shown.T).clip(min=1))
    alignment = centred @ centred.T / np.sqrt(spread * spread.T).clip(min=1)
    pose = euclidean_distances(poses.astype(float)) / np.sqrt(poses.shape[1])

    places = np.arange(len(rows))
    paired = (places[:, None] - places) % len(rows) <= NEIGHBOURS
    np.put_along_axis(paired, np.argsort(light)[:, : NEIGHBOURS + 1], True, axis=1)
    pairs = np.nonzero(np.triu(paired | paired.T, 1))
    measures = {"pose": pose[pairs], "light": light[pairs], "alignment": alignment[pairs]}
    return pd.DataFrame({"first": rows[pairs[0]], "second": rows[pairs[1]], **measures})


def _limit_in_a_gap(differences: pd.Series) -> float:
    """Where the differences part into two classes that lie clearly apart. NaN if they do not."""
    from skimage.filters import threshold_otsu

    if len(differences) < MIN_PAIRS:
        return np.nan
    logs = np.log1p(differences.to_numpy())
    small = logs <= threshold_otsu(logs, nbins=1024)
    low = differences[small].quantile(0.9)
    high = differences[~small].quantile(0.1)
    return (low + high) / 2 if high > CLEAR_GAP * low and small.sum() >= MIN_PAIRS / 2 else np.nan


def find_visits(identities: pd.Series, alike: Rows, looks: Appearance) -> Visits:
    """Divide the photos into visits. `alike` groups those that look alike.

    That is sure if scenes that line up fall into two classes, by light or by pose, and most photos have a partner in
    the further class. Otherwise two look-alikes are one visit if their poses are nearer than in different scenes.
    """
    compared = [_compare(rows, looks) for rows in batches(identities, looks)]
    if not compared:
        return Visits(alike)
    first, second, pose, light, alignment = (column.to_numpy() for _, column in pd.concat(compared).items())
    still = alignment > STILL
    within = alike[first] == alike[second]

    def joined(links: NDArray[np.bool_]) -> Rows:
        return groups.by_links(len(alike), [(first[links], second[links])])

    for differences in (light, pose):
        limit = _limit_in_a_gap(pd.Series(differences[still]))
        returns = still & (differences > limit)
        fixed = np.isin(range(len(alike)), [first[returns], second[returns]])
        if fixed.mean() > 0.5:
            hand_held = within & ~fixed[first] & ~fixed[second]
            return Visits(joined(still & ~returns | hand_held), cameras=joined(still | hand_held))
    limit = np.quantile(pose[~within], SAME_POSE) if (~within).sum() >= MIN_PAIRS else 0
    return Visits(joined(within & (pose <= limit)))
