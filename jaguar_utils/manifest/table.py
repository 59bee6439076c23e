"""The manifest, which is the table of photos, and how a reader's rows become one."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.manifest import cells as cell
from jaguar_utils.manifest.columns import COLUMNS, NOT_READ, READ, SOURCES, Columns, Rows, choose_columns, column_notes
from jaguar_utils.manifest.inline_masks import is_inline_mask, polygon_as_box
from jaguar_utils.manifest.keypoints import keypoints_text, parse_keypoints
from jaguar_utils.manifest.names import in_layout, stations_in_names, why_not_individuals
from jaguar_utils.runtime.errors import UserError, choices, count, first_few
from jaguar_utils.study.settings import ReadSettings

GIVEN, INFERRED = "given", "inferred"
SORT_ORDER = ["identity", "path", "mask", "bbox"]
AS_IT_IS = ReadSettings()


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
    box_column: str = ""  # the one column that the boxes came from, if nothing says that they are not corners
    photos_available: Mapping[str, int] = field(default_factory=dict)  # of each animal, if only some were chosen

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


def _named_cells(columns: Columns, values: list[str], layout: str | None) -> dict[str, str]:
    """A row's cells by their standard names. What the layout reads from the path wins."""
    cells = {}
    for name, places in columns.items():
        parts = ["".join(values[place : place + 1]) for place in places]
        if name == "date":
            cells[name] = (
                cell.join_date(*parts) if len(parts) < 3 else cell.join_date("-".join(parts[:3]), ":".join(parts[3:]))
            )
        elif name in ("path", "mask", "plate") and len(parts) > 1:
            cells[name] = "/".join(part.rstrip("/\\") for part in parts if part) if parts[-1] else ""
        else:
            blank = (
                len(parts) > 1 and name not in ("bbox", "corners") and any(p.casefold() in cell.BLANK for p in parts)
            )
            cells[name] = "" if blank else " ".join(parts)
    return cells | (in_layout(layout, cells.get("path", "").replace("\\", "/")) if layout else {})


def _box(cells: dict[str, str]) -> str:
    """The box as x, y, width and height, upright. One that is so already keeps its text."""
    if cell.is_blank_box(text := cells.get("corners") or cells.get("bbox", "")):
        return ""
    box, theta = cell.parse_box(text, "corners" in cells), cells.get("theta", "")
    try:
        angle = 0 if theta.casefold() in cell.BLANK else float(theta)
    except ValueError:
        raise UserError(f"theta is {theta!r}. Write the box's turn in radians, or leave it empty.") from None
    return cell.box_text(cell.turned_box(box, angle)) if angle or "corners" in cells else text


def _clean_row(cells: dict[str, str]) -> dict[str, str]:
    record = {name: cells.get(name, "") for name in COLUMNS}
    record |= {name: "" for name in COLUMNS[2:] if record[name].casefold() in cell.BLANK}
    record["keypoints"] = keypoints_text(parse_keypoints(record["keypoints"])) if record["keypoints"] else ""
    if any("\n" in text and not (name == "mask" and is_inline_mask(text)) for name, text in record.items()):
        raise UserError("a cell runs over several lines. Look for a quotation mark that is never closed.")
    files = ("path", "plate") if is_inline_mask(record["mask"]) else ("path", "plate", "mask")
    record |= {name: record[name].replace("\\", "/") for name in files}
    for name in ("identity", "encounter", "site"):
        record[name] = unicodedata.normalize("NFC", " ".join(record[name].split()))
    if not record["path"]:
        raise UserError("path is empty. Name the photo's file, or delete the row.")
    if (side := cell.parse_side(record["side"])) is None:
        raise UserError(f"side is {record['side']!r}. Write left or right, or leave it empty.")
    for name, source in SOURCES.items():
        stated = cells.get(source, "").casefold()
        record[source] = (INFERRED if stated == INFERRED else GIVEN) if record[name] else ""
    # A view from the front is given too, though it has no side. So it is never inferred.
    if not side and (record["side"] or cells.get("side_source", "").casefold() == GIVEN):
        record["side_source"] = GIVEN
    return record | {"side": side, "split": record["split"].casefold(), "bbox": _box(cells)}


def _unidentified(table: pd.DataFrame, header: list[str], how: ReadSettings) -> tuple[pd.Series, list[str]]:
    """Which rows have no identity, and notes. In a table from R, which starts with unnamed row numbers, NA is none."""
    from_r = header[:1] == [""] or "datetimeoriginal" in header
    named = {*map(str.casefold, how.unidentified), *(["na"] if from_r else [])}
    labels = table["identity"]
    unknown, notes = labels.map(lambda name: name.casefold() in named or cell.is_unidentified(name)).astype(bool), []
    if unknown.any():
        called = first_few(map(repr, sorted({*labels[unknown]} - {""})), 5)
        notes.append(
            f"Left out for having no identity: {count(int(unknown.sum()), 'photo')}{called and f' ({called})'}."
        )
    for name in sorted({*labels[~unknown & labels.str.casefold().isin(cell.BLANK)]}):
        notes.append(f"{name!r} is read as the name of one animal. If it means no identity, add --unidentified {name}.")
    return unknown, notes


def _check_identities(file: Path, table: pd.DataFrame, header: list[str], columns: Columns, how: ReadSettings) -> None:
    """A column that was only guessed to hold the identity must hold something that can be one."""
    if how.layout and "{identity}" in how.layout and not table["identity"].any() and len(table):
        example = f"Its first path is {table['path'].iloc[0]}"
        raise UserError(f"{file}: no photo's path fits the layout {how.layout!r}. {example}. Correct the layout.")
    if "identity" in how.columns or "{identity}" in (how.layout or ""):
        return
    if (title := header[columns["identity"][0]]) != "identity" and (kind := why_not_individuals(table["identity"])):
        found = f"the values of `{title}` ({first_few(sorted({*table['identity']} - {''}), 3)}) look like {kind}"
        fix = f"Name the right column with --columns identity=NAME. If it is this one, add --columns identity={title}."
        raise UserError(f"{file}: {found}, and not like individuals. {fix}")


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


def from_rows(
    origin: Manifest,
    header: list[str],
    rows: Rows,
    split: str | None,
    how: ReadSettings = AS_IT_IS,
    *,
    list_columns: bool,
) -> Manifest:
    """Fill the empty manifest `origin` with these rows. A fault in one row is collected, and not raised.

    `list_columns` adds notes on renamed and unused columns. Set it for a header that the user wrote, not the reader.
    """
    columns, notes = choose_columns(origin.file, header, rows, how.columns)
    if "path" not in columns or not ("identity" in columns or "{identity}" in (how.layout or "")):
        raise UserError(f"{origin.file}: needs a column of paths and one of identities. Name them with --columns.")
    if list_columns:
        notes += column_notes(header, columns)
    if not rows:
        raise UserError(f"{origin.file}: has a header and no rows. Add one row for each photo.")
    records, faults = [], []
    for row, cells in rows:
        try:
            if any(cells[len(header) :]):
                raise UserError(f"has {len(cells)} cells for {len(header)} columns. Quote cells that hold a separator.")
            records.append({"row": row, **_clean_row(_named_cells(columns, cells, how.layout))})
        except UserError as error:
            faults.append(Fault(row, str(error)))

    table = pd.DataFrame(records, columns=["row", *READ]).astype(dict.fromkeys(READ, "str"))
    table = table.assign(name=table["path"], replacement="")
    _check_identities(origin.file, table, header, columns, how)
    if (
        not table["site"].any()
        and how.columns.get("site", "").casefold() != NOT_READ
        and (sites := stations_in_names(table)) is not None
    ):
        table["site"] = sites
        listed = first_few(sorted({*sites} - {""}), 3)
        notes.append(
            f"The sites are the stations in the files' names ({listed}). If they are not, add --columns site=none."
        )
    if len(columns.get("bbox", ())) == 1 and "bbox" not in how.columns and "theta" not in columns:
        origin = replace(origin, box_column=header[columns["bbox"][0]])
    boxes = table["mask"].map(polygon_as_box).astype("str")
    if number := int((boxes != "").sum()):
        table["bbox"] = table["bbox"].where(table["bbox"] != "", boxes)
        table.loc[boxes != "", "mask"] = ""
        notes.append(f"Read as boxes and not as masks, because they are rectangles: {count(number, 'polygon')}.")
    if split and records:
        chosen = _rows_of_split(table, split, origin.file)
        notes.append(f"Only the split {split!r} is used: {len(chosen):,} of {count(len(table), 'row')}.")
        table = chosen
    unknown, on_identities = _unidentified(table, header, how)
    table, held_out = table[~unknown], table[unknown & (table["split"] != "")].assign(identity="")
    notes += on_identities
    faults += _spelling_faults(table, origin)
    table, held_out = (part.sort_values(SORT_ORDER, ignore_index=True) for part in (table, held_out))
    unlabelled = replace(origin, table=held_out) if len(held_out) else None
    return replace(origin, table=table, faults=tuple(faults), notes=tuple(notes), unlabelled=unlabelled)


BY_DATE = "inferred-by-date-"  # starts the name of an encounter whose photos are all dated, also in `photos.csv`
