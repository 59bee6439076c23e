"""Recognise photos whose background has been erased."""

from collections import Counter

import cv2
import numpy as np

from jaguar_utils.data.frames import Frame
from jaguar_utils.imaging.masks import widen

WHOLE_FRAME = 0.99
Colour = tuple[int, ...]


def flat_colour(frame: Frame, dilation: int) -> Colour | None:
    """The background's colour if it has only one. The rim is skipped: JPEG and soft edges leave traces there."""
    if widen(frame.mask, dilation).mean() > WHOLE_FRAME:  # the inpainter has nothing to start from, and gives black
        return (0, 0, 0)
    beyond_rim = cv2.dilate(frame.mask.view(np.uint8), np.ones((9, 9), np.uint8)) == 0
    pixels = frame.rgb.reshape(-1, 3)[np.flatnonzero(beyond_rim if beyond_rim.any() else ~frame.mask)[::7]].astype(int)
    colour = np.median(pixels, axis=0)
    flat = (np.abs(pixels - colour).max(axis=1) <= 2).mean() >= 0.95
    return tuple(colour.astype(int).tolist()) if flat else None


def blank(colours: list[Colour | None]) -> list[bool]:
    """A flat background was blanked if it is black, white or the same in most photos. Otherwise it may be a wall."""
    seen = Counter(colours)
    return [c is not None and (max(c) <= 2 or min(c) >= 253 or seen[c] > len(colours) / 2) for c in colours]
