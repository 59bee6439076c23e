"""Read a folder with one subfolder for each animal as a manifest."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

from jaguar_utils.data.file_search import NOT_PHOTOS, OUTPUT_MARKERS, walk
from jaguar_utils.data.manifest import PICTURES, Manifest, from_rows
from jaguar_utils.data.readers.table import WORKBOOKS
from jaguar_utils.runtime.errors import UserError, count, first_few
from jaguar_utils.runtime.files import MAX_PHOTOS, check_count

FLANKS = ("left", "right")
NOT_ANIMALS = {"train", "test", "val", "validation", "images", "photos", "masks", "plates", "dcim", *FLANKS}
TABLES = (".csv", ".tsv", ".json", ".ods", *WORKBOOKS)
FIX = "Give the folder that holds one subfolder for each animal, or give a manifest."


def _is_photo(path: PurePosixPath) -> bool:
    hidden = any(part.startswith((".", "$RECYCLE", "@eaDir", "__MACOSX")) for part in path.parts)
    return path.suffix.casefold() in PICTURES and not hidden


def _kind(path: PurePosixPath) -> str:
    suffix = path.suffix.lower()
    return "hidden" if path.name.startswith(".") or suffix in PICTURES else suffix or "other"


def _ignored_notes(files: list[PurePosixPath]) -> Iterator[str]:
    markers = [path for path in files if path.name in OUTPUT_MARKERS and len(path.parts) > 1]
    others = [path for path in files if not (path.name in OUTPUT_MARKERS and len(path.parts) > 1)]
    if kinds := first_few(f"{number:,} {kind}" for kind, number in Counter(map(_kind, others)).most_common()):
        yield f"Ignored, because they are not JPEG, PNG, TIFF or WebP photos: {count(len(others), 'file')} ({kinds})."
    if markers:
        yield f"The folders of these files hold results and not photos, so they are ignored: {first_few(markers)}."
    if tables := [path for path in others if len(path.parts) == 1 and _kind(path) in TABLES]:
        yield f"Not read: {first_few(tables)}. To use a table, give it in place of the folder."


def _cells(path: PurePosixPath) -> list[str]:
    """A photo's path, identity and side."""
    identity, *deeper = path.parts[:-1] or [""]
    return [str(path), identity, next((part for part in deeper if part.casefold() in FLANKS), "")]


def read_folders(folder: Path, split: str | None = None) -> Manifest:
    """The first subfolder names the animal. A deeper one called `left` or `right` gives the side."""
    if (folder / "_config.yml").exists():
        raise UserError(f"{folder}: is a book, not a folder of photos. Give its study: {folder / 'study.yml'}.")
    files = [*map(PurePosixPath, islice(walk(folder), MAX_PHOTOS + 1))]
    check_count(folder, len(files), "files")
    photos, notes = [*filter(_is_photo, files)], [*_ignored_notes([path for path in files if not _is_photo(path)])]
    animals = sorted({path.parts[0] for path in photos if len(path.parts) > 1})
    if not animals:
        raise UserError(" ".join([f"{folder}: holds no manifest.csv, and no subfolder with photos. {FIX}", *notes]))
    if odd := [name for name in animals if name.casefold() in NOT_ANIMALS]:
        raise UserError(" ".join([f"{folder}: its subfolder {odd[0]!r} is probably not an animal. {FIX}", *notes]))
    if masks := [path for path in photos if NOT_PHOTOS & {*map(str.casefold, path.parts[:-1])}]:
        fix = "Move the masks elsewhere and name their folder under `masks` in a study, or give a manifest."
        raise UserError(f"{folder}: {masks[0]} would be read as a photo. {fix}")
    if garbled := [shown for path in photos if (shown := str(path).encode(errors="replace").decode()) != str(path)]:
        raise UserError(f"{folder}: some names are in an old encoding: {first_few(garbled)}. Rename them.")
    rows = list(enumerate(map(_cells, photos), start=1))
    origin = Manifest(folder, root=folder, places={row: cells[0] for row, cells in rows})
    found = from_rows(origin, ["path", "identity", "side"], rows, split, list_columns=False)
    layout = f"Each subfolder is read as one animal: {first_few(animals, 5)}."
    return replace(found, notes=(layout, *notes, *found.notes))
