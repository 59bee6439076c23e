"""`Pictures`: one variant of every photo, as a model is given it. Also the controls that combine two photos."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from jaguar_utils.data.photos import Photos
from jaguar_utils.imaging.frames import Frame, Picture, resize
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.imaging.masks import dilate
from jaguar_utils.imaging.variants import KeyedVariant, Variant, mosaic, variants
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.errors import UserError


@dataclass(frozen=True)
class Pictures:
    """One variant of every photo, made when it is needed. `pictures[i]` is RGB uint8 (h, w, 3).

    What is computed from a picture is stored under the picture's own pixels, so a new variant needs no name or key.
    If `frames` is given, `frames(i)` takes the place of photo i's own frame. `frame_key(i)` may stand for it.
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
        """Of each picture's pixels. Those of a known variant are stored, so that asking again makes no picture."""
        keys = self._keys()
        found = {index: store.get_text("digests", key) for index, key in enumerate(keys)}

        def made(index: int) -> str:
            def compute() -> str:
                return store.digest(self[index])

            return store.fetch_text("digests", keys[index], compute) if keys else compute()

        missing = [index for index in range(len(self)) if not found.get(index)]
        new = dict(
            zip(missing, cluster.map_items(made, missing, "Making variants", self.photos.study.scheduler), strict=True)
        )
        return [found.get(index) or new[index] for index in range(len(self))]

    def _keys(self) -> list[str]:
        """Empty if nothing can tell when the variant or its frames have changed."""
        if not isinstance(self.variant, KeyedVariant) or (self.frames and not self.frame_key):
            return []
        key, frame_key = self.variant.key, self.frame_key or (lambda index: self.photos.sources[index].key)
        return [store.digest(key, frame_key(index)) for index in range(len(self))]


def mosaics(photos: Photos) -> Pictures:
    """Each scene as shuffled tiles from outside its hole: its colours and grain, with no fill, outline or layout."""
    study, shown = photos.study, variants(photos.study)["full"]

    def tiled(frame: Frame) -> Picture:
        return shown(Frame(mosaic(frame.rgb, dilate(frame.mask, study.dilation), study.seed), frame.mask))

    return Pictures(photos, KeyedVariant(tiled, lambda: ("mosaic", study.equalise, study.dilation, study.seed)))


def _keys(photos: Photos, *rows: int) -> list[str]:
    return [photos.sources[row].key for row in rows]


def sham_holes(photos: Photos, donors: ArrayLike) -> Pictures:
    """Each photo inpainted under its own mask and under that of photo `donors[i]`, where there was no animal."""
    others = np.asarray(donors)

    def holed(index: int) -> Frame:
        frame, other = photos.frame(index), photos.frame(others[index]).mask
        return Frame(frame.rgb, frame.mask | (resize(other * np.uint8(255), *frame.mask.shape) > 127))

    return Pictures(
        photos, variants(photos.study)["inpainted"], holed, lambda i: ("sham", *_keys(photos, i, others[i]))
    )


def background_swaps(photos: Photos, donors: ArrayLike) -> Pictures:
    """Each animal as it is, pasted into the inpainted scene of photo `donors[i]`, stretched to fit."""
    others, study = np.asarray(donors), photos.study
    inpainter = load_inpainter(study)

    def pasted(index: int) -> Frame:
        frame, scene = photos.frame(index), inpaint(photos.frame(others[index]), inpainter, study.dilation)
        return Frame(np.where(frame.mask[..., None], frame.rgb, resize(scene, *frame.mask.shape)), frame.mask)

    def key(index: int) -> object:
        return "swap", *_keys(photos, index, others[index]), inpainter.key, study.dilation

    return Pictures(photos, variants(study)["full"], pasted, key)
