"""Tell a visit from a camera. Photos that look alike may be one burst, or all that a fixed camera took in a year.

Within a burst the light stays, and the animal keeps much the same pose. Between two visits, both change.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation import groups
from jaguar_utils.curation.appearance import Appearance
from jaguar_utils.curation.groups import Rows

NEIGHBOURS = 30  # of its animal's later photos, with which each photo is compared
MIN_PAIRS = 20
SAME_POSE = 0.01  # the share of the pairs from two different scenes whose poses are as alike as a burst's
STILL = 0.8  # the correlation of two scenes, cell by cell, from which the camera has not moved
CLEAR_GAP = 1.5  # between nine tenths of the pairs within visits, and nine tenths of the others


@dataclass(frozen=True)
class Visits:
    """The photos by visit, and by camera. Without `cameras`, the visits are only one reading of the photos."""

    grouping: Rows
    cameras: Rows | None = None


def _pairs(identities: pd.Series, alike: Rows) -> tuple[Rows, Rows]:
    """Pairs of one animal's photos. Where it has many, those that look alike and are listed together come first."""
    order = np.lexsort([alike, pd.factorize(identities)[0]])
    first = np.concatenate([order[:-step] for step in range(1, NEIGHBOURS + 1)])
    second = np.concatenate([order[step:] for step in range(1, NEIGHBOURS + 1)])
    animals = identities.to_numpy()
    same_animal = animals[first] == animals[second]
    return first[same_animal], second[same_animal]


def _compare(looks: Appearance, first: int, second: int) -> tuple[float, float, float]:
    """How far two photos differ in pose and in light, in grey levels, and how well their scenes line up."""
    pose = np.abs(looks.pose[first].astype(float) - looks.pose[second]).mean()
    scenes = looks.view[[first, second]][:, looks.open_cells[first] & looks.open_cells[second]].astype(float)
    if not scenes.size:
        return pose, np.nan, 0
    one, other = (scenes - scenes.mean(axis=1, keepdims=True)).reshape(2, -1)
    return pose, np.abs(scenes[0] - scenes[1]).mean(), one @ other / (np.sqrt((one @ one) * (other @ other)) or 1)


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
    first, second = _pairs(identities, alike)
    pose, light, alignment = np.reshape([_compare(looks, *pair) for pair in zip(first, second, strict=True)], (-1, 3)).T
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
