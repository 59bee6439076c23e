"""A folder with one subfolder for each animal, read as a manifest."""

from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

from jaguar_utils.data.file_search import NOT_PHOTOS, OUTPUT_MARKERS, walk
from jaguar_utils.data.manifest import PICTURES, Manifest, from_rows
from jaguar_utils.data.readers.table import WORKBOOKS
from jaguar_utils.runtime.errors import UserError, count, first_few
from jaguar_utils.runtime.files import MAX_PHOTOS, check_count

FLANKS = ("left", "right")
NO_ANIMALS = {"train", "test", "val", "validation", "images", "photos", "masks", "plates", "dcim", *FLANKS}
TABLES = (".csv", ".tsv", ".json", ".ods", *WORKBOOKS)
LAYOUT = "Give the folder that holds one subfolder for each animal, or give a manifest."


def _is_photo(path: PurePosixPath) -> bool:
    hidden = any(part.startswith((".", "$RECYCLE", "@eaDir", "__MACOSX")) for part in path.parts)
    return path.suffix.casefold() in PICTURES and not hidden


def _kind(path: PurePosixPath) -> str:
    return (
        "hidden" if path.name.startswith(".") or path.suffix.casefold() in PICTURES else path.suffix.lower() or "other"
    )


def _on_strays(files: list[PurePosixPath]) -> list[str]:
    marks = [path for path in files if path.name in OUTPUT_MARKERS and len(path.parts) > 1]
    strays = [path for path in files if not (path.name in OUTPUT_MARKERS and len(path.parts) > 1)]
    kinds = first_few(f"{number:,} {kind}" for kind, number in Counter(map(_kind, strays)).most_common())
    notes = [f"Passed over, as no JPEG, PNG, TIFF or WebP photos: {count(len(strays), 'file')} ({kinds})."] * bool(
        strays
    )
    notes += [f"Whole folders are passed over as results, for holding: {first_few(marks)}."] * bool(marks)
    tables = [path for path in strays if len(path.parts) == 1 and _kind(path) in TABLES]
    return notes + [f"Not read: {first_few(tables)}. To use a table, give it in place of the folder."] * bool(tables)


def _side(path: PurePosixPath) -> str:
    return next((part for part in path.parts[1:-1] if part.casefold() in FLANKS), "")


def read_folders(folder: Path, split: str | None = None) -> Manifest:
    """The first subfolder names the animal. A deeper one called `left` or `right` gives the side."""
    if (folder / "_config.yml").exists():
        raise UserError(f"{folder}: is a book, and not its photos. Give its study: {folder / 'study.yml'}.")
    files = [*map(PurePosixPath, islice(walk(folder), MAX_PHOTOS + 1))]
    check_count(folder, len(files), "files")
    photos, notes = [*filter(_is_photo, files)], _on_strays([path for path in files if not _is_photo(path)])
    animals = sorted({path.parts[0] for path in photos if len(path.parts) > 1})
    if not animals:
        raise UserError(" ".join([f"{folder}: holds no manifest.csv, and no subfolder with photos. {LAYOUT}", *notes]))
    if odd := [name for name in animals if name.casefold() in NO_ANIMALS]:
        raise UserError(" ".join([f"{folder}: its subfolder {odd[0]!r} is surely no animal. {LAYOUT}", *notes]))
    if masks := [path for path in photos if NOT_PHOTOS & {*map(str.casefold, path.parts[:-1])}]:
        fix = "Move the masks elsewhere and name their folder under `masks` in a study, or give a manifest."
        raise UserError(f"{folder}: {masks[0]} would be read as a photo. {fix}")
    if garbled := [shown for path in photos if (shown := str(path).encode(errors="replace").decode()) != str(path)]:
        raise UserError(f"{folder}: some names are in an old encoding: {first_few(garbled)}. Rename them.")
    rows = [
        (number, [str(path), path.parts[0] * (len(path.parts) > 1), _side(path)])
        for number, path in enumerate(photos, start=1)
    ]
    places = {number: cells[0] for number, cells in rows}
    found = from_rows(Manifest.empty(folder, root=folder, places=places), ["path", "identity", "side"], rows, split)
    return replace(
        found, notes=(f"Each subfolder is read as one animal: {first_few(animals, 5)}.", *notes, *found.notes)
    )
