"""`--rehearse`: take a study through every stage on a few photos, so that a fault shows before a long run."""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from jaguar_utils.auditing import preflight
from jaguar_utils.auditing.diagnostics import diagnose
from jaguar_utils.curation.opening import read_photos
from jaguar_utils.curation.splits import Split
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.imaging.segment import load_segmenter
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.models.exported import NotExportedError
from jaguar_utils.models.loading import load_model, missing_models
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.locating import study_manifest
from jaguar_utils.runtime import store, store_size
from jaguar_utils.runtime.errors import UserError, one_line
from jaguar_utils.runtime.issues import in_words, note
from jaguar_utils.runtime.model_names import model_label
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.study.settings import Study
from jaguar_utils.train.training import train, why_no_method

ANIMALS = 4
PHOTOS_EACH = 4
READING = "reading, masks and sides"


@contextmanager
def _empty_store() -> Iterator[None]:
    """So that every stage really runs. It is an entry of the real store, which pruning removes after a killed run."""
    real_cache = store.root().parent
    folder = store.location("rehearsal", uuid.uuid4().hex, suffix="")
    os.environ["JAGUAR_CACHE"] = str(folder)
    try:
        yield
    finally:
        os.environ["JAGUAR_CACHE"] = str(real_cache)
        shutil.rmtree(folder, ignore_errors=True)


def _few_photos(manifest: Manifest) -> Manifest:
    """Some photos of the animals that have the most."""
    identities = manifest.table["identity"].sample(frac=1, random_state=0)
    commonest = identities[identities.isin(identities.value_counts().index[:ANIMALS])]
    chosen = commonest.groupby(commonest).head(PHOTOS_EACH)
    return manifest.take(manifest.table.index.isin(chosen.index))


def _try_model(name: str, study: Study, photos: Photos, controls: bool) -> None:
    with suppress(NotExportedError):  # a few photos give other pictures than the whole set, such as other swaps
        diagnose([load_model(name, study)], photos, controls)


def _try_training(photos: Photos, method: str, backbone: str) -> None:
    """Train for one step, at the study's own batch size. Each animal's second photo is for validation."""
    validation = (photos.table.groupby("identity").cumcount() == 1).to_numpy()
    split = Split(known=photos, validation=validation, test_rows=photos.manifest, issues=())
    if not why_no_method(split, method):
        trained = train(split, method=method, backbone=backbone, epochs=1, validations=1)
        trained.model(method, photos.study.device).extract([photos.frame(0).rgb])


def _stages(study: Study, photos: Photos, book: bool, controls: bool) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each stage that follows the reading of the photos, by name."""
    if book and study.segmenter != "none" and study.segment_sample:
        yield f"checking masks with {study.segmenter}", lambda: photos.segmented(load_segmenter(study), [0])
    inpainter = load_inpainter(study)
    if inpainter.costly and photos.has_backgrounds:
        yield f"inpainting with {study.inpainter}", partial(inpaint, photos.frame(0), inpainter, study.dilation)
    left_out = missing_models(study) if study.allow_missing_models else {}
    for name in study.models:
        if name not in left_out:
            yield model_label(name), partial(_try_model, name, study, photos, controls)
    if book and study.methods and photos.table["identity"].nunique() > 1:
        for method in study.methods:
            yield f"training by {method}", partial(_try_training, photos, method, study.training.backbone)
        if study.leaky_backbone:
            yield f"training {study.leaky_backbone}", partial(_try_training, photos, "arcface", study.leaky_backbone)


def rehearse(study: Study, book: bool, controls: bool) -> tuple[str, list[str]]:
    """What each stage took, and a message for each one that failed. A failure does not stop the later stages."""
    checks = () if book else ("photos", "checkpoints", "inpainter", "models")  # naming none runs them all
    preflight.require(study, *checks)
    manifest = study_manifest(study)
    study = study.replace(scheduler="none")
    # A diffusion model would take an hour over even these photos, so the models are shown a quick fill.
    quick_study = study.replace(inpainter="telea") if load_inpainter(study).costly else study
    problems = []
    with _empty_store():
        announce(f"Rehearsing {READING}")
        started = time.perf_counter()
        photos = read_photos(quick_study, _few_photos(manifest))
        outcomes = {READING: f"{time.perf_counter() - started:,.1f} s"}
        for name, stage in _stages(study, photos, book, controls):
            announce(f"Rehearsing {name}")
            started = time.perf_counter()
            try:
                stage()
                outcomes[name] = f"{time.perf_counter() - started:,.1f} s"
            except Exception as error:  # finding these is the purpose, whichever library raises them
                outcomes[name] = "failed"
                problems.append(f"{name} failed: {error if isinstance(error, UserError) else one_line(error)}")
        stored = sum(entry.size for entry in store_size.entries())

    notes = [note("rehearsal_times", tried=len(photos), total=len(manifest.table))]
    if not book and not problems:  # a book shows its models many more pictures than were tried
        needed = store_size.in_units(stored * len(manifest.table) / len(photos))
        free = store_size.in_units(shutil.disk_usage(store.root()).free)
        notes.append(note("rehearsal_disk", needed=needed, free=free))
    width = max(map(len, outcomes))
    lines = [f"  {name:<{width}}{outcome:>12}" for name, outcome in outcomes.items()]
    return "\n".join([*lines, "", *in_words(notes)]), problems
