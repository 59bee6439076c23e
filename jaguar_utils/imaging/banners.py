"""Find a camera's banner: a black or white bar with writing in it, along the top or the bottom of a frame."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from jaguar_utils.imaging.frames import Box, Mask, Picture, box_slices, shrink

BANNER_SIZE = 448  # the size at which a photo is searched
# As shares of the height.
MIN_BANNER = 0.012
MAX_BANNER = 0.2
# In grey levels.
PLAIN = 12  # a pixel this near to the bar's own shade is bar
INK = 64  # and one further from it than this is writing
STEADY = 10  # the most that a logo changes between frames
LOGO_WIDTH = 9  # pixels, at least
STROKES = 8  # edges of ink in a row of writing, which is many thin strokes, unlike a lamp or a treetop
MAX_LOGO = 3  # how far a logo may reach from the edge, in heights of the bar


def _line_of_writing(ink: Mask) -> int:
    """The rows that a line of writing takes up with its margins, if it is the first thing on a plain edge. Or 0."""
    strokes = np.diff(ink).sum(axis=1)
    written = strokes >= STROKES
    first = int(written.argmax())
    height = int(written[first:].argmin())
    # Leaves or stars may cross as many rows, but they do not start all at once and leave a clear row after them.
    is_line = 0 < first <= 2 * height and height >= 3 and np.median(strokes[first : first + height]) >= 3 * STROKES
    return 2 * first + height if is_line and strokes[first + height :][:2].min() < STROKES / 2 else 0


def _top_banner(grey: Picture) -> float:
    """The bar ends at the last mostly plain row under which the scene starts, all at once.

    At night or in snow, the scene has the bar's own shade, and only the writing shows.
    """
    band = grey[: int(MAX_BANNER * len(grey)) + 6].astype(int)
    backdrop = np.median(band[:1])
    contrast = np.abs(band - backdrop)
    plain = (contrast <= PLAIN).mean(axis=1)  # each row's share
    if 32 < backdrop < 223 or len(band) < 8 or plain[0] < 0.5:
        return 0.0
    ink = contrast > INK
    reach = int(np.argmax(np.append(plain, 0) < 0.25))
    for end in range(min(reach, len(band) - 5), max(3, int(MIN_BANNER * len(grey))) - 1, -1):
        if plain[end - 1] > 0.7 and plain[end + 1 : 2 * end + 1].max() < plain[end - 1] - 0.4:
            writing = ink[: end - 1]
            if writing.mean() > 0.003 and np.diff(writing).sum(axis=1).max() >= STROKES:
                return (end + 1) / len(grey)
    return _line_of_writing(ink[:reach]) / len(grey) or math.nan


def banner_shares(picture: Picture) -> tuple[float, float]:
    """The shares of the height that are a banner, at the top and at the bottom. NaN is an edge that could hide one."""
    grey = shrink(picture[..., 1], BANNER_SIZE)
    return _top_banner(grey), _top_banner(grey[::-1])


def with_logo(pictures: Sequence[Picture], share: float) -> float:
    """How far a bar at the top of these pictures reaches with any logo, which stays the same as the scene changes.

    If the scene does not change, or there is only one picture, a logo is taken to be as high again as the bar.
    """
    height = len(pictures[0])
    start = round(share * height)
    beyond = np.array([picture[start : MAX_LOGO * start + 1, :, 1] for picture in pictures])
    steady = np.ptp(np.quantile(beyond, [0.1, 0.9], axis=0), axis=0) <= STEADY
    joined = np.logical_and.accumulate(steady)
    # A column that is steady all the way is scenery. If most are, the scene is too still to show a logo.
    rows = cv2.erode((joined & ~joined[-1]).astype(np.uint8), np.ones((1, LOGO_WIDTH), np.uint8)).any(axis=1).sum()
    extra = start if joined[-1].mean() > 0.5 else rows + 2 * bool(rows)  # its rim is blurred
    return min(float(start + extra) / height, 2 * MAX_BANNER)


def without_banner(box: Box | None, size: tuple[int, int], top: float, bottom: float) -> Box:
    """What is left of a box, or of the photo, without these shares of its height."""
    width, height = size
    rows, columns = box_slices(box, (height, width))
    first = max(rows.start, math.ceil(top * height))
    last = min(rows.stop, height - math.ceil(bottom * height))
    return columns.start, first, min(columns.stop, width) - columns.start, last - first
