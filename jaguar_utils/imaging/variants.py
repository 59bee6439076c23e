"""The variants of one photo: the paper's six, and the mosaic."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaguar_utils.imaging.frames import Frame, Mask, Picture, apply_mask, equalise
from jaguar_utils.imaging.inpaint import InpainterSettings, inpaint, load_inpainter
from jaguar_utils.imaging.masks import DILATION
from jaguar_utils.runtime import store
from jaguar_utils.runtime.settings import Integer

Variant = Callable[[Frame], Picture]
VARIANTS = store.Step("variants", 1, ("numpy", "pillow", store.OPENCV))
TILES = 14  # along each side of a mosaic


class VariantSettings(InpainterSettings):
    dilation: Integer = DILATION
    equalise: bool = False


@dataclass(frozen=True)
class KeyedVariant:
    """A built-in variant, which has a key in the store. `settings` gives all that it depends on, besides the frame."""

    make: Variant
    settings: Callable[[], object]

    def __call__(self, frame: Frame) -> Picture:
        return self.make(frame)

    @property
    def key(self) -> str:
        return VARIANTS.key(self.settings())


def full(frame: Frame) -> Picture:
    return frame.rgb


def silhouette(frame: Frame) -> Picture:
    return cv2.cvtColor(frame.mask * np.uint8(255), cv2.COLOR_GRAY2RGB)


def bg_silhouette(frame: Frame) -> Picture:
    return apply_mask(frame.rgb, ~frame.mask)


def foreground(frame: Frame) -> Picture:
    return apply_mask(frame.rgb, frame.mask)


def mirror(frame: Frame) -> Picture:
    return cv2.flip(foreground(frame), 1)


def mirrored_silhouette(frame: Frame) -> Picture:
    """Not one of the six: the control that shows how much of a flip's effect is the outline's."""
    return cv2.flip(silhouette(frame), 1)


def variants(study: VariantSettings) -> dict[str, Variant]:
    """Get the paper's six variants of a photo.

    Parameters:
        study: Its inpainter, `dilation` and `equalise` are used.
    Returns:
        By name, functions from a `Frame` to an RGB uint8 picture of the same size.
    Example:
        >>> list(variants(study))
        ['full', 'silhouette', 'bg_silhouette', 'inpainted', 'foreground', 'mirror']
    """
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
        fill_settings = (inpainter.key, study.dilation) if name == "inpainted" else False
        return name, study.equalise, fill_settings

    chosen = plain | equalised if study.equalise else plain
    return {name: KeyedVariant(make, partial(settings, name)) for name, make in chosen.items()}


def mosaic(picture: Picture, hole: Mask, seed: int) -> Picture:
    """Make 14 x 14 tiles, each cut at random from wholly outside the hole. They are halved until one fits there."""
    if hole.all():
        return np.zeros_like(picture)
    height, width = hole.shape
    tile = np.ceil(np.divide(hole.shape, TILES)).astype(int)
    scene = (~hole).astype(np.uint8)
    while not (fits := cv2.erode(scene, np.ones(tile, np.uint8), anchor=(0, 0), borderValue=0)).any():
        tile = np.maximum(1, tile // 2)
    # Seeded by the scene too, or the photos of a burst would get their tiles in one order.
    rng = np.random.default_rng(int(store.digest(apply_mask(picture, ~hole), seed), 16))
    grid = np.ceil(hole.shape / tile).astype(int)  # the number of tiles down and across
    tops, lefts = np.divmod(rng.choice(np.flatnonzero(fits), grid), width)
    tiles = sliding_window_view(picture, (*tile, 3))[tops, lefts, 0]
    return np.concatenate(np.concatenate(tiles, axis=1), axis=1)[:height, :width]
