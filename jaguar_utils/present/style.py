"""One look for every figure. The colours are Okabe and Ito's, and no meaning rests on colour alone."""

import io
import textwrap
from typing import Any

import matplotlib
from fontTools.ttLib import TTFont
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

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


def series_style(index: int) -> tuple[str, str, str]:
    """The colour, marker and line style of a figure's `index`th series."""
    return *SERIES[index % len(SERIES)], ("-", *LINE_STYLES)[index % (1 + len(LINE_STYLES))]


def shorten(name: object, width: int = 30) -> str:
    """A long name keeps its end, which is where folders and checkpoints differ."""
    text = str(name)
    return text if len(text) <= width else "…" + text[1 - width :]


def _lacking(font_file: str, letters: set[str]) -> set[str]:
    try:
        has = FT2Font(font_file).get_charmap()
    except (OSError, RuntimeError):  # a font that was removed since matplotlib listed it
        return letters
    return {letter for letter in letters if ord(letter) not in has}


def fallback_fonts(text: str, kind: str = "png") -> tuple[list[str], list[str]]:
    """Installed fonts for the characters that the usual one lacks, and the characters that no font has.

    matplotlib embeds every font in a PDF as if it were TrueType, so there it may use no other.
    """
    missing, families = {letter for letter in text if not letter.isascii()}, list[str]()
    missing = missing and _lacking(font_manager.findfont(font_manager.FontProperties()), missing)
    for font in (
        sorted(font_manager.fontManager.ttflist, key=lambda f: (abs(_weight(f) - 400), f.name)) if missing else ()
    ):
        usable = "Last" not in font.name and font.style == "normal"
        if (
            usable
            and (left := _lacking(font.fname, missing)) != missing
            and (kind != "pdf" or _is_truetype(font.fname))
        ):
            families, missing = [*families, font.name], left
        if not missing:
            break
    return families, sorted(missing)


def _is_truetype(font_file: str) -> bool:
    with TTFont(font_file, fontNumber=0, lazy=True) as font:
        return "glyf" in font


def _weight(font: Any) -> int:
    return font_manager.weight_dict.get(font.weight, font.weight)


def code_point(letter: str) -> str:
    return f"(U+{ord(letter):04X})"


def _make_legible(figure: Figure, kind: str) -> None:
    """Give each text the fonts that it needs. A character that no font has is written as its number, not as a box."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    families, missing = fallback_fonts("".join(text.get_text() for text in texts), kind)
    numbers = {ord(letter): code_point(letter) for letter in missing}
    for text in texts if families or missing else ():
        text.set(text=text.get_text().translate(numbers), fontfamily=[*text.get_fontfamily(), *families])
    for axis in figure.findobj(Axis) if missing else ():  # which writes its labels again when it is drawn
        if any(label in texts for label in axis.get_ticklabels()):
            axis.set_ticks(
                axis.get_ticklocs(), [label.get_text().translate(numbers) for label in axis.get_ticklabels()]
            )


@styled
def save_figure(figure: Figure, note: str, kind: str = "png") -> bytes:
    """Save the figure with a note under it, on white so that it reads the same in a dark theme."""
    buffer = io.BytesIO()
    for axis in figure.findobj(Axis):
        axis.get_ticklabels()  # which writes them, if the figure has not been drawn yet
    if any(text.get_text().endswith(BASELINE_MARK) for text in figure.findobj(Text)):
        note = f"{BASELINE_MARK} baseline: hand-made or untrained.   {note}"
    lines = "\n".join(textwrap.fill(line, 120) for line in note.splitlines())
    stamp = figure.text(0.995, -0.01, lines, ha="right", va="top", size=8, color="#555555")
    _make_legible(figure, kind)
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    figure.savefig(buffer, format=kind, dpi=150, bbox_inches="tight", facecolor="white", metadata=undated)
    stamp.remove()
    return buffer.getvalue()
