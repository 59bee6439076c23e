"""Faults in a user's model that would give a table which looks like a result: tied scores, and batch effects."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaguar_utils.measure.matrix import UnitVectors, iter_rows
from jaguar_utils.models.base import Features, Model
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime.errors import UserError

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
        fault = "gives the same vector for every picture"
        fix = "Check that its weights are loaded, and that it scales the pixels as it did in training."
    elif all(value.size == 1 for value in (first, *rest)):
        fault = "gives one number for each picture, so a cosine sees only its sign"
        fix = "Return the embedding, which is usually the layer before the last."
    elif len(set(features["full"].digests)) > 2 and all(_ranks_nothing(model, one) for one in features.values()):
        fault = "gives every pair of pictures the same score, to within rounding"
        fix = "Its vectors may differ only in length, or share a large constant. If so, subtract that constant."
    else:
        return
    raise UserError(f"The model {model.name!r} {fault}. {fix}")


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


def batch_warnings(model: str, effect: float) -> list[str]:
    if not effect > MAX_BATCH_EFFECT:
        return []
    fault = f"{model} gives a picture another vector when it is in another batch, so its figures are unreliable."
    return [f"{fault} Turn off dropout and other randomness, and take no mean or norm over a batch: call .eval()."]
