"""Wrote this folder, from a checkout of 44912af: `PYTHONPATH=.:tests python tests/released/44912af/record.py`."""

import contextlib
import io
import json
import lzma
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from PIL import Image
from released import cases
from released.cases import PLACEHOLDER, RELEASED, succeed

from helpers import ROOT
from jaguar_utils.cli import main


def jaguar(*words):
    with patch("sys.argv", ["jaguar", *map(str, words)]), contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main()
        except SystemExit as ended:
            return ended.code, printed.getvalue()


def write_json(name, sections):
    """One line for each entry of each section."""
    parts = [
        f"{json.dumps(title)}: {{\n" + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        for title, entries in sections.items()
    ]
    (RELEASED / name).write_text("{\n" + "\n},\n".join(parts) + "\n}\n}\n")


def write_table(name, table):
    table.to_csv(RELEASED / name, index=False)


def archive(name, folder):
    with tarfile.open(RELEASED / name, "w:xz") as packed:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            entry = tarfile.TarInfo(file.relative_to(folder.parent).as_posix())
            entry.size = file.stat().st_size
            packed.addfile(entry, io.BytesIO(file.read_bytes()))


def stored_files(folder):
    manifest = cases.unpack(folder) / "photos/manifest.csv"

    succeed(jaguar, "masks", manifest, "--out", folder / "my-masks")
    with Image.open(folder / "my-masks/1-2-0.png") as mask:
        painted = mask.convert("RGB")
    painted.paste("black", (48, 16, 72, 32))
    painted.save(folder / "my-masks/1-2-0.png")
    (folder / "my-masks/masks.html").write_text("")  # it is large, and only people read it
    archive("masks.tar.xz", folder / "my-masks")

    backbone = shutil.copytree(ROOT / "tests/train/format-1/backbone", folder / "net")
    succeed(jaguar, "train", manifest, "--backbone", backbone, "--out", folder / "trained", *cases.TRAINING)
    for name in ("split.csv", "training.json"):
        file = folder / "trained" / name
        file.write_text(file.read_text().replace(str(folder), PLACEHOLDER))
    archive("trained.tar.xz", folder / "trained")

    # `jaguar new` leaves `validity` out. A notebook that is not in the table of contents is no part of the build.
    succeed(jaguar, "new", folder / "my-book", "--photos", manifest)
    shutil.copy(ROOT / "notebooks/validity.ipynb", folder / "my-book/notebooks")
    archive("book.tar.xz", folder / "my-book")

    rows = pd.read_csv(ROOT / "data_manifest.csv")
    rows = rows[rows["identity"].isin(rows["identity"].value_counts().index[:2])].drop_duplicates("encounter")
    write_table("simulated.csv", rows.groupby("identity").head(3))


def audits(folder):
    cases.unpack(folder, "masks.tar.xz", "trained.tar.xz")
    cases.audit_hand_made(jaguar, folder)
    shutil.copy(folder / "audit/diagnostics.csv", RELEASED)
    write_table("diagnostics-masks.csv", cases.audit_corrected_masks(folder))
    write_table("diagnostics-trained.csv", cases.audit_trained(folder).assign(notes=""))  # they name a path


def public_surface(folder):
    from released import surface

    cases.unpack(folder, "trained.tar.xz", "every-setting.yml")
    sections = {
        "functions": surface.public_names(),
        "attributes": surface.attributes(surface.returned_objects(folder)),
        "keys": surface.keys(folder),
        "commands": {name: surface.command(jaguar, name) for name in surface.COMMANDS},
        "listed": {"models": surface.listed_models(jaguar)},
        "notebooks": {file.stem: surface.notebook_parameters(file) for file in sorted(ROOT.glob("notebooks/*.ipynb"))},
        "defaults": surface.default_settings(folder),
        "every-setting.yml": surface.settings(folder / "every-setting.yml"),
    }
    write_json("surface.json", sections)


def chapters(folder):
    cases.unpack(folder, "book.tar.xz", "trained.tar.xz", "simulated.csv")
    book = cases.build_book(folder)
    with contextlib.chdir(folder / "my-book"):
        simulated = {chapter: cases.run_simulated(jaguar, folder, chapter) for chapter in ("validity", "fills")}
    text = json.dumps({"book": book, "simulated": simulated}).replace(str(folder), PLACEHOLDER)
    (RELEASED / "chapters.json.xz").write_bytes(lzma.compress(text.encode()))
    columns = {
        chapter: {name: list(cases.parse_table(table)) for name, table in tables.items()}
        for chapter, tables in (book | {"validity": simulated["validity"]}).items()
    }
    write_json("tables.json", columns)


if __name__ == "__main__":
    for step in (stored_files, audits, public_surface, chapters):
        if step.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as temporary:
                os.environ["JAGUAR_CACHE"] = f"{temporary}/store"
                step(Path(temporary).resolve())
