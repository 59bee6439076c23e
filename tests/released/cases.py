"""What is asked of the package. `44912af/record.py` asked the released one, and the tests ask this one."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from helpers import write_photos
from jaguar_utils import audit

RELEASED = Path(__file__).parent / "44912af"
PLACEHOLDER = "<FOLDER>"
HAND_MADE = "thumbnail,colour-histogram,sift"
BOOK_STUDY = """
extends: my-book/study.yml
models: colour-histogram, texture-histogram, gradient-histogram, thumbnail, sift
control_models: colour-histogram, thumbnail
resamples: 200
segment_sample: 0
device: cpu
training: {backbone: trained/backbone, epochs: 2, copies: 1}
methods: arcface:2, antisymmetry:1, lorentz:2
antisymmetry_weights: 0, 1
"""
SIMULATED_STUDY = "data: simulated.csv\nsimulation: {scene: 1}\nmodels: thumbnail\ndevice: cpu\n"
TRAINING = ("--epochs", 3, "--banner-bottom", "12.5%", "--device", "cpu")


def recorded(name):
    return json.loads((RELEASED / name).read_bytes())


def read_table(source):
    return pd.read_csv(source, keep_default_na=False, na_values=[""])


def succeed(jaguar, *words):
    status, printed = jaguar(*words)
    assert status == 0, printed
    return printed


def unpack(folder, *names):
    """Put the photos in `folder`, and beside them these stored files, or what the archives hold."""
    write_photos(folder / "photos")
    for name in names:
        if name.endswith(".tar.xz"):
            with tarfile.open(RELEASED / name) as archive:
                archive.extractall(folder, filter="data")
        else:
            shutil.copy(RELEASED / name, folder)
    for file in (*folder.glob("trained/split.csv"), *folder.glob("trained/training.json")):
        file.write_text(file.read_text("utf-8").replace(PLACEHOLDER, folder.as_posix()), "utf-8")
    return folder


def tolerances(table, usual):
    """One for each row. Without AVX2, OpenCV rounds SIFT's features otherwise, and a ratio here moves by 0.0007."""
    return np.where(table["model"] == "sift", 0.005, usual) if "model" in table else usual


def _same_column(found, released, tolerance):
    if is_numeric_dtype(found) and is_numeric_dtype(released):
        return np.allclose(found.to_numpy(float), released.to_numpy(float), tolerance, tolerance, equal_nan=True)
    return found.astype(object).fillna("").tolist() == released.astype(object).fillna("").tolist()


def assert_same_table(found, released, tolerance, ignore=(), name="table"):
    """Every released column is still there, with the same numbers, text and empty cells unless it is in `ignore`.

    The released intervals were too narrow. So they need only be in the same cells, and verdicts may differ.
    """
    ends = [column for column in released if column.endswith(("_low", "_high")) and column in found]
    found, released = (table.assign(**{end: table[end].isna() for end in ends}) for table in (found, released))
    assert [column for column in released if column not in found] == [], f"{name} has lost columns"
    assert len(found) == len(released), f"{name} has another number of rows"
    changed = {
        column: (found[column].tolist(), released[column].tolist())
        for column in released
        if column not in {*ignore, "relies_on", "flank_aware"}
        and not _same_column(found[column], released[column], tolerance)
    }
    assert not changed, "\n".join(f"{name}: {column} is {new}, not {old}" for column, (new, old) in changed.items())


def audit_hand_made(jaguar, folder):
    words = "--models", HAND_MADE, "--controls", "--out", folder / "audit"
    succeed(jaguar, "audit", folder / "photos/manifest.csv", *words)
    return read_table(folder / "audit/diagnostics.csv")


def audit_in_python(data, model, **options):
    """The table as it would be read from a file."""
    return parse_table(audit(data, [model], **options).to_csv(index=False, float_format="%.6g"))


def audit_corrected_masks(folder):
    (folder / "corrected.yml").write_text("data: photos/manifest.csv\nmasks: my-masks\nresamples: 99")
    return audit_in_python(folder / "corrected.yml", "thumbnail")


def audit_trained(folder):
    """On all the photos, so that those it was trained on are counted too."""
    return audit_in_python(folder / "trained/study.yml", folder / "trained", device="cpu").drop(columns="model")


def build_book(folder):
    """Build `my-book` on a tiny study, and return the tables of its chapters as CSV, {chapter: {table: text}}."""
    (folder / "tiny.yml").write_text(BOOK_STUDY)
    command = [Path(sys.executable).with_name("jupyter-book"), "build", "book", "--warningiserror", "--keep-going"]
    environment = os.environ | {"JAGUAR_STUDY": str(folder / "tiny.yml")}
    ended = subprocess.run(command, cwd=folder / "my-book", env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return {file.stem: _tables_shown(file) for file in sorted(folder.glob("my-book/book/chapters/*.ipynb"))}


def _tables_shown(notebook):
    """`Page.table` leaves the CSV that `jaguar run` would write in the metadata of its output."""
    outputs = [output for cell in json.loads(notebook.read_bytes())["cells"] for output in cell.get("outputs", ())]
    records = [record for output in outputs for record in output.get("metadata", {}).values()]
    return {record["table"]: record["csv"] for record in records if isinstance(record, dict) and "csv" in record}


def run_simulated(jaguar, folder, chapter):
    """Run one chapter on six simulated photos, and return {table: text}. The working folder must be `my-book`."""
    (folder / "simulated.yml").write_text(SIMULATED_STUDY)
    parameters = "-p", "resamples", 10, "--parameter", "seed", 1
    succeed(jaguar, "run", chapter, "--study", folder / "simulated.yml", "--out", folder / "runs", *parameters)
    return {file.name.split(".")[1]: file.read_text("utf-8") for file in sorted(folder.glob(f"runs/{chapter}.*.csv"))}


def parse_table(text):
    return read_table(io.StringIO(text))
