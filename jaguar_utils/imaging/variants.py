"""The variants of one photo: the paper's six, the blurred cut-out, and the mosaic."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from jaguar_utils.imaging.frames import Frame, Mask, Picture, apply_mask, equalise, painted
from jaguar_utils.imaging.inpaint import InpainterSettings, inpaint, load_inpainter
from jaguar_utils.imaging.masks import DILATION
from jaguar_utils.runtime import store
from jaguar_utils.runtime.settings import Integer

Variant = Callable[[Frame], Picture]
VARIANTS = store.Step("variants", 1, ("numpy", "pillow", store.OPENCV))
BLUR = 0.1  # the deviation of the blur that removes a pattern, as a share of the root of the mask's area
TRACE = 0.75  # what a blur leaves of a random pattern, as a share of its difference from a blur half as wide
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


def _blurred_coat(frame: Frame, deviation: float) -> NDArray[np.float32]:
    """The colours of the mask's pixels, (n, 3), each a Gaussian mean over the mask alone."""
    zoom = min(1, 3 / max(deviation, 1))  # a wide blur needs few pixels
    weighted = np.dstack([foreground(frame), frame.mask]).astype(np.float32)
    small = cv2.resize(weighted, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), max(zoom * deviation, 1))
    smooth = cv2.resize(small, frame.mask.shape[::-1])[frame.mask]
    return smooth[:, :3] / smooth[:, 3:]


def _plain_coat(frame: Frame) -> Picture:
    """The colours of the mask's pixels, (n, 3), with their pattern blurred away."""
    deviation = BLUR * np.sqrt(frame.mask.sum())
    smooth = _blurred_coat(frame, deviation)
    colour = smooth.mean(axis=0)
    shading = smooth - colour
    # Any blur leaves a faint trace of a pattern, which a model can amplify. A finer blur shows how large it is. It is
    # replaced by a random one, since a model that is shown no trace at all may simply fall back on the outline.
    trace = TRACE * np.sqrt(np.mean((_blurred_coat(frame, deviation / 2) - smooth) ** 2))
    kept = np.sqrt(max(0, 1 - 4 * trace**2 / max(np.mean(shading**2), 1e-6)))
    grain = np.random.default_rng(int(store.digest(foreground(frame)), 16)).integers(256, size=frame.mask.shape)
    noise = _blurred_coat(Frame(np.dstack([grain.astype(np.uint8)] * 3), frame.mask), deviation)
    plain = colour + kept * shading + trace * (noise - noise.mean()) / (noise.std() or 1)
    return np.rint(plain).clip(0, 255).astype(np.uint8)


def without_pattern(frame: Frame) -> Frame:
    """Blur the animal within its mask until its pattern is gone. Its outline, colour and shading stay.

    Parameters:
        frame: The photo and its mask. Nothing of the scene enters the blur, and the scene is not changed.
    Returns:
        A frame with the same mask.
    Example:
        >>> bool(without_pattern(frame).rgb[frame.mask].std() < frame.rgb[frame.mask].std() / 2)
        True
    """
    if not frame.mask.any():
        return frame
    key = VARIANTS.key(foreground(frame), frame.mask, BLUR, TRACE)
    colours = store.fetch("blurs", key, lambda: {"colours": _plain_coat(frame)})["colours"]
    return Frame(painted(frame.rgb, frame.mask, colours), frame.mask)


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


def blurred_variants(study: VariantSettings) -> dict[str, Variant]:
    """The cut-out and its mirror image without their pattern: the controls for the pattern and for the flip."""
    sharp = variants(study)

    def blurred(name: str) -> Variant:
        return KeyedVariant(
            lambda frame: sharp[name](without_pattern(frame)), lambda: (name, study.equalise, BLUR, TRACE)
        )

    return {"blurred": blurred("foreground"), "blurred_mirror": blurred("mirror")}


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
