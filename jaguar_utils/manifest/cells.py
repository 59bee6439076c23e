"""What a manifest's cells may say: sides, boxes, times, and the many ways to write "not known"."""

import math
import re
import unicodedata
from datetime import datetime, timedelta

from jaguar_utils.manifest.inline_masks import plain_numbers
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
)
OTHER_VIEWS = "(?:up|down|top|bottom|front|back|rear)*"
VIEWPOINT = re.compile(f"both|{OTHER_VIEWS}(left|right|^l$|^r$)?{OTHER_VIEWS}(?:(?<=t)(?:side|flank))?")
CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?|(?P<share>0([.,]\d+)?)", re.IGNORECASE)


def is_unidentified(name: str) -> bool:
    """Whether this label says that the animal is not known. A spreadsheet's errors, such as #REF!, say so too."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))
    placeholder = re.fullmatch(r"[?_.-]*|#?n/a|#[a-z/0]+[!?]", name.casefold())
    return bool(placeholder or NO_IDENTITY.fullmatch(letters))


def parse_side(text: str) -> str | None:
    """`left`, `right`, "" for neither, or None if it is not a viewpoint. Wildbook's `upright` means upper right."""
    found = VIEWPOINT.fullmatch(re.sub(r"[\s_-]", "", text.casefold()))
    return found and {"l": "left", "r": "right", "": ""}[(found[1] or "")[:1]]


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


def box_text(box: tuple[float, ...]) -> str:
    return "[" + ", ".join(f"{round(number, 2):z.10g}" for number in box) + "]"


def turned_box(box: tuple[float, ...], theta: float) -> tuple[float, ...]:
    """The upright box round one that is turned about its middle by `theta` radians."""
    (x, y, width, height), cos, sin = box, abs(math.cos(theta)), abs(math.sin(theta))
    across, down = width * cos + height * sin, width * sin + height * cos
    return x + (width - across) / 2, y + (height - down) / 2, across, down


def join_date(day: str, time: str = "") -> str:
    """A day with its time, which a spreadsheet may have left as a share of a day."""
    date = re.sub(r"[ T]0?0:00(:00)?$", "", day)  # as a spreadsheet may save a day
    if not date or time.casefold() in BLANK or re.search(r"[ T]\d\d?:\d\d", date):
        return day
    if (found := CLOCK.fullmatch(time)) and found["share"]:
        time = f"{datetime.min + timedelta(seconds=round(86400 * float(time.replace(',', '.')))):%H:%M:%S}"
    return f"{date} {time}"
