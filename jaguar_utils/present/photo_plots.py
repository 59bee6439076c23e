"""Figures of the photos themselves, and plain distributions."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from jaguar_utils.imaging.frames import Frame, Picture
from jaguar_utils.present import style
from jaguar_utils.present.style import AMBER, BLUE, GREY, INK, LINE_STYLES, WIDTH, canvas, chart, shorten, styled

MAX_NAMED = 60  # identities on an axis
DARK, SHOWN = 60, 110  # of 255: an animal whose median is under the first is brightened to the second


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
    base = np.zeros(len(counts))
    for side, colour, hatch in (("left", BLUE, ""), ("right", AMBER, "///"), ("unknown", GREY, "..")):
        if counts[side].any():
            axes.bar(range(len(counts)), counts[side], bottom=base, color=colour, hatch=hatch, label=f"{side} side")
            base = base + counts[side].to_numpy()
    if len(counts) <= MAX_NAMED:
        axes.set_xticks(range(len(counts)), [shorten(name, 14) for name in counts["identity"]], rotation=90, size=8)
    else:
        axes.set(xticks=[], xlabel=f"Identities, one bar each ({len(counts):,})")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@styled
def histogram(values: ArrayLike, labels: tuple[str, str], lines: Mapping[str, float] | None = None) -> Figure:
    """Draw a histogram.

    Parameters:
        values, labels, lines: The numbers, shape (n,); the two axes' labels; and any vertical lines by name.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = histogram([0.6, 0.7, 0.7, 0.9], ("Solidity", "Photos"), {"median": 0.7})
    """
    figure, axes = chart(2.8, *labels)
    # Values that differ by rounding alone would leave no room for the bins.
    axes.hist(np.round(np.asarray(values, dtype=float), 9), bins=30, color=BLUE, edgecolor="white", linewidth=0.5)
    for index, (name, value) in enumerate((lines or {}).items()):
        axes.axvline(value, color=INK, linestyle=LINE_STYLES[index % len(LINE_STYLES)], linewidth=1.2, label=name)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    if lines:
        figure.legend(loc="outside upper center", ncols=3)
    return figure


@styled
def histograms(groups: Mapping[str, ArrayLike], label: str) -> Figure:
    """Draw several histograms together, each in per cent of its own group, so that their sizes can differ.

    Parameters:
        groups, label: Each group's numbers by its name, and the axis's label.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = histograms({"same animal": [0.8, 0.9], "other animals": [0.1, 0.2, 0.4]}, "Score")
    """
    figure, axes = chart(2.8, label, "Photos, %")
    values = {name: pd.Series(np.asarray(group, dtype=float)).dropna().round(9) for name, group in groups.items()}
    edges = np.histogram_bin_edges(np.concatenate([[], *values.values()]), bins=25)
    for index, (name, group) in enumerate(values.items()):
        shares = 100 * np.histogram(group, edges)[0] / max(1, len(group))
        colour, _, line = style.series_style(index)
        axes.stairs(shares, edges, color=colour, alpha=0.15, fill=True)
        axes.stairs(shares, edges, color=colour, linestyle=line, linewidth=1.6, label=f"{name} ({len(group):,})")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _outline(picture: Picture, frame: Frame) -> Picture:
    edges = cv2.findContours(frame.mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return cv2.drawContours(picture, edges, -1, (0, 255, 255), max(2, max(frame.mask.shape) // 200))


def draw_outline(frame: Frame) -> Picture:
    """Draw a mask's outline on its photo in cyan, which no coat is, and dim everything outside it.

    Parameters:
        frame: The photo and its mask.
    Returns:
        A new picture, RGB uint8 (h, w, 3).
    Example:
        >>> draw_outline(frame)[frame.mask][0].tolist()
        [0, 255, 255]
    """
    return _outline(np.where(frame.mask[..., None], frame.rgb, frame.rgb // 2), frame)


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
    picture, radius = draw_outline(frame), max(2, max(frame.mask.shape) // 60)
    for point in points.itertuples():
        if point.outside_mask:
            cv2.drawMarker(picture, (point.x, point.y), (255, 0, 255), cv2.MARKER_TILTED_CROSS, 3 * radius, radius // 2)
        else:
            cv2.circle(picture, (point.x, point.y), radius + 2, (0, 0, 0), cv2.FILLED)
            cv2.circle(picture, (point.x, point.y), radius, (255, 255, 255), cv2.FILLED)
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
    glow = cv2.resize(np.minimum(weights / high, 1), frame.mask.shape[::-1], interpolation=cv2.INTER_NEAREST)
    grey = frame.rgb.mean(axis=2, keepdims=True)
    return _outline((0.55 * grey * (1 - glow[..., None] / 2) + glow[..., None] * (185, 130, 0)).astype(np.uint8), frame)


def brightening(frame: Frame) -> Picture | None:
    """For a frame whose animal is too dark to see, a table of 256 values that shows it. Otherwise None."""
    values = frame.rgb[frame.mask] if frame.mask.any() else frame.rgb
    if (level := max(2.0, float(np.median(values[::7].max(axis=-1))))) >= DARK:
        return None
    return (255 * (np.arange(256) / 255) ** (math.log(SHOWN / 255) / math.log(level / 255))).astype(np.uint8)


def thumbnail(picture: Picture, longest: int = 280) -> str:
    """Encode a small copy of the picture as the `src` of an HTML image."""
    image, buffer = Image.fromarray(picture), io.BytesIO()
    image.thumbnail((longest, longest))
    image.save(buffer, "JPEG", quality=80, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
