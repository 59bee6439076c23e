"""How a model's lead over the null divides between scene, outline and coat."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from jaguar_utils.measure.context import clearly_positive
from jaguar_utils.measure.matrix import Matrix, rows
from jaguar_utils.measure.retrieval import identity_codes, per_identity
from jaguar_utils.measure.statistics import RESAMPLES, Estimate, ratio_interval

# If two agreements add up to less, the whole photos' ranking follows neither part.
LEAST_AGREEMENT = 0.1


def rank_agreement(first: Matrix, second: Matrix, identities: ArrayLike) -> pd.Series:
    """For each identity, the mean Spearman's rho between a query's two rankings. A ranking that is all ties gives 0.

    Only other animals are ranked, or two rankings would agree merely by both being right.
    """
    codes, found = identity_codes(identities), []
    for code, *pair in zip(codes, rows(first, len(codes), "first"), rows(second, len(codes), "second"), strict=True):
        ranks = rankdata(np.array(pair)[:, codes != code], axis=1)
        a, b = ranks - (ranks.shape[1] + 1) / 2
        found.append(a @ b / (np.sqrt((a @ a) * (b @ b)) or 1))
    return per_identity(found, identities)


def scene_weight(whole: Matrix, animal: Matrix, scene: Matrix, identities: ArrayLike) -> float:
    """From 0 to 1: the scenes' part when the whole photos' ranking is regressed on the cut-outs' and the scenes'."""
    pairs = (whole, animal), (whole, scene), (animal, scene)
    with_animal, with_scene, between = (rank_agreement(*pair, identities).mean() for pair in pairs)
    weights = np.clip([with_animal - between * with_scene, with_scene - between * with_animal], 0, None)
    return float(weights[1] / weights.sum()) if with_animal + with_scene > LEAST_AGREEMENT and weights.any() else 0.5


def share(part: pd.Series, whole: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """mean(part) / mean(whole), held between 0 and 1. It is withheld unless the whole is clearly positive."""
    if not clearly_positive(whole, resamples, seed):
        return Estimate()
    found = ratio_interval(part, whole, resamples, seed)
    return Estimate(*np.clip([found.value, found.low, found.high], 0, 1).tolist())
