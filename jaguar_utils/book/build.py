"""Before Sphinx reads the book, bring every executed chapter up to date."""

import time
from pathlib import Path
from typing import Any

import nbformat

from jaguar_utils.auditing import preflight
from jaguar_utils.book import chapters, forecast, publishing, recording, status
from jaguar_utils.curation.opening import open_masks, open_photos
from jaguar_utils.imaging.detect import DETECTOR, load_detector
from jaguar_utils.imaging.inpaint import load_inpainter
from jaguar_utils.imaging.segment import load_segmenter
from jaguar_utils.models.base import Model
from jaguar_utils.models.loading import backbone_checkpoint, check_backbone, load_models
from jaguar_utils.models.matchers.two_stage import TwoStageModel, calibration_photos
from jaguar_utils.photos.collection import Photos
from jaguar_utils.present.privacy import hiding_in_chapters, page_names
from jaguar_utils.present.records import RESULTS
from jaguar_utils.present.templating import METADATA
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import free_memory
from jaguar_utils.runtime.files import check_writable, file_digest, package_digest, write_together
from jaguar_utils.runtime.hub import recording_revisions
from jaguar_utils.runtime.issues import warning
from jaguar_utils.runtime.parallel import announce, cores, from_both_ends
from jaguar_utils.study.loading import STUDIES, load_study
from jaguar_utils.study.settings import Study


def _model_key(model: Model, photos: Photos) -> Any:
    if isinstance(model, TwoStageModel):
        return _model_key(model.stages.global_model, photos), _model_key(model.stages.matcher, photos)
    # A function has no key. What it gives for two photos shows a change to its code, or to weights that it loads.
    return model.key or store.digest(*model.extract([photos.frame(0).rgb, photos.frame(1).rgb]))


def _inputs_digest(study: Study, photos: Photos, models: list[Model]) -> str:
    """A chapter runs again when it, the study, a photo, a label, any weights, a record or the code has changed."""
    keys = [study.model_dump_json(), photos.key, load_inpainter(study).key, package_digest(), status.versions()]
    keys += [file_digest(file) for file in sorted(RESULTS.glob("*/*"))]
    keys += [_model_key(model, photos) for model in models]
    if any(model.unit == "fused" for model in models):
        keys.append(calibration_photos(study).key)
    if photos.manifest.unlabelled or photos.study.split:
        # This also makes the training side's masks on every core, before two chapters would each start on them.
        keys.append(open_masks(study).key)
    if study.segmenter != "none" and study.segment_sample:
        keys.append(load_segmenter(study).key)
        if study.uses_detector:
            keys.append(load_detector(study.checkpoints.get(DETECTOR), study.device).key)
    for backbone in (study.training.backbone, study.leaky_backbone):
        if backbone and study.methods:
            missing = check_backbone(backbone, study.checkpoints)[0]
            keys.append(missing or backbone_checkpoint(backbone, study.checkpoints).key)
    return store.digest(keys)


def _refresh(notebook: Path, study_path: Path, inputs: str, folder: Path, threads: int | None) -> nbformat.NotebookNode:
    """The executed chapter. It is run again unless the one in `folder` is whole, and came from the same inputs."""
    settings, values = chapters.resolve_parameters(notebook, str(study_path), {})
    fingerprint = store.digest(inputs, file_digest(notebook), values)
    results = chapters.results_in(folder, notebook)
    if 0 < len(results.present) == len(results.listing):
        earlier = nbformat.read(folder / notebook.name, 4)
        if earlier.metadata.get(METADATA, {}).get("fingerprint") == fingerprint:
            return earlier
    announce(f"Executing the chapter {notebook.stem}")
    started = time.perf_counter()
    executed = chapters.execute(notebook, values, results, threads)
    recording.append_comparison(executed, notebook.stem, settings)
    figures = publishing.publish(executed, notebook.stem)
    if study_path.parent != STUDIES or values.items() <= chapters.declared_parameters(notebook).items():
        # papermill's cell would give a path, or only repeat the one above it.
        executed.cells = [cell for cell in executed.cells if "injected-parameters" not in cell.metadata.get("tags", ())]
    seconds = round(time.perf_counter() - started)
    executed.metadata[METADATA].update(fingerprint=fingerprint, seconds=seconds, device=status.device(settings))
    chapters.save(executed, results, figures)
    return executed


def execute_all(study_path: Path, folder: Path) -> str:
    """Bring the chapters up to date, and return what the top of every page says of the study."""
    study = load_study(study_path)
    preflight.require(study)
    check_writable(folder, "Build a copy of the book in another folder.")
    forecast.announce_book(study)
    with recording_revisions() as revisions:
        photos = open_photos(study)
        models = load_models(study)
        names = page_names(study, study_path)
        inputs = store.digest(_inputs_digest(study, photos, models), names.shown)
    free_memory()  # each chapter has a process of its own, and needs the whole GPU

    # Two kernels that each used every core would spend half their time waiting.
    two_at_once = study.parallel_chapters and cores() > 1
    threads = cores() // 2 if two_at_once else None
    # Neighbouring chapters need the same features, and would both compute them. The first and the last do not.
    run_each: Any = from_both_ends if two_at_once else map
    listed = chapters.listed()
    with hiding_in_chapters(names, folder):
        refreshed = run_each(lambda file: _refresh(file, study_path, inputs, folder, threads), list(listed.values()))
        executed = dict(zip(listed, refreshed, strict=True))
        # Pages of the book include these.
        fragments = {
            "this_build.html": status.describe_build(photos, models, executed, revisions),
            "published.html": status.describe_published(photos, executed),
            "headlines.html": publishing.headlines(executed),
        }
    for name, html in fragments.items():
        file = folder / name
        if not file.exists() or file.read_bytes() != html.encode():  # Sphinx goes by a file's time
            write_together({file: html})
    if not photos.simulated:
        announce(str(warning("before_publishing")))

    banner = f"{photos.label}."
    if left_out := preflight.left_out(study, models):
        banner += f" Left out: {', '.join(left_out)}."
    if study.credit:
        banner += f" Photos: {study.credit.removesuffix('.')}."
    return names.hide(banner)
