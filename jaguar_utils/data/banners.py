"""The strip in which a camera trap writes its name and the time. To a model, it is a label."""

import math
from collections.abc import Sequence

import numpy as np

from jaguar_utils.data.frames import Box, Picture, window
from jaguar_utils.text import count

THINNEST, THICKEST = 0.015, 0.2  # as shares of the height
SEEN = "There seems to be a camera's banner"


def without_banner(box: Box | None, size: tuple[int, int], top: float, bottom: float) -> Box:
    """What is left of a box, or of the photo, without these shares of its height."""
    width, height = size
    rows, columns = window(box, (height, width))
    first, last = max(rows.start, int(np.ceil(top * height))), min(rows.stop, height - int(np.ceil(bottom * height)))
    return columns.start, first, min(columns.stop, width) - columns.start, last - first


def _strip(grey: Picture) -> float:
    """How far a black or white strip with writing in it reaches down from the top, or 0."""
    band = grey[: int(THICKEST * len(grey))].astype(int)
    paper = np.median(band[:1]) if len(band) else 128
    plain = (np.abs(band - paper) <= 12).mean(axis=1)
    end = int(np.argmax(plain < 0.3)) if len(band) else 0  # the first row of the scene
    if 32 < paper < 223 or end < max(3, THINNEST * len(grey)):
        return 0.0
    ink = np.abs(band[: end - 1] - paper) > 64
    straight_edge = plain[max(0, end - 2) : end].max() > 0.9
    return (end + 1) / len(grey) if straight_edge and ink.mean() > 0.005 else 0.0


def strips(picture: Picture) -> tuple[float, float]:
    """The shares of the height that seem to be a banner, at the top and at the bottom."""
    return _strip(picture[..., 1]), _strip(picture[::-1, :, 1])


def banner_notes(found: Sequence[tuple[float, float]]) -> list[str]:
    """A warning for each edge at which a tenth of the photos, and at least three, have such a strip."""
    notes = []
    for place, edge in enumerate(("top", "bottom")):
        shares = [pair[place] for pair in found if pair[place]]
        if len(shares) >= max(3, len(found) / 10):
            share = f"{math.ceil(100 * max(shares))}%"
            notes.append(
                f"{SEEN} at the {edge} of {count(len(shares), 'photo')}. A model can read the place and the date from "
                f"it, which can raise BG/FG. Use --banner-{edge} {share}, or `banner_{edge}: {share}` in a study."
            )
    return notes
