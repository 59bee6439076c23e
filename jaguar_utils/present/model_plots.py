"""Figures of models. Each takes a table with one row a model, whose columns are named as in `diagnostics.csv`."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaguar_utils.auditing.verdicts import above_chance
from jaguar_utils.measure.laterality import BAND_EDGES, BANDS, mirror_band
from jaguar_utils.models.base import BASELINES
from jaguar_utils.present import style
from jaguar_utils.present.style import AMBER, BLUE, GREEN, GREY, INK, LINE_STYLES, RED, canvas, chart, shorten, styled
from jaguar_utils.runtime.model_names import short_names

MARK = 13  # points across a numbered mark
BAND_STYLES = dict(zip(BANDS, ((GREEN, ""), (AMBER, ".."), (RED, "///")), strict=True))


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    """A quantity that was not measured is drawn as nothing."""
    return table.reindex(columns=[name])[name].astype(float)


def model_labels(table: pd.DataFrame) -> list[str]:
    """Short names, as far as they stay different. A folder goes by its own name, without the path to it."""
    names = table["model"].astype(str)
    names = names.map(short_names(names))
    short = names.map(shorten)
    labels = short if short.nunique() == names.nunique() else names.map(lambda name: textwrap.fill(name, 30))
    return [
        f"{label} {style.BASELINE_MARK}" if kind in BASELINES else label
        for label, kind in zip(labels, table["kind"], strict=True)
    ]


def _model_rows(table: pd.DataFrame, row_height: float, label: str) -> tuple[Figure, Axes]:
    names = model_labels(table)
    lines = 1 + max((name.count("\n") for name in names), default=0)
    figure, axes = chart(1.2 + max(row_height, 0.17 * lines) * len(table), label)
    axes.set_yticks(range(len(table)), names)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return figure, axes


def _intervals(axes: Axes, table: pd.DataFrame, name: str, rows: Any, colour: str = INK) -> None:
    axes.hlines(rows, _column(table, f"{name}_low"), _column(table, f"{name}_high"), color=colour, linewidth=1.1)


def _ratio_column(axes: Axes, heading: str, table: pd.DataFrame, name: str) -> None:
    """A column of bold numbers to the right of the rows. A model that is at chance has no ratio to speak of."""
    axes.text(1.02, 1, heading, transform=axes.transAxes, va="bottom", weight="bold")
    for place, (value, row) in enumerate(zip(_column(table, name), table.to_dict("records"), strict=True)):
        text = "none" if np.isnan(value) else f"{value:.2f}" if above_chance(row) else "at chance"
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
    table = table.iloc[np.argsort(_column(table, "bg_fg").to_numpy(), kind="stable")] if sort else table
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
    table = table.sort_values("mirror_query_ratio", kind="stable") if sort else table
    figure, axes = _model_rows(table, 0.32, "mAP of mirrored queries / mAP of plain ones, with 95% interval")
    clear = map(above_chance, table.to_dict("records"))
    for row, (ratio, above) in enumerate(zip(table["mirror_query_ratio"], clear, strict=True)):
        colour, hatch = BAND_STYLES.get(mirror_band(ratio, above), (GREY, ""))
        axes.barh(row, ratio, 0.66, color=colour, hatch=hatch)
    _intervals(axes, table, "mirror_query_ratio", range(len(table)))
    for edge in BAND_EDGES:
        axes.axvline(edge, color=INK, linestyle=":", linewidth=1)
    floor = (table["chance_map"] / table["map_foreground"]).to_numpy()
    (marks,) = axes.plot(floor, range(len(table)), "d", color="white", markeredgecolor=INK, label="chance")
    _ratio_column(axes, "ratio", table, "mirror_query_ratio")
    low, high = BAND_EDGES
    spans = (f"under {low:.2f}", f"to {high:.2f}", "above")
    key = [
        Patch(facecolor=colour, hatch=hatch, label=f"{name} ({span})")
        for (name, (colour, hatch)), span in zip(BAND_STYLES.items(), spans, strict=True)
    ]
    figure.legend(handles=[*key, marks], loc="outside upper center", ncols=4, columnspacing=1, handletextpad=0.4)
    return figure


@styled
def dot_plot(
    series: Mapping[str, tuple[pd.DataFrame, str]], label: str, lines: Mapping[str, float] | None = None
) -> Figure:
    """Draw estimates with their intervals, one row a model.

    Parameters:
        series: For each legend entry, a table with `model` and `kind`, and the name of the column to draw.
        label, lines: The axis's label, and any vertical lines by name.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = dot_plot({"animal alone": (table.head(1), "map_foreground")}, "mAP", {"chance": 0.3})
    """
    models = next(iter(series.values()))[0]
    figure, axes = _model_rows(models, 0.16 + 0.13 * len(series), label)
    for index, (name, (table, column)) in enumerate(series.items()):
        colour, marker, _ = style.series_style(index)
        aligned = table.set_index("model").reindex(models["model"])
        values = _column(aligned, column).to_numpy()
        rows = np.arange(len(models)) + 0.75 * ((index + 0.5) / len(series) - 0.5)
        _intervals(axes, aligned, column, rows, colour)
        axes.plot(values, rows, marker, color=colour, markersize=5, label=name)
        for row in rows[np.isnan(values)]:
            axes.text(1.01, row, "no value", transform=axes.get_yaxis_transform(), va="center", size=7.5, color=colour)
    for row in range(1, len(models)):
        axes.axhline(row - 0.5, color="#E6E6E6", linewidth=0.8)
    for index, (name, value) in enumerate((lines or {}).items()):
        if not np.isnan(value):
            axes.axvline(value, color=INK, linestyle=LINE_STYLES[index % len(LINE_STYLES)], linewidth=1, label=name)
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _free_offset(at: complex, taken: Sequence[complex]) -> complex:
    """The shortest way from `at`, in points, to a place where a numbered mark covers no other."""
    rings = (ring * 1.5 * MARK * np.exp(1j * np.pi * (turn + 0.5) / 4) for ring in count() for turn in range(8))
    return next(step for step in rings if all(abs(at + step - other) > MARK for other in taken))


def numbered_marks(figure: Figure, axes: Axes, marks: Mapping[int, tuple[str, bool, float, float]]) -> None:
    """Draw models by number, each with its name, whether its mark is square, and its place.

    A mark that would hide another is moved aside, with a line to its place.
    """
    if not marks:
        axes.text(0.5, 0.5, "No model has both values", transform=axes.transAxes, ha="center")
        return
    looks: dict[int, dict[str, Any]] = {}
    for number, (name, square, x, y) in marks.items():
        looks[number] = {"marker": "s" if square else "o", "markerfacecolor": "white" if square else BLUE}
        looks[number] |= {"markeredgecolor": INK, "linestyle": "", "label": f"{number}  {name}"}
        axes.plot(x, y, ".", color=INK, markersize=4)
    figure.legend(handles=[Line2D([], [], **look) for look in looks.values()], loc="outside right center")
    axes.margins(0.1)
    axes.grid()
    figure.draw_without_rendering()  # which settles the scale
    taken: list[complex] = []
    for number, (_, square, x, y) in marks.items():
        at = complex(*axes.transData.transform((x, y))) * 72 / figure.dpi
        taken.append(at + (step := _free_offset(at, taken)))
        moved = tuple(axes.transData.inverted().transform(np.array([taken[-1].real, taken[-1].imag]) * figure.dpi / 72))
        fixed: dict[str, Any] = {"scalex": False, "scaley": False, "clip_on": False}
        if step:
            axes.plot([x, moved[0]], [y, moved[1]], color=INK, linewidth=0.7, **fixed)
        axes.plot(*moved, markersize=MARK - 1, zorder=4, **looks[number], **fixed)
        ink = INK if square else "white"
        axes.text(moved[0], moved[1], str(number), ha="center", va="center_baseline", size=8, color=ink, zorder=5)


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
    figure, axes = chart(max(4.2, 0.22 * len(table)), *labels)
    across, up = _column(table, x), _column(table, y)
    _intervals(axes, table, x, up, GREY)
    axes.vlines(across, _column(table, f"{y}_low"), _column(table, f"{y}_high"), color=GREY, linewidth=1.1)
    axes.set_title(title)
    marks = zip(model_labels(table), table["kind"].isin(BASELINES), across, up, strict=True)
    numbered_marks(figure, axes, dict(enumerate(marks, start=1)))
    return figure


def _line(axes: Axes, table: pd.DataFrame, name: str, index: int, label: str) -> None:
    colour, marker, line = style.series_style(index)
    places = np.arange(len(table)) + 0.06 * index
    value, low, high = table.reindex(columns=[name, f"{name}_low", f"{name}_high"]).to_numpy(float).T
    axes.vlines(places, low, high, color=colour, linewidth=1.1)
    axes.plot(places, value, marker=marker, linestyle=line, color=colour, markersize=5, label=label)


def _label_axes(axes: Axes, steps: pd.Series, labels: tuple[str, str]) -> None:
    axes.set_xticks(range(len(steps)), [f"{v:g}" if isinstance(v, float) else str(v) for v in steps])
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.grid(axis="y")


@styled
def line_plot(table: pd.DataFrame, x: str, label: str, panels: Mapping[str, Mapping[str, str]]) -> Figure:
    """Draw columns of a table as lines, with their intervals.

    Parameters:
        table, x, label: The table, the column whose values are set at even steps, and that axis's label.
        panels: `panels[title][legend entry]` is the name of a column.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = line_plot(table, "protocol", "Protocol", {"mAP": {"FG": "map_foreground", "BG": "map_inpainted"}})
    """
    figure = canvas(3.3)
    for axes, (title, series) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for index, (entry, name) in enumerate(series.items()):
            if table[name].notna().any():
                _line(axes, table, name, index, entry)
        _label_axes(axes, table[x], (label, title))
        if axes.lines:
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure


@styled
def grouped_line_plot(
    table: pd.DataFrame, x: str, by: str, label: str, panels: Mapping[str, tuple[str, float]]
) -> Figure:
    """Draw a column of a table as one line for each group of rows, with its intervals.

    Parameters:
        table, x, label: As in `line_plot`.
        by, panels: The column that groups the rows. `panels[title]` is the column to draw, and a level to mark.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> figure = grouped_line_plot(table, "protocol", "model", "Protocol", {"BG/FG": ("bg_fg", 1)})
    """
    figure, steps = canvas(3.3 + 0.2 * (table[by].nunique() // 4)), table[x].drop_duplicates()
    for place, (title, (name, level)) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), place)
        for index, (entry, rows) in enumerate(table.groupby(by, sort=False)):
            _line(axes, rows.set_index(x).reindex(steps), name, index, shorten(entry))
        axes.axhline(level, color=INK, linewidth=0.8)
        _label_axes(axes, steps, (label, title))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
