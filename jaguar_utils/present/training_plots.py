"""Figures of training runs and trained models."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch
from matplotlib.ticker import MaxNLocator

from jaguar_utils.present.style import BLUE, GREY, INK, RED, SERIES_COLOURS, canvas, chart, shorten, styled

PANELS_ACROSS = 5
HATCHES = ("", "////", "....")


@styled
def loss_curves(histories: Mapping[str, Sequence[pd.DataFrame]]) -> Figure:
    """Draw each training method's loss and validation mAP by epoch, with one line a seed.

    Parameters:
        histories: For each method's name, the `history` of each of its runs.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = loss_curves({"arcface": [train(split).history]})
    """
    across = min(PANELS_ACROSS, len(histories))
    down = math.ceil(len(histories) / across)
    figure = canvas(0.5 + down * (2.5 if across > 2 else 3.6))
    grid = figure.add_gridspec(2 * down, across)
    score = None  # each panel of scores shares its scale with the one before
    for index, (name, seeds) in enumerate(histories.items()):
        row, column = divmod(index, across)
        loss = figure.add_subplot(grid[2 * row, column], title=shorten(name, 20))
        score = figure.add_subplot(grid[2 * row + 1, column], sharex=loss, sharey=score, xlabel="Epoch")
        for history in seeds:
            validated = history.dropna(subset="validation_map")
            kept = history[history["kept"]]
            marker = "." if len(history) == 1 else ""  # a line of one point would not show
            loss.plot(history["epoch"], history["loss"], color=BLUE, linewidth=1, marker=marker)
            score.plot(validated["epoch"], validated["validation_map"], color=GREY, linewidth=1)
            score.plot(kept["epoch"], kept["validation_map"], "o", color=RED, markersize=4, zorder=3)
        if pd.notna(chance := seeds[0]["chance"].iloc[0]):
            score.axhline(chance, color=INK, linestyle="--", linewidth=1)
        loss.tick_params(labelbottom=False, labelsize=8)
        score.tick_params(labelsize=8)
        score.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        if column == 0:
            loss.set_ylabel("Loss")
            score.set_ylabel("Validation mAP")
    kept_key = Line2D([], [], color=RED, marker="o", linestyle="", label="the epoch that is kept")
    chance_key = Line2D([], [], color=INK, linestyle="--", linewidth=1, label="chance")
    figure.legend(handles=[kept_key, chance_key], loc="outside upper center", ncols=2)
    return figure


@styled
def poincare_plot(points: pd.DataFrame) -> Figure:
    """Draw hyperbolic embeddings on the Poincaré disc.

    Parameters:
        points: A table of `radius`, `angle`, `variance` (a mark's area), `view` (its colour) and `family`. A line joins
            each family's first row to its other rows.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> points = {"radius": [1, 2], "angle": [0, 0.2], "variance": [2, 1], "view": ["whole", "part"], "family": 0}
        >>> figure = poincare_plot(pd.DataFrame(points))
    """
    figure, axes = chart(5.2)
    reach = np.tanh(points["radius"] / 2)
    points = points.assign(x=reach * np.cos(points["angle"]), y=reach * np.sin(points["angle"]))
    axes.add_patch(Circle((0, 0), 1, fill=False, color=INK))
    for radius in (1, 2, 3):
        axes.add_patch(Circle((0, 0), math.tanh(radius / 2), fill=False, color="#DDDDDD"))
        axes.text(0, math.tanh(radius / 2), f"radius {radius}", size=7, color=GREY, ha="center", va="top")
    axes.plot(0, 0, "+", color=INK)
    roots = points.groupby("family")[["x", "y"]].transform("first")
    axes.plot([roots["x"], points["x"]], [roots["y"], points["y"]], color=GREY, linewidth=0.8)  # a line for each row
    key = []
    for index, (view, rows) in enumerate(points.groupby("view", sort=False)):
        # All are circles, since shapes of one nominal size differ in area.
        colour = SERIES_COLOURS[index % len(SERIES_COLOURS)]
        hatch = HATCHES[index % len(HATCHES)]
        areas = 400 * rows["variance"] / points["variance"].max()
        axes.scatter(rows["x"], rows["y"], areas, colour, hatch=hatch, alpha=0.7, edgecolors=INK, zorder=3)
        key.append(Patch(facecolor=colour, hatch=hatch, alpha=0.7, edgecolor=INK, label=str(view)))
    axes.set(xlim=(-1.03, 1.03), ylim=(-1.03, 1.03), aspect="equal")
    axes.set_axis_off()
    figure.legend(handles=key, loc="outside right center")
    return figure
