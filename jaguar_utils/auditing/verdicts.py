"""The rules that turn a row of `diagnostics.csv` into `relies_on` and `flank_aware`. The guide states them in words."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

Row = Mapping[str, Any]
UNDETERMINED = "undetermined"
MIN_IDENTITIES = 5
LITTLE, MOST = 1 / 3, 2 / 3
NEGLIGIBLE = 0.05  # mAP above chance
FLIP_BLIND = 0.95  # calibrated mirror similarity
LEADS = ("lead_full", "lead_foreground", "lead_inpainted")
OVER_FOREGROUND = ("bg_fg", "bg_sil_fg", "mirror_query_ratio")
# Indexed by the third of 0 to 1 that the scene share lies in, and then by that of the outline share.
BY_THIRDS = (("coat", "mixed", "outline"), ("mixed",) * 3, ("scene",) * 3)


def third(value: float) -> int:
    return int(value >= LITTLE) + int(value > MOST)


def thirds(row: Row, name: str) -> range:
    """Which thirds of 0 to 1 the interval of a share reaches: all of them if there is none."""
    low = row[f"{name}_low"]
    return range(3) if math.isnan(low) else range(third(low), third(row[f"{name}_high"]) + 1)


def too_wide(row: Row, name: str) -> bool:
    return len(thirds(row, name)) == 3


def above_chance(row: Row, variant: str = "foreground") -> bool:
    """What `PermutationTest.clear` said of this variant. A table that was made without it can only give the value."""
    return bool(row.get(f"above_chance_{variant}", row[f"map_{variant}"] > row["chance_map"]))


def without_meaningless(table: pd.DataFrame, mark: str) -> pd.DataFrame:
    """Put `mark` in place of the ratios of a model that is at chance on the animal alone. They divide by noise."""
    at_chance = ~table.apply(above_chance, axis=1)
    hidden = {name: table[name].astype(object).mask(table[name].notna() & at_chance, mark) for name in OVER_FOREGROUND}
    return table.assign(**hidden) if any(at_chance) else table


def most_above_chance(row: Row) -> float:
    return max(row[f"{name}_high"] for name in LEADS)


def relies_on(row: Row) -> str:
    """`coat`, `scene`, `outline`, `mixed`, `nothing` or `undetermined`."""
    if row["n_identities"] < MIN_IDENTITIES or math.isnan(row["lead_inpainted"]):
        return UNDETERMINED
    if math.isnan(row["scene_share"]):
        return "nothing" if most_above_chance(row) < NEGLIGIBLE else UNDETERMINED
    if too_wide(row, "scene_share") or (row["scene_share"] < LITTLE and too_wide(row, "outline_share")):
        return UNDETERMINED
    return BY_THIRDS[third(row["scene_share"])][third(row["outline_share"])]


def flank_aware(row: Row) -> str:
    """`yes`, `no` or `undetermined`. A comparison with an empty cell is false."""
    if row["n_identities"] >= MIN_IDENTITIES:
        beyond_the_outline = row["flip_cost"] - row["outline_share"] >= LITTLE
        if beyond_the_outline and row["flip_cost_low"] > row["outline_share_high"]:
            return "yes"
        if row["flip_cost_high"] < LITTLE and row["mirror_calibrated"] > MOST:
            return "no"
    return "no" if row["mirror_calibrated_low"] >= FLIP_BLIND else UNDETERMINED
