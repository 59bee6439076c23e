"""One look for every figure. The colours are Okabe and Ito's, and no meaning rests on colour alone."""

import io
import textwrap
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 7.4  # inches: the book's column
GREEN, RED, BLUE, AMBER, GREY, INK = "#009E73", "#D55E00", "#0072B2", "#E69F00", "#8C8C8C", "#222222"
SERIES = ((BLUE, "o"), (RED, "s"), (GREEN, "^"), (AMBER, "D"), (GREY, "v"), ("#CC79A7", "P"), ("#56B4E9", "X"))
LINE_STYLES = ("--", ":", "-.")
BASELINE_MARK = "†"
RC: Any = {
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "hatch.color": "white",
    "text.parse_math": False,  # a name with dollar signs is a name
}
# A decorator that draws in the book's style, and leaves the caller's own settings alone.
styled = matplotlib.rc_context(RC)


def canvas(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def chart(height: float, xlabel: str = "", ylabel: str = "") -> tuple[Figure, Axes]:
    """A figure with one panel."""
    figure = canvas(height)
    return figure, figure.add_subplot(xlabel=xlabel, ylabel=ylabel)


def series_style(index: int) -> tuple[str, str, str]:
    """The colour, marker and line style of a figure's `index`th series."""
    return *SERIES[index % len(SERIES)], ("-", *LINE_STYLES)[index % (1 + len(LINE_STYLES))]


def shorten(name: object, width: int = 30) -> str:
    """A long name keeps its end, which is where folders and checkpoints differ."""
    text = str(name)
    return text if len(text) <= width else "…" + text[1 - width :]


@styled
def to_png(figure: Figure, study_label: str) -> bytes:
    """Save the figure with its study named under it, on white so that it reads the same in a dark theme."""
    buffer, note = io.BytesIO(), study_label
    if any(text.get_text().endswith(BASELINE_MARK) for text in figure.findobj(matplotlib.text.Text)):
        note = f"{BASELINE_MARK} baseline: hand-made or untrained.   {study_label}"
    stamp = figure.text(0.995, -0.01, textwrap.fill(note, 120), ha="right", va="top", size=8, color="#555555")
    figure.savefig(buffer, format="png", dpi=150, bbox_inches="tight", facecolor="white")
    stamp.remove()
    return buffer.getvalue()
