"""Before Sphinx reads the book, bring every executed chapter up to date."""

import contextlib
import time
from html import escape
from pathlib import Path
from typing import Any

import nbformat

from jaguar_utils.auditing import preflight
from jaguar_utils.book import chapters, forecast, publishing, status
from jaguar_utils.book.chapters import declared_parameters, default_study, resolve_parameters
from jaguar_utils.curation.opening import open_masks, open_photos
from jaguar_utils.imaging.detect import DETECTOR, load_detector
from jaguar_utils.imaging.inpaint import load_inpainter
from jaguar_utils.imaging.segment import load_segmenter
from jaguar_utils.models.base import Model
from jaguar_utils.models.loading import backbone_checkpoint, check_backbone, load_models
from jaguar_utils.models.matchers.two_stage import TwoStageModel, calibration_photos
from jaguar_utils.photos.collection import Photos
from jaguar_utils.present.privacy import private_folders, without_folders
from jaguar_utils.present.records import RESULTS, Records
from jaguar_utils.present.templating import METADATA
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import free_memory
from jaguar_utils.runtime.errors import exit_with_message
from jaguar_utils.runtime.files import check_writable, file_digest, package_digest, replacing, write_together
from jaguar_utils.runtime.hub import recording_revisions
from jaguar_utils.runtime.parallel import announce, cores, from_both_ends, sleep_when_idle
from jaguar_utils.study.loading import load_study, study_file
from jaguar_utils.study.settings import Study

HEADLINES = "other_species"  # the chapter whose first three findings open the book
RECORDED_PAGES = (f"chapters/{HEADLINES}", "chapters/recorded", "guide/results/animals")
UNFINISHED = "unfinished"  # a file that exists while Sphinx writes
BEFORE_PUBLISHING = (
    "The book shows your photos, their file names and any site names. If the species is poached, check them before you "
    "share it."
)


def _refresh(
    notebook: Path, study: Path, inputs: str, target: Path, private: list[str], threads: int | None
) -> nbformat.NotebookNode:
    """The executed chapter. It is run again unless `target` came from the same inputs."""
    settings, values = resolve_parameters(notebook, str(study), {})
    fingerprint = store.digest(inputs, file_digest(notebook), values)
    if target.exists():
        earlier = nbformat.read(target, 4)
        unchanged = earlier.metadata.get(METADATA, {}).get("fingerprint") == fingerprint
        if unchanged and (target.parent / publishing.FIGURES).is_dir():
            return earlier
    announce(f"Executing the chapter {notebook.stem}")
    started = time.perf_counter()
    executed = publishing.publish(chapters.execute(notebook, values, target, threads), target, private)
    if values.items() <= declared_parameters(notebook).items():  # papermill's cell would only repeat the one above it
        executed.cells = [cell for cell in executed.cells if "injected-parameters" not in cell.metadata.get("tags", ())]
    seconds, device = time.perf_counter() - started, status.device(settings)
    executed.metadata[METADATA] |= {"fingerprint": fingerprint, "seconds": seconds, "device": device}
    with replacing(target) as temporary:
        nbformat.write(executed, temporary)
    return executed


def _inputs_digest(study: Study, photos: Photos, models: list[Model]) -> str:
    """A chapter runs again when it, the study, a photo, a label, any weights, a record or the code has changed."""
    # This also makes the training side's masks on every core, before two chapters would each start on them.
    others = (photos.manifest.unlabelled or study.split) and open_masks(study).key
    segmenter = study.segmenter != "none" and study.segment_sample and load_segmenter(study).key
    detector = segmenter and study.uses_detector and load_detector(study.checkpoints.get(DETECTOR), study.device).key
    trained_from = [name for name in (study.training.backbone, study.leaky_backbone) if name and study.methods]
    backbones = [
        check_backbone(n, study.checkpoints)[0] or backbone_checkpoint(n, study.checkpoints).key for n in trained_from
    ]
    stages = [model.stages for model in models if isinstance(model, TwoStageModel)]
    parts = [model for model in models if not isinstance(model, TwoStageModel)]
    parts += [model for both in stages for model in (both.global_model, both.matcher)]
    # A function has no key. What it gives for two photos shows a change to its code, or to weights that it loads.
    keys = [model.key or store.digest(*model.extract([photos.frame(0).rgb, photos.frame(1).rgb])) for model in parts]
    calibration = any(model.unit == "fused" for model in models) and calibration_photos(study).key
    weights = keys, calibration, load_inpainter(study).key, segmenter, detector, backbones
    code = package_digest(), status.versions(), [file_digest(file) for file in sorted(RESULTS.glob("*/*"))]
    return store.digest(study.model_dump_json(), photos.key, others, weights, code)


def _write_if_changed(file: Path, text: str) -> None:
    if not file.exists() or file.read_bytes() != text.encode():
        write_together({file: text})


def execute_all(study_path: Path, folder: Path) -> str:
    """Bring the chapters up to date, and return what the top of every page says of the study."""
    study = load_study(study_path)
    preflight.require(study)
    check_writable(folder, "Build a copy of the book in another folder.")
    forecast.announce_book(study)
    with recording_revisions() as revisions:
        photos, models = open_photos(study), load_models(study)
        inputs, private = _inputs_digest(study, photos, models), private_folders(photos, study_path)
    free_memory()  # each chapter has a process of its own, and needs the whole GPU
    listed = chapters.listed()
    # Neighbouring chapters need the same features, and would both compute them. The first and the last do not.
    run: Any = from_both_ends if (two := study.parallel_chapters and cores() > 1) else map
    threads = cores() // 2 if two else None
    done = run(
        lambda file: _refresh(file, study_path, inputs, folder / file.name, private, threads), [*listed.values()]
    )
    executed = dict(zip(listed, done, strict=True))
    runs = {name: notebook.metadata[METADATA] for name, notebook in executed.items()}
    pages = {"this_build": status.describe_build(photos, models, runs, revisions)}
    pages["published"] = status.describe_published(photos, executed)
    if HEADLINES in executed:
        findings = publishing.findings_list(executed[HEADLINES], f"chapters/{HEADLINES}.html")
        pages["headlines"] = f'<div class="findings"><ul>{"".join(findings[:3])}</ul></div>'
    for name, html in pages.items():
        _write_if_changed(folder / f"{name}.html", without_folders(html, private))
    if not photos.simulated:
        announce(BEFORE_PUBLISHING)
    absent = ", ".join(preflight.left_out(study, models))
    banner = f"{photos.label}. Left out: {absent}." if absent else f"{photos.label}."
    return f"{banner} Photos: {study.credit.removesuffix('.')}." if study.credit else banner


def prepare(app: Any, config: Any) -> None:
    sleep_when_idle()
    source = Path(app.srcdir)
    with exit_with_message():
        with contextlib.chdir(source.parent):
            chosen = default_study(config.jaguar_study)
        study_path = study_file(chosen)
        with contextlib.chdir(source.parent):
            banner = execute_all(study_path, source / "chapters")
    config.html_theme_options["announcement"] = escape(banner)


def start_pages(app: Any, environment: Any, *changes: object) -> list[str]:
    """After a build that was killed, every page is out of date. Sphinx would take half a page for a whole one."""
    marker = Path(app.doctreedir, UNFINISHED)
    killed = marker.exists()
    write_together({marker: ""})
    return sorted(environment.found_docs) if killed else []


def finish_pages(app: Any, error: Exception | None) -> None:
    if error is None:
        Path(app.doctreedir, UNFINISHED).unlink(missing_ok=True)


def mark_recorded_page(app: Any, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    """The study's name at the top of a page would be wrong where the results are recorded ones."""
    if page in RECORDED_PAGES:
        context["theme_announcement"] = escape(f"{Records.credited_label}.")
    elif page == app.config.root_doc and RECORDED_PAGES[0] in app.env.found_docs:
        context["theme_announcement"] += " The results on this page are recorded, from real animals."
