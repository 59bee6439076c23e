"""Estimates and their intervals against a setting that takes a few values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaguar_utils.present.figures import LINE_STYLES
from jaguar_utils.present.style import INK, SERIES, canvas, shorten, styled


def _line(axes: Axes, table: pd.DataFrame, name: str, index: int, label: str) -> None:
    colour, marker = SERIES[index % len(SERIES)]
    places = np.arange(len(table)) + 0.06 * index
    value, low, high = table.reindex(columns=[name, f"{name}_low", f"{name}_high"]).to_numpy(float).T
    axes.vlines(places, low, high, color=colour, linewidth=1.1)
    style = ("-", *LINE_STYLES)[index % (1 + len(LINE_STYLES))]
    axes.plot(places, value, marker=marker, linestyle=style, color=colour, markersize=5, label=label)


def _frame(axes: Axes, steps: pd.Series, labels: tuple[str, str]) -> None:
    axes.set_xticks(range(len(steps)), [f"{v:g}" if isinstance(v, float) else str(v) for v in steps])
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.grid(axis="y")


@styled
def trends(table: pd.DataFrame, x: str, label: str, panels: Mapping[str, Mapping[str, str]]) -> Figure:
    """Columns with their intervals, against `x` at even steps. `panels[title][legend entry]` names a column."""
    figure = canvas(3.3)
    for axes, (title, series) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for index, (entry, name) in enumerate(series.items()):
            if table[name].notna().any():
                _line(axes, table, name, index, entry)
        _frame(axes, table[x], (label, title))
        if axes.lines:
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure


@styled
def curves(table: pd.DataFrame, x: str, by: str, label: str, panels: Mapping[str, tuple[str, float]]) -> Figure:
    """As `trends`, with one line for each value of `by`. `panels[title]` is a column, and a level to mark in it."""
    figure, steps = canvas(3.3 + 0.2 * (table[by].nunique() // 4)), table[x].drop_duplicates()
    for axes, (title, (name, level)) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for index, (entry, rows) in enumerate(table.groupby(by, sort=False)):
            _line(axes, rows.set_index(x).reindex(steps), name, index, shorten(entry))
        axes.axhline(level, color=INK, linewidth=0.8)
        _frame(axes, steps, (label, title))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
