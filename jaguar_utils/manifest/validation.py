"""Check what a converter read, whatever its format, and put every cell into its standard form."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.cells import BLANK, box_text, is_blank_box, parse_box, parse_side, turned_box
from jaguar_utils.manifest.columns import NOT_READ
from jaguar_utils.manifest.identities import without_identity
from jaguar_utils.manifest.inline_masks import is_inline_mask, polygon_as_box
from jaguar_utils.manifest.keypoints import keypoints_text, parse_keypoints
from jaguar_utils.manifest.names import copies_by_name, in_layout, names_the_animal, settled_layout, stations_in_names
from jaguar_utils.manifest.table import (
    COLUMNS,
    CONFIRMED,
    FILE_COLUMNS,
    GIVEN,
    GUESSES,
    INFERRED,
    LINKED,
    READ,
    REQUIRED,
    SOURCES,
    Manifest,
    split_names,
)
from jaguar_utils.runtime.errors import UserError, choices
from jaguar_utils.runtime.issues import Issue, fault, note
from jaguar_utils.study.reading import ReadSettings

LABELS = ("identity", "encounter", "site")
SORT_ORDER = ["identity", "path", "mask", "bbox"]


def _upright_box(cells: dict[str, str]) -> str:
    """The box as x, y, width and height, upright. One that is so already keeps its text."""
    text = cells.get("corners") or cells.get("bbox", "")
    if is_blank_box(text):
        return ""
    box = parse_box(text, corners="corners" in cells)
    theta = cells.get("theta", "")
    try:
        angle = 0 if theta.casefold() in BLANK else float(theta)
    except ValueError:
        raise UserError(f"theta is {theta!r}. Write the box's turn in radians, or leave it empty.") from None
    return box_text(turned_box(box, angle)) if angle or "corners" in cells else text


def _clean_row(cells: dict[str, str]) -> dict[str, str]:
    """One row in its standard form. A cell that cannot be read raises a `UserError`."""
    row = {}
    for name in (*COLUMNS, *GUESSES, "species"):
        text = cells.get(name, "")
        if name not in REQUIRED and text.casefold() in BLANK:
            text = ""
        if name == "keypoints":
            text = keypoints_text(parse_keypoints(text)) if text else ""
        elif name != "mask" or not is_inline_mask(text):
            if "\n" in text:
                raise UserError("a cell runs over several lines. Look for a quotation mark that is never closed.")
            if name in FILE_COLUMNS:
                text = text.replace("\\", "/")
        if name in LABELS:
            text = unicodedata.normalize("NFC", " ".join(text.split()))
        row[name] = text
    if not row["path"]:
        raise UserError("path is empty. Name the photo's file, or delete the row.")
    side = parse_side(row["side"])
    if side is None:
        raise UserError(f"side is {row['side']!r}. Write left or right, or leave it empty.")
    for name, source in SOURCES.items():
        stated = cells.get(source, "").casefold()
        row[source] = (stated if stated in (INFERRED, LINKED) else GIVEN) if row[name] else ""
    # A view from the front is given too, though it has no side. So it is never inferred.
    if not side and (row["side"] or cells.get("side_source", "").casefold() == GIVEN):
        row["side_source"] = GIVEN
    return row | {"side": side, "split": row["split"].casefold(), "bbox": _upright_box(cells)}


def _clean_table(raw: Manifest, layout: str | None) -> tuple[pd.DataFrame, list[Issue]]:
    """The rows that can be read, and a fault for each other one. What the layout reads from a path wins."""
    rows = []
    faults = []
    layout = layout and settled_layout(layout, raw.table["path"])
    for number, cells in raw.table.to_dict("index").items():
        try:
            rows.append({"row": number} | _clean_row(cells | in_layout(layout, cells["path"])))
        except UserError as error:
            faults.append(fault("bad_cell", [number], why=str(error)))
    table = pd.DataFrame(rows, columns=["row", "species", *READ]).astype(dict.fromkeys(["species", *READ], "str"))
    if names_the_animal(layout) and rows and not table["identity"].any():
        example = f"Its first path is {rows[0]['path']}"
        raise UserError(f"{raw.file}: no photo's path fits the layout {layout!r}. {example}. Correct the layout.")
    return table.assign(name=table["path"], replacement=""), faults


def _visible_text(name: str) -> str:
    """Remove letter case and width, a full stop, and the invisible characters that copying leaves behind."""
    letters = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    return "".join(letter for letter in letters if unicodedata.category(letter) not in ("Cc", "Cf"))


def _spelling_faults(table: pd.DataFrame, manifest: Manifest) -> Iterator[Issue]:
    """`Abril` and `abril` may be one animal or two, and either guess would change the results."""
    for column in LABELS:
        labels = table[column]
        usual_spellings: dict[str, str] = {}
        # The commonest spelling counts as right, so that one typing mistake is one fault.
        for spelling, _ in Counter(labels).most_common():
            usual = usual_spellings.setdefault(_visible_text(spelling), spelling)
            if usual != spelling:
                place = manifest.place(table["row"][labels == usual].iloc[0])
                for row in table["row"][labels == spelling]:
                    yield fault("two_spellings", [row], column=column, here=spelling, usual=usual, place=place)


def _rows_of_split(table: pd.DataFrame, split: str, file: Path) -> pd.DataFrame:
    splits = sorted(set(table["split"]) - {""})
    for name in sorted(set(split_names(split)) - set(splits)):
        fix = choices(name, splits) if splits else "Add a `split` column, or ask for no split."
        raise UserError(f"{file}: no row has the split {name!r}. {fix}")
    return table[table["split"].isin(split_names(split))]


def _apart_by_species(table: pd.DataFrame, doubtful_column: str) -> list[Issue]:
    """Give namesakes in two species each its own name. But a person's own column may have two words for one species."""
    species = table.pop("species").str.capitalize()
    labels = table["identity"]
    shared = (species.mask(species == "").groupby(labels).transform("nunique") > 1) & (labels != "")
    names = sorted(set(labels[shared]))
    if not names:
        return []
    if doubtful_column:
        return [fault("species_in_doubt", names=names, species=sorted(set(species[shared])), title=doubtful_column)]
    table.loc[shared, "identity"] = (species + " " + labels).str.strip()
    return [note("names_in_two_species", table["row"][shared], names=names)]


def validate(raw: Manifest, split: str | None, settings: ReadSettings) -> Manifest:
    """Make a converter's table into a manifest, of this split if one is named. A fault in a row is not raised."""
    if raw.table.empty and not raw.faults:
        raise UserError(f"{raw.file}: has a header and no rows. Add one row for each photo.")
    table, issues = _clean_table(raw, settings.layout)

    if not table["site"].any() and settings.columns.get("site", "").casefold() != NOT_READ:
        table["site"] = stations_in_names(table["path"], table["identity"])
        if stations := sorted(set(table["site"]) - {""}):
            issues.append(note("sites_from_names", stations=stations))

    copies = copies_by_name(table["path"], table["identity"])
    linked = (table["encounter"] == "") & (copies != "")
    table.loc[linked, "encounter"] = copies
    table.loc[linked, "encounter_source"] = LINKED

    boxes = table["mask"].map(polygon_as_box).astype("str")
    rectangular = boxes != ""
    if rectangular.any():
        table["bbox"] = table["bbox"].where(table["bbox"] != "", boxes)
        table.loc[rectangular, "mask"] = ""
        issues.append(note("rectangles_are_boxes", table["row"][rectangular]))

    # Labels are judged among all the rows, so that each split gets the same reading.
    confirmed = raw.table.get(CONFIRMED, ())
    unknown, identity_issues = without_identity(table, settings, confirmed, raw.parent_labels, raw.blank_labels)
    table.loc[unknown, "identity"] = ""
    issues += identity_issues + _apart_by_species(table, raw.species_column)

    if split and len(table):
        total = len(table)
        table = _rows_of_split(table, split, raw.file)
        issues.append(note("one_split", split=split, used=len(table), total=total))

    unknown = table["identity"] == ""
    held_out = table[unknown & (table["split"] != "")].sort_values(SORT_ORDER, ignore_index=True)
    table = table[~unknown]
    issues += _spelling_faults(table, raw)
    unlabelled = replace(raw, table=held_out, issues=(), unlabelled=None) if len(held_out) else None
    table = table.sort_values(SORT_ORDER, ignore_index=True)
    return replace(raw, table=table, unlabelled=raw.unlabelled if raw.kaggle else unlabelled).with_issues(issues)
