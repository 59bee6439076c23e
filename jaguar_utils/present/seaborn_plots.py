"""What a chapter needs around a plot that it writes with `seaborn.objects`: a long table, and the book's style."""

import warnings
from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any

import matplotlib.rcsetup
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaguar_utils.present.model_plots import model_labels
from jaguar_utils.present.style import INK, LINE_STYLES, RC, SERIES_COLOURS, WIDTH, canvas, styled

THEME = {
    "axes.grid": True,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=SERIES_COLOURS),
    "lines.linewidth": 1.2,
    "lines.markersize": 5,
}


def long_form(series: Mapping[str, tuple[pd.DataFrame, str]]) -> pd.DataFrame:
    """Stack columns of results, with their intervals, into the long table that seaborn plots.

    Parameters:
        series: For each label, a table and the name of one of its columns.
    Returns:
        The tables' rows, with the label in `series` and the column in `value`, `low` and `high`. A baseline's name in
        `model` gets its mark.
    Example:
        >>> long_form({"animal": (table, "map_foreground"), "scene": (table, "map_inpainted")}).series.tolist()
        ['animal', 'animal', 'animal', 'scene', 'scene', 'scene']
    """
    parts = []
    for label, (table, name) in series.items():
        part = table.assign(series=label)
        part[["value", "low", "high"]] = table.reindex(columns=[name, f"{name}_low", f"{name}_high"]).to_numpy(float)
        if "model" in table and "kind" in table:
            part["model"] = model_labels(table)
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


def _reference_lines(figure: Figure, draw: Callable[..., Any], lines: Mapping[str, float] | None) -> dict[str, Any]:
    """Draw each line in the panel of its name, or else in every panel. Returns those that need a legend, by name."""
    panels = {axes.get_title(): axes for axes in figure.axes}
    key = {}
    for (name, value), dashes in zip(pd.Series(lines, dtype=float).dropna().items(), cycle(LINE_STYLES)):
        if name in panels:
            draw(panels[name], value, color=INK, linewidth=1, linestyle="--")
        else:
            for axes in figure.axes:
                key[name] = draw(axes, value, color=INK, linewidth=1, linestyle=dashes)
    return key


@styled
def render_plot(
    plot: Any, x_lines: Mapping[str, float] | None = None, y_lines: Mapping[str, float] | None = None
) -> Figure:
    """Draw a seaborn plot in the book's style and width, with its legend on top.

    Parameters:
        plot: A `seaborn.objects.Plot`. The legend shows the marks of its first layer.
        x_lines, y_lines: Reference lines by name, at these values of x or y. If the plot has panels, a line named
            after one is drawn in that panel alone.
    Returns:
        A matplotlib figure, for `Page.figure`.
    Example:
        >>> import seaborn.objects as so
        >>> figure = render_plot(so.Plot(table, x="bg_fg", y="protocol").add(so.Dot()), {"equal": 1})
    """
    import seaborn.objects as so

    figure = canvas(3.3)
    defaults = {name: matplotlib.rcParamsDefault[name] for name in so.Plot.config.theme}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The copy keyword")  # seaborn's use of pandas, and not ours
        plot.theme(defaults | RC | THEME).on(figure).plot()
    # seaborn's legend would be beside the plot, so its entries move to one on top.
    key: dict[str, Any] = {}
    for legend in figure.legends:
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True):
            key[text.get_text()] = handle
    figure.legends.clear()
    axes = figure.axes[0]
    if axes.yaxis_inverted():  # seaborn does that to an axis of names
        figure.set_size_inches(WIDTH, 1.2 + len(axes.get_yticks()) * (0.16 + 0.13 * max(1, len(key))))
    key |= _reference_lines(figure, Axes.axvline, x_lines) | _reference_lines(figure, Axes.axhline, y_lines)
    if key:
        figure.legend(key.values(), key.keys(), loc="outside upper center", ncols=3)
    return figure
