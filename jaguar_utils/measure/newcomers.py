"""Would a new animal be noticed? Each query is ranked once with its animal in the gallery, and once without."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, as_ranked, in_one_pass
from jaguar_utils.measure.protocols import UNKNOWN, Protocol, label_codes
from jaguar_utils.measure.statistics import RESAMPLES, Estimate, weighted_interval

FOLDS = 10  # groups of animals, each of which is scored at the threshold that suits the others


def _best(scores: LazyMatrix, exclude: LazyMatrix, block: slice) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Each query's top score, and the photos that have it."""
    rows = np.where(exclude[block], -np.inf, as_ranked(scores, exclude)[block])
    top = rows.max(axis=1)
    if np.isnan(top).any():
        raise ValueError("scores has NaN; a ranking needs a number for every pair")
    return top, rows == top[:, None]


def newcomer_table(scores: Matrix, protocol: Protocol, sites: ArrayLike | None = None) -> pd.DataFrame:
    """Find each query's top match twice: as a known animal, and as a newcomer, with all of its animal's photos out.

    Parameters:
        scores, protocol: Shape (n, n), where higher is closer; and one of `protocols`.
        sites: A label for each photo, empty where it is not known.
    Returns:
        A row for each `query`, with its `identity`. As a known animal, it has the top score `known_score`, and `right`
        says whether that match shows it. As a newcomer, it has `new_score`, which `new_tied` photos reach, and the
        first of them as `new_match`. `same_site` says whether that is from its own site, as a random one is by
        `chance_same_site`. Those two are NaN unless another animal was seen there. A tie counts as if it were broken
        at random.
    Example:
        >>> perfect = np.equal.outer(identities, identities) * 1.0
        >>> newcomer_table(perfect, protocol)[["known_score", "right", "new_score"]].mean().tolist()
        [1.0, 1.0, 0.0]
    """
    own_animal = protocol.own_animal
    site = label_codes(np.full(len(protocol.codes), "") if sites is None else sites)

    def step(matrix: LazyMatrix, block: slice) -> NDArray[np.float64]:
        own = own_animal[block]
        known_score, known_top = _best(matrix, protocol.exclude, block)
        new_score, new_top = _best(matrix, own_animal, block)
        residents = (site[block, None] == site) & (site != UNKNOWN) & ~own
        shared = np.where(residents.any(axis=1), 1, np.nan)
        return np.column_stack(
            [
                known_score,
                (known_top & own).sum(axis=1) / known_top.sum(axis=1),
                new_score,
                new_top.argmax(axis=1),
                new_top.sum(axis=1),
                shared * (new_top & residents).sum(axis=1) / new_top.sum(axis=1),
                shared * residents.sum(axis=1) / (~own).sum(axis=1),
            ]
        )

    [results] = in_one_pass(scores, len(site), step)
    columns = ["known_score", "right", "new_score", "new_match", "new_tied", "same_site", "chance_same_site"]
    table = pd.DataFrame(results, columns=columns).astype({"new_match": int, "new_tied": int})
    table.insert(0, "identity", protocol.identities)
    return table.iloc[protocol.queries].reset_index(names="query")


def newcomer_auroc(table: pd.DataFrame, resamples: int = RESAMPLES, seed: int = 0) -> Estimate:
    """Estimate how well the top score tells known animals from newcomers: the area under the ROC curve.

    Parameters:
        table: From `newcomer_table`. Every query counts equally, as in scikit-learn.
        resamples, seed: The number of bootstrap resamples of the identities, and their seed.
    Returns:
        An `Estimate` of the chance that a known query's top score is above a newcomer's. Guessing gives about 0.5.
    Example:
        >>> print(newcomer_auroc(newcomer_table(np.equal.outer(identities, identities) * 1.0, protocol)))
        1.000 [0.900, 1.000]
    """

    def share_below(values: pd.Series, others: pd.Series) -> NDArray[np.float64]:
        ordered = np.sort(others)
        return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(ordered))

    as_known = share_below(table["known_score"], table["new_score"])
    as_new = 1 - share_below(table["new_score"], table["known_score"])
    # DeLong's method: each query moves the area through both of its scores.
    by_animal = pd.Series(as_known + as_new - as_known.mean(), table.index).groupby(table["identity"], sort=False)
    means = by_animal.mean()
    area = weighted_interval(means, pd.Series(1.0, means.index), by_animal.size(), resamples, seed)
    with_one_more = (len(means) * area.value + 0.5) / (len(means) + 1)  # the next animal may be at chance
    return Estimate(*np.clip([area.value, np.minimum(area.low, with_one_more), area.high], 0, 1).tolist())


def _weighted(table: pd.DataFrame) -> NDArray[np.float64]:
    """For each query: its two top scores, whether the first is right, and a weight that makes all animals equal."""
    animals, _ = pd.factorize(table["identity"])
    return np.column_stack(
        [table["known_score"], table["new_score"], table["right"], 1 / np.bincount(animals)[animals]]
    )


def _threshold(queries: NDArray[np.float64]) -> float:
    known_score, new_score, right, weights = queries.T
    levels, places = np.unique([known_score, new_score], return_inverse=True)
    if len(levels) < 2:
        return float(levels[0]) if len(levels) else np.nan
    known, new = places.reshape(2, -1)
    # What a threshold just above each level would accept rightly, and what it would turn away.
    right_at = np.bincount(known, weights * right, len(levels))
    accepted = right_at.sum() - right_at.cumsum()
    turned_away = np.bincount(new, weights, len(levels)).cumsum()
    best = (accepted * turned_away)[:-1].round(9).argmax()
    return float(levels[best : best + 2].mean())


def choose_threshold(table: pd.DataFrame) -> float:
    """Choose the top score under which a photo is recorded as a new animal.

    Parameters:
        table: From `newcomer_table`, or some of its rows.
    Returns:
        The threshold that gives these queries the highest geometric mean of BAKS and BAUS, which is AnimalCLEF's
        score. It lies halfway between two of their top scores.
    Example:
        >>> choose_threshold(newcomer_table(np.equal.outer(identities, identities) * 1.0, protocol))
        0.5
    """
    return _threshold(_weighted(table))


def newcomer_rates(table: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Measure what a threshold costs. Each animal is scored at one that was chosen on other animals.

    Parameters:
        table, seed: From `newcomer_table`; and the seed that deals the animals into ten groups.
    Returns:
        For each identity, the shares of its queries that, as a known animal, get the right name (`baks`) or are
        recorded as new (`known_as_new`), and that, as a newcomer, are recorded as new (`baus`). Their means are the
        balanced accuracies of AnimalCLEF. It is empty if there is only one animal.
    Example:
        >>> newcomer_rates(newcomer_table(np.equal.outer(identities, identities) * 1.0, protocol)).mean().to_dict()
        {'baks': 1.0, 'baus': 1.0, 'known_as_new': 0.0}
    """
    codes, names = pd.factorize(table["identity"])
    folds = (np.random.default_rng([seed, 6]).permutation(len(names)) % FOLDS)[codes]
    queries = _weighted(table)
    thresholds = np.array([_threshold(queries[folds != fold]) for fold in range(folds.max() + 1)])[folds]
    known_score, new_score, right, _ = queries.T
    as_new = known_score < thresholds
    outcomes = {"baks": right * ~as_new, "baus": new_score < thresholds, "known_as_new": as_new}
    rates = pd.DataFrame(
        {name: np.bincount(codes, values) / np.bincount(codes) for name, values in outcomes.items()}, names
    )
    return rates if len(names) > 1 else rates.iloc[:0]
