"""The rules that turn a model's rows of `diagnostics.csv` into `relies_on` and `flank_aware`.

A word names the range in which a share lies. It is given only if the share's interval stays near that range, so more
animals always decide it in the end. The guide states the rules in words.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaguar_utils.runtime.issues import Issue, note

Row = Mapping[str, Any]

VERDICTS = ("relies_on", "flank_aware")
UNDETERMINED = "undetermined"
MIN_IDENTITIES = 5
THIRD = 1 / 3
MARGIN = 1 / 6  # how far an interval may reach past its value's third: to the middle of the next one
FLIP_COST = 0.2  # from this, a model knows its flanks
FLIP_LEAST, FLIP_MOST = 0.1, 0.3  # how far its interval may reach for a yes, and for a no
WEAK = 0.25  # a model that is at chance is said to match nothing if its mAP is clearly no further above chance
PRECISION = 0.1  # the half-width of an interval that `animals_needed` aims at
SAME_RANKING = 0.8  # Spearman's rho, whose square is about two thirds
FLIP_BLIND = 0.95  # calibrated mirror similarity
SHOWN = ("full", "foreground", "inpainted")
OVER_FOREGROUND = ("bg_fg", "bg_sil_fg", "mirror_query_ratio")


def third(row: Row, name: str) -> int | None:
    """Which third of 0 to 1 a share lies in: 0, 1 or 2. None if it is missing, or its interval reaches too far."""
    place = int(row[name] >= THIRD) + int(row[name] > 2 * THIRD)
    near = row[f"{name}_low"] > place * THIRD - MARGIN and row[f"{name}_high"] < (place + 1) * THIRD + MARGIN
    return place if near else None


def above_chance(row: Row, variant: str = "foreground") -> bool:
    """What `PermutationTest.clear` said of this variant. A table that was made without it can only give the value."""
    return bool(row.get(f"above_chance_{variant}", row[f"map_{variant}"] > row["chance_map"]))


def can_match(row: Row) -> bool:
    return any(above_chance(row, variant) for variant in SHOWN)


def matches_in_scenes(row: Row) -> bool:
    """Whether a pasted picture can show anything. It cannot for a model that works only on cut-outs."""
    return above_chance(row, "full") or above_chance(row, "inpainted")


def may_fail_by_flank(row: Row) -> bool:
    """Whether it is at chance at a new site, but most animals show it only their other flank there."""
    few = row.get("n_same_flank", math.inf) < max(MIN_IDENTITIES, row["n_identities"] / 2)
    return bool(row["protocol"] == "cross_site" and few and not above_chance(row))


def fails(row: Row, *variants: str) -> bool:
    """Whether it is at chance on these variants, with enough animals to say that it is at best little better."""
    weak = not any(above_chance(row, variant) or row[f"lead_{variant}_high"] > WEAK for variant in variants)
    return weak and row["n_identities"] >= MIN_IDENTITIES and not may_fail_by_flank(row)


def without_meaningless(table: pd.DataFrame, mark: str) -> pd.DataFrame:
    """Put `mark` in place of the ratios of a model that is at chance on the animal alone. They divide by noise."""
    at_chance = ~table.apply(above_chance, axis=1)
    hidden = {name: table[name].astype(object).mask(table[name].notna() & at_chance, mark) for name in OVER_FOREGROUND}
    return table.assign(**hidden) if any(at_chance) else table


def relies_on(row: Row) -> str:
    """`coat`, `scene`, `outline`, `mixed`, `nothing` or `undetermined`, from one protocol's figures."""
    if row["n_identities"] < MIN_IDENTITIES:
        return UNDETERMINED
    scene = third(row, "scene_share")
    if scene:
        return "mixed" if scene == 1 else "scene"
    if fails(row, *SHOWN):
        return "nothing"
    # A model that works only on cut-outs has no scene share, and no use for the scene either.
    blind_to_scenes = (
        math.isnan(row["scene_share"]) and row["lead_inpainted_high"] <= WEAK and fails(row, "full", "inpainted")
    )
    if scene is None and not blind_to_scenes:
        return UNDETERMINED
    # A coarse pattern outlasts the blur. Any sign of one will do, if the outline is known to give little.
    some_pattern = row["pattern_share_low"] > 0 or row["blur_agreement"] < SAME_RANKING or row["flip_loss_high"] > 1 / 2
    if some_pattern and row["outline_share_high"] < THIRD:
        return "coat"
    pattern = third(row, "pattern_share")
    if pattern is None:
        return UNDETERMINED
    # Where the outline alone would do, the blur costs nothing even to a model that reads the pattern too.
    if pattern == 0 and row["blur_agreement"] >= SAME_RANKING:
        return "outline"
    return "coat" if pattern == 2 and not row["outline_share"] >= 1 / 2 else "mixed"


def reads_large_patches(row: Row) -> bool:
    """Whether a flip costs much that neither the outline nor the fine pattern explains. The blur is then no control."""
    return bool(row["flip_loss"] > 1 / 2 and row["outline_share"] < THIRD and row["flip_cost"] < FLIP_COST)


def flank_aware(row: Row) -> str:
    """`yes`, `no` or `undetermined`, from one protocol's figures. A comparison with an empty cell is false."""
    if row["n_identities"] >= MIN_IDENTITIES:
        if row["flip_loss"] < FLIP_COST and row["flip_loss_high"] < FLIP_MOST:  # of which the cost is only a part
            return "no"
        if row["flip_cost"] >= FLIP_COST and row["flip_cost_low"] > FLIP_LEAST:
            return "yes"
        if row["flip_cost"] < FLIP_COST and row["flip_cost_high"] < FLIP_MOST and not reads_large_patches(row):
            return "no"
    return "no" if row["mirror_calibrated_low"] >= FLIP_BLIND or fails(row, "foreground") else UNDETERMINED


def readings_differ(row: Row, by_visit: Row) -> bool:
    """Whether the verdict would be another if photos that look alike were separate visits to one camera."""
    if relies_on(row) == "nothing":
        return can_match(by_visit)
    if row["n_identities"] < MIN_IDENTITIES:
        return bool(by_visit["n_identities"] >= MIN_IDENTITIES)
    more_scene = by_visit["scene_share_low"] > np.nan_to_num(row["scene_share"])
    return bool(more_scene and (third(row, "scene_share") or 0) != third(by_visit, "scene_share"))


def can_overrule(strict: Row, flanks: str) -> bool:
    """Whether a stricter protocol can overrule a verdict. A model that knows its flanks should fail on the other."""
    return bool(strict["n_identities"] >= MIN_IDENTITIES and not (flanks == "yes" and may_fail_by_flank(strict)))


def _follows_the_scene(row: Row) -> bool:
    """Whether the scene share is in a higher third than the first, or clearly over it."""
    return bool(third(row, "scene_share") or row["scene_share_low"] > THIRD)


def judge(row: Row, stricter: Sequence[Row]) -> dict[str, str]:
    """The two verdicts. Each `stricter` protocol that has enough animals can withdraw `coat` and `yes`.

    A camera's own light falls on the animal, so a cut-out can give away the site as well as a background does.
    """
    reliance = relies_on(row)
    flanks = flank_aware(row)
    for strict in stricter:
        if not can_overrule(strict, flanks):
            continue
        at_sites = strict["protocol"] == "cross_site"
        if reliance == "coat" and _follows_the_scene(strict):
            reliance = strict["relies_on"]
        if at_sites and reliance in ("coat", "outline", "mixed") and fails(strict, "foreground"):
            reliance = "scene"
        if not above_chance(strict):
            if reliance == "coat":
                reliance = "nothing" if fails(strict, "foreground") else UNDETERMINED
            if flanks != "no":
                flanks = strict["flank_aware"]
            break
    if row["needs_dates"]:
        reliance = UNDETERMINED
    return {"relies_on": reliance, "flank_aware": flanks}


def _animals_for(row: Row, name: str, margin: float) -> int:
    """How many animals would bring this interval within the margin. Without an interval, as many as halve any."""
    reach = max(row[f"{name}_high"] - row[name], row[name] - row[f"{name}_low"])
    factor = 4 if math.isnan(reach) else max((reach / margin) ** 2, 1.5)
    return max(math.ceil(factor * row["n_identities"]), 2 * MIN_IDENTITIES)


def why_undetermined(row: Row, stricter: Sequence[Row], verdict: str) -> Issue:
    """What `relies_on` or `flank_aware` lacks. As a rule that is animals, and then it says how many."""
    of_flanks = verdict == "flank_aware"
    if row["needs_dates"]:
        return note("needs_dates")
    if math.isnan(row["lead_inpainted"]) and not of_flanks:
        return note("needs_backgrounds")
    if math.isnan(row["map_blurred"]):
        return note("needs_new_export")
    if of_flanks and reads_large_patches(row):
        return note("large_patches", loss=row["flip_loss"])
    if (flank_aware if of_flanks else relies_on)(row) != UNDETERMINED:
        tests = (strict for strict in stricter if can_overrule(strict, flank_aware(row)))
        row = next(test for test in tests if not above_chance(test) or (_follows_the_scene(test) and not of_flanks))
        if row["needs_dates"]:
            return note("needs_dates")
    if may_fail_by_flank(row) and row["n_identities"] >= MIN_IDENTITIES:
        return note("needs_same_flank", animals=row["n_identities"], same=row["n_same_flank"])
    question = "flanks" if of_flanks else "pattern" if third(row, "scene_share") == 0 and above_chance(row) else "scene"
    if not above_chance(row) and (of_flanks or third(row, "scene_share") == 0 or math.isnan(row["scene_share"])):
        needed = _animals_for(row, "lead_foreground", WEAK / 2)
    elif question == "scene" and row["animals_needed"] > row["n_identities"]:
        needed = int(row["animals_needed"])
    elif of_flanks:
        needed = _animals_for(row, "flip_cost", PRECISION)
    else:
        needed = _animals_for(row, f"{question}_share", MARGIN)
    return note(
        "needs_animals", question=question, animals=row["n_identities"], needed=needed, protocol=row["protocol"]
    )
