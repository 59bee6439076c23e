"""The table of photos, read as people really save it."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.data.columns import ALIASES, BLANK, BOX, COLUMNS, REQUIRED, UNLABELLED, parse_box, parse_side, renamed
from jaguar_utils.data.shapes import is_shape, only_a_box
from jaguar_utils.data.tables import Rows, read_rows
from jaguar_utils.errors import UserError, choices
from jaguar_utils.text import count

NAMES = ("manifest.csv", "manifest.tsv", "manifest.xlsx")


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
        return "\n".join([*map(self.line, sorted(faults)), f"{count(len(faults), 'fault')} to mend."])


def _clean(cells: dict[str, str]) -> dict[str, str]:
    record = {name: cells.get(name, "") for name in COLUMNS}
    corners = [cells.get(name, "") for name in BOX]
    if any(cell.casefold() not in BLANK for cell in corners):
        record["bbox"] = " ".join(corners)
    record |= {name: "" for name in COLUMNS[2:] if record[name].casefold() in BLANK}
    if any("\n" in cell and not (name == "mask" and is_shape(cell)) for name, cell in record.items()):
        raise UserError("a cell runs over several lines. Look for a quotation mark that is never closed.")
    files = ["path", "plate"] + ["mask"] * (not is_shape(record["mask"]))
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
        mend = choices(split, splits) if splits else "Add a `split` column, or ask for no split."
        raise UserError(f"{file}: no row has the split {split!r}. {mend}")
    return table[table["split"] == split.casefold()]


def from_rows(origin: Path | Manifest, header: list[str], rows: Rows, split: str | None = None) -> Manifest:
    """`origin` is the file, or an empty manifest that says more of it. Faults in single rows are collected."""
    origin = Manifest.empty(origin) if isinstance(origin, Path) else origin
    file = origin.file
    header, notes = renamed(file, header, rows)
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
    if (boxes := (corners := table["mask"].map(only_a_box).astype("str")) != "").any():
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


def manifest_in(folder: Path) -> Path | None:
    files = {file.name.casefold(): file for file in folder.iterdir()}
    return next((files[name] for name in NAMES if name in files), None)


def read_manifest(data: Path, split: str | None = None) -> Manifest:
    """Read a manifest, or the one in a folder."""
    file = manifest_in(data) or data / NAMES[0] if data.is_dir() else data
    return from_rows(file, *read_rows(file, REQUIRED, ALIASES), split)
