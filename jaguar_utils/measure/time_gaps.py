"""How matching decays with the time between two photos of an animal."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaguar_utils.measure.matrix import Matrix, as_ranked, iter_rows
from jaguar_utils.measure.newcomers import newcomer_table
from jaguar_utils.measure.protocols import Protocol
from jaguar_utils.measure.statistics import RESAMPLES, mean_interval

GAPS = {  # each with the days at which it starts
    "under a day": 0,
    "1 to 7 days": 1,
    "1 to 4 weeks": 7,
    "1 to 3 months": 28,
    "3 to 12 months": 91,
    "over a year": 365,
}


def matches_by_gap(
    scores: Matrix, protocol: Protocol, days: ArrayLike, resamples: int = RESAMPLES, seed: int = 0
) -> pd.DataFrame:
    """Measure how often a photo of the query's animal beats all other animals' photos, by the time between the two.

    That is the top-match rate with only this photo of the animal in the gallery. So a gap gains nothing by having more
    photos.

    Parameters:
        scores, protocol: Shape (n, n), where higher is closer; and one of `protocols`.
        days: When each photo was taken, in days, with NaN where that is not known. See `Photos.days`.
        resamples, seed: The number of bootstrap resamples of the identities, and their seed.
    Returns:
        A row for each `gap` that occurs, shortest first, with its `n_identities`, their `top_match` rate with its
        interval, and `chance`.
    Example:
        >>> perfect = np.equal.outer(identities, identities) * 1.0
        >>> matches_by_gap(perfect, protocol, np.arange(32) * 2)[["gap", "top_match"]].values.tolist()
        [['1 to 7 days', 1.0], ['1 to 4 weeks', 1.0]]
    """
    taken = np.asarray(days, float)
    total = len(protocol.codes)
    rivals = newcomer_table(scores, protocol).set_index("query").to_dict("index")
    rows = iter_rows(as_ranked(scores, protocol.exclude), total, "scores")
    records = []
    for query, (row, leaves) in enumerate(zip(rows, iter_rows(protocol.exclude, total, "exclude"), strict=True)):
        own = protocol.codes == protocol.codes[query]
        matches = np.flatnonzero(own & ~leaves & ~np.isnan(taken - taken[query]))
        gaps = np.digitize(np.abs(taken[matches] - taken[query]), list(GAPS.values())) - 1
        for gap in np.unique(gaps):
            lead = row[matches[gaps == gap]].astype(float) - rivals[query]["new_score"]
            ahead = np.heaviside(lead, 1 / (1 + rivals[query]["new_tied"]))  # a tie is broken at random
            records.append((gap, protocol.codes[query], ahead.mean(), 1 / (1 + total - own.sum())))
    by_animal = pd.DataFrame(records, columns=["gap", "animal", "ahead", "chance"]).groupby(["gap", "animal"]).mean()
    results = [
        {
            "gap": list(GAPS)[gap],
            "n_identities": len(animals),
            **mean_interval(animals["ahead"], resamples, seed).columns("top_match"),
            "chance": animals["chance"].mean(),
        }
        for gap, animals in by_animal.groupby("gap")
    ]
    columns = ["gap", "n_identities", "top_match", "top_match_low", "top_match_high", "chance"]
    return pd.DataFrame(results, columns=columns)
