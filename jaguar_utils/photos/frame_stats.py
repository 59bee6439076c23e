"""What is measured once on each frame and stored: its mask's shape, a blank background, its hash."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jaguar_utils.imaging.frames import Box, Frame, Picture
from jaguar_utils.imaging.masks import border_share, dilate, mask_box, mask_flags, solidity
from jaguar_utils.runtime import store

FRAME_STATS = store.Step("frame stats", 3, ("imagehash", store.OPENCV))
WHOLE_FRAME = 0.99  # a hole that covers more than this share leaves no background
HASH_SIZE = 16
Colour = tuple[int, ...]


@dataclass(frozen=True)
class FrameStats:
    """`animal` and `scene` count pixels. `box` is round the mask, in shares of the frame's width and height."""

    masked: bool
    animal: int
    scene: int
    box: Box
    solidity: float
    border_share: float
    flags: str
    flat_colour: Colour | None
    hash: tuple[bool, ...]


def flat_colour(frame: Frame, dilation: int) -> Colour | None:
    """The background's colour if it has only one. The rim is skipped: JPEG and soft edges leave traces there."""
    if dilate(frame.mask, dilation).mean() > WHOLE_FRAME:  # the inpainter has nothing to start from, and gives black
        return (0, 0, 0)
    beyond_rim = cv2.dilate(frame.mask.view(np.uint8), np.ones((9, 9), np.uint8)) == 0
    pixels = frame.rgb.reshape(-1, 3)[np.flatnonzero(beyond_rim if beyond_rim.any() else ~frame.mask)[::7]].astype(int)
    colour = np.median(pixels, axis=0)
    flat = (np.abs(pixels - colour).max(axis=1) <= 2).mean() >= 0.95
    return tuple(colour.astype(int).tolist()) if flat else None


def blank_backgrounds(colours: list[Colour | None]) -> list[bool]:
    """A flat background was blanked if it is black, white or the same in most photos. Otherwise it may be a wall."""
    seen = Counter(colours)
    return [c is not None and (max(c) <= 2 or min(c) >= 253 or seen[c] > len(colours) / 2) for c in colours]


def _measure(frame: Frame, dilation: int) -> FrameStats:
    mask = frame.mask
    animal = int(np.count_nonzero(mask))
    return FrameStats(
        masked=frame.masked,
        animal=animal,
        scene=mask.size - animal,
        box=mask_box(mask),
        solidity=solidity(mask),
        border_share=border_share(mask),
        flags=", ".join(mask_flags(mask)),
        flat_colour=flat_colour(frame, dilation) if animal else None,
        hash=tuple(perceptual_hash(frame.rgb).tolist()),
    )


def frame_stats(key: str, frame: Callable[[], Frame], dilation: int) -> FrameStats:
    """Measure the frame that has this key, or read the result from the store."""
    key = FRAME_STATS.key(key, dilation)
    fields = json.loads(store.fetch_text("frame-stats", key, lambda: json.dumps(vars(_measure(frame(), dilation)))))
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return FrameStats(**fields)


def perceptual_hash(picture: Picture) -> NDArray[np.bool_]:
    """Describe a picture's coarse layout in 256 bits. Near-duplicates differ in few, unrelated pictures in about half.

    Parameters:
        picture: RGB uint8 (h, w, 3).
    Returns:
        Booleans, (256,).
    Example:
        >>> bool((perceptual_hash(photos.frame(0).rgb) != perceptual_hash(photos.frame(1).rgb)).mean() < 0.1)  # a burst
        True
    """
    return imagehash.phash(Image.fromarray(picture), HASH_SIZE).hash.ravel()
