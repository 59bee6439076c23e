"""What a run learns from and is checked on: labels, groups, batches and the validation score. No torch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.data.photos import Photos
from jaguar_utils.measure.matrix import Matrix
from jaguar_utils.measure.protocols import Protocol, label_codes
from jaguar_utils.measure.retrieval import average_precision, chance_precision, per_identity
from jaguar_utils.models.baselines import colour_counts
from jaguar_utils.progress import in_parallel

Rows = NDArray[np.intp]
PER_ANIMAL = 4
CLUSTERS = 4
CATALOGUE_PHOTOS = 3


@dataclass(frozen=True)
class Lesson:
    """`held` is true for the validation photos. The rest are trained on."""

    photos: Photos
    held: NDArray[np.bool_]

    @cached_property
    def rows(self) -> Rows:
        return np.flatnonzero(~self.held)

    @cached_property
    def animals(self) -> Rows:
        """Each training photo's class, counted from 0, and `UNKNOWN` for the others."""
        return label_codes(np.where(self.held, "", self.photos.identities))

    @cached_property
    def _rows_of(self) -> list[Rows]:
        return [np.flatnonzero(self.animals == animal) for animal in range(self.animals.max() + 1)]

    def batch(self, size: int, rng: np.random.Generator) -> Rows:
        """Four photos each of some animals, in random order. Rare animals come as often as common ones, as in mAP."""
        animals = np.resize(rng.permutation(len(self._rows_of)), -(-size // PER_ANIMAL))
        rows = [np.resize(rng.permutation(self._rows_of[animal]), PER_ANIMAL) for animal in animals]
        return rng.permutation(np.concatenate(rows)[:size])

    def _scene_colours(self, row: int) -> NDArray[np.float64]:
        frame = self.photos.frame(row)
        counts = colour_counts(frame.rgb[~frame.mask])
        return np.sqrt(counts / counts.sum())

    @property
    def sited(self) -> bool:
        """Whether every training photo has a site, and not all the same one."""
        sites = self.photos.table["site"].iloc[self.rows]
        return bool((sites != "").all() and sites.nunique() > 1)

    @property
    def validates_on_strangers(self) -> bool:
        return set(self.photos.identities[self.held]).isdisjoint(self.photos.identities[self.rows])

    def groups(self) -> Rows:
        """For GroupDRO, each training photo's site. If any lacks one, k-means on the colours of their scenes."""
        from sklearn.cluster import KMeans

        labels = label_codes(self.photos.table["site"].iloc[self.rows])
        if not self.sited:
            colours = np.array(in_parallel(self._scene_colours, self.rows.tolist(), "Clustering scenes"))
            clusters = min(CLUSTERS, len(np.unique(colours, axis=0)))
            labels = KMeans(clusters, n_init=10, random_state=0).fit_predict(colours)
        groups = np.zeros(len(self.photos), np.intp)
        groups[self.rows] = labels
        return groups

    @cached_property
    def gallery(self) -> Rows:
        """The validation photos, and a few training photos of each of their animals, for them to find."""
        identities = pd.Series(self.photos.identities)
        known = identities[~self.held & identities.isin(identities[self.held])].sample(frac=1, random_state=0)
        return np.union1d(np.flatnonzero(self.held), known.groupby(known).head(CATALOGUE_PHOTOS).index.to_numpy(int))

    def _of_validation(self, per_query: NDArray[np.float64]) -> pd.Series:
        asking = self.held[self.gallery]
        return per_identity(per_query[asking], self.photos.identities[self.gallery][asking])

    @cached_property
    def _exclude(self) -> Matrix | None:
        """The query's own encounter leaves, if half of the validation animals can then still be matched."""
        identities = self.photos.identities[self.gallery]
        encounters = label_codes(self.photos.table["encounter"].iloc[self.gallery])
        exclude = Protocol("cross_encounter", identities, encounters).exclude
        matched = len(self._of_validation(chance_precision(identities, exclude)))
        return exclude if 2 * matched >= len(set(self.photos.identities[self.held])) else None

    @property
    def validation_chance(self) -> float:
        return float(self._of_validation(chance_precision(self.photos.identities[self.gallery], self._exclude)).mean())

    def validation_map(self, scores: Matrix) -> float:
        """Identity-balanced mAP of the validation photos, from scores within `gallery`."""
        precision = average_precision(scores, self.photos.identities[self.gallery], self._exclude)
        return float(self._of_validation(precision).mean())
