"""One look for every figure. The colours are Okabe and Ito's, and no meaning rests on colour alone."""

import io
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib.figure import Figure

WIDTH = 7.4  # inches: the book's column
GREEN, RED, BLUE, AMBER, GREY, INK = "#009E73", "#D55E00", "#0072B2", "#E69F00", "#8C8C8C", "#222222"
SERIES = ((BLUE, "o"), (RED, "s"), (GREEN, "^"), (AMBER, "D"), (GREY, "v"), ("#CC79A7", "P"), ("#56B4E9", "X"))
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
Arguments = ParamSpec("Arguments")


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Draw under the book's style, leaving the caller's own settings alone."""

    @wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with matplotlib.rc_context(RC):
            return draw(*args, **kwargs)

    return drawn


def canvas(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def shorten(name: object, width: int = 30) -> str:
    """A long name keeps its end, which is where folders and checkpoints differ."""
    text = str(name)
    return text if len(text) <= width else "…" + text[1 - width :]


def to_png(figure: Figure, study_label: str) -> bytes:
    """The figure with its study named under it, on white so that it reads the same in a dark theme."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(RC):
        texts = (text.get_text() for text in figure.findobj(matplotlib.text.Text))
        key = f"{BASELINE_MARK} baseline: hand-made or untrained.   " * any(t.endswith(BASELINE_MARK) for t in texts)
        stamp = figure.text(
            0.995, -0.01, textwrap.fill(key + study_label, 120), ha="right", va="top", size=8, color="#555555"
        )
        figure.savefig(buffer, format="png", dpi=150, bbox_inches="tight", facecolor="white")
        stamp.remove()
    return buffer.getvalue()


LINE_STYLES = ("--", ":", "-.")
