"""The six variants of a photo, and a variant of every photo as something that a model can be given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from jaguar_utils import cluster, store
from jaguar_utils.data.frames import Frame, Picture, only
from jaguar_utils.data.photos import Photos
from jaguar_utils.errors import UserError
from jaguar_utils.imaging.equalise import equalise
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.study import Study

Variant = Callable[[Frame], Picture]
CODE = ("imaging/variants.py", "imaging/equalise.py", "imaging/masks.py", "imaging/controls.py", "imaging/resize.py")


@dataclass(frozen=True)
class Known:
    """A variant of ours. `settings` gives all that it depends on, besides the frame and this package's code."""

    make: Variant
    settings: Callable[[], object]

    def __call__(self, frame: Frame) -> Picture:
        return self.make(frame)

    @property
    def key(self) -> str:
        return store.digest(self.settings(), store.code_digest(*CODE))


def full(frame: Frame) -> Picture:
    return frame.rgb


def silhouette(frame: Frame) -> Picture:
    return cv2.cvtColor(frame.mask * np.uint8(255), cv2.COLOR_GRAY2RGB)


def bg_silhouette(frame: Frame) -> Picture:
    return only(frame.rgb, ~frame.mask)


def foreground(frame: Frame) -> Picture:
    return only(frame.rgb, frame.mask)


def mirror(frame: Frame) -> Picture:
    return cv2.flip(foreground(frame), 1)


def mirrored_silhouette(frame: Frame) -> Picture:
    """Not one of the six: the control that shows how much of a flip's effect is the outline's."""
    return cv2.flip(silhouette(frame), 1)


def variants(study: Study) -> dict[str, Variant]:
    """The six variants by name. Each is a function from a frame to an RGB picture of the same size."""
    inpainter = load_inpainter(study)
    plain: dict[str, Variant] = {
        "full": full,
        "silhouette": silhouette,
        "bg_silhouette": bg_silhouette,
        "inpainted": partial(inpaint, inpainter=inpainter, dilation=study.dilation),
        "foreground": foreground,
        "mirror": mirror,
    }
    equalised: dict[str, Variant] = {
        "full": lambda frame: equalise(frame.rgb),
        "bg_silhouette": lambda frame: equalise(bg_silhouette(frame), ~frame.mask),
        "inpainted": lambda frame: equalise(plain["inpainted"](frame)),
        "foreground": lambda frame: equalise(foreground(frame), frame.mask),
        "mirror": lambda frame: equalise(foreground(frame), frame.mask)[:, ::-1],
    }

    def settings(name: str) -> object:
        return name, study.equalise, name == "inpainted" and (inpainter.key, study.dilation)

    chosen = plain | equalised if study.equalise else plain
    return {name: Known(make, partial(settings, name)) for name, make in chosen.items()}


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
            mend = "Give it three channels from 0 to 255, and end with .astype('uint8')."
            raise UserError(f"A variant must return RGB uint8 (h, w, 3), not {picture.dtype} {picture.shape}. {mend}")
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
            zip(missing, cluster.each(made, missing, "Making variants", self.photos.study.scheduler), strict=True)
        )
        return [found.get(index) or new[index] for index in range(len(self))]

    def _keys(self) -> list[str]:
        """Empty if nothing can tell when the variant or its frames have changed."""
        if not isinstance(self.variant, Known) or (self.frames and not self.frame_key):
            return []
        key, frame_key = self.variant.key, self.frame_key or (lambda index: self.photos.sources[index].key)
        return [store.digest(key, frame_key(index)) for index in range(len(self))]
