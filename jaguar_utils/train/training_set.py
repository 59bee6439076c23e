"""What a run learns from and is validated on: labels, batches, augmented views and the validation score. No torch."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.imaging.frames import Frame, Picture, Resizing, resize_to
from jaguar_utils.imaging.masks import MIN_PIXELS, solidity
from jaguar_utils.imaging.variants import foreground, variants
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
FRAMES_IN_MEMORY = 4096
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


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
        animals = np.resize(rng.permutation(self.animals.max() + 1), -(-size // PER_ANIMAL))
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

        labels = label_codes(self.photos.table["site"].iloc[self.rows])
        if not self.has_sites:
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
        return np.union1d(np.flatnonzero(self.held), known.groupby(known).head(GALLERY_PHOTOS).index.to_numpy(int))

    def _per_validation_animal(self, per_query: NDArray[np.float64]) -> pd.Series:
        queries = self.held[self.gallery]
        return per_identity(per_query[queries], self.photos.identities[self.gallery][queries])

    @cached_property
    def _exclude(self) -> Matrix | None:
        """Exclude the query's own encounter, if half of the validation animals can then still be matched."""
        identities = self.photos.identities[self.gallery]
        encounters = label_codes(self.photos.table["encounter"].iloc[self.gallery])
        exclude = Protocol("cross_encounter", identities, encounters).exclude
        matched = len(self._per_validation_animal(chance_precision(identities, exclude)))
        return exclude if 2 * matched >= len(set(self.photos.identities[self.held])) else None

    @property
    def validation_chance(self) -> float:
        precision = chance_precision(self.photos.identities[self.gallery], self._exclude)
        return float(self._per_validation_animal(precision).mean())

    def validation_map(self, scores: Matrix) -> float:
        """Identity-balanced mAP of the validation photos, from scores within `gallery`."""
        precision = average_precision(scores, self.photos.identities[self.gallery], self._exclude)
        return float(self._per_validation_animal(precision).mean())


def jitter_colour(frame: Frame, rng: np.random.Generator) -> Frame:
    """Change exposure, gamma, white balance, saturation and contrast. In a burst, the light gives the animal away."""
    rgb = frame.rgb.astype(np.float32) / 255
    if rng.random() < 0.8:
        rgb *= rng.uniform(0.35, 1.1) / max(0.01, float(np.quantile(rgb[frame.mask], 0.95)))
    rgb = rgb.clip(0, 1) ** float(np.exp(rng.uniform(-0.2, 0.2))) * np.exp(rng.uniform(-0.075, 0.075, 3), dtype="f4")
    grey = rgb.mean(axis=2, keepdims=True)
    rgb = grey + (rgb - grey) * rng.uniform(0.7, 1.2)
    middle = rgb[frame.mask].mean()
    rgb = middle + (rgb - middle) * float(np.exp(rng.uniform(-0.2, 0.15)))
    return Frame((rgb.clip(0, 1) * 255).round().astype(np.uint8), frame.mask)


def _if_enough_animal(changed: Frame, frame: Frame) -> Frame:
    return changed if np.count_nonzero(changed.mask) >= max(MIN_PIXELS, np.count_nonzero(frame.mask) / 4) else frame


def random_warp(frame: Frame, rng: np.random.Generator) -> Frame:
    """Rotate, zoom, shift and tilt the frame. It is never flipped."""
    size = np.array(frame.mask.shape[::-1], np.float32)
    angle, zoom = np.radians(rng.uniform(-9, 9)), np.exp(rng.uniform(-0.09, 0.12) + rng.uniform(-0.07, 0.07, 2))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    jitter = rng.uniform(-0.05, 0.05, 2) + rng.uniform(-0.05, 0.05, (4, 2))
    corners = ((CORNERS - 0.5) * size * zoom) @ turn + (0.5 + jitter) * size
    warp, shape = cv2.getPerspectiveTransform(CORNERS * size, corners.astype(np.float32)), frame.mask.shape[::-1]
    mask = cv2.warpPerspective(frame.mask * np.uint8(255), warp, shape) > 127
    return _if_enough_animal(Frame(cv2.warpPerspective(frame.rgb, warp, shape), mask), frame)


def random_erase(frame: Frame, rng: np.random.Generator) -> Frame:
    """Half of the time, put a black box in front of part of the frame. What it hides leaves the mask."""
    shown = np.ones_like(frame.mask)
    if rng.random() < 0.5:
        height, width = (rng.uniform(0.2, 0.55, 2) * shown.shape).astype(int)
        top, left = rng.integers(shown.shape[0] - height), rng.integers(shown.shape[1] - width)
        shown[top : top + height, left : left + width] = False
    return _if_enough_animal(Frame(frame.rgb * shown[..., None], frame.mask & shown), frame)


@dataclass
class Views:
    """Pictures of these photos at a network's size. `shown` is `foreground`, `full`, `swapped` or `mixed`.

    A swapped picture takes its scene from one of the `training_rows`, with that photo's own animal painted out.
    `mixed` validates on cut-outs, and trains on a swapped picture half of the time, unless the backgrounds are blank.
    """

    photos: Photos
    shown: str
    shape: tuple[int, ...]
    training_rows: list[int]
    resizing: Resizing = "bicubic"

    def __post_init__(self) -> None:
        self._variants = variants(self.photos.study)
        self._in_memory: dict[str, dict[int, Any]] = defaultdict(dict)
        self._swapped = None
        if self.shown == "mixed":
            self.shown = "foreground"
            self._swapped = replace(self, shown="swapped") if self.photos.has_backgrounds else None

    def _cached(self, make: Callable[[int], Any], row: int) -> Any:
        memory = self._in_memory[make.__name__]
        found = memory[row] if row in memory else make(row)
        if len(memory) < FRAMES_IN_MEMORY:
            memory[row] = found
        return found

    def _resized_frame(self, row: int) -> Frame:
        frame = self.photos.frame(row)
        share = resize_to(frame.mask * np.uint8(255), self.shape, self.resizing)
        # Blanked before any resizing, which would carry the scene's colour across the outline.
        rgb = foreground(frame) if self.shown == "foreground" else frame.rgb
        mask = share > share.max() // 2 if share.any() else share == 0
        return Frame(resize_to(rgb, self.shape, self.resizing), mask)

    def _inpainted_scene(self, row: int) -> Picture:
        return resize_to(self._variants["inpainted"](self.photos.frame(row)), self.shape, self.resizing)

    def _picture(self, frame: Frame) -> Picture:
        return self._variants["foreground" if self.shown == "foreground" else "full"](frame)

    def plain(self, row: int) -> Picture:
        """The photo as the audit shows it, and so not yet at the network's size."""
        return self._picture(self.photos.frame(row))

    def disturbed(self, row: int, rng: np.random.Generator) -> Picture:
        """A view for validation, in other light and at another angle, so that a burst cannot match by those."""
        return self._picture(random_warp(jitter_colour(self._cached(self._resized_frame, row), rng), rng))

    def training(self, row: int, rng: np.random.Generator, augment: bool = True) -> tuple[Picture, float]:
        """A view for training, and the solidity of what it shows of the animal."""
        if self._swapped and rng.random() < 0.5:
            return self._swapped.training(row, rng, augment)
        frame, (scene_rng,) = self._cached(self._resized_frame, row), rng.spawn(1)
        if self.shown == "swapped":
            scene = self._cached(self._inpainted_scene, self.training_rows[scene_rng.integers(len(self.training_rows))])
            frame = Frame(np.where(frame.mask[..., None], frame.rgb, scene), frame.mask)
        elif not augment:
            return self.plain(row), solidity(frame.mask)
        if augment:
            frame = random_erase(random_warp(jitter_colour(frame, rng), rng), rng)
        return self._picture(frame), solidity(frame.mask)
