"""What a manifest's columns are called, here and by other programs, and what their cells may say."""

import math
import re
from collections.abc import Callable
from pathlib import Path

from jaguar_utils.data.shapes import is_shape, plain_numbers
from jaguar_utils.data.tables import Rows
from jaguar_utils.errors import UserError

REQUIRED = ("path", "identity")
COLUMNS = (*REQUIRED, "mask", "plate", "side", "encounter", "site", "date", "bbox", "split", "origin")
ALIASES = {
    "path": ("file_path", "filepath", "image_path", "file_name", "filename", "file", "image", "photo"),
    "identity": ("name", "individual", "individual_id", "animal", "animal_id"),
    "mask": ("segmentation",),
    "side": ("viewpoint", "orientation", "position", "flank"),
}
BOX = ("x", "y", "w", "h")  # MiewID's
PICTURES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif")
UNLABELLED = {"", "unknown", "unidentified", "unlabelled", "unlabeled", "?", "-", "n/a", "#n/a", "____"}
# An animal may be called NA or None. A place, a mask or a side may not.
BLANK = UNLABELLED | {"na", "nan", "none", "null", "[]"}
ELSEWHERE = "(?:up|down|top|bottom|front|back|rear)*"
VIEWPOINT = re.compile(f"both|{ELSEWHERE}(left|right|^l$|^r$)?{ELSEWHERE}(?:(?<=t)(?:side|flank))?")
CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)


def parse_side(text: str) -> str | None:
    """`left`, `right`, "" for neither, or None if it is no viewpoint. Wildbook's `upright` is above, on the right."""
    found = VIEWPOINT.fullmatch(re.sub(r"[\s_-]", "", text.casefold()))
    return found and {"l": "left", "r": "right", "": ""}[(found[1] or "")[:1]]


def parse_box(text: str) -> tuple[float, ...]:
    """`[x, y, width, height]`, with or without the brackets."""
    try:
        box = tuple(float(number) for number in re.split(r"[,;\s]+", plain_numbers(text).strip("[]() ")))
    except ValueError:
        box = ()
    if len(box) != 4 or not all(map(math.isfinite, box)) or min(box[2:]) < 2:
        raise UserError(f"bbox is {text[:80]!r}. Write it in pixels as [x, y, width, height], or leave it empty.")
    return box


# These names have other uses, as `position` has for a place. So such a column counts only if all its cells fit.
FITS: dict[str, Callable[[str], object]] = {
    "mask": lambda cell: is_shape(cell) or cell.casefold().endswith(PICTURES),
    "side": lambda cell: parse_side(cell) is not None,
    "time": CLOCK.fullmatch,
    "theta": re.compile(r"-?0(\.0+)?").fullmatch,
}


def _misfit(rows: Rows, place: int, name: str) -> str:
    """Why the column at this place cannot be read as `name`, if it cannot."""
    for row, cells in rows if name in FITS else ():
        if (cell := "".join(cells[place : place + 1])).casefold() not in BLANK and not FITS[name](cell):
            return f"row {row} says {cell[:40]!r}"
    return ""


def renamed(file: Path, header: list[str], rows: Rows) -> tuple[list[str], list[str]]:
    """The header under our names, with "" for a column that is not read, and notes on what was read as what."""
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise UserError(f"{file}: the header names `{twice[0]}` twice. Rename or delete one of the two columns.")
    ours, notes = [name * (name in COLUMNS) for name in header], []
    if {*BOX} <= {*header} and "bbox" not in header and not {*REQUIRED} <= {*header}:
        ours = [title if title in BOX else name for title, name in zip(header, ours, strict=True)]
        notes.append("The columns `x`, `y`, `w` and `h` are read as the bbox.")
    if "theta" in header and _misfit(rows, header.index("theta"), "theta"):
        notes.append("Some boxes are turned by a `theta`. They are read unturned, and may cut the animal.")
    for name, aliases in (ALIASES | ({"time": ("time",)} if "date" in header else {})).items():
        places = [place for alias in aliases for place, title in enumerate(header) if title == alias]
        if name == "identity" and name not in ours and len(places) > 1:
            both = f"`{header[places[0]]}` and `{header[places[1]]}`"
            raise UserError(f"{file}: either of {both} may name the animal. Rename the right one to `identity`.")
        for place in places:
            if name not in ours and (why := _misfit(rows, place, name)):
                notes.append(f"The column `{header[place]}` is not read as the {name}: {why}.")
            elif name not in ours:
                ours[place] = name
    if taken := [f"`{title}` as {name}" for title, name in zip(header, ours, strict=True) if name not in ("", title)]:
        notes.append(f"Columns that were read by another name: {', '.join(taken)}.")
    if unused := [title for title, name in zip(header, ours, strict=True) if title and not name]:
        notes.append(f"Columns that were not read: {', '.join(unused)}. The known ones are {', '.join(COLUMNS)}.")
    return ours, notes
