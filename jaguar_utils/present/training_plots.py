"""Figures of training runs and trained models."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch
from matplotlib.ticker import MaxNLocator

from jaguar_utils.present.model_plots import key_of_marks, numbered_mark
from jaguar_utils.present.style import BLUE, GREY, INK, RED, SERIES, canvas, shorten, styled

PANELS_ACROSS = 5
HATCHES = ("", "////", "....")


@styled
def loss_curves(histories: Mapping[str, Sequence[pd.DataFrame]]) -> Figure:
    """For each method, the loss above and validation mAP below, with one line a seed."""
    across = min(PANELS_ACROSS, len(histories))
    down = math.ceil(len(histories) / across)
    figure = canvas(0.5 + down * (2.5 if across > 2 else 3.6))
    grid, first = figure.add_gridspec(2 * down, across), None
    for index, (name, seeds) in enumerate(histories.items()):
        row, column = divmod(index, across)
        loss = figure.add_subplot(grid[2 * row, column], title=shorten(name, 20))
        score = figure.add_subplot(grid[2 * row + 1, column], sharex=loss, sharey=first, xlabel="Epoch")
        first = first or score
        for history in seeds:
            checked, kept = history.dropna(subset="validation_map"), history[history["kept"]]
            loss.plot(history["epoch"], history["loss"], color=BLUE, linewidth=1, marker="." * (len(history) == 1))
            score.plot(checked["epoch"], checked["validation_map"], color=GREY, linewidth=1)
            score.plot(kept["epoch"], kept["validation_map"], "o", color=RED, markersize=4, zorder=3)
        if pd.notna(chance := seeds[0]["chance"].iloc[0]):
            score.axhline(chance, color=INK, linestyle="--", linewidth=1)
        loss.tick_params(labelbottom=False, labelsize=8)
        score.tick_params(labelsize=8)
        score.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        if not column:
            loss.set_ylabel("Loss")
            score.set_ylabel("Validation mAP")
    key = Line2D([], [], color=RED, marker="o", linestyle="", label="the epoch that is kept")
    line = Line2D([], [], color=INK, linestyle="--", linewidth=1, label="chance")
    figure.legend(handles=[key, line], loc="outside upper center", ncols=2)
    return figure


@styled
def arrow_plot(table: pd.DataFrame, x: str, y: str, labels: tuple[str, str]) -> Figure:
    """An arrow from the first row's model to each other's. A model that lacks a value is left out."""
    figure = canvas(4.6)
    axes = figure.subplots()
    start, key = table[[x, y]].iloc[0].to_numpy(dtype=float), []
    for number, (name, *at) in enumerate(table[["model", x, y]].itertuples(index=False)):
        if np.isnan(at).any():
            continue
        key.append(numbered_mark(axes, at, number, shorten(name), square=not number))
        if number and not np.isnan(start).any():
            arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 7, "shrinkB": 7}
            axes.annotate("", (at[0], at[1]), (start[0], start[1]), arrowprops=arrow, zorder=2)
    key_of_marks(figure, axes, key)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.margins(0.1)
    axes.grid()
    return figure


@styled
def poincare_plot(points: pd.DataFrame) -> Figure:
    """Poincaré's disc, from a table of `radius`, `angle`, `variance`, `view` and `family`.

    A family's first row is its parent, and a line joins it to the others. A mark's area is in proportion to variance.
    """
    figure = canvas(5.2)
    axes = figure.subplots()
    reach = np.tanh(points["radius"] / 2)
    points = points.assign(x=reach * np.cos(points["angle"]), y=reach * np.sin(points["angle"]))
    axes.add_patch(Circle((0, 0), 1, fill=False, color=INK))
    for radius in (1, 2, 3):
        axes.add_patch(Circle((0, 0), math.tanh(radius / 2), fill=False, color="#DDDDDD"))
        axes.text(0, math.tanh(radius / 2), f"radius {radius}", size=7, color=GREY, ha="center", va="top")
    axes.plot(0, 0, "+", color=INK)
    for _, family in points.groupby("family"):
        for child in family.iloc[1:].itertuples():
            axes.plot([family["x"].iloc[0], child.x], [family["y"].iloc[0], child.y], color=GREY, linewidth=0.8)
    key = []
    for index, (view, rows) in enumerate(points.groupby("view", sort=False)):
        # All are circles, since shapes of one nominal size differ in area.
        colour, hatch = SERIES[index % len(SERIES)][0], HATCHES[index % len(HATCHES)]
        areas = 400 * rows["variance"] / points["variance"].max()
        axes.scatter(rows["x"], rows["y"], areas, colour, hatch=hatch, alpha=0.7, edgecolors=INK, zorder=3)
        key.append(Patch(facecolor=colour, hatch=hatch, alpha=0.7, edgecolor=INK, label=str(view)))
    axes.set(xlim=(-1.03, 1.03), ylim=(-1.03, 1.03), aspect="equal")
    axes.set_axis_off()
    figure.legend(handles=key, loc="outside right center")
    return figure


@styled
def scatter_plot(table: pd.DataFrame, x: str, y: str, by: str, labels: tuple[str, str]) -> Figure:
    """One mark a row, of one kind for each value of `by`."""
    figure = canvas(3.4)
    axes = figure.subplots()
    for index, (name, rows) in enumerate(table.groupby(by, sort=False)):
        colour, marker = SERIES[index % len(SERIES)]
        axes.plot(rows[x], rows[y], marker, color=colour, markersize=4, alpha=0.6, label=str(name))
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.grid()
    figure.legend(loc="outside upper center", ncols=3)
    return figure
