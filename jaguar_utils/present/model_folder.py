"""What `jaguar train` leaves in its folder: the model, its curves, and the split."""

import shutil
from pathlib import Path

from jaguar_utils.curation.splits import Split, split_manifest
from jaguar_utils.models.checkpoints import SAFETENSORS
from jaguar_utils.models.trained import BACKBONE, RECORD, Trained
from jaguar_utils.present.privacy import page_names
from jaguar_utils.present.style import save_figure
from jaguar_utils.present.training_plots import loss_curves
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.settings import FRAMING, Study

SPLIT, CURVES, STUDY = "split.csv", "curves.png", "study.yml"
# This file exists while the others are being written, so that what an interrupted save leaves is safe to delete.
UNFINISHED = ".unfinished"


def check_empty(folder: Path) -> None:
    """Make sure that nothing in the folder can be lost, and clear away what an interrupted save left."""
    if (folder / UNFINISHED).exists():
        shutil.rmtree(folder / BACKBONE, ignore_errors=True)
        for name in (SAFETENSORS, RECORD, SPLIT, CURVES, STUDY, UNFINISHED):
            (folder / name).unlink(missing_ok=True)
    if any(folder.iterdir()):
        holds = "holds a trained model already" if (folder / RECORD).exists() else "is not empty"
        raise UserError(f"{folder}: {holds}, and its files could be overwritten. Name a new folder.")


def _framing(split: Split) -> str:
    """The text of a study of `split.csv`. Empty if the default settings frame the photos as in training."""
    study = split.known.study
    if study.drawn_on:  # the boxes and masks are written upright, and need not be asked about again
        study = study.replace(drawn_on="upright")
    usual = Study.model_validate({"name": study.name, "data": study.data})
    changed = [name for name in (*FRAMING, "drawn_on") if getattr(study, name) != getattr(usual, name)]
    return f"data: {SPLIT}\n{study.as_yaml(['version', 'name', 'credit', *changed])}" if changed else ""


def write_model_folder(trained: Trained, split: Split, name: str, folder: Path) -> Path:
    """Write the model, its curves and its split. Returns the file to audit the model on."""
    check_empty(folder)
    (folder / UNFINISHED).touch()
    (folder / SPLIT).write_text(to_csv(split_manifest(split)), encoding="utf-8")
    label = page_names(split.known.study).hide(split.known.label)
    (folder / CURVES).write_bytes(save_figure(loss_curves({name: [trained.history]}), label))
    if study := _framing(split):
        (folder / STUDY).write_text(study, encoding="utf-8")
    trained.save(folder)
    (folder / UNFINISHED).unlink()
    return folder / (STUDY if study else SPLIT)
