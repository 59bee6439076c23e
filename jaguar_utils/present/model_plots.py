"""Figures of models. Each takes a table with one row a model, whose columns are named as in `diagnostics.csv`."""

import textwrap
from itertools import count

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from jaguar_utils.auditing.verdicts import above_chance
from jaguar_utils.measure.laterality import BAND_EDGES, BANDS, mirror_band
from jaguar_utils.models.base import BASELINES
from jaguar_utils.present.privacy import hide
from jaguar_utils.present.style import AMBER, BASELINE_MARK, BLUE, GREEN, GREY, INK, RED, chart, shorten, styled
from jaguar_utils.runtime.model_names import short_names

MARK = 14  # points across a numbered mark
SQUARE = {"boxstyle": "square, pad=0.25", "facecolor": "white"}
CIRCLE = {"boxstyle": "circle, pad=0.2", "facecolor": BLUE}
BAND_STYLES = dict(zip(BANDS, ((GREEN, ""), (AMBER, ".."), (RED, "///")), strict=True))  # a colour and a hatch


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    """A quantity that was not measured is drawn as nothing."""
    return table.reindex(columns=[name])[name].astype(float)


def model_labels(table: pd.DataFrame) -> list[str]:
    """Short names, as far as they stay different. A folder goes by its own name, without the path to it."""
    names = table["model"].astype(str).map(hide)
    names = names.map(short_names(names))
    short = names.map(shorten)
    if short.nunique() < names.nunique():
        short = names.map(lambda name: textwrap.fill(name, 30))
    return short.mask(table["kind"].isin(BASELINES), short + f" {BASELINE_MARK}").tolist()


def _model_rows(table: pd.DataFrame, row_height: float, label: str) -> tuple[Figure, Axes]:
    names = model_labels(table)
    lines = 1 + max((name.count("\n") for name in names), default=0)
    figure, axes = chart(1.2 + max(row_height, 0.17 * lines) * len(table), label)
    axes.set_yticks(range(len(table)), names)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return figure, axes


def _intervals(axes: Axes, table: pd.DataFrame, name: str, rows: ArrayLike, colour: str = INK) -> None:
    axes.hlines(rows, _column(table, f"{name}_low"), _column(table, f"{name}_high"), color=colour, linewidth=1.1)


def _ratio_column(axes: Axes, heading: str, table: pd.DataFrame, name: str) -> None:
    """A column of bold numbers to the right of the rows. A model that is at chance has no ratio to speak of."""
    axes.text(1.02, 1, heading, transform=axes.transAxes, va="bottom", weight="bold")
    for place, row in enumerate(table.to_dict("records")):
        if pd.isna(row.get(name)):
            text = "none"
        elif above_chance(row):
            text = f"{row[name]:.2f}"
        else:
            text = "at chance"
        weight = "bold" if text[0].isdigit() else "normal"
        axes.text(1.02, place, text, transform=axes.get_yaxis_transform(), va="center", weight=weight)


@styled
def bg_fg_bars(table: pd.DataFrame, sort: bool = True) -> Figure:
    """Draw each model's mAP on the animal and on the background, sorted by BG/FG: the paper's Fig. 2.

    Parameters:
        table: One row a model, with `model`, `kind`, `map_foreground`, `map_inpainted`, `bg_fg` and `chance_map`.
        sort: False keeps the table's order.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = bg_fg_bars(table.query("protocol == 'paper'"))
    """
    if sort:
        table = table.assign(bg_fg=_column(table, "bg_fg")).sort_values("bg_fg", kind="stable")
    figure, axes = _model_rows(table, 0.42, "Identity-balanced mAP, with 95% interval")
    rows = np.arange(len(table))
    bars = (
        ("map_foreground", "animal alone (FG)", GREEN, "", -0.19),
        ("map_inpainted", "scene alone (BG)", RED, "///", 0.19),
    )
    for name, label, colour, hatch, shift in bars:
        axes.barh(rows + shift, _column(table, name), 0.36, color=colour, hatch=hatch, label=label)
        _intervals(axes, table, name, rows + shift)
    chance = table["chance_map"].iloc[0]
    axes.axvline(chance, color=INK, linestyle="--", linewidth=1, label=f"chance ({chance:.3f})")
    axes.set_xlim(left=0)
    _ratio_column(axes, "BG/FG", table, "bg_fg")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@styled
def mirror_bars(table: pd.DataFrame, sort: bool = True) -> Figure:
    """Draw each model's mirrored-query ratio, coloured by its `mirror_band`: the paper's Fig. 10.

    Parameters:
        table: One row a model, with `model`, `kind`, `mirror_query_ratio`, `map_foreground` and `chance_map`.
        sort: False keeps the table's order.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = mirror_bars(table.query("protocol == 'paper'"))
    """
    if sort:
        table = table.sort_values("mirror_query_ratio", kind="stable")
    figure, axes = _model_rows(table, 0.32, "mAP of mirrored queries / mAP of plain ones, with 95% interval")
    for place, row in enumerate(table.to_dict("records")):
        ratio = row["mirror_query_ratio"]
        colour, hatch = BAND_STYLES.get(mirror_band(ratio, above_chance(row)), (GREY, ""))
        axes.barh(place, ratio, 0.66, color=colour, hatch=hatch)
    _intervals(axes, table, "mirror_query_ratio", range(len(table)))
    for edge in BAND_EDGES:
        axes.axvline(edge, color=INK, linestyle=":", linewidth=1)
    chance = table["chance_map"] / table["map_foreground"]
    diamonds = axes.plot(chance, range(len(table)), "d", color="white", markeredgecolor=INK, label="chance")
    _ratio_column(axes, "ratio", table, "mirror_query_ratio")
    low, high = BAND_EDGES
    spans = (f"under {low:.2f}", f"to {high:.2f}", "above")
    key = [
        Patch(facecolor=colour, hatch=hatch, label=f"{name} ({span})")
        for (name, (colour, hatch)), span in zip(BAND_STYLES.items(), spans, strict=True)
    ]
    figure.legend(handles=key + diamonds, loc="outside upper center", ncols=4, columnspacing=1, handletextpad=0.4)
    return figure


def _free_offset(place: complex, taken: list[complex]) -> complex:
    """The shortest way from `place` to where a numbered mark covers no other. A point (x, y) is x + yj, in points."""
    directions = np.exp(1j * np.pi * (np.arange(8) + 0.5) / 4)
    offsets = (ring * 1.5 * MARK * direction for ring in count() for direction in directions)
    return next(offset for offset in offsets if all(abs(place + offset - other) > MARK for other in taken))


def _numbered_marks(figure: Figure, axes: Axes, marks: pd.DataFrame) -> None:
    """Draw each row's number at its `x` and `y`, in a circle or a `square`, and give its `label` in the legend.

    A mark that would hide another is moved aside, with a line to its place.
    """
    if marks.empty:
        axes.text(0.5, 0.5, "No model has both values", transform=axes.transAxes, ha="center")
        return
    axes.plot(marks["x"], marks["y"], ".", color=INK, markersize=4)
    axes.margins(0.1)
    axes.grid()
    key = []
    for mark in marks.itertuples():
        marker, fill = ("s", "white") if mark.square else ("o", BLUE)
        label = f"{mark.Index}  {mark.label}"
        key.append(Line2D([], [], marker=marker, color=fill, markeredgecolor=INK, linestyle="", label=label))
    figure.legend(handles=key, loc="outside right center")
    figure.draw_without_rendering()  # which settles the scale

    taken: list[complex] = []
    for mark in marks.itertuples():
        place = complex(*axes.transData.transform((mark.x, mark.y))) * 72 / figure.dpi
        offset = _free_offset(place, taken)
        taken.append(place + offset)
        box, ink = (SQUARE, INK) if mark.square else (CIRCLE, "white")
        axes.annotate(
            str(mark.Index),
            xy=(mark.x, mark.y),
            xytext=(offset.real, offset.imag),
            textcoords="offset points",
            ha="center",
            va="center",
            size=8,
            color=ink,
            bbox=box,
            arrowprops={"arrowstyle": "-", "linewidth": 0.7} if offset else None,
        )


@styled
def model_scatter_plot(table: pd.DataFrame, x: str, y: str, labels: tuple[str, str], title: str = "") -> Figure:
    """Draw one numbered point a model, with its intervals: the paper's Fig. 3.

    Parameters:
        table, x, y: One row a model, with `model` and `kind`, and two columns. A model that lacks either is left out.
        labels, title: The two axes' labels, and the title.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = model_scatter_plot(table.head(1), "bg_fg", "mirror_similarity", ("BG/FG", "Mirror similarity"))
    """
    table = table[_column(table, x).notna() & _column(table, y).notna()]
    marks = pd.DataFrame({"x": _column(table, x), "y": _column(table, y), "square": table["kind"].isin(BASELINES)})
    marks["label"] = model_labels(table)
    marks.index = range(1, len(marks) + 1)
    figure, axes = chart(max(4.2, 0.22 * len(table)), *labels)
    axes.set_title(title)
    _intervals(axes, table, x, marks["y"], GREY)
    axes.vlines(marks["x"], _column(table, f"{y}_low"), _column(table, f"{y}_high"), color=GREY, linewidth=1.1)
    _numbered_marks(figure, axes, marks)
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
    table = table.reset_index(drop=True)
    marks = pd.DataFrame({"x": table[x], "y": table[y], "label": table["model"].map(shorten)}).dropna()
    marks["square"] = marks.index == 0
    figure, axes = chart(4.6, *labels)
    if 0 in marks.index:
        start, *ends = zip(marks["x"], marks["y"], strict=True)
        arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 7, "shrinkB": 7}
        for end in ends:
            axes.annotate("", end, start, arrowprops=arrow, zorder=2)
    _numbered_marks(figure, axes, marks)
    return figure
