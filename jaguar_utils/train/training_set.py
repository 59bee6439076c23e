"""What a run learns from and is validated on: labels, batches and the validation score. No torch."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.measure.matrix import Matrix
from jaguar_utils.measure.protocols import Protocol, label_codes
from jaguar_utils.measure.retrieval import average_precision, chance_precision, per_identity
from jaguar_utils.models.baselines import colour_counts
from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime.parallel import in_parallel

Rows = NDArray[np.intp]
PER_ANIMAL = 4  # photos in a batch
CLUSTERS = 4  # kinds of scene, where there are no sites
GALLERY_PHOTOS = 3  # training photos of each animal that its validation photos may find


@dataclass(frozen=True)
class TrainingSet:
    """The photos of a run. `held` is true for those held out for validation, and the rest are trained on."""

    photos: Photos
    held: NDArray[np.bool_]

    @cached_property
    def rows(self) -> Rows:
        return np.flatnonzero(~self.held)

    @cached_property
    def animals(self) -> Rows:
        """Each training photo's class, counted from 0, and `UNKNOWN` for the others."""
        return label_codes(np.where(self.held, "", self.photos.identities))

    def batch(self, size: int, rng: np.random.Generator) -> Rows:
        """Four photos each of some animals, in random order. Rare animals come as often as common ones, as in mAP."""
        animals = np.resize(rng.permutation(self.animals.max() + 1), math.ceil(size / PER_ANIMAL))
        rows = [np.resize(rng.permutation(np.flatnonzero(self.animals == animal)), PER_ANIMAL) for animal in animals]
        return rng.permutation(np.concatenate(rows)[:size])

    def _scene_colours(self, row: int) -> NDArray[np.float64]:
        frame = self.photos.frame(row)
        counts = colour_counts(frame.rgb[~frame.mask])
        return np.sqrt(counts / counts.sum())

    @property
    def has_sites(self) -> bool:
        """Whether every training photo has a site, and not all the same one."""
        sites = self.photos.table["site"].iloc[self.rows]
        return bool((sites != "").all() and sites.nunique() > 1)

    @property
    def validates_on_other_animals(self) -> bool:
        return set(self.photos.identities[self.held]).isdisjoint(self.photos.identities[self.rows])

    def groups(self) -> Rows:
        """For GroupDRO, each training photo's site. If any lacks one, k-means on the colours of their scenes."""
        from sklearn.cluster import KMeans

        groups = np.zeros(len(self.photos), np.intp)
        if self.has_sites:
            groups[self.rows] = label_codes(self.photos.table["site"].iloc[self.rows])
        else:
            colours = np.array(in_parallel(self._scene_colours, self.rows.tolist(), "Clustering scenes"))
            clusters = min(CLUSTERS, len(np.unique(colours, axis=0)))
            groups[self.rows] = KMeans(clusters, n_init=10, random_state=0).fit_predict(colours)
        return groups

    @cached_property
    def gallery(self) -> Rows:
        """The validation photos, and a few training photos of each of their animals, for them to find."""
        identities = pd.Series(self.photos.identities)
        candidates = identities[~self.held & identities.isin(identities[self.held])].sample(frac=1, random_state=0)
        chosen = candidates.groupby(candidates).head(GALLERY_PHOTOS)
        return np.union1d(np.flatnonzero(self.held), chosen.index.to_numpy(int))

    @cached_property
    def _gallery_identities(self) -> NDArray[np.object_]:
        return self.photos.identities[self.gallery]

    def _per_validation_animal(self, precision: NDArray[np.float64]) -> pd.Series:
        queries = self.held[self.gallery]
        return per_identity(precision[queries], self._gallery_identities[queries])

    @cached_property
    def _exclude(self) -> Matrix | None:
        """Exclude the query's own encounter, if half of the validation animals can then still be matched."""
        encounters = label_codes(self.photos.table["encounter"].iloc[self.gallery])
        exclude = Protocol("cross_encounter", self._gallery_identities, encounters).exclude
        matched = self._per_validation_animal(chance_precision(self._gallery_identities, exclude))
        return exclude if 2 * len(matched) >= len(set(self.photos.identities[self.held])) else None

    @property
    def validation_chance(self) -> float:
        precision = chance_precision(self._gallery_identities, self._exclude)
        return float(self._per_validation_animal(precision).mean())

    def validation_map(self, scores: Matrix) -> float:
        """Identity-balanced mAP of the validation photos, from scores within `gallery`."""
        precision = average_precision(scores, self._gallery_identities, self._exclude)
        return float(self._per_validation_animal(precision).mean())
