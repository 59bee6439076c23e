"""What is measured once on each frame and stored: its mask's shape, a blank background, a camera's banner, its hash."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jaguar_utils.imaging.frames import Box, Frame, Picture, box_slices
from jaguar_utils.imaging.masks import border_share, dilate, mask_flags, solidity
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import count

FRAME_STATS = store.Step("frame stats", 1, ("imagehash", store.OPENCV))
WHOLE_FRAME = 0.99  # a hole that covers more than this share leaves no background
MIN_BANNER, MAX_BANNER = 0.015, 0.2  # as shares of the height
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
    banners: tuple[float, float]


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


def without_banner(box: Box | None, size: tuple[int, int], top: float, bottom: float) -> Box:
    """What is left of a box, or of the photo, without these shares of its height."""
    width, height = size
    rows, columns = box_slices(box, (height, width))
    first, last = max(rows.start, int(np.ceil(top * height))), min(rows.stop, height - int(np.ceil(bottom * height)))
    return columns.start, first, min(columns.stop, width) - columns.start, last - first


def _top_banner(grey: Picture) -> float:
    """How far a black or white strip with writing in it reaches down from the top, or 0."""
    band = grey[: int(MAX_BANNER * len(grey))].astype(int)
    backdrop = np.median(band[:1]) if len(band) else 128
    plain = (np.abs(band - backdrop) <= 12).mean(axis=1)
    end = int(np.argmax(plain < 0.3)) if len(band) else 0  # the first row of the scene
    if 32 < backdrop < 223 or end < max(3, MIN_BANNER * len(grey)):
        return 0.0
    writing = np.abs(band[: end - 1] - backdrop) > 64
    straight_edge = plain[max(0, end - 2) : end].max() > 0.9
    return (end + 1) / len(grey) if straight_edge and writing.mean() > 0.005 else 0.0


def banner_shares(picture: Picture) -> tuple[float, float]:
    """The shares of the height that seem to be a banner, at the top and at the bottom."""
    return _top_banner(picture[..., 1]), _top_banner(picture[::-1, :, 1])


def find_banners(found: Sequence[tuple[float, float]]) -> tuple[dict[str, int], list[str]]:
    """The per cent to crop at each edge where a tenth of the photos, and three or more, have a strip; and warnings."""
    crops, notes = {}, []
    for place, edge in enumerate(("top", "bottom")):
        shares = [pair[place] for pair in found if pair[place]]
        if len(shares) >= max(3, len(found) / 10):
            crops[edge] = math.ceil(100 * max(shares))
            notes.append(
                f"There seems to be a camera's banner at the {edge} of {count(len(shares), 'photo')}. A model can read "
                f"the place and the date from it, which can raise BG/FG. Use --banner-{edge} {crops[edge]}%, or "
                f"`banner_{edge}: {crops[edge]}%` in a study."
            )
    return crops, notes


def _measure(frame: Frame, dilation: int) -> FrameStats:
    mask, animal = frame.mask, int(np.count_nonzero(frame.mask))
    return FrameStats(
        frame.masked,
        animal,
        mask.size - animal,
        tuple((np.array(cv2.boundingRect(mask.astype(np.uint8))) / np.tile(mask.shape[::-1], 2)).tolist()),
        solidity(mask),
        border_share(mask),
        ", ".join(mask_flags(mask)),
        flat_colour(frame, dilation) if animal else None,
        tuple(perceptual_hash(frame.rgb).tolist()),
        banner_shares(frame.rgb),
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
