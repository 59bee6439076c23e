"""`Pictures`: one variant of every photo, as a model is given it. Also the controls that combine two photos."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.imaging.frames import Frame, Picture, overlay, resize
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.imaging.masks import dilate
from jaguar_utils.imaging.variants import KeyedVariant, Variant, mosaic, variants
from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.errors import UserError


@dataclass(frozen=True)
class Pictures:
    """One variant of every photo, made when it is needed. `pictures[i]` is RGB uint8 (h, w, 3).

    What is computed from a picture is stored under the picture's own pixels, so a new variant needs no name or key.

    Parameters:
        photos: From `open_photos`.
        variant: A function from a `Frame` to a picture: one of `variants(study)`, or your own.
        frames: A function from a row to the frame to use instead of that photo's own.
        frame_key: From a row to a value that tells this `frames` from every other. Leave it out if in doubt.
    Example:
        >>> frame.rgb.shape, Pictures(photos, lambda frame: frame.rgb[:32])[0].shape  # the top half
        ((64, 96, 3), (32, 96, 3))
    """

    photos: Photos
    variant: Variant
    frames: Callable[[int], Frame] | None = None
    frame_key: Callable[[int], object] | None = None

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> Picture:
        picture = np.ascontiguousarray(self.variant((self.frames or self.photos.frame)(index)))
        if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] != 3:
            fix = "Give it three channels from 0 to 255, and end with .astype('uint8')."
            raise UserError(f"A variant must return RGB uint8 (h, w, 3), not {picture.dtype} {picture.shape}. {fix}")
        return picture

    @cached_property
    def digests(self) -> list[str]:
        """A digest of each picture's pixels. Those of a keyed variant are stored, so they need no picture again."""
        keys = self._keys()

        def digest(index: int) -> str:
            if keys:
                return store.fetch_text("digests", keys[index], lambda: store.digest(self[index]))
            return store.digest(self[index])

        digests = {index: text for index, key in enumerate(keys) if (text := store.get_text("digests", key))}
        missing = [index for index in range(len(self)) if index not in digests]
        made = cluster.map_items(digest, missing, "Making variants", self.photos.study.scheduler)
        digests |= zip(missing, made, strict=True)
        return [digests[index] for index in range(len(self))]

    def _keys(self) -> list[str]:
        """Empty if nothing can tell when the variant or its frames have changed."""
        if not isinstance(self.variant, KeyedVariant) or (self.frames and not self.frame_key):
            return []
        key = self.variant.key
        frame_key = self.frame_key or (lambda index: None)
        return [store.digest(key, source.key, frame_key(index)) for index, source in enumerate(self.photos.sources)]


def mosaics(photos: Photos) -> Pictures:
    """Rebuild each background from shuffled tiles, which keep its colours and texture but no fill, outline or layout.

    Parameters:
        photos: From `open_photos`. No tile touches the dilated mask.
    Returns:
        `Pictures`, one mosaic for each photo.
    Example:
        >>> mosaics(photos)[0].shape == frame.rgb.shape
        True
    """
    study = photos.study
    shown = variants(study)["full"]

    def tiled(frame: Frame) -> Picture:
        return shown(Frame(mosaic(frame.rgb, dilate(frame.mask, study.dilation), study.seed), frame.mask))

    return Pictures(photos, KeyedVariant(tiled, lambda: ("mosaic", study.equalise, study.dilation, study.seed)))


def sham_holes(photos: Photos, donors: ArrayLike) -> Pictures:
    """Inpaint each photo under its own mask and also under another photo's, where there was no animal.

    Parameters:
        photos: From `open_photos`.
        donors: (n,). Photo i is given the mask of photo `donors[i]` as its second hole.
    Returns:
        `Pictures`, one for each photo.
    Example:
        >>> np.array_equal(sham_holes(photos, range(32))[0], variants(study)["inpainted"](frame))  # its own mask twice
        True
    """
    others = np.asarray(donors)
    keys = [source.key for source in photos.sources]

    def holed(index: int) -> Frame:
        frame = photos.frame(index)
        other = photos.frame(others[index]).mask
        return Frame(frame.rgb, frame.mask | (resize(other * np.uint8(255), *frame.mask.shape) > 127))

    return Pictures(photos, variants(photos.study)["inpainted"], holed, lambda i: ("sham", keys[i], keys[others[i]]))


def in_scenes(
    animals: Photos, scenes: Photos, lighting: Callable[[int], NDArray[np.float64]] | None = None
) -> Pictures:
    """Each animal in the scene of the same row. `lighting` gives a matrix (3, 3) that its colours are multiplied by."""
    study = animals.study
    inpainter = load_inpainter(study)

    def pasted(index: int) -> Frame:
        frame = animals.frame(index)
        scene = inpaint(scenes.frame(index), inpainter, study.dilation)
        animal = cv2.transform(frame.rgb, lighting(index)) if lighting else frame.rgb
        return overlay(Frame(animal, frame.mask), resize(scene, *frame.mask.shape))

    def key(index: int) -> object:
        return "swap", scenes.sources[index].key, inpainter.key, study.dilation, lighting and lighting(index).tolist()

    return Pictures(animals, variants(study)["full"], pasted, key)


def background_swaps(photos: Photos, donors: ArrayLike) -> Pictures:
    """Paste each animal, unchanged, into the inpainted background of another photo, which is resized to fit.

    Parameters:
        photos: From `open_photos`.
        donors: (n,). Photo i is given the background of photo `donors[i]`. See `draw_donors`.
    Returns:
        `Pictures`, one for each photo.
    Example:
        >>> swapped = background_swaps(photos, np.arange(32)[::-1])[0]
        >>> np.array_equal(swapped, frame.rgb), np.array_equal(swapped[frame.mask], frame.rgb[frame.mask])
        (False, True)
    """
    return in_scenes(photos, photos.take(donors))
