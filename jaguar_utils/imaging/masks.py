"""The geometry of a mask, and the flags for one that may be wrong."""

import math

import cv2
import numpy as np
from pydantic import Field

from jaguar_utils.imaging.frames import Box, Mask

# Lengths in pixels are given for a frame of this many pixels squared, which is what most networks see.
NOMINAL_SIZE = 224
DILATION = Field(5, ge=0, le=56)  # the setting for how far a mask is dilated to make its hole
MIN_PIXELS = 16
NEARLY_FULL = 0.95
MAIN_PIECE = 0.9
SPECK = 0.002
PIXEL_CORNERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)], np.int32)
# The flags that need more than the mask.
UNDETECTED = "no animal detected"
UNSURE = "unsure detection"
SEVERAL = "several animals"
OFF_THE_BOX = "does not fit the box"
UNLIKE = "unlike the others"
MAX_KERNEL_RADIUS = 16  # up to here, dilating with a disc takes less processor time than a distance transform


def solidity(mask: Mask) -> float:
    """Divide the mask's area by that of its convex hull. Vegetation in front of the animal lowers it.

    Parameters:
        mask: Bool (h, w). Pixels count as unit squares.
    Returns:
        A number from 0 to 1, or NaN for an empty mask.
    Example:
        >>> solidity(np.array([[True, False, False, True]]))
        0.5
    """
    if not mask.any():
        return math.nan
    outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = (np.concatenate(outlines) + PIXEL_CORNERS).reshape(-1, 2)
    return float(np.count_nonzero(mask) / cv2.contourArea(cv2.convexHull(corners)))


def convex_hull(mask: Mask) -> Mask:
    """Fill the mask's convex hull, which is what a rubber band stretched round it encloses.

    Parameters:
        mask: Bool (h, w).
    Returns:
        A mask of the same shape.
    Example:
        >>> convex_hull(np.array([[True, False, True, False]])).tolist()
        [[True, True, True, False]]
    """
    hull = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))), 1)
    return hull > 0


def dilate(mask: Mask, dilation: int) -> Mask:
    """Grow the mask by a disc.

    Parameters:
        mask, dilation: Bool (h, w), and the disc's radius in pixels of a 224 x 224 frame. It scales with the frame.
    Returns:
        A mask of the same shape.
    Example:
        >>> int(dilate(np.pad([[True]], 112), 1).sum())  # one pixel and its four neighbours
        5
    """
    radius = dilation * math.sqrt(mask.size) / NOMINAL_SIZE
    if radius > MAX_KERNEL_RADIUS:
        return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= radius
    squares = np.arange(-math.ceil(radius), math.ceil(radius) + 1, dtype=np.float32) ** 2
    disc = np.sqrt(squares + squares[:, None]) <= radius
    return cv2.dilate(mask.astype(np.uint8), disc.astype(np.uint8)) > 0


def iou(first: Mask, second: Mask) -> float:
    """Compute the intersection over union (IoU) of two masks.

    Parameters:
        first, second: Bool, of the same shape.
    Returns:
        1 for equal masks, and 0 for masks that share no pixel.
    Example:
        >>> float(iou(np.array([True, True, False]), np.array([True, False, False])))
        0.5
    """
    either = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / either if either else 1.0


def mask_box(mask: Mask) -> Box:
    """The box round the mask, in shares of the frame's width and height."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows, columns = mask.shape
    return x / columns, y / rows, width / columns, height / rows


def box_iou(first: Box, second: Box) -> float:
    """The intersection over union of two boxes."""
    overlap = (min(first[i] + first[i + 2], second[i] + second[i + 2]) - max(first[i], second[i]) for i in (0, 1))
    shared = math.prod(max(0, side) for side in overlap)
    return shared / (first[2] * first[3] + second[2] * second[3] - shared) if shared else 0


def box_fit(mask: Mask, box: Box) -> float:
    """The IoU of the box round the mask with this one, which is in shares of the frame."""
    return box_iou(mask_box(remove_specks(mask)), box)


def border_share(mask: Mask) -> float:
    """The share of the frame's outermost pixels that the mask covers."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def mask_flags(mask: Mask) -> list[str]:
    """Which of `empty`, `nearly full`, `in pieces` and `probably inverted` the mask is."""
    area = np.count_nonzero(mask)
    if area < MIN_PIXELS:
        return ["empty"]
    pieces = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    flags = {
        "nearly full": area > NEARLY_FULL * mask.size,
        "in pieces": pieces.max() < MAIN_PIECE * area,
        # An animal, however tightly cropped, fills less of the border than of the frame. A scene does the opposite.
        "probably inverted": border_share(mask) > max(0.5, area / mask.size),
    }
    return [flag for flag, holds in flags.items() if holds]


def remove_specks(mask: Mask) -> Mask:
    """The mask without islands and holes that are under `SPECK` of its area."""
    least = SPECK * np.count_nonzero(mask)
    for _ in range(2):  # islands, then holes
        _, piece, sizes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
        mask = ~(mask & (sizes[:, cv2.CC_STAT_AREA] >= least)[piece])
    return mask
