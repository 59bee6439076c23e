"""Fine-tune a network. `train` is the way in: a run is resumed if it was cut short, and kept in the store."""

from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from jaguar_utils.data.splits import NoSplitError, Split, require_matchable, split_photos
from jaguar_utils.imaging.frames import Picture
from jaguar_utils.imaging.inpaint import load_inpainter
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.models.networks import network_model
from jaguar_utils.models.registry import backbone_checkpoint, check_backbone
from jaguar_utils.models.trained import Trained, TrainingRecord
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import free_memory, pick_device
from jaguar_utils.runtime.errors import UserError, one_line, raise_any
from jaguar_utils.study import METHODS, Study, Training
from jaguar_utils.train.training_set import TrainingSet, Views

LIBRARIES = ("torch", "timm", "transformers", "pytorch-metric-learning", "geoopt", "numpy", "scikit-learn")
TRAINING = store.Step("training", 1, LIBRARIES)
VIEWS = store.Step("views", 1, ("numpy", "pillow", store.OPENCV))
# A frozen backbone's views are made at this size at least, and it squashes them to its own.
STORED_SIZE = 224


def why_no_training(study: Study, hold_out: str | None = None, backbone: str | None = None) -> str:
    """Why this study can train and test nothing; empty if it can. Faults in its photos are still errors."""
    if not study.methods:
        return "This study names no training methods. To train, give it a line such as `methods: [arcface, lorentz]`."
    missing, misnamed = check_backbone(backbone or study.training.backbone, study.checkpoints)
    raise_any(missing if misnamed else [])
    if study.allow_missing_models and missing:
        return f"The backbone is left out, as the study allows. {' '.join(missing)}"
    try:
        require_matchable(split_photos(study, hold_out).test_rows, "test")
    except NoSplitError as error:
        return str(error)
    return ""


def why_no_method(split: Split, method: str, **changes: Any) -> str:
    """Why these photos cannot give this method; empty if they can."""
    photos, training = split.known, split.known.study.training.replace(method=method, **changes)
    sited = TrainingSet(photos, split.validation).sited
    needs_scenes = training.shown != "foreground" or (METHODS[training.method].loss == "groupdro" and not sited)
    return f"{method} needs backgrounds, and these are blank." * (needs_scenes and not photos.has_backgrounds)


def augmented_views(split: Split, row: int, shown: str, number: int) -> list[Picture]:
    """Examples of how training shows the photo `split.known.frame(row)`: as `foreground`, `full` or `swapped`."""
    rows = np.flatnonzero(~split.validation).tolist()
    views = Views(split.known, shown, split.known.frame(row).mask.shape, rows)
    return [views.training(row, np.random.default_rng([copy, row]))[0] for copy in range(1, number + 1)]


def _views_key(training_set: TrainingSet, shown: str) -> str:
    study = training_set.photos.study
    scenes = shown == "swapped" and (load_inpainter(study).key, study.dilation)
    return VIEWS.key(
        [source.key for source in training_set.photos.sources], training_set.held, shown, scenes, study.equalise
    )


def _feature_source(training: Training, backbone: Checkpoint, training_set: TrainingSet, device: Any) -> Any:
    from jaguar_utils.models.inference import load_network
    from jaguar_utils.train.backbones import FrozenBackbone, TunedBackbone

    photos, rows = training_set.photos, training_set.rows.tolist()
    if training.tune == "head":
        frozen = network_model(training.backbone, "pretrained", backbone, photos.study.own_device)
        views = Views(photos, training.shown, (backbone.recipe.size or STORED_SIZE,) * 2, rows)
        return FrozenBackbone(frozen, views, training.copies, _views_key(training_set, training.shown))
    free_memory()
    encoder = load_network(training.backbone, backbone, photos.study.own_device).encoder
    encoder = replace(encoder, shape=training.size or encoder.shape)
    try:
        return TunedBackbone(encoder, training, Views(photos, training.shown, encoder.shape, rows), device)
    except (AssertionError, RuntimeError, ValueError) as error:  # each library has its own way to refuse a size
        fix = "Leave out `size` and `depth`, or choose another `tune`."
        raise UserError(f"The backbone {training.backbone!r} cannot be tuned so ({one_line(error)}). {fix}") from error


def _fit(
    training: Training, seed: int, backbone: Checkpoint, training_set: TrainingSet, key: str, label: str
) -> store.Arrays:
    import torch

    from jaguar_utils.train.loop import TrainingLoop

    photos, device = training_set.photos, pick_device(training_set.photos.study.own_device)
    try:
        run = TrainingLoop(
            training, seed, training_set, _feature_source(training, backbone, training_set, device), device
        )
        weights = run.fit(store.location("unfinished", key, ".pt"), label)
    except torch.OutOfMemoryError as error:
        raise UserError(f"The GPU has no room for batches of {training.batch}. Lower `batch`, or tune less.") from error
    files = np.array([source.photo_digest for source in photos.sources])
    record = TrainingRecord(
        score=run.score,
        backbone_weights=backbone.weights.name,
        backbone_recipe=backbone.recipe,
        size=training.size,
        last_block=run.source.last_block,
        training=training.model_dump(mode="json"),
        seed=seed,
        device=device.type,
        study=photos.label,
        equalised=photos.study.equalise,
        versions={name: metadata.version(name) for name in ("jaguar-utils", *LIBRARIES)},
        best_epoch=run.best_epoch,
        history=run.history,
        discriminant_map=run.discriminant_map,
        validation_chance=training_set.validation_chance,
        training_photos=sorted(set(files[~training_set.held])),
        validation_photos=sorted(set(files[training_set.held])),
    )
    return weights | {"record": np.array(record.model_dump_json())}


def train(split: Split, seed: int = 0, **changes: Any) -> Trained:
    """Train on the split's training photos, as its study's `training` says but for `changes`, such as `method`.

    The epoch that is kept is the best on the validation photos. Nothing here is given the test photos.
    """
    from jaguar_utils.train.backbones import training_dtype

    asked, training_set = split.known.study.training.replace(**changes), TrainingSet(split.known, split.validation)
    if why := why_no_method(split, **dict(asked)):
        raise UserError(f"{training_set.photos.manifest.file}: {why} Choose another method.")
    study, training = training_set.photos.study, asked.completed()
    backbone = backbone_checkpoint(training.backbone, study.checkpoints)
    labels = training_set.photos.table[["identity", "encounter", "site"]].to_csv()
    # Unlike features, weights from a GPU differ from a CPU's by far more than rounding.
    device = (found := pick_device(study.own_device)).type, training_dtype(found)
    # The frozen network's key covers its weights, and the versions of its libraries.
    frozen = network_model(training.backbone, "pretrained", backbone, study.own_device).key
    key = TRAINING.key(dict(training), seed, frozen, _views_key(training_set, training.shown), labels, device)
    label = f"{asked.method}, seed {seed}"
    entry = store.fetch("trained", key, lambda: _fit(training, seed, backbone, training_set, key, label))
    store.location("unfinished", key, ".pt").unlink(missing_ok=True)
    record = TrainingRecord.model_validate_json(entry.pop("record").item())
    named = {"study": training_set.photos.label, "training": record.training | {"method": asked.method}}
    return Trained(record.model_copy(update=named), entry, backbone)
