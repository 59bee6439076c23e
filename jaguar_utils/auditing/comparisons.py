"""Compute `comparisons.csv`: the differences between models, paired over the same animals."""

from itertools import combinations, product

import numpy as np
import pandas as pd

from jaguar_utils.auditing.verdicts import OVER_FOREGROUND, Row, above_chance
from jaguar_utils.measure.statistics import holm, linearised, paired_difference
from jaguar_utils.photos.collection import Photos

FORMAT = 1
LEVEL = 0.05
# Each column of `diagnostics.csv` as a ratio of two columns of `identities.csv`. "" stands for 1.
RATIOS = {
    "map_full": ("ap_full", ""),
    "map_foreground": ("ap_foreground", ""),
    "bg_fg": ("ap_inpainted", "ap_foreground"),
    "mirror_similarity": ("mirror_score", ""),
    "mirror_calibrated": ("mirror_gap", "own_gap"),
    "mirror_query_ratio": ("ap_mirror", "ap_foreground"),
}
OVER_PHOTOS = ("mirror_similarity", "mirror_calibrated")  # these count each photo once, and the others each animal
COLUMNS = ["model_a", "model_b", "protocol", "quantity", "difference", "low", "high", "p", "p_adjusted", "higher"]


def _by_animal(values: pd.DataFrame, quantity: str, sizes: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each animal's value of the quantity, and its weight."""
    values = values.assign(**{"": 1.0}, **{gap: values[gap] / sizes for gap in RATIOS["mirror_calibrated"]})
    top, bottom = RATIOS[quantity]
    values = values.dropna(subset=top)
    weights = sizes[values.index] ** int(quantity in OVER_PHOTOS)
    return linearised(values[top], values[bottom], weights), weights


def _can_rank(quantity: str, first: Row, second: Row) -> bool:
    """Raw scores have no common scale, and a ratio means nothing for a model that is at chance."""
    meaningless = quantity in OVER_FOREGROUND and not (above_chance(first) and above_chance(second))
    return quantity != "mirror_similarity" and not meaningless


def compare_models(table: pd.DataFrame, identities: pd.DataFrame, photos: Photos) -> pd.DataFrame:
    """Compare each pair of models, animal by animal, as `comparisons.csv` does.

    Parameters:
        table, identities, photos: The `table` and the `identities` of `diagnose`, and the photos that it was given.
    Returns:
        A row for each protocol, quantity and pair of models. `p_adjusted` allows for the number of those pairs.
    Example:
        >>> diagnosis = diagnose([model], photos)
        >>> len(compare_models(diagnosis.table, diagnosis.identities, photos))  # one model makes no pair
        0
    """
    sizes = photos.table["identity"].value_counts()
    values = {key: part.set_index("identity") for key, part in identities.groupby(["model", "protocol"])}
    pairs = []
    for (protocol, rows), quantity in product(table.groupby("protocol", sort=False), RATIOS):
        measured = rows.dropna(subset=quantity).to_dict("records")
        animals = {row["model"]: _by_animal(values[row["model"], protocol], quantity, sizes) for row in measured}
        for a, b in combinations(measured, 2):
            if quantity == "mirror_similarity" and a["score"] != b["score"]:
                continue
            (first, weights), (second, _) = animals[a["model"]], animals[b["model"]]
            gap, p = paired_difference(first - second, weights, photos.study.resamples, photos.study.seed)
            higher = (a if gap.value > 0 else b)["model"] if _can_rank(quantity, a, b) else ""
            pairs.append((a["model"], b["model"], protocol, quantity, gap.value, gap.low, gap.high, p, np.nan, higher))
    result = pd.DataFrame(pairs, columns=COLUMNS)
    for _, family in result.groupby(["protocol", "quantity"]):
        result.loc[family.index, "p_adjusted"] = holm(family["p"].to_numpy())
    return result.assign(higher=result["higher"].where(result["p_adjusted"] < LEVEL, ""), format_version=FORMAT)
