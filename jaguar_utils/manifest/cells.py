"""What a manifest's cells may say: sides, boxes, and the many ways to write "not known"."""

import math
import re
import unicodedata
from collections.abc import Iterable

from jaguar_utils.runtime.errors import UserError

PICTURES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".heic", ".heif")
SHAPE_FILES = (".txt", ".json")  # YOLO's and labelme's
# An animal may be called NA or None. A place, a mask or a side may not.
BLANK = {"", "unknown", "unidentified", "unlabelled", "unlabeled", "?", "-", "n/a", "#n/a", "____"}
BLANK |= {"na", "nan", "none", "null", "[]"}
# Without accents or separators. A name with a number, such as unknown_3, may be one animal that has no name yet.
NO_IDENTITY = re.compile(
    r"(un(known|identif|assigned|label|named|matched|determined|sure)|indeterm|desconocid|desconhecid|inconnu|unbekannt"
    r"|(not?|non|nao|nicht)(yet)?(identif|known|assigned|label|determin))[a-z]*"
    r"|(no|sin|sem|sans)(id|name|match|individual)|new(individual|animal|whale|id)s?|unid|unk|indet|tbd"
    r"|ambiguous|unclear|uncertain|junk|distractors?"
)
OTHER_VIEWS = "(?:up|down|top|bottom|front|back|rear)*"
VIEWPOINT = re.compile(f"both|{OTHER_VIEWS}(left|right|^l$|^r$)?{OTHER_VIEWS}(?:(?<=t)(?:side|flank))?")


def is_unidentified(name: str) -> bool:
    """Whether this label says that the animal is not known. So do a negative number and an error such as #REF!."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))
    placeholder = re.fullmatch(r"[?_.-]*|-\d+(\.0)?|#?n/a|#[a-z/0]+[!?]", name.casefold())
    return bool(placeholder or NO_IDENTITY.fullmatch(letters))


def parse_side(text: str) -> str | None:
    """`left`, `right`, "" for neither, or None if it is not a viewpoint. Wildbook's `upright` means upper right."""
    match = VIEWPOINT.fullmatch(re.sub(r"[\s_-]", "", text.casefold()))
    if match is None:
        return "" if NO_IDENTITY.fullmatch(text.casefold()) else None
    return {"l": "left", "r": "right"}[match[1][0]] if match[1] else ""


def plain_numbers(text: str) -> str:
    """pandas saves a list of NumPy's numbers as `[np.float64(1.5), ...]`."""
    return re.sub(r"np\.(?:float|u?int)\d+\(([^()]*)\)", r"\1", text)


def _numbers(text: str) -> list[str]:
    return re.split(r"[,;\s]+", plain_numbers(text).strip("[]() "))


def is_blank_box(text: str) -> bool:
    """pandas gathers four empty cells into `[nan, nan, nan, nan]`."""
    return all(part.casefold() in BLANK for part in _numbers(text))


def parse_box(text: str, corners: bool = False) -> tuple[float, ...]:
    """Read `[x, y, width, height]`, with or without the brackets, or else two corners."""
    try:
        x, y, width, height = map(float, _numbers(text))
        box = (x, y, width - x, height - y) if corners else (x, y, width, height)
        if all(map(math.isfinite, box)) and min(box[2:]) >= 2:
            return box
    except ValueError:
        pass
    form = "[left, top, right, bottom]" if corners else "[x, y, width, height]"
    raise UserError(f"bbox is {text[:80]!r}. Write it in pixels as {form}, or leave it empty.")


def box_text(box: Iterable[float], decimals: int = 2) -> str:
    return "[" + ", ".join(f"{round(number, decimals):z.12g}" for number in box) + "]"


def turned_box(box: tuple[float, ...], theta: float) -> tuple[float, ...]:
    """The upright box round one that is turned about its middle by `theta` radians."""
    x, y, width, height = box
    cos = abs(math.cos(theta))
    sin = abs(math.sin(theta))
    across = width * cos + height * sin
    down = width * sin + height * cos
    return x + (width - across) / 2, y + (height - down) / 2, across, down
