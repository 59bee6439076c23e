"""Figures of the photos themselves."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from PIL import Image

from jaguar_utils.imaging.frames import Frame, Picture
from jaguar_utils.present.style import AMBER, BLUE, GREY, WIDTH, canvas, chart, shorten, styled

MAX_NAMED = 60  # identities on an axis
DARK = 60  # of 255: an animal whose median is under this is brightened
BRIGHTENED = 110  # to this median


@styled
def picture_grid(panels: Sequence[tuple[str, Picture]], columns: int = 3) -> Figure:
    """Draw pictures in a grid, row by row.

    Parameters:
        panels, columns: Pairs of a title and a picture, RGB uint8 (h, w, 3), and how many go in a row.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = picture_grid([("photo", frame.rgb), ("its mask", draw_outline(frame))], columns=2)
    """
    rows = math.ceil(len(panels) / columns)
    aspect = float(np.clip(np.mean([picture.shape[0] / picture.shape[1] for _, picture in panels]), 0.4, 1.3))
    lines = 1 + max(title.count("\n") for title, _ in panels)
    figure = canvas(rows * (WIDTH / columns * aspect + 0.1 + 0.16 * lines))
    for index, (title, picture) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.imshow(picture)
        axes.set_title("\n".join(shorten(line, 104 // columns) for line in title.splitlines()), size=8.5, pad=3)
        axes.set_axis_off()
    return figure


@styled
def flank_bars(counts: pd.DataFrame) -> Figure:
    """Draw the number of photos of each identity, divided by side.

    Parameters:
        counts: One row an identity, with `identity`, `left`, `right` and `unknown`.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = flank_bars(pd.DataFrame({"identity": ["Luna"], "left": [5], "right": [2], "unknown": [0]}))
    """
    figure, axes = chart(3.2, "Identity", "Photos")
    bottom = np.zeros(len(counts))
    for side, colour, hatch in (("left", BLUE, ""), ("right", AMBER, "///"), ("unknown", GREY, "..")):
        if counts[side].any():
            axes.bar(range(len(counts)), counts[side], bottom=bottom, color=colour, hatch=hatch, label=f"{side} side")
            bottom = bottom + counts[side].to_numpy()
    if len(counts) <= MAX_NAMED:
        axes.set_xticks(range(len(counts)), [shorten(name, 14) for name in counts["identity"]], rotation=90, size=8)
    else:
        axes.set(xticks=[], xlabel=f"Identities, one bar each ({len(counts):,})")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _outline(picture: Picture, frame: Frame) -> Picture:
    edges = cv2.findContours(frame.mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return cv2.drawContours(picture, edges, -1, (0, 255, 255), max(2, max(frame.mask.shape) // 200))


def draw_outline(frame: Frame) -> Picture:
    """Draw a mask's outline on its photo in cyan, which no coat is, and dim everything outside it, unless it is empty.

    Parameters:
        frame: The photo and its mask.
    Returns:
        A new picture, RGB uint8 (h, w, 3).
    Example:
        >>> draw_outline(frame)[frame.mask][0].tolist()
        [0, 255, 255]
    """
    bright = frame.mask | ~frame.mask.any()
    return _outline(np.where(bright[..., None], frame.rgb, frame.rgb // 2), frame)


def draw_keypoints(frame: Frame, points: pd.DataFrame) -> Picture:
    """Draw keypoints on `draw_outline`'s picture: a white dot inside the mask, and a magenta cross outside it.

    Parameters:
        frame, points: The photo and its mask, and its rows of `check_keypoints`.
    Returns:
        A new picture, RGB uint8 (h, w, 3).
    Example:
        >>> draw_keypoints(frame, pd.DataFrame({"x": [5], "y": [9], "outside_mask": [True]}))[9, 5].tolist()
        [255, 0, 255]
    """
    picture = draw_outline(frame)
    radius = max(2, max(frame.mask.shape) // 60)
    for point in points.itertuples():
        centre = point.x, point.y
        if point.outside_mask:
            cv2.drawMarker(picture, centre, (255, 0, 255), cv2.MARKER_TILTED_CROSS, 3 * radius, radius // 2)
        else:
            cv2.circle(picture, centre, radius + 2, (0, 0, 0), cv2.FILLED)
            cv2.circle(picture, centre, radius, (255, 255, 255), cv2.FILLED)
    return picture


def highlight(frame: Frame, weights: NDArray[Any]) -> Picture:
    """Draw a heat map in amber on a grey photo, with the mask's outline in cyan.

    Parameters:
        frame, weights: The photo and its mask, and the map: a 2-D array of values from 0, resized to fit.
    Returns:
        A new picture, RGB uint8 (h, w, 3).
    Example:
        >>> picture = highlight(frame, occlusion_map(model, photos, 0, 1, cells=2).falls)
    """
    high = np.quantile(1.0 * weights[weights > 0], 0.95) if weights.any() else 1  # a sliver can be far above the rest
    glow = cv2.resize(np.minimum(weights / high, 1), frame.mask.shape[::-1], interpolation=cv2.INTER_NEAREST)[..., None]
    grey = frame.rgb.mean(axis=2, keepdims=True)
    picture = 0.55 * grey * (1 - glow / 2) + glow * (185, 130, 0)
    return _outline(picture.astype(np.uint8), frame)


def brightening(frame: Frame) -> Picture | None:
    """For a frame whose animal is too dark to see, a table of 256 values that shows it. Otherwise None."""
    values = frame.rgb[frame.mask] if frame.mask.any() else frame.rgb
    median = max(2.0, float(np.median(values[::7].max(axis=-1))))
    if median >= DARK:
        return None
    gamma = math.log(BRIGHTENED / 255) / math.log(median / 255)
    return (255 * (np.arange(256) / 255) ** gamma).astype(np.uint8)


def thumbnail(picture: Picture, longest: int = 280) -> str:
    """Encode a small copy of the picture as the `src` of an HTML image."""
    image = Image.fromarray(picture)
    image.thumbnail((longest, longest))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
