"""The folder of the Kaggle competition `jaguar-re-id`. Masks are in the photos' alpha."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.columns import standard_columns
from jaguar_utils.manifest.formats.spreadsheet import read_table, without_ragged_rows
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.manifest.validation import validate
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import note
from jaguar_utils.study.reading import ReadSettings

LABELS = {"filename": "path", "ground_truth": "identity"}
PAIRS = ["row_id", "query_image", "gallery_image"]


def _subfolder(folder: Path, split: str, names: Iterable[str]) -> str | None:
    """The subfolder with most of these photos, if any has one. The archive has train/train, and people move it."""
    counts = {
        place: sum((folder / place / name).is_file() for name in names)
        for place in (f"{split}/{split}/", f"{split}/", "")
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def read_pairs(folder: Path) -> pd.DataFrame:
    """The rows of `test.csv`, each a pair of photos that a submission must score."""
    file = folder / "test.csv"
    pairs = read_table(file, PAIRS)[PAIRS]
    incomplete = pairs.index[(pairs == "").any(axis=1)]
    if len(incomplete):
        raise UserError(f"{file}, row {incomplete[0]}: needs {', '.join(PAIRS)}. Download the file again.")
    return pairs


def _test_photos(folder: Path) -> Manifest | None:
    if not (folder / "test.csv").exists():
        return None
    names = read_pairs(folder)[PAIRS[1:]].stack().drop_duplicates()
    subfolder = _subfolder(folder, "test", names)
    if subfolder is None:
        return None
    # A row of the file brings two photos, and a fault in one must not take the other with it.
    places = {number: f"row {row}" for number, (row, _) in enumerate(names.index)}
    table = pd.DataFrame({"path": [subfolder + name for name in names], "split": "test"})
    return validate(Manifest(folder / "test.csv", table, places=places), None, ReadSettings()).unlabelled


def convert(data: Path, settings: ReadSettings) -> Manifest | None:
    """The training photos, with the test photos as `unlabelled`. Another table called train.csv stays a manifest."""
    file = data / "train.csv" if data.is_dir() else data
    if file.name != "train.csv":
        return None
    try:
        sheet = without_ragged_rows(file, read_table(file, LABELS))
    except UserError:
        return None
    table = sheet.table.rename(columns=LABELS)
    subfolder = _subfolder(file.parent, "train", table["path"])
    table["path"] = [name and (subfolder or "") + name for name in table["path"]]
    if "split" not in table and "split" not in settings.columns:
        table["split"] = "train"
    test = _test_photos(file.parent)
    raw = replace(sheet, table=table, unlabelled=test, kaggle=True, labels_only=subfolder is None)
    test_photos = len(test.table) if test else 0
    return standard_columns(raw, settings).with_issues([note("kaggle_test_photos", number=test_photos)])
