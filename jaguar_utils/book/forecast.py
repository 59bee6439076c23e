"""Say roughly how long a chapter or the book will take on a public set, whose first run makes every mask."""

import math
from pathlib import Path

from jaguar_utils.photos.locating import study_manifest
from jaguar_utils.runtime.issues import note
from jaguar_utils.runtime.parallel import announce, cores
from jaguar_utils.study.settings import Study

# Seconds of one core for each photo, from the runs on the tigers that the guide's page on speed gives.
MASK = 1.5  # for each photo that is read. The others are for each photo that is scored
MODEL_IN_A_CHAPTER = 0.35
MODEL_IN_THE_BOOK = 1.5
TRAINING = 3.5


def _announce(work: str, study: Study, reads_training_side: bool, seconds_a_photo: float) -> None:
    masks = len(study_manifest(study, reads_training_side and bool(study.methods)).table)
    seconds = MASK * masks + seconds_a_photo * len(study_manifest(study).table)
    minutes = math.ceil(seconds / cores() / 60)
    announce(str(note("forecast", work=work, minutes=minutes, cores=cores(), masks=masks)))


def announce_chapter(study: Study, notebook: Path) -> None:
    """What a chapter costs goes by the functions that it calls, so this also holds for a new one."""
    code = notebook.read_text(encoding="utf-8")
    if not study.public_set or "lab.open_" not in code:
        return
    if study.methods and "lab.train(" in code:
        _announce("this chapter", study, True, TRAINING)
    else:
        models = len(study.models) if "lab.load_models(settings" in code else 0
        _announce("this chapter", study, "lab.open_masks(" in code, MODEL_IN_A_CHAPTER * models)


def announce_book(study: Study) -> None:
    if study.public_set:
        _announce("the book", study, True, MODEL_IN_THE_BOOK * len(study.models))
