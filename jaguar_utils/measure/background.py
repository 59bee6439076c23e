"""The first test: how much of what a model gets above chance comes from the background."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaguar_utils.measure.chance import PermutationTest, clearly_positive
from jaguar_utils.measure.matrix import Matrix, iter_rows
from jaguar_utils.measure.retrieval import identity_codes, per_identity
from jaguar_utils.measure.statistics import RESAMPLES, Estimate, ratio_interval


def corrected_ratio(
    background: PermutationTest, foreground: PermutationTest, resamples: int = RESAMPLES, seed: int = 0
) -> Estimate:
    """Estimate BG/FG corrected for chance, which is (BG - its null) / (FG - its null).

    Parameters:
        background, foreground: The `permutation_test` of each variant.
        resamples, seed: The number of bootstrap resamples of the identities, and their seed.
    Returns:
        An `Estimate`: 0 if the background holds no identity, 1 if it holds as much as the animal. Dividing by noise
        gives any number at all, so it is NaN unless FG is clearly above its null.
    Example:
        >>> perfect = permutation_test(np.equal.outer(identities, identities) * 1.0, protocol)
        >>> print(corrected_ratio(perfect, perfect))
        1.000 [1.000, 1.000]
    """
    if not (foreground.clear(resamples, seed) and clearly_positive(foreground.excess, resamples, seed)):
        return Estimate()
    return ratio_interval(background.excess, foreground.excess, resamples, seed)


def rank_agreement(first: Matrix, second: Matrix, identities: ArrayLike) -> pd.Series:
    """Measure how alike two sets of scores rank the photos of other animals.

    Parameters:
        first, second: Two sets of scores, both of shape (n, n).
        identities: Shape (n,). A query's own animal is left out, or two rankings would agree just by both being right.
    Returns:
        For each identity, the mean Spearman's rho between a query's two rankings. A ranking that is all ties gives 0.
    Example:
        >>> rank_agreement([[1, 2, 3]] * 3, [[3, 2, 1]] * 3, ["a", "b", "c"]).to_dict()
        {'a': -1.0, 'b': -1.0, 'c': -1.0}
    """
    from scipy.stats import rankdata

    codes = identity_codes(identities)
    correlations = []
    rows = iter_rows(first, len(codes), "first"), iter_rows(second, len(codes), "second")
    for code, *pair in zip(codes, *rows, strict=True):
        ranks = rankdata(np.array(pair)[:, codes != code], axis=1)
        a, b = ranks - (ranks.shape[1] + 1) / 2
        correlations.append(a @ b / (np.sqrt((a @ a) * (b @ b)) or 1))
    return per_identity(correlations, identities)


def clipped_share(part: pd.Series, whole: pd.Series, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """Estimate mean(part) / mean(whole) as a share, clipped to between 0 and 1.

    Parameters:
        part, whole: One value per identity, with the same index.
        resamples, seed: The number of bootstrap resamples of the identities, and their seed.
    Returns:
        An `Estimate`. It is NaN unless the mean of `whole` is above 0 in 99% of the resamples.
    Example:
        >>> print(clipped_share(pd.Series([3, 3]), pd.Series([2, 2])), clipped_share(pd.Series([1]), pd.Series([-1])))
        1.000 [1.000, 1.000] not measured
    """
    if not clearly_positive(whole, resamples, seed):
        return Estimate()
    ratio = ratio_interval(part, whole, resamples, seed)
    return Estimate(*np.clip([ratio.value, ratio.low, ratio.high], 0, 1).tolist())
