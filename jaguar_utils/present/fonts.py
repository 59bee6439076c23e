"""Find fonts for names in any script, so that a figure never shows an empty box in place of a character."""

from collections.abc import Callable

from fontTools.ttLib import TTFont
from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def _lacking(font_file: str, letters: set[str]) -> set[str]:
    try:
        characters = FT2Font(font_file).get_charmap()
    except (OSError, RuntimeError):  # a font that was removed since matplotlib listed it
        return letters
    return {letter for letter in letters if ord(letter) not in characters}


def _is_truetype(font_file: str) -> bool:
    with TTFont(font_file, fontNumber=0, lazy=True) as font:
        return "glyf" in font


def _regular_first(font: font_manager.FontEntry) -> tuple[int, str]:
    weight = font_manager.weight_dict.get(str(font.weight)) or int(font.weight)
    return abs(weight - 400), font.name


def fallback_fonts(text: str, kind: str = "png") -> tuple[list[str], list[str]]:
    """Installed fonts for the characters that the usual one lacks, and the characters that no font has.

    matplotlib embeds every font in a PDF as if it were TrueType, so there it may use no other.
    """
    usual = font_manager.findfont(font_manager.FontProperties())
    missing = _lacking(usual, {letter for letter in text if not letter.isascii()})
    families = []
    for font in sorted(font_manager.fontManager.ttflist, key=_regular_first):
        if missing and font.style == "normal" and "Last" not in font.name:  # Last Resort has a box for every character
            still_missing = _lacking(font.fname, missing)
            if still_missing != missing and (kind != "pdf" or _is_truetype(font.fname)):
                families.append(font.name)
                missing = still_missing
    return families, sorted(missing)


def code_point(letter: str) -> str:
    return f"(U+{ord(letter):04X})"


def rewrite(figure: Figure, change: Callable[[str], str]) -> None:
    """Change every text in the figure."""
    for axis in figure.findobj(Axis):  # it would write its own labels again when it is drawn
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if (changed := list(map(change, labels))) != labels:
            axis.set_ticks(axis.get_ticklocs(), changed)
    for text in figure.findobj(Text):
        text.set_text(change(text.get_text()))


def make_legible(figure: Figure, kind: str) -> None:
    """Give each text the fonts that it needs. A character that no font has is written as its number."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    families, missing = fallback_fonts("".join(text.get_text() for text in texts), kind)
    for text in texts:
        text.set_fontfamily(text.get_fontfamily() + families)
    numbers = {ord(letter): code_point(letter) for letter in missing}
    rewrite(figure, lambda text: text.translate(numbers))
