"""A training run as a step of the store: keyed on all that it depends on, resumed if cut short, and then kept."""

from dataclasses import replace
from importlib import metadata
from typing import Any

import cv2
import numpy as np

from jaguar_utils import machine, store
from jaguar_utils.data.frames import Picture
from jaguar_utils.data.splits import NoSplitError, Split, refuse_unmatchable, split_photos
from jaguar_utils.errors import UserError, one_line
from jaguar_utils.imaging.inpaint import load_inpainter
from jaguar_utils.methods import METHODS, Training
from jaguar_utils.models.catalogue import backbone_checkpoint, missing_backbone
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.models.embedders import checkpoint_model
from jaguar_utils.models.trained import Record, Trained
from jaguar_utils.study import Study, explained
from jaguar_utils.train.lesson import Lesson
from jaguar_utils.train.views import Views

LIBRARIES = ("torch", "timm", "transformers", "pytorch-metric-learning", "geoopt", "numpy", "scikit-learn")
# A frozen backbone's views are made at this size at least, and it squashes them to its own.
STORED_SIZE = 224


def why_no_training(study: Study, hold_out: str | None = None, backbone: str | None = None) -> str:
    """Why this study can train and test nothing; empty if it can. Faults in its photos are still errors."""
    if not study.methods:
        return "This study names no training methods. To train, give it a line such as `methods: [arcface, lorentz]`."
    name = backbone or study.training.backbone
    if misnamed := missing_backbone(name, study, only_misnamed=True):
        raise UserError("\n".join(misnamed))
    if study.allow_missing_models and (missing := missing_backbone(name, study)):
        return f"The backbone is left out, as the study allows. {' '.join(missing)}"
    try:
        refuse_unmatchable(split_photos(study, hold_out).test_rows, "test")
    except NoSplitError as error:
        return str(error)
    return ""


def why_no_method(split: Split, method: str, **changes: Any) -> str:
    """Why these photos cannot give this method; empty if they can."""
    photos, training = split.known, recipe(split, method=method, **changes)
    sited = Lesson(photos, split.validation).sited
    needs_scenes = training.shown != "foreground" or (METHODS[training.method].loss == "groupdro" and not sited)
    return f"{method} needs backgrounds, and these are blank." * (needs_scenes and not photos.has_backgrounds)


def training_views(split: Split, row: int, shown: str, number: int) -> list[Picture]:
    """Examples of how training shows the photo `split.known.frame(row)`: as `foreground`, `full` or `swapped`."""
    rows = np.flatnonzero(~split.validation).tolist()
    views = Views(split.known, shown, split.known.frame(row).mask.shape, rows)
    return [views.training(row, np.random.default_rng([copy, row]))[0] for copy in range(1, number + 1)]


def _views_key(lesson: Lesson, shown: str) -> str:
    study = lesson.photos.study
    scenes = shown == "swapped" and (load_inpainter(study).key, study.dilation)
    code = (
        store.code_digest("train/views.py", "train/feeds.py", "train/runs.py", "imaging/*.py", libraries=("numpy",)),
        cv2.__version__,
    )
    return store.digest(
        [source.key for source in lesson.photos.sources], lesson.held, shown, scenes, study.equalise, code
    )


def _feed(training: Training, backbone: Checkpoint, lesson: Lesson, device: Any) -> Any:
    from jaguar_utils.models import networks
    from jaguar_utils.train.feeds import Live, Stored

    photos, rows = lesson.photos, lesson.rows.tolist()
    if training.tune == "head":
        frozen = checkpoint_model(training.backbone, "pretrained", backbone, photos.study.own_device)
        views = Views(photos, training.shown, (backbone.recipe.size or STORED_SIZE,) * 2, rows)
        return Stored(frozen, views, training.copies, _views_key(lesson, training.shown))
    machine.vacate()
    encoder = networks.pretrained(training.backbone, backbone, photos.study.own_device).encoder
    encoder = replace(encoder, shape=training.size or encoder.shape)
    try:
        return Live(encoder, training, Views(photos, training.shown, encoder.shape, rows), device)
    except (AssertionError, RuntimeError, ValueError) as error:  # each library has its own way to refuse a size
        mend = "Leave out `size` and `depth`, or choose another `tune`."
        raise UserError(f"The backbone {training.backbone!r} cannot be tuned so ({one_line(error)}). {mend}") from error


def _fit(training: Training, seed: int, backbone: Checkpoint, lesson: Lesson, key: str, label: str) -> store.Arrays:
    import torch

    from jaguar_utils.train.loop import Run

    photos, device = lesson.photos, machine.pick_device(lesson.photos.study.own_device)
    try:
        run = Run(training, seed, lesson, _feed(training, backbone, lesson, device), device)
        weights = run.fit(store.location("unfinished", key, ".pt"), label)
    except torch.OutOfMemoryError as error:
        raise UserError(f"The GPU has no room for batches of {training.batch}. Lower `batch`, or tune less.") from error
    files = np.array([source.photo_digest for source in photos.sources])
    record = Record(
        score=run.score,
        backbone_weights=backbone.weights.name,
        backbone_recipe=backbone.recipe,
        size=training.size,
        last_block=run.feed.last_block,
        training=training.model_dump(mode="json"),
        seed=seed,
        device=device.type,
        study=photos.label,
        equalised=photos.study.equalise,
        versions={name: metadata.version(name) for name in ("jaguar-utils", *LIBRARIES)},
        best_epoch=run.best_epoch,
        history=run.history,
        discriminant_map=run.discriminant_map,
        validation_chance=lesson.validation_chance,
        training_photos=sorted(set(files[~lesson.held])),
        validation_photos=sorted(set(files[lesson.held])),
    )
    return weights | {"record": np.array(record.model_dump_json())}


def recipe(split: Split, **changes: Any) -> Training:
    """The study's `training`, with these changes."""
    return explained(Training, dict(split.known.study.training) | changes, "Training")


def train(split: Split, seed: int = 0, **changes: Any) -> Trained:
    """Train on the split's training photos, as its study's `training` says but for `changes`, such as `method`.

    The epoch that is kept is the best on the validation photos. Nothing here is given the test photos.
    """
    from jaguar_utils.train.feeds import precision

    asked, lesson = recipe(split, **changes), Lesson(split.known, split.validation)
    if why := why_no_method(split, **dict(asked)):
        raise UserError(f"{lesson.photos.manifest.file}: {why} Choose another method.")
    study, training = lesson.photos.study, asked.completed()
    backbone = backbone_checkpoint(training.backbone, study)
    ranking = (f"measure/{name}.py" for name in ("cosine", "matrix", "protocols", "retrieval"))
    code = store.code_digest("train/*.py", "models/*.py", "methods.py", *ranking, libraries=LIBRARIES)
    labels = lesson.photos.table[["identity", "encounter", "site"]].to_csv()
    # Unlike features, weights from a GPU differ from a CPU's by far more than rounding.
    device = (found := machine.pick_device(study.own_device)).type, precision(found)
    # The frozen network's key covers its weights, and the versions of its libraries.
    frozen = checkpoint_model(training.backbone, "pretrained", backbone, study.own_device).key
    key = store.digest(training, seed, frozen, _views_key(lesson, training.shown), labels, device, code)
    label = f"{asked.method}, seed {seed}"
    entry = store.fetch("trained", key, lambda: _fit(training, seed, backbone, lesson, key, label))
    store.location("unfinished", key, ".pt").unlink(missing_ok=True)
    record = Record.model_validate_json(entry.pop("record").item())
    named = {"study": lesson.photos.label, "training": record.training | {"method": asked.method}}
    return Trained(record.model_copy(update=named), entry, backbone)
