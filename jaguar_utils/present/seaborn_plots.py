"""What a chapter needs around a plot that it writes with `seaborn.objects`: a long table, and the book's style."""

import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.rcsetup
import pandas as pd
from matplotlib.figure import Figure

from jaguar_utils.present import style
from jaguar_utils.present.model_plots import model_labels
from jaguar_utils.present.style import INK, LINE_STYLES, WIDTH, canvas, styled

THEME = {
    "axes.grid": True,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=[colour for colour, _ in style.SERIES]),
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
        value, low, high = table.reindex(columns=[name, f"{name}_low", f"{name}_high"]).to_numpy(float).T
        named = {"model": model_labels(table)} if {"model", "kind"} <= set(table) else {}
        parts.append(table.assign(series=label, value=value, low=low, high=high, **named))
    return pd.concat(parts, ignore_index=True)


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
        plot.theme(defaults | style.RC | THEME).on(figure).plot()
    key: dict[str, Any] = {}
    for legend in figure.legends:
        key |= {text.get_text(): mark for text, mark in zip(legend.get_texts(), legend.legend_handles, strict=True)}
    figure.legends.clear()
    if (first := figure.axes[0]).yaxis_inverted():  # seaborn does that to an axis of names
        figure.set_size_inches(WIDTH, 1.2 + len(first.get_yticks()) * (0.16 + 0.13 * max(1, len(key))))
    panels = {axes.get_title(): axes for axes in figure.axes}
    for draw, lines in (("axvline", x_lines), ("axhline", y_lines)):
        for index, (name, value) in enumerate(pd.Series(lines, dtype=float).dropna().items()):
            look = {"color": INK, "linewidth": 1, "linestyle": LINE_STYLES[0 if name in panels else index % 3]}
            drawn = [getattr(axes, draw)(value, **look) for axes in ([panels[name]] if name in panels else figure.axes)]
            key |= {} if name in panels else {name: drawn[0]}
    if key:
        figure.legend([*key.values()], [*key], loc="outside upper center", ncols=3)
    return figure
