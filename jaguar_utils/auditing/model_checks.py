"""What would make a model's figures mislead: tied scores, batch effects, and photos that it was trained on."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from jaguar_utils.auditing.preflight import left_out
from jaguar_utils.measure.matrix import UnitVectors, iter_rows
from jaguar_utils.models.base import Features, Model
from jaguar_utils.models.loading import missing_models
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import Issue, note, warning
from jaguar_utils.runtime.model_names import split_label
from jaguar_utils.study.settings import Study

TIED = 1e-5  # single precision has under 200 values in this range near 1, so rounding would decide the ranking
PROBES = 4  # pictures
MAX_BATCH_EFFECT = 0.05  # mixed precision stays far under this


def _ranks_nothing(model: Model, features: Features) -> bool:
    """Whether every picture has the same score with all the other pictures."""
    codes = pd.factorize(np.array(features.digests))[0]
    rows = iter_rows(model.score(features, features), len(codes), "scores")
    others = (row[codes != code] for row, code in zip(rows, codes, strict=True))
    return not any(len(scores) and np.ptp(scores) > TIED for scores in others)


def refuse_tied(model: Model, features: Mapping[str, Features]) -> None:
    """Refuse a user's model that can rank no variant. Its table would be chance, and could pass for a result."""
    if model.kind != "supplied" or model.unit != "cosine":
        return
    first, *rest = (value for variant in features.values() for value in variant.values)
    if all(value.shape == first.shape and np.abs(value - first).max() <= 1e-6 * np.abs(first).max() for value in rest):
        problem = "gives the same vector for every picture"
        fix = "Check that its weights are loaded, and that it scales the pixels as it did in training."
    elif all(value.size == 1 for value in (first, *rest)):
        problem = "gives one number for each picture, so a cosine sees only its sign"
        fix = "Return the embedding, which is usually the layer before the last."
    elif len(set(features["full"].digests)) > 2 and all(
        _ranks_nothing(model, variant) for variant in features.values()
    ):
        problem = "gives every pair of pictures the same score, to within rounding"
        fix = "Its vectors may differ only in length, or share a large constant. If so, subtract that constant."
    else:
        return
    raise UserError(f"The model {model.name!r} {problem}. {fix}")


def batch_effect(model: Model, pictures: Pictures, features: Features) -> float:
    """How far a picture's vector moves in another batch, as a share of the distance between different pictures.

    Only a user's function is tested. A network that is loaded by name or from a folder runs in evaluation mode.
    """
    if model.key or model.kind != "supplied" or model.unit != "cosine":  # two joined models have no key either
        return np.nan
    some = np.unique(features.digests, return_index=True)[1][:PROBES]
    # A batch of one picture would fail in some layers, so the picture is given twice.
    again = [model.extract([pictures[index]] * 2)[1] for index in some]
    if any(value.shape != features.values[0].shape for value in again):
        raise UserError(f"The model {model.name!r} gives vectors whose length depends on the batch. Make it fixed.")
    unit = features.unit_vectors.unit
    moved = np.linalg.norm(UnitVectors.of(again).unit - unit[some], axis=1).mean()
    return float(moved / max(np.sqrt(2 * unit.var(axis=0).sum()), TIED))


def unstable_batches(model: str, effect: float) -> Iterator[Issue]:
    if effect > MAX_BATCH_EFFECT:
        yield warning("batch_effect", model=model)


def seen_rows(photos: Photos, model: Model) -> list[int]:
    """The photos that the model was trained or validated on. A file that was saved again is not recognised."""
    sources = zip(photos.table["row"], photos.sources, strict=True)
    return [row for row, source in sources if source.photo_digest in model.seen]


def training_overlap(photos: Photos, model: Model) -> Iterator[Issue]:
    if model.seen and (rows := seen_rows(photos, model)):
        yield warning("trained_on_photos", rows, model=model.name, total=len(photos))
    if model.equalised not in (None, photos.study.equalise):
        yield warning("other_equalise", model=model.name, equalised=model.equalised)


def check_study_models(study: Study, models: Sequence[Model], photos: Photos | None) -> Iterator[Issue]:
    """The study's own note, and what there is to say about its models: those that were loaded, and the others."""
    if study.note:
        yield note("study_note", text=study.note)
    for model in models:
        if photos:
            yield from training_overlap(photos, model)
        yield from model.issues
    if absent := left_out(study, models):
        causes = missing_models(study.replace(models=absent))
        for name in absent:
            yield note("model_left_out", name=name, causes=causes.get(name, []))
    names = {label: name.casefold() for label, name in map(split_label, study.models)}
    if local := [model.name for model in models if names.get(model.name, model.name) in study.checkpoints]:
        yield note("local_checkpoints", models=local)
