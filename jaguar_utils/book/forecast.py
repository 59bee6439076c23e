"""Say roughly how long a chapter or the book will take on a public set, whose first run makes every mask."""

import math
from pathlib import Path

from jaguar_utils.datasets.locating import study_manifest
from jaguar_utils.runtime.errors import count
from jaguar_utils.runtime.parallel import announce, cores
from jaguar_utils.study.settings import Study

# Seconds of one core for each photo, from the runs on the tigers that the guide's page on speed gives.
MASK = 1.5  # for each photo that is read
MODEL_IN_A_CHAPTER, TRAINING, MODEL_IN_THE_BOOK = 0.25, 1.2, 0.7  # for each photo that is scored
SLOW_MACHINE = 2  # takes this many times as long


def _announce(what: str, masks: int, other_seconds: float) -> None:
    minutes = math.ceil((MASK * masks + other_seconds) / cores() / 60)
    announce(
        f"From nothing, {what} takes roughly {minutes} to {SLOW_MACHINE * minutes} minutes on "
        f"{count(cores(), 'core')}. That includes making {count(masks, 'mask')}. Large models take longer.\n"
        "Work that is already in the cache is not done again. If you stop it, the same command goes on from there."
    )


def _photos(study: Study, with_training_side: bool = False) -> int:
    return len(study_manifest(study, with_training_side).table)


def announce_chapter(study: Study, notebook: Path) -> None:
    """What a chapter costs goes by the functions that it calls, so this also holds for a new one."""
    code = notebook.read_text(encoding="utf-8")
    if not study.public_set or "lab.open_" not in code:
        return
    trains = bool(study.methods) and "lab.train(" in code
    masks = _photos(study, trains or (bool(study.methods) and "lab.open_masks(" in code))
    models = len(study.models) if "lab.load_models(settings" in code else 0
    _announce("this chapter", masks, _photos(study) * (TRAINING if trains else MODEL_IN_A_CHAPTER * models))


def announce_book(study: Study) -> None:
    if study.public_set:
        masks = _photos(study, with_training_side=bool(study.methods))
        _announce("the book", masks, _photos(study) * MODEL_IN_THE_BOOK * len(study.models))
