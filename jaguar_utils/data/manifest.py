"""The manifest, which is the table of photos: its columns, their other names, and what their cells may say."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.data.decoding import is_inline_mask, plain_numbers, polygon_as_box
from jaguar_utils.runtime.errors import UserError, choices, count

Rows = list[tuple[int, list[str]]]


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
    "mask": lambda cell: is_inline_mask(cell) or cell.casefold().endswith(PICTURES),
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


def standard_header(file: Path, header: list[str], rows: Rows) -> tuple[list[str], list[str]]:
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
    return ours, notes


def _column_notes(header: list[str], ours: list[str]) -> list[str]:
    notes = []
    if taken := [f"`{title}` as {name}" for title, name in zip(header, ours, strict=True) if name not in ("", title)]:
        notes.append(f"Columns that were read by another name: {', '.join(taken)}.")
    if unused := [title for title, name in zip(header, ours, strict=True) if title and not name]:
        notes.append(f"Columns that were not read: {', '.join(unused)}. The known ones are {', '.join(COLUMNS)}.")
    return notes


@dataclass(frozen=True, order=True)
class Fault:
    """Something wrong in one row. Rows are numbered as a spreadsheet numbers them.

    `rival` is the row that it contradicts, where either may be the wrong one.
    """

    row: int
    message: str
    rival: int = 0


@dataclass(frozen=True)
class Manifest:
    """`table` has `row` and every name in `COLUMNS`, as text, with "" for what is not given.

    It is sorted by identity and path, so that the order of the file's rows can change no result. `name` is what a photo
    is called on a page, and `replacement` is the study's own mask for it. `unlabelled` holds the rows that have a split
    and no identity, such as a competition's test photos.

    Photos that come from no table have a `root` for their paths, `places` to call their rows by, and perhaps the
    `sizes` that their annotations were drawn at. `unclear` says, by row and column, why a file could not be told.
    `skipped` describes each faulty photo that was left out.
    """

    file: Path
    table: pd.DataFrame
    faults: tuple[Fault, ...]
    notes: tuple[str, ...]
    unlabelled: "Manifest | None" = None
    excluded: tuple[str, ...] = ()
    excluded_labelled: int = 0
    kaggle: bool = False
    labels_only: bool = False
    root: Path | None = None
    places: Mapping[int, str] = field(default_factory=dict)
    sizes: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    unclear: Mapping[tuple[int, str], str] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()

    @classmethod
    def empty(cls, file: Path, **fields: Any) -> "Manifest":
        return cls(file, pd.DataFrame(), (), (), **fields)

    def locate(self, path: str) -> Path:
        return (self.root or self.file.parent) / path

    def place(self, row: int) -> str:
        return self.places.get(row, f"row {row}")

    def line(self, fault: Fault) -> str:
        return f"{self.file}, {self.place(fault.row)}: {fault.message}"

    def describe(self, faults: list[Fault]) -> str:
        return "\n".join([*map(self.line, sorted(faults)), f"{count(len(faults), 'fault')} to fix."])


def _clean(cells: dict[str, str]) -> dict[str, str]:
    record = {name: cells.get(name, "") for name in COLUMNS}
    corners = [cells.get(name, "") for name in BOX]
    if any(cell.casefold() not in BLANK for cell in corners):
        record["bbox"] = " ".join(corners)
    record |= {name: "" for name in COLUMNS[2:] if record[name].casefold() in BLANK}
    if any("\n" in cell and not (name == "mask" and is_inline_mask(cell)) for name, cell in record.items()):
        raise UserError("a cell runs over several lines. Look for a quotation mark that is never closed.")
    files = ["path", "plate"] + ["mask"] * (not is_inline_mask(record["mask"]))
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
    return record | {"side": side, "split": record["split"].casefold()}


def _as_seen(name: str) -> str:
    """Without letter case, and without the invisible characters that copying and exporting leave behind."""
    return "".join(letter for letter in name.casefold() if unicodedata.category(letter) not in ("Cc", "Cf"))


def _spelling_faults(table: pd.DataFrame, origin: Manifest) -> list[Fault]:
    """`Abril` and `abril` may be one animal or two, and either guess would change the results."""
    faults = []
    for column in ("identity", "encounter", "site"):
        # The commonest spelling stands, so that one slip is one fault.
        ranked = table.iloc[(-table.groupby(column)["row"].transform("size")).argsort(kind="stable")]
        first = ranked.groupby(ranked[column].map(_as_seen))[[column, "row"]].transform("first").loc[table.index]
        for index in table.index[table[column] != first[column]]:
            ours, theirs = table.at[index, column], first.at[index, column]
            message = f"{column} is {ours!r} here and {theirs!r} in {origin.place(first.at[index, 'row'])}."
            faults.append(Fault(table.at[index, "row"], f"{message} Spell them alike, or tell them clearly apart."))
    return faults


def _select(table: pd.DataFrame, split: str, file: Path) -> pd.DataFrame:
    splits = sorted(set(table["split"]) - {""})
    if split.casefold() not in splits:
        fix = choices(split, splits) if splits else "Add a `split` column, or ask for no split."
        raise UserError(f"{file}: no row has the split {split!r}. {fix}")
    return table[table["split"] == split.casefold()]


def from_rows(origin: Path | Manifest, header: list[str], rows: Rows, split: str | None = None) -> Manifest:
    """`origin` is the file, or an empty manifest that says more of it. Faults in single rows are collected."""
    origin = Manifest.empty(origin) if isinstance(origin, Path) else origin
    file = origin.file
    written, (header, notes) = header, standard_header(file, header, rows)
    if not origin.root:  # otherwise the header is a reader's own, and the user has never seen it
        notes += _column_notes(written, header)
    records, faults = [], []
    for row, cells in rows:
        try:
            if any(cells[len(header) :]):
                raise UserError(
                    f"has {len(cells)} cells under {len(header)} columns. Quote cells that hold the separator."
                )
            records.append({"row": row, **_clean(dict(zip(header, cells, strict=False)))})
        except UserError as error:
            faults.append(Fault(row, str(error)))
    if not rows:
        raise UserError(f"{file}: has a header and no rows. Add one row a photo.")

    table = pd.DataFrame(records, columns=["row", *COLUMNS]).astype(dict.fromkeys(COLUMNS, "str"))
    table = table.assign(name=table["path"], replacement="")
    if (boxes := (corners := table["mask"].map(polygon_as_box).astype("str")) != "").any():
        table["bbox"] = table["bbox"].where(table["bbox"] != "", corners)
        table.loc[boxes, "mask"] = ""
        notes.append(
            f"Read as boxes and not as masks, for having only four corners: {count(int(boxes.sum()), 'polygon')}."
        )
    if split and records:
        chosen = _select(table, split, file)
        notes.append(f"Only the split {split!r} is used: {len(chosen):,} of {count(len(table), 'row')}.")
        table = chosen
    unlabelled = table["identity"].str.casefold().isin(UNLABELLED)
    if unlabelled.any():
        notes.append(f"Left out for having no identity: {count(int(unlabelled.sum()), 'photo')}.")
    held_out = table[unlabelled & (table["split"] != "")].assign(identity="")
    table = table[~unlabelled]
    for name in sorted(set(table["identity"][table["identity"].str.casefold().isin(BLANK)])):
        notes.append(f"{name!r} is read as the name of one animal. If it means no identity, write `unknown`.")
    faults += _spelling_faults(table, origin)
    table, held_out = (
        t.sort_values(["identity", "path", "mask", "bbox"], ignore_index=True) for t in (table, held_out)
    )
    unnamed = replace(origin, table=held_out) if len(held_out) else None
    return replace(origin, table=table, faults=tuple(faults), notes=tuple(notes), unlabelled=unnamed)
