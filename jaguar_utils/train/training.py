"""Fine-tune a network. `train` resumes a run that was interrupted, and keeps the result in the store."""

from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, Final

import numpy as np

from jaguar_utils.curation.splits import NoSplitError, Split, require_matchable, split_photos
from jaguar_utils.imaging.frames import Picture
from jaguar_utils.imaging.inpaint import load_inpainter
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.models.loading import backbone_checkpoint, check_backbone
from jaguar_utils.models.networks import network_model
from jaguar_utils.models.trained import Reranking, Trained, TrainingRecord
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import free_memory, pick_device, pick_dtype
from jaguar_utils.runtime.errors import UserError, one_line, raise_any
from jaguar_utils.runtime.hub import recording_revisions, require_unchanged
from jaguar_utils.study.settings import Study
from jaguar_utils.study.training import METHODS, Training
from jaguar_utils.train.training_set import TrainingSet
from jaguar_utils.train.views import Views

LIBRARIES = ("torch", "timm", "transformers", "pytorch-metric-learning", "geoopt", "numpy", "scikit-learn")
TRAINING = store.Step("training", 2, LIBRARIES)
VIEWS = store.Step("views", 1, ("numpy", "pillow", store.OPENCV))
# A frozen backbone's views are made at this size if its recipe gives none. It resizes them to its own.
DEFAULT_VIEW_SIZE = 224
FORMAT: Final = 2  # of the model's folder


def why_no_training(study: Study, hold_out: str | None = None, backbone: str | None = None) -> str:
    """Say why a study cannot train and test a model. Faults in its photos are still errors.

    Parameters:
        study: It needs `methods`, a backbone that is available, and enough photos to split.
        hold_out, backbone: Used in place of the study's own settings, if given.
    Returns:
        The reason, or an empty string if it can.
    Example:
        >>> why_no_training(study), why_no_training(study.replace(methods=[]))
        ('', 'This study names no training methods. ...')
    """
    if not study.methods:
        return "This study names no training methods. To train, give it a line such as `methods: [arcface, lorentz]`."
    missing, unknown = check_backbone(backbone or study.training.backbone, study.checkpoints)
    raise_any(missing if unknown else [])
    if study.allow_missing_models and missing:
        return f"The backbone is left out, as the study allows. {' '.join(missing)}"
    try:
        require_matchable(split_photos(study, hold_out).test_rows, "test")
    except NoSplitError as error:
        return str(error)
    return ""


def why_no_method(split: Split, method: str, **changes: Any) -> str:
    """Say why a method cannot be trained on these photos: some methods need backgrounds that are not blank.

    Parameters:
        split, method, changes: As for `train`.
    Returns:
        The reason, or an empty string if it can.
    Example:
        >>> why_no_method(split, "background-swap")
        ''
    """
    training = split.known.study.training.replace(method=method, **changes)
    has_sites = TrainingSet(split.known, split.validation).has_sites
    needs_scenes = training.shown in ("full", "swapped") or (training.method == "groupdro" and not has_sites)
    if needs_scenes and not split.known.has_backgrounds:
        return f"{method} needs backgrounds, and these are blank."
    return ""


def augmented_views(split: Split, row: int, shown: str, number: int) -> list[Picture]:
    """Make examples of how training shows one photo: in other light, at another angle, and sometimes partly hidden.

    Parameters:
        split, row: The photo is `split.known.frame(row)`.
        shown, number: `foreground`, `full` or `swapped` (into a training photo's scene), and how many views to make.
    Returns:
        The views, each RGB uint8 (h, w, 3).
    Example:
        >>> [view.shape for view in augmented_views(split, 0, "foreground", 2)]
        [(64, 96, 3), (64, 96, 3)]
    """
    rows = np.flatnonzero(~split.validation).tolist()
    views = Views(split.known, shown, split.known.frame(row).mask.shape, rows)
    return [views.training(row, np.random.default_rng([copy, row]))[0] for copy in range(1, number + 1)]


def _views_key(training_set: TrainingSet, shown: str) -> str:
    photos = training_set.photos
    study = photos.study
    scenes = shown in ("swapped", "mixed") and (load_inpainter(study).key, study.dilation)
    return VIEWS.key([source.key for source in photos.sources], training_set.held, shown, scenes, study.equalise)


def _device_and_dtype(training: Training, backbone: Checkpoint, device_name: str) -> tuple[Any, Any]:
    """Apple's GPUs have no double precision, which the hyperboloid needs. A frozen backbone is run as in an audit."""
    import torch

    device = pick_device(device_name)
    if device.type == "mps" and METHODS[training.method].loss == "lorentz":
        device = pick_device("cpu")
    asked = "float32" if training.tune == "head" else training.dtype
    if asked == "auto" and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        asked = "bfloat16"  # about twice as fast. Other processors only emulate it
    return device, pick_dtype(asked, device, not backbone.overflows_float16(training.backbone))


def _feature_source(
    training: Training, backbone: Checkpoint, training_set: TrainingSet, device: Any, dtype: Any
) -> Any:
    from jaguar_utils.models.inference import load_network
    from jaguar_utils.train.backbones import FrozenBackbone, TunedBackbone

    photos = training_set.photos

    def views(shape: tuple[int, ...]) -> Views:
        return Views(photos, training.shown, shape, training_set.rows.tolist(), backbone.recipe.resizing)

    if training.tune == "head":
        frozen = network_model(training.backbone, "pretrained", backbone, photos.study.own_device)
        side = backbone.recipe.size or DEFAULT_VIEW_SIZE
        return FrozenBackbone(frozen, views((side, side)), training.copies, _views_key(training_set, training.shown))
    free_memory()
    key_before = backbone.key
    encoder = load_network(training.backbone, backbone, str(device)).encoder
    require_unchanged(backbone.weights, key_before, backbone.key)
    encoder = replace(encoder, shape=training.size or encoder.shape)
    try:
        return TunedBackbone(encoder, training, views(encoder.shape), device, dtype)
    except (AssertionError, RuntimeError, ValueError) as error:  # each library has its own way to refuse a size
        fix = "Leave out `size` and `depth`, or choose another `tune`."
        raise UserError(f"The backbone {training.backbone!r} cannot be tuned ({one_line(error)}). {fix}") from error


def _fit(
    training: Training, seed: int, backbone: Checkpoint, training_set: TrainingSet, state: Path, label: str
) -> store.Arrays:
    """Train, and return the weights with their `record`. `state` is where an interrupted run has left off."""
    import torch

    from jaguar_utils.train.loop import TrainingLoop

    photos = training_set.photos
    device, dtype = _device_and_dtype(training, backbone, photos.study.own_device)
    try:
        source = _feature_source(training, backbone, training_set, device, dtype)
        run = TrainingLoop(training, seed, training_set, source, device)
        weights = run.fit(state, label)
    except torch.OutOfMemoryError as error:
        raise UserError(f"The GPU has no room for batches of {training.batch}. Lower `batch`, or tune less.") from error
    files = np.array([photo.photo_digest for photo in photos.sources])
    record = TrainingRecord(
        format_version=FORMAT,
        score=run.score,
        backbone_weights=backbone.weights.name,
        backbone_recipe=backbone.recipe,
        size=training.size,
        last_block=source.last_block,
        training=training.model_dump(mode="json") | {"dtype": str(dtype).removeprefix("torch.")},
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
    """Fine-tune a network on the training set, and keep the epoch that is best on the validation set.

    Parameters:
        split: What `split_photos` returned. Its study's `training` gives the settings. Its test photos are never read.
        seed: The seed of the batches, the augmentation and the loss's starting weights.
        **changes: Training settings that replace the study's, such as `method` or `epochs`.
    Returns:
        The run, with `history`, `validation_map`, `model(name)` to load it and `untrained(name)` to compare it with.
    Example:
        >>> train(split, method="arcface", epochs=3).history["epoch"].tolist()
        [1, 2, 3]
    """
    photos = split.known
    study = photos.study
    asked = study.training.replace(**changes)
    if why := why_no_method(split, **dict(asked)):
        raise UserError(f"{photos.manifest.file}: {why} Choose another method.")
    training = asked.completed()
    training_set = TrainingSet(photos, split.validation)
    with recording_revisions() as revisions:
        backbone = backbone_checkpoint(training.backbone, study.checkpoints)
    device, dtype = _device_and_dtype(training, backbone, study.own_device)
    key = TRAINING.key(
        training.model_dump(exclude={"backbone", "dtype"}),  # so that the backbone's folder may move
        seed,
        network_model(training.backbone, "pretrained", backbone, study.own_device).key,  # its weights and libraries
        _views_key(training_set, training.shown),
        photos.table[["identity", "encounter", "site"]].to_csv(),
        (device.type, dtype),  # unlike features, weights from a GPU differ from a CPU's by far more than rounding
    )
    state = store.location("unfinished", key, ".pt")
    label = f"{asked.method}, seed {seed}"
    weights = store.fetch("trained", key, lambda: _fit(training, seed, backbone, training_set, state, label))
    state.unlink(missing_ok=True)

    # The stored run may have been asked for under other names, since the key leaves those out.
    record = TrainingRecord.model_validate_json(weights.pop("record").item())
    record.format_version = FORMAT
    record.study = photos.label
    record.training.update(method=asked.method, backbone=asked.backbone)
    record.versions.update(revisions)
    record.reranking = Reranking() if METHODS[training.method].rerank else None  # which no weight depends on
    return Trained(record, weights, backbone)
