"""How a model's lead over the null divides between scene, outline and coat."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaguar_utils.measure.context import clearly_positive
from jaguar_utils.measure.matrix import Matrix, rows
from jaguar_utils.measure.retrieval import identity_codes, per_identity
from jaguar_utils.measure.statistics import RESAMPLES, Estimate, ratio_interval


def rank_agreement(first: Matrix, second: Matrix, identities: ArrayLike) -> pd.Series:
    """For each identity, the mean Spearman's rho between a query's two rankings. A ranking that is all ties gives 0.

    Only other animals are ranked, or two rankings would agree merely by both being right.
    """
    from scipy.stats import rankdata

    codes, found = identity_codes(identities), []
    for code, *pair in zip(codes, rows(first, len(codes), "first"), rows(second, len(codes), "second"), strict=True):
        ranks = rankdata(np.array(pair)[:, codes != code], axis=1)
        a, b = ranks - (ranks.shape[1] + 1) / 2
        found.append(a @ b / (np.sqrt((a @ a) * (b @ b)) or 1))
    return per_identity(found, identities)


def share(part: pd.Series, whole: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """mean(part) / mean(whole), held between 0 and 1. It is withheld unless the whole is clearly positive."""
    if not clearly_positive(whole, resamples, seed):
        return Estimate()
    found = ratio_interval(part, whole, resamples, seed)
    return Estimate(*np.clip([found.value, found.low, found.high], 0, 1).tolist())


def bounded_scene_share(
    whole: pd.Series, animal: pd.Series, scene: pd.Series, resamples: int = RESAMPLES, seed: int = 0
) -> Estimate:
    """What three leads allow of the scene's share, short of a swap. The value is scene / (scene + animal).

    The scene can give a whole photo no more than it holds alone, and must give what the animal alone does not. The
    interval is widened to take in both of those limits, so it is narrow only if one part holds little.
    """
    held = share(scene, scene + animal, resamples, seed)
    if np.isnan(held.low):
        return held
    found = [held, share(scene, whole, resamples, seed), share(whole - animal, whole, resamples, seed)]
    ends = [end for estimate in found for end in (estimate.low, estimate.high) if not np.isnan(end)]
    return Estimate(held.value, min(ends), max(ends))
