"""The six variants of a photo, and a variant of every photo as something that a model can be given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from jaguar_utils import store
from jaguar_utils.data.frames import Frame, Picture
from jaguar_utils.data.photos import Photos
from jaguar_utils.errors import UserError
from jaguar_utils.imaging.equalise import equalise
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.progress import in_parallel
from jaguar_utils.study import Study

Variant = Callable[[Frame], Picture]


def full(frame: Frame) -> Picture:
    return frame.rgb


def silhouette(frame: Frame) -> Picture:
    return np.repeat(frame.mask[..., None] * np.uint8(255), 3, axis=2)


def bg_silhouette(frame: Frame) -> Picture:
    return frame.rgb * ~frame.mask[..., None]


def foreground(frame: Frame) -> Picture:
    return frame.rgb * frame.mask[..., None]


def mirror(frame: Frame) -> Picture:
    return foreground(frame)[:, ::-1]


def mirrored_silhouette(frame: Frame) -> Picture:
    """Not one of the six: the control that shows how much of a flip's effect is the outline's."""
    return silhouette(frame)[:, ::-1]


def variants(study: Study) -> dict[str, Variant]:
    """The six variants by name. Each is a function from a frame to an RGB picture of the same size."""
    plain: dict[str, Variant] = {
        "full": full,
        "silhouette": silhouette,
        "bg_silhouette": bg_silhouette,
        "inpainted": partial(inpaint, inpainter=load_inpainter(study), dilation=study.dilation),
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
    return plain | equalised if study.equalise else plain


@dataclass(frozen=True)
class Pictures:
    """One variant of every photo, made when it is needed. `pictures[i]` is RGB uint8 (h, w, 3).

    What is computed from a picture is stored under the picture's own pixels, so a new variant needs no name or key.
    If `frames` is given, `frames(i)` takes the place of photo i's own frame.
    """

    photos: Photos
    variant: Variant
    frames: Callable[[int], Frame] | None = None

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
        return in_parallel(lambda index: store.digest(self[index]), range(len(self)), "Making variants")
