"""Wrote this folder, from a checkout of 843fc51: `PYTHONPATH=.:tests python tests/released/843fc51/record.py`."""

import json
import shutil

import numpy as np
import pandas as pd
from PIL import Image
from released import cases, surface
from released.cases import FIRST, PLACEHOLDER, SECOND, succeed
from released.recording import archive, jaguar, run_each, write_json

from helpers import ROOT


def trained_model(folder):
    """The recommended method reranks, which takes version 2 of `training.json`."""
    cases.unpack(folder)
    backbone = shutil.copytree(ROOT / "tests/train/format-1/backbone", folder / "net")
    words = "--method", "recommended", "--backbone", backbone, "--epochs", 2, "--out", folder / "trained"
    succeed(jaguar, "train", folder / "small.yml", *words)
    cases.audit_small(folder, "trained").to_csv(SECOND / "diagnostics-trained.csv", index=False)
    for name in ("split.csv", "training.json"):
        file = folder / "trained" / name
        file.write_text(file.read_text().replace(str(folder), PLACEHOLDER))
    (folder / "trained/curves.png").unlink()  # it is large, and only people read it
    archive(SECOND / "trained.tar.xz", folder / "trained")


def export(folder):
    exported = cases.unpack(folder) / "export"
    succeed(jaguar, "export", folder / "small.yml", "--out", exported)
    pictures = [Image.open(exported / path).resize((4, 4)) for path in pd.read_csv(exported / "pictures.csv")["path"]]
    np.save(exported / "mine.npy", np.reshape(pictures, (len(pictures), -1)))
    shutil.rmtree(exported / "pictures")  # they are large, and only the user's model reads them
    cases.audit_small(folder, "export/mine.npy").to_csv(SECOND / "diagnostics-export.csv", index=False)
    archive(SECOND / "export.tar.xz", exported)


def audit(folder):
    cases.write_small_audit(jaguar, cases.unpack(folder))
    archive(SECOND / "audit.tar.xz", folder / "audit")


def record(folder):
    shutil.copytree(ROOT / "results/tigers-arcface-0", folder / "results/tigers-arcface-0")
    archive(SECOND / "record.tar.xz", folder / "results")
    (SECOND / "record.json").write_text(json.dumps(cases.recorded_ratio()) + "\n")


def notebooks(folder):
    shutil.copytree(ROOT / "notebooks", folder / "my-book/notebooks")
    (folder / "my-book/book").mkdir()
    for name in ("_config.yml", "book/_toc.yml"):
        shutil.copy(ROOT / name, folder / "my-book" / name)
    archive(SECOND / "notebooks.tar.xz", folder / "my-book")


def public_surface(folder):
    cases.unpack(folder, SECOND / "trained.tar.xz")
    every_setting = shutil.copyfile(FIRST / "every-setting.yml", folder / "every-setting.yml")
    sections = {
        "functions": surface.public_names(),
        "attributes": surface.attributes(surface.returned_objects(folder)),
        "keys": surface.keys(folder),
        "commands": {name: surface.command(jaguar, name) for name in surface.COMMANDS},
        "listed": {"models": surface.listed_models(jaguar)},
        "notebooks": {file.stem: surface.notebook_parameters(file) for file in sorted(ROOT.glob("notebooks/*.ipynb"))},
        "tables": surface.documented_tables(ROOT / "book/guide/how-to/building.md"),
        "defaults": surface.default_settings(folder),
        "every-setting.yml": surface.settings(every_setting),
    }
    write_json(SECOND / "surface.json", sections)


if __name__ == "__main__":
    run_each(trained_model, export, audit, record, notebooks, public_surface)
