"""Link the photos of one animal that look like one encounter: by their colours, hashes and frame numbers.

Each rule sets its limit by how alike different animals' photos are in the same set.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation.appearance import Appearance
from jaguar_utils.measure import groups
from jaguar_utils.measure.groups import Rows
from jaguar_utils.measure.hashes import bits_apart
from jaguar_utils.runtime.samples import evenly_spaced

FALSE_LINKS = 0.01  # the expected number of links that one photo's hash makes by chance
# Quantiles of the likeness of different animals' photos. One encounter exceeds the first in coat and scene together,
# and the second in its scene alone, since an animal keeps its coat. Consecutive frames need only the second.
ALIKE, SIMILAR = 0.99, 0.95
MIN_PAIRS = 20  # of different animals' photos, to find those quantiles
MAX_SAMPLE = 2000  # photos, for the likeness of different animals
MAX_CLUSTERED = 2000  # photos of one animal at a time
MAX_FRAME_GAP = 3
LEVEL = 0.01  # of significance, for using colours or frame numbers at all
ROUNDING = 1e-3  # of histograms in half precision
NEVER = -1e9  # a margin that no average can make up for

Links = Callable[[Rows, Rows], NDArray[np.bool_]]  # which of some photos are linked with which of some others


def _strangers(identities: pd.Series, rows: Rows) -> tuple[Rows, NDArray[np.bool_]]:
    """Some of these photos, and which pairs of them show different animals. Each pair counts once."""
    sample = evenly_spaced(rows, MAX_SAMPLE)
    codes = pd.factorize(identities.iloc[sample])[0]
    return sample, codes[:, None] < codes


def _is_significant(successes: int, trials: int, chance: float) -> bool:
    from scipy.special import bdtrc

    return successes > 0 and bdtrc(successes - 1, trials, chance) < LEVEL


def hash_links(identities: pd.Series, hashes: NDArray[np.bool_]) -> Links:
    """The more photos an animal has, the stricter the limit. Otherwise false links would chain all of them."""
    sample, strangers = _strangers(identities, np.arange(len(identities)))
    distances = np.sort(bits_apart(hashes[sample], hashes[sample])[strangers])

    def links(some: Rows, animal: Rows) -> NDArray[np.bool_]:
        rank = int(FALSE_LINKS / max(1, len(animal) - 1) * (len(distances) + 1))
        return bits_apart(hashes[some], hashes[animal]) < max(1, distances[rank - 1] if rank else 0)

    return links


class Colours:
    """How alike photos are in colour, beside different animals' photos.

    Grey frames all look alike, so they have `limits` of their own, in the second row. The columns are for coat and
    scene together at `ALIKE` and at `SIMILAR`, and for the scene alone.
    """

    def __init__(self, identities: pd.Series, looks: Appearance) -> None:
        self.looks = looks
        self.limits = np.full((2, 3), -NEVER)
        for grey in (0, 1):
            sample, strangers = _strangers(identities, np.flatnonzero(looks.grey == grey))
            if strangers.sum() >= MIN_PAIRS:
                both, scene = self.likeness(sample, sample)
                self.limits[grey] = (
                    *np.quantile(both[strangers], [ALIKE, SIMILAR]),
                    np.quantile(scene[strangers], SIMILAR),
                )

    def likeness(self, some: Rows, others: Rows) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of coat and scene together, and of the scene alone."""
        parts = self.looks.coat, self.looks.scene
        coat, scene = (part[some].astype(np.float32) @ part[others].astype(np.float32).T for part in parts)
        return coat + scene, scene

    def margins(self, some: Rows, others: Rows, consecutive: bool = False) -> NDArray[Any]:
        """Positive for the pairs that look like one encounter."""
        grey = self.looks.grey
        both, scene = self.likeness(some, others)
        limits = self.limits[grey[some].astype(int)]
        margins = both - limits[:, [int(consecutive)]] - ROUNDING
        scene_margins = scene - limits[:, [2]]
        # Blank backgrounds are all equal, so the scene counts against a link only if it is clearly short.
        margins = np.where(scene_margins < -ROUNDING, np.minimum(margins, scene_margins), margins)
        return np.where(grey[some, None] == grey[others], margins, NEVER)


def batches(identities: pd.Series, looks: Appearance) -> Iterator[Rows]:
    """Each animal's photos. Very many are cut into parts by the colours in which they differ most, to save memory."""
    for rows in groups.photos_by_animal(identities):
        if len(rows) > MAX_CLUSTERED:
            scenes = looks.scene[rows].astype(np.float32)
            main_axis = np.linalg.eigh(np.cov(scenes.T, dtype=np.float32))[1][:, -1]
            rows = rows[np.argsort(scenes @ main_axis, kind="stable")]
        if len(rows) > 1:
            yield from np.array_split(rows, math.ceil(len(rows) / MAX_CLUSTERED))


def colour_clusters(identities: pd.Series, colours: Colours, barred: Links) -> Rows:
    """Join groups of photos while their pairs look like one encounter on average, which one chance link cannot do."""
    from scipy.cluster.hierarchy import fcluster, linkage

    grouping = np.arange(len(identities))
    pairs = alike = 0
    for rows in batches(identities, colours.looks):
        margins = np.where(barred(rows, rows), NEVER, colours.margins(rows, rows))[np.triu_indices(len(rows), 1)]
        clusters = fcluster(linkage(3 - margins, "average"), 3, "distance")  # no margin is above 3
        grouping[rows] = rows[groups.by_label(clusters)]
        pairs += (margins > NEVER / 2).sum()
        alike += (margins > 0).sum()
    # In photos with no bursts, as many pairs look alike as do those of different animals.
    return grouping if _is_significant(alike, pairs, 1 - ALIKE) else np.arange(len(identities))


def frame_runs(identities: pd.Series, paths: pd.Series, colours: Colours) -> Rows:
    """Join consecutive frame numbers whose colours are similar, if the numbers seem to be a camera's.

    Renamed files have numbers too. But then an animal's numbers have no gaps, or else neighbours look no more alike
    than its other photos.
    """
    names = paths.str.extract(r"(?P<series>.*?)(?P<number>[0-9]{1,9})\)?\.\w+$").dropna()
    names = names.astype({"number": int}).sort_values("number", kind="stable")
    grouping = np.arange(len(paths))
    wins = trials = 0
    for _, series in names.groupby([identities, "series"]):
        rows = series.index.to_numpy()
        runs = (series["number"].diff() > MAX_FRAME_GAP).cumsum().to_numpy()
        for place in np.flatnonzero(np.diff(runs) == 0):
            photo, following = rows[place : place + 2]
            distant = rows[runs != runs[place]].take(place, mode="wrap") if runs[-1] else following
            near, far = colours.margins(np.array([photo]), np.array([following, distant]), consecutive=True)[0]
            wins += near > far + ROUNDING
            trials += abs(near - far) > ROUNDING
            if near > 0:
                grouping[following] = grouping[photo]
    return grouping if _is_significant(wins, trials, 0.5) else np.arange(len(paths))
