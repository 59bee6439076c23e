"""One look for every figure. The colours are Okabe and Ito's, and no meaning rests on colour alone."""

import io
import textwrap
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from jaguar_utils.present.fonts import make_legible, rewrite
from jaguar_utils.present.privacy import hide

WIDTH = 7.4  # inches: the book's column
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
AMBER = "#E69F00"
GREY = "#8C8C8C"
PINK = "#CC79A7"
SKY = "#56B4E9"
INK = "#222222"
SERIES_COLOURS = (BLUE, RED, GREEN, AMBER, GREY, PINK, SKY)
LINE_STYLES = ("--", ":", "-.")
BASELINE_MARK = "†"
SOFTWARE = "jaguar-utils"  # written into each PNG, which tells it from a user's own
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
    "pdf.fonttype": 42,  # TrueType. Many journals refuse the default, Type 3
    "svg.hashsalt": "figure",  # so that one figure always gives one file
}
# A decorator that draws in the book's style, and leaves the caller's own settings alone.
styled = matplotlib.rc_context(RC)


def canvas(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def chart(height: float, xlabel: str = "", ylabel: str = "") -> tuple[Figure, Axes]:
    """A figure with one panel."""
    figure = canvas(height)
    return figure, figure.add_subplot(xlabel=xlabel, ylabel=ylabel)


def shorten(name: object, width: int = 30) -> str:
    """A long name keeps its end, which is where folders and checkpoints differ."""
    text = hide(str(name))  # now, since a part of a name would not be recognised
    return text if len(text) <= width else "…" + text[1 - width :]


@styled
def save_figure(figure: Figure, note: str, kind: str = "png") -> bytes:
    """Save the figure with a note under it, on white so that it reads the same in a dark theme."""
    rewrite(figure, hide)  # which also writes the axes' labels, if the figure has not been drawn yet
    if any(text.get_text().endswith(BASELINE_MARK) for text in figure.findobj(Text)):
        note = f"{BASELINE_MARK} baseline: hand-made or untrained.   {note}"
    lines = "\n".join(textwrap.fill(line, 120) for line in hide(note).splitlines())
    stamp = figure.text(0.995, -0.01, lines, ha="right", va="top", size=8, color="#555555")
    make_legible(figure, kind)
    metadata: dict[str, Any] = {"png": {"Software": SOFTWARE}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=150, bbox_inches="tight", facecolor="white", metadata=metadata[kind])
    stamp.remove()
    return buffer.getvalue()
