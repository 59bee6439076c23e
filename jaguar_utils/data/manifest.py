"""The manifest, which is the table of photos: its columns, their other names, and what their cells may say."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.data.decoding import is_inline_mask, plain_numbers, polygon_as_box
from jaguar_utils.runtime.errors import UserError, choices, count

Rows = list[tuple[int, list[str]]]  # each row's number, and its cells
REQUIRED = ("path", "identity")
COLUMNS = (*REQUIRED, "mask", "plate", "side", "encounter", "site", "date", "bbox", "split", "origin")
GIVEN, INFERRED = "given", "inferred"
SOURCES = {"side": "side_source", "encounter": "encounter_source"}  # each label that can be inferred, and which it is
READ = (*COLUMNS, *SOURCES.values())
SORT_ORDER = ["identity", "path", "mask", "bbox"]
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
OTHER_VIEWS = "(?:up|down|top|bottom|front|back|rear)*"
VIEWPOINT = re.compile(f"both|{OTHER_VIEWS}(left|right|^l$|^r$)?{OTHER_VIEWS}(?:(?<=t)(?:side|flank))?")
ESCAPE = re.compile("^'(?=[=+@-])")  # our own tables put it before what a spreadsheet would run as a formula
CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
# A column may have another meaning: `position` can be a place. So it is read as one of these only if all cells pass.
CELL_CHECKS: dict[str, Callable[[str], object]] = {
    "mask": lambda cell: is_inline_mask(cell) or cell.casefold().endswith(PICTURES),
    "side": lambda cell: parse_side(cell) is not None,
    "time": CLOCK.fullmatch,
    "theta": re.compile(r"-?0(\.0+)?").fullmatch,
}


@dataclass(frozen=True, order=True)
class Fault:
    """A mistake in one row, numbered as in a spreadsheet. If it contradicts an `other_row`, either may be wrong."""

    row: int
    message: str
    other_row: int = 0


@dataclass(frozen=True)
class Manifest:
    """The rows that were read from `file`, with their faults and notes.

    `table` has `row` and every name in `READ`, as text, with "" for what is not given. It also has `name`, which is
    what a page calls the photo, and `replacement`, the study's own mask for it. It is sorted by identity and path, so
    that the order of the file's rows can change no result.
    """

    file: Path
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    faults: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()
    unlabelled: "Manifest | None" = None  # rows with a split and no identity, such as a competition's test photos
    excluded: tuple[str, ...] = ()  # the photos that the study excludes
    excluded_labelled: int = 0  # how many of those have an identity
    skipped: tuple[str, ...] = ()  # why each faulty photo was left out
    kaggle: bool = False
    labels_only: bool = False
    root: Path | None = None  # what paths are relative to, if not the file's folder
    places: Mapping[int, str] = field(default_factory=dict)  # what messages call each row, if not "row N"
    sizes: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # the size at which each row was annotated
    unclear: Mapping[tuple[int, str], str] = field(default_factory=dict)  # by row and column: why no file was chosen

    @property
    def parts(self) -> list["Manifest"]:
        return [self, self.unlabelled] if self.unlabelled else [self]

    def locate(self, path: str) -> Path:
        return (self.root or self.file.parent) / path

    def place(self, row: int) -> str:
        return self.places.get(row, f"row {row}")

    def line(self, fault: Fault) -> str:
        return f"{self.file}, {self.place(fault.row)}: {fault.message}"

    def describe(self, faults: list[Fault]) -> str:
        return "\n".join([*map(self.line, sorted(faults)), f"{count(len(faults), 'fault')} to fix."])

    def take(self, rows: Any) -> "Manifest":
        """Keep the rows where `rows` is true."""
        return replace(self, table=self.table.loc[rows].reset_index(drop=True))


def parse_side(text: str) -> str | None:
    """`left`, `right`, "" for neither, or None if it is not a viewpoint. Wildbook's `upright` means upper right."""
    found = VIEWPOINT.fullmatch(re.sub(r"[\s_-]", "", text.casefold()))
    return found and {"l": "left", "r": "right", "": ""}[(found[1] or "")[:1]]


def parse_box(text: str) -> tuple[float, ...]:
    """Read `[x, y, width, height]`, with or without the brackets."""
    try:
        box = tuple(float(number) for number in re.split(r"[,;\s]+", plain_numbers(text).strip("[]() ")))
    except ValueError:
        box = ()
    if len(box) != 4 or not all(map(math.isfinite, box)) or min(box[2:]) < 2:
        raise UserError(f"bbox is {text[:80]!r}. Write it in pixels as [x, y, width, height], or leave it empty.")
    return box


def _why_unsuitable(rows: Rows, place: int, name: str) -> str:
    """Why the column at this position cannot be read as `name`, or "" if it can."""
    for row, cells in rows if name in CELL_CHECKS else ():
        if (cell := "".join(cells[place : place + 1])).casefold() not in BLANK and not CELL_CHECKS[name](cell):
            return f"row {row} says {cell[:40]!r}"
    return ""


def _standard_header(file: Path, header: list[str], rows: Rows) -> tuple[list[str], list[str]]:
    """The standard name of each column, or "" if it is not read, and notes on the doubtful ones."""
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise UserError(f"{file}: the header names `{twice[0]}` twice. Rename or delete one of the two columns.")
    has_box = {*BOX} <= {*header} and "bbox" not in header and not {*REQUIRED} <= {*header}
    names = [title if title in READ or (has_box and title in BOX) else "" for title in header]
    notes = ["The columns `x`, `y`, `w` and `h` are read as the bbox."] if has_box else []
    if "theta" in header and _why_unsuitable(rows, header.index("theta"), "theta"):
        notes.append("Some boxes are turned by a `theta`. It is ignored, so they may cut off part of the animal.")
    for name, aliases in (ALIASES | ({"time": ("time",)} if "date" in header else {})).items():
        places = [place for alias in aliases for place, title in enumerate(header) if title == alias]
        if name == "identity" and name not in names and len(places) > 1:
            both = f"`{header[places[0]]}` and `{header[places[1]]}`"
            raise UserError(f"{file}: either of {both} may name the animal. Rename the right one to `identity`.")
        for place in places:
            if name not in names and (why := _why_unsuitable(rows, place, name)):
                notes.append(f"The column `{header[place]}` is not read as the {name}: {why}.")
            elif name not in names:
                names[place] = name
    return names, notes


def _column_notes(header: list[str], names: list[str]) -> Iterator[str]:
    columns = list(zip(header, names, strict=True))
    if renamed := [f"`{title}` as {name}" for title, name in columns if name not in ("", title)]:
        yield f"Columns that were read by another name: {', '.join(renamed)}."
    if unused := [title for title, name in columns if title and not name]:
        yield f"Columns that were not read: {', '.join(unused)}. The known ones are {', '.join(COLUMNS)}."


def _clean_row(cells: dict[str, str]) -> dict[str, str]:
    record = {name: ESCAPE.sub("", cells.get(name, "")) for name in COLUMNS}
    corners = [cells.get(name, "") for name in BOX]
    if any(cell.casefold() not in BLANK for cell in corners):
        record["bbox"] = " ".join(corners)
    record |= {name: "" for name in COLUMNS[2:] if record[name].casefold() in BLANK}
    if any("\n" in cell and not (name == "mask" and is_inline_mask(cell)) for name, cell in record.items()):
        raise UserError("a cell runs over several lines. Look for a quotation mark that is never closed.")
    files = ("path", "plate") if is_inline_mask(record["mask"]) else ("path", "plate", "mask")
    record |= {name: record[name].replace("\\", "/") for name in files}
    for name in ("identity", "encounter", "site"):
        record[name] = unicodedata.normalize("NFC", " ".join(record[name].split()))
    if not record["path"]:
        raise UserError("path is empty. Name the photo's file, or delete the row.")
    if (side := parse_side(record["side"])) is None:
        raise UserError(f"side is {record['side']!r}. Write left or right, or leave it empty.")
    if record["bbox"]:
        parse_box(record["bbox"])
    day = re.sub(r"[ T]0?0:00(:00)?$", "", record["date"])  # as a spreadsheet may save a day
    if day and cells.get("time", "").casefold() not in BLANK and not re.search(r"[ T]\d\d?:\d\d", day):
        record["date"] = f"{day} {cells['time']}"
    for name, source in SOURCES.items():
        stated = cells.get(source, "").casefold()
        record[source] = (INFERRED if stated == INFERRED else GIVEN) if record[name] else ""
    # A view from the front is given too, though it has no side. So it is never inferred.
    if not side and (record["side"] or cells.get("side_source", "").casefold() == GIVEN):
        record["side_source"] = GIVEN
    return record | {"side": side, "split": record["split"].casefold()}


def _visible_text(name: str) -> str:
    """Remove letter case and width, and the invisible characters that copying and exporting leave behind."""
    letters = unicodedata.normalize("NFKC", name).casefold()
    return "".join(letter for letter in letters if unicodedata.category(letter) not in ("Cc", "Cf"))


def _spelling_faults(table: pd.DataFrame, origin: Manifest) -> list[Fault]:
    """`Abril` and `abril` may be one animal or two, and either guess would change the results."""
    faults = []
    for column in ("identity", "encounter", "site"):
        # The commonest spelling counts as right, so that one typing mistake is one fault.
        ranked = table.iloc[(-table.groupby(column)["row"].transform("size")).argsort(kind="stable")]
        first = ranked.groupby(ranked[column].map(_visible_text))[[column, "row"]].transform("first").loc[table.index]
        for index in table.index[table[column] != first[column]]:
            here, usual = table.at[index, column], first.at[index, column]
            message = f"{column} is {here!r} here and {usual!r} in {origin.place(first.at[index, 'row'])}."
            faults.append(Fault(table.at[index, "row"], f"{message} Use one spelling, or clearly different names."))
    return faults


def _rows_of_split(table: pd.DataFrame, split: str, file: Path) -> pd.DataFrame:
    splits = sorted(set(table["split"]) - {""})
    if split.casefold() not in splits:
        fix = choices(split, splits) if splits else "Add a `split` column, or ask for no split."
        raise UserError(f"{file}: no row has the split {split!r}. {fix}")
    return table[table["split"] == split.casefold()]


def from_rows(origin: Manifest, header: list[str], rows: Rows, split: str | None, *, list_columns: bool) -> Manifest:
    """Fill the empty manifest `origin` with these rows. A fault in one row is collected, and not raised.

    `list_columns` adds notes on renamed and unused columns. Set it for a header that the user wrote, not the reader.
    """
    names, notes = _standard_header(origin.file, header, rows)
    if list_columns:
        notes += _column_notes(header, names)
    if not rows:
        raise UserError(f"{origin.file}: has a header and no rows. Add one row for each photo.")
    records, faults = [], []
    for row, cells in rows:
        try:
            if any(cells[len(names) :]):
                raise UserError(f"has {len(cells)} cells for {len(names)} columns. Quote cells that hold a separator.")
            records.append({"row": row, **_clean_row(dict(zip(names, cells, strict=False)))})
        except UserError as error:
            faults.append(Fault(row, str(error)))

    table = pd.DataFrame(records, columns=["row", *READ]).astype(dict.fromkeys(READ, "str"))
    table = table.assign(name=table["path"], replacement="")
    boxes = table["mask"].map(polygon_as_box).astype("str")
    if number := int((boxes != "").sum()):
        table["bbox"] = table["bbox"].where(table["bbox"] != "", boxes)
        table.loc[boxes != "", "mask"] = ""
        notes.append(f"Read as boxes and not as masks, because they are rectangles: {count(number, 'polygon')}.")
    if split and records:
        chosen = _rows_of_split(table, split, origin.file)
        notes.append(f"Only the split {split!r} is used: {len(chosen):,} of {count(len(table), 'row')}.")
        table = chosen
    unknown = table["identity"].str.casefold().isin(UNLABELLED)
    if unknown.any():
        notes.append(f"Left out for having no identity: {count(int(unknown.sum()), 'photo')}.")
    table, held_out = table[~unknown], table[unknown & (table["split"] != "")].assign(identity="")
    for name in sorted(set(table["identity"][table["identity"].str.casefold().isin(BLANK)])):
        notes.append(f"{name!r} is read as the name of one animal. If it means no identity, write `unknown`.")
    faults += _spelling_faults(table, origin)
    table, held_out = (part.sort_values(SORT_ORDER, ignore_index=True) for part in (table, held_out))
    unlabelled = replace(origin, table=held_out) if len(held_out) else None
    return replace(origin, table=table, faults=tuple(faults), notes=tuple(notes), unlabelled=unlabelled)
