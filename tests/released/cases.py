"""What is asked of the package. Each `record.py` asked a released one, and the tests ask this one."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from helpers import write_photos
from jaguar_utils import audit, lab

FIRST = Path(__file__).parent / "44912af"
SECOND = Path(__file__).parent / "843fc51"
PLACEHOLDER = "<FOLDER>"
HAND_MADE = "thumbnail,colour-histogram,sift"
SMALL_STUDY = """
data: photos/manifest.csv
exclude: [0-0-1.png, 0-1-1.png, 1-0-1.png]
resamples: 200
inpainter: telea
infer_sides: false
check_masks: false
device: cpu
"""
# The changelog says that these have a new meaning, or rest on something that has.
REDEFINED = [
    *(f"{name}{end}" for name in ("scene_share", "flip_cost") for end in ("", "_low", "_high")),
    *("scene_share_from", "relies_on", "flank_aware", "notes", "format_version"),
]
# The changelog says where each chapter and table has gone. None means that no chapter writes it any more.
MERGED = {"embedding": "bursts", "fills": "inpainting", "hierarchy": "rare_animals", "reliance": "verdict"}
MOVED = {
    "mitigation.tiers": "rare_animals",
    "mitigation.published": "rare_animals",
    "validity.parts": "bursts",
    "validity.power": "statistics",
    **dict.fromkeys(("embedding.retrieval", "embedding.suspects", "fills.margins", "reliance.occlusion")),
}
OF_OLD_RECORDS = ("other_species", "recorded")
TRAINING = ("--epochs", 3, "--banner-bottom", "12.5%", "--device", "cpu")


def recorded_surface():
    return json.loads((SECOND / "surface.json").read_bytes())


def moved_tables(released):
    """The released tables' columns, by the chapter that writes each table now and its name."""
    return {
        (MOVED.get(f"{chapter}.{name}", MERGED.get(chapter, chapter)), name): columns
        for chapter, tables in released.items()
        for name, columns in tables.items()
    }


def read_table(source):
    return pd.read_csv(source, keep_default_na=False, na_values=[""])


def succeed(jaguar, *words):
    status, printed = jaguar(*words)
    assert status == 0, printed
    return printed


def unpack(folder, *archives):
    """Put the photos and `small.yml` in `folder`, and beside them what these archives hold."""
    write_photos(folder / "photos")
    (folder / "small.yml").write_text(SMALL_STUDY)
    for file in archives:
        with tarfile.open(file) as archive:
            archive.extractall(folder, filter="data")
    for file in (*folder.glob("trained/split.csv"), *folder.glob("trained/training.json")):
        file.write_text(file.read_text("utf-8").replace(PLACEHOLDER, folder.as_posix()), "utf-8")
    return folder


def tolerances(table, usual):
    """One for each row. Without AVX2, OpenCV rounds SIFT's features otherwise, and a ratio here moves by 0.0007."""
    return np.where(table["model"] == "sift", 0.005, usual) if "model" in table else usual


def _same_column(found, released, tolerance):
    if is_numeric_dtype(found) and is_numeric_dtype(released):
        # A model whose top matches are above chance now gets ratios that it did not.
        return (
            np.isclose(found.to_numpy(float), released.to_numpy(float), tolerance, tolerance) | released.isna()
        ).all()
    return found.astype(object).fillna("").tolist() == released.astype(object).fillna("").tolist()


def assert_same_table(found, released, tolerance, ignore=(), name="table"):
    """Every released column is still there, with the same numbers and text unless it is in `ignore`."""
    assert [column for column in released if column not in found] == [], f"{name} has lost columns"
    assert len(found) == len(released), f"{name} has another number of rows"
    changed = {
        column: (found[column].tolist(), released[column].tolist())
        for column in released
        if column not in (*ignore, *REDEFINED) and not _same_column(found[column], released[column], tolerance)
    }
    assert not changed, "\n".join(f"{name}: {column} is {new}, not {old}" for column, (new, old) in changed.items())


def assert_same_but_for_intervals(found, released, tolerance):
    """The intervals of 44912af were too narrow. So they need only be in the same cells, and verdicts may differ."""
    ends = [column for column in released if column.endswith(("_low", "_high")) and column in found]
    found, released = (table.assign(**{end: table[end].isna() for end in ends}) for table in (found, released))
    assert_same_table(found, released, tolerance)


def audit_hand_made(jaguar, folder):
    words = "--models", HAND_MADE, "--inpainter", "telea", "--controls", "--out", folder / "audit"
    succeed(jaguar, "audit", folder / "photos/manifest.csv", *words)
    return read_table(folder / "audit/diagnostics.csv")


def audit_in_python(data, model, **options):
    """The table as it would be read from a file."""
    return parse_table(audit(data, [model], inpainter="telea", **options).to_csv(index=False, float_format="%.6g"))


def audit_corrected_masks(folder):
    (folder / "corrected.yml").write_text("data: photos/manifest.csv\nmasks: my-masks\nresamples: 99")
    return audit_in_python(folder / "corrected.yml", "thumbnail")


def audit_trained(folder):
    """On all the photos, so that those it was trained on are counted too."""
    return audit_in_python(folder / "trained/study.yml", folder / "trained", device="cpu", split="").drop(
        columns="model"
    )


def audit_small(folder, model):
    """Without the columns that name a path."""
    return audit_in_python(folder / "small.yml", folder / model).drop(columns=["model", "notes"])


def write_small_audit(jaguar, folder):
    words = "--models", "thumbnail,colour-histogram", "--out", folder / "audit"
    return succeed(jaguar, "audit", folder / "small.yml", *words)


def recorded_ratio():
    """BG/FG of the one experiment in `record.tar.xz`."""
    records = lab.recorded_results()
    model = records.verdicts.query("experiment == 'tigers-arcface-0'")["model"].iloc[0]
    runs = records.runs("tigers", model, "ap_inpainted", "ap_foreground")
    return lab.mean_over_seeds(runs[:1], resamples=200).columns("bg_fg")


def parse_table(text):
    return read_table(io.StringIO(text))
