"""Figures of training runs and trained models."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch
from matplotlib.ticker import MaxNLocator

from jaguar_utils.present.model_plots import numbered_marks
from jaguar_utils.present.style import BLUE, GREY, INK, RED, canvas, chart, series_style, shorten, styled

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
    grid, first = figure.add_gridspec(2 * down, across), None
    for index, (name, seeds) in enumerate(histories.items()):
        row, column = divmod(index, across)
        loss = figure.add_subplot(grid[2 * row, column], title=shorten(name, 20))
        score = figure.add_subplot(grid[2 * row + 1, column], sharex=loss, sharey=first, xlabel="Epoch")
        first = first or score
        for history in seeds:
            checked, kept = history.dropna(subset="validation_map"), history[history["kept"]]
            marker = "." if len(history) == 1 else ""  # a line of one point would not show
            loss.plot(history["epoch"], history["loss"], color=BLUE, linewidth=1, marker=marker)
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
    """Draw an arrow from the first model to each of the others, to show what a change of method does.

    Parameters:
        table, x, y: One row a model, with `model`, and two columns. A model that lacks either is left out.
        labels: The two axes' labels.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = arrow_plot(table, "bg_fg", "map_foreground", ("BG/FG", "mAP"))
    """
    figure, axes = chart(4.6, *labels)
    start, marks = table[[x, y]].iloc[0].to_numpy(dtype=float), {}
    for number, (name, *at) in enumerate(table[["model", x, y]].itertuples(index=False)):
        if np.isnan(at).any():
            continue
        marks[number] = shorten(name), not number, at[0], at[1]
        if number and not np.isnan(start).any():
            arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 7, "shrinkB": 7}
            axes.annotate("", (at[0], at[1]), (start[0], start[1]), arrowprops=arrow, zorder=2)
    numbered_marks(figure, axes, marks)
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
    for _, family in points.groupby("family"):
        for child in family.iloc[1:].itertuples():
            axes.plot([family["x"].iloc[0], child.x], [family["y"].iloc[0], child.y], color=GREY, linewidth=0.8)
    key = []
    for index, (view, rows) in enumerate(points.groupby("view", sort=False)):
        # All are circles, since shapes of one nominal size differ in area.
        colour, hatch = series_style(index)[0], HATCHES[index % len(HATCHES)]
        areas = 400 * rows["variance"] / points["variance"].max()
        axes.scatter(rows["x"], rows["y"], areas, colour, hatch=hatch, alpha=0.7, edgecolors=INK, zorder=3)
        key.append(Patch(facecolor=colour, hatch=hatch, alpha=0.7, edgecolor=INK, label=str(view)))
    axes.set(xlim=(-1.03, 1.03), ylim=(-1.03, 1.03), aspect="equal")
    axes.set_axis_off()
    figure.legend(handles=key, loc="outside right center")
    return figure


@styled
def scatter_plot(table: pd.DataFrame, x: str, y: str, by: str, labels: tuple[str, str]) -> Figure:
    """Draw one point for each row of a table.

    Parameters:
        table, x, y, by, labels: The table, its two columns to draw, the one that picks the marker, and two axis labels.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = scatter_plot(table, "map_foreground", "map_inpainted", "protocol", ("FG", "BG"))
    """
    figure, axes = chart(3.4, *labels)
    for index, (name, rows) in enumerate(table.groupby(by, sort=False)):
        colour, marker, _ = series_style(index)
        axes.plot(rows[x], rows[y], marker, color=colour, markersize=4, alpha=0.6, label=str(name))
    axes.grid()
    figure.legend(loc="outside upper center", ncols=3)
    return figure
