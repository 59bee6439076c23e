"""The geometry of a mask, and what makes one doubtful."""

import math

import cv2
import numpy as np
from pydantic import Field

from jaguar_utils.imaging.frames import Mask

# Lengths in pixels are given for a frame of this many pixels squared, which is what most networks see.
NOMINAL_SIZE = 224
DILATION = Field(5, ge=0, le=56)  # the setting for how far a mask is dilated to make its hole
MIN_PIXELS = 16
NEARLY_FULL = 0.95
MAIN_PIECE = 0.9
SPECK = 0.002
WIDEST_STAMP = 16  # up to this radius, stamping a disc takes less processor time than measuring every distance


def solidity(mask: Mask) -> float:
    """The mask's area over that of its convex hull, pixels being unit squares. Vegetation in front lowers it."""
    if not mask.any():
        return math.nan
    outline = np.concatenate(cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    corners = (outline + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])).reshape(-1, 2).astype(np.int32)
    return float(np.count_nonzero(mask) / cv2.contourArea(cv2.convexHull(corners)))


def convex_hull(mask: Mask) -> Mask:
    """The pixels inside a rubber band stretched round the mask."""
    hull = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))), 1)
    return hull > 0


def dilate(mask: Mask, dilation: int) -> Mask:
    """The mask grown by a disc. Its radius is `dilation` pixels in a frame of 224 x 224, and scales with the frame."""
    radius = dilation * math.sqrt(mask.size) / NOMINAL_SIZE
    if radius > WIDEST_STAMP:
        return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= radius
    squares = np.arange(-math.ceil(radius), math.ceil(radius) + 1, dtype=np.float32) ** 2
    disc = np.sqrt(squares + squares[:, None]) <= radius
    return cv2.dilate(mask.astype(np.uint8), disc.astype(np.uint8)) > 0


def iou(first: Mask, second: Mask) -> float:
    """Intersection over union: 1 for equal masks, and 0 for masks that share no pixel."""
    either = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / either if either else 1.0


def border_share(mask: Mask) -> float:
    """The share of the frame's outermost pixels that the mask covers."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def mask_flags(mask: Mask) -> list[str]:
    """Which of `empty`, `nearly full`, `in pieces` and `probably inverted` the mask is."""
    area = np.count_nonzero(mask)
    if area < MIN_PIXELS:
        return ["empty"]
    pieces = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    doubts = {
        "nearly full": area > NEARLY_FULL * mask.size,
        "in pieces": pieces.max() < MAIN_PIECE * area,
        # An animal, however tightly cropped, fills less of the border than of the frame. A scene does the opposite.
        "probably inverted": border_share(mask) > max(0.5, area / mask.size),
    }
    return [doubt for doubt, holds in doubts.items() if holds]


def remove_specks(mask: Mask) -> Mask:
    """The mask without islands and holes that are under `SPECK` of its area."""
    least = SPECK * np.count_nonzero(mask)
    for _ in range(2):  # islands, then holes
        _, piece, sizes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
        mask = ~(mask & (sizes[:, cv2.CC_STAT_AREA] >= least)[piece])
    return mask
