"""What would make a model's figures mislead: tied scores, batch effects, and photos that it was trained on."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from jaguar_utils.auditing.preflight import left_out
from jaguar_utils.measure.matrix import iter_rows
from jaguar_utils.models.base import MAX_BATCH_EFFECT, Features, Model
from jaguar_utils.models.loading import missing_models
from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import Issue, note, warning
from jaguar_utils.runtime.model_names import split_label
from jaguar_utils.study.settings import Study

TIED = 1e-5  # single precision has under 200 values in this range near 1, so rounding would decide the ranking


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
    if features["full"].values[0].size == 1:
        problem = "gives one number for each picture, so a cosine sees only its sign"
        fix = "Return the embedding, which is usually the layer before the last."
    elif len(set(features["full"].digests)) > 2 and all(_ranks_nothing(model, some) for some in features.values()):
        problem = "gives the same vector for every picture, or gives every pair of pictures the same score"
        fix = (
            "Check that its weights are loaded, that it scales the pixels as in training, and that it subtracts no "
            "mean of a batch. If its vectors share a large constant, subtract that."
        )
    else:
        return
    raise UserError(f"The model {model.name!r} {problem}. {fix}")


def unstable_batches(model: str, effect: float) -> Iterator[Issue]:
    if effect > MAX_BATCH_EFFECT:
        yield note("batch_effect", model=model)


def seen_rows(photos: Photos, model: Model) -> list[int]:
    """The photos that the model was trained or validated on. A file that was saved again is not recognised."""
    sources = zip(photos.table["row"], photos.sources, strict=True)
    return [row for row, source in sources if source.photo_digest in model.seen]


def _full_name(study: Study, model: Model) -> str:
    """What the study calls a model, without its label and in lower case."""
    names = dict(map(split_label, study.models))
    return names.get(model.name, model.name).casefold()


def training_overlap(photos: Photos, model: Model) -> Iterator[Issue]:
    if model.seen and (rows := seen_rows(photos, model)):
        yield warning("trained_on_photos", rows, model=model.name, total=len(photos))
    if photos.study.public_set and "megadescriptor" in _full_name(photos.study, model):
        yield warning("trained_on_set", model=model.name)  # it learned from both of the public sets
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
    if local := [model.name for model in models if _full_name(study, model) in study.checkpoints]:
        yield note("local_checkpoints", models=local)
