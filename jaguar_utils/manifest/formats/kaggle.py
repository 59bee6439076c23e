"""The Kaggle competition `jaguar-re-id`: download its folder, and read it as a manifest."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.formats.spreadsheet import read_rows
from jaguar_utils.manifest.table import Manifest, from_rows
from jaguar_utils.runtime.errors import UserError, count

LABELS = ("filename", "ground_truth")
PAIRS = ("row_id", "query_image", "gallery_image")


def kaggle_folder(data: Path) -> Path | None:
    """The competition's folder, if `data` is it or its `train.csv`. A manifest of either name stays a manifest."""
    file = data / "train.csv" if data.is_dir() and not (data / "manifest.csv").exists() else data
    try:
        return file.parent if file.name == "train.csv" and read_rows(file, LABELS) else None
    except UserError:
        return None


def _subfolder(folder: Path, split: str, names: list[str]) -> tuple[str, bool]:
    """The subfolder with most of these photos, and whether it has any. The archive has train/train; people move it."""
    places = (f"{split}/{split}/", f"{split}/", "")
    found = [sum((folder / place / name).is_file() for name in names) for place in places]
    return places[found.index(max(found))], any(found)


def read_pairs(folder: Path) -> pd.DataFrame:
    """The rows of `test.csv`, each a pair of photos that a submission must score."""
    file = folder / "test.csv"
    header, rows = read_rows(file, PAIRS)
    places = [header.index(name) for name in PAIRS]
    for row, cells in rows:
        if len(cells) <= max(places) or not all(cells[place] for place in places):
            raise UserError(f"{file}, row {row}: needs {', '.join(PAIRS)}. Download the file again.")
    return pd.DataFrame([(row, *(cells[place] for place in places)) for row, cells in rows], columns=["row", *PAIRS])


def _test_photos(folder: Path) -> Manifest | None:
    if not (folder / "test.csv").exists():
        return None
    first = read_pairs(folder).melt("row", PAIRS[1:]).groupby("value")["row"].min().sort_values(kind="stable")
    place, present = _subfolder(folder, "test", first.index.tolist())
    if not present:
        return None
    # A row of the file brings two photos, and a fault in one must not take the other with it.
    origin = Manifest(folder / "test.csv", places={n: f"row {row}" for n, row in enumerate(first, start=1)})
    rows = [(n, [place + name, "", "test"]) for n, name in enumerate(first.index, start=1)]
    return from_rows(origin, ["path", "identity", "split"], rows, None, list_columns=False).unlabelled


def read_kaggle(folder: Path, split: str | None = None) -> Manifest:
    """The training photos, with the test photos as `unlabelled`. Masks are in the photos' alpha."""
    file = folder / "train.csv"
    header, rows = read_rows(file, LABELS)
    if split and split.casefold() != "train":
        raise UserError(f"{folder}: only the competition's `train` photos have identities. Ask for no split.")
    at, columns = header.index("filename"), {"filename": "path", "ground_truth": "identity"}
    place, present = _subfolder(folder, "train", [cells[at] for _, cells in rows if len(cells) > at])
    placed = [(row, [place + c if i == at and c else c for i, c in enumerate(cells)]) for row, cells in rows]
    train = from_rows(Manifest(file), [columns.get(name, name) for name in header], placed, None, list_columns=True)
    test = _test_photos(folder)
    note = "The competition's test photos were not found."
    if test:
        note = f"Left out for having no identity: the competition's {count(len(test.table), 'test photo')}."
    table, notes = train.table.assign(split="train"), (*train.notes, note)
    return replace(train, table=table, notes=notes, unlabelled=test, kaggle=True, labels_only=not present)
