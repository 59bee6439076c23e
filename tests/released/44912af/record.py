"""Wrote this folder, from a checkout of 44912af: `PYTHONPATH=.:tests python tests/released/44912af/record.py`."""

import shutil

from PIL import Image
from released import cases
from released.cases import FIRST, PLACEHOLDER, succeed
from released.recording import archive, jaguar, run_each

from helpers import ROOT


def stored_files(folder):
    manifest = cases.unpack(folder) / "photos/manifest.csv"

    succeed(jaguar, "masks", manifest, "--out", folder / "my-masks")
    with Image.open(folder / "my-masks/1-2-0.png") as mask:
        painted = mask.convert("RGB")
    painted.paste("black", (48, 16, 72, 32))
    painted.save(folder / "my-masks/1-2-0.png")
    (folder / "my-masks/masks.html").write_text("")  # it is large, and only people read it
    archive(FIRST / "masks.tar.xz", folder / "my-masks")

    backbone = shutil.copytree(ROOT / "tests/train/format-1/backbone", folder / "net")
    succeed(jaguar, "train", manifest, "--backbone", backbone, "--out", folder / "trained", *cases.TRAINING)
    for name in ("split.csv", "training.json"):
        file = folder / "trained" / name
        file.write_text(file.read_text().replace(str(folder), PLACEHOLDER))
    archive(FIRST / "trained.tar.xz", folder / "trained")

    # `jaguar new` leaves `validity` out. A notebook that is not in the table of contents is no part of the build.
    succeed(jaguar, "new", folder / "my-book", "--photos", manifest)
    shutil.copy(ROOT / "notebooks/validity.ipynb", folder / "my-book/notebooks")
    archive(FIRST / "book.tar.xz", folder / "my-book")


def audits(folder):
    cases.unpack(folder, FIRST / "masks.tar.xz", FIRST / "trained.tar.xz")
    cases.audit_hand_made(jaguar, folder)
    shutil.copy(folder / "audit/diagnostics.csv", FIRST)
    cases.audit_corrected_masks(folder).to_csv(FIRST / "diagnostics-masks.csv", index=False)
    table = cases.audit_trained(folder).assign(notes="")  # they name a path
    table.to_csv(FIRST / "diagnostics-trained.csv", index=False)


if __name__ == "__main__":
    run_each(stored_files, audits)
