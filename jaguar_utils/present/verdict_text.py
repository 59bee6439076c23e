"""A model's verdict in sentences: what it relies on, how certain that is, and what weakens the claim."""

from dataclasses import dataclass
from itertools import product

import pandas as pd

from jaguar_utils.auditing import verdicts
from jaguar_utils.auditing.model_checks import MAX_BATCH_EFFECT
from jaguar_utils.auditing.photo_checks import FEW_IDENTITIES
from jaguar_utils.auditing.verdicts import LITTLE, UNDETERMINED, Row
from jaguar_utils.present.templating import protocol_name
from jaguar_utils.runtime.errors import count

NO_ANSWER = {
    "nothing": "it finds nothing that identifies the animals",
    UNDETERMINED: "it is not clear what it relies on",
}
# `verdicts.BY_THIRDS` in words.
CUES = (
    ("the coat", "both the coat and the outline", "the outline"),
    ("both the coat and the background", "the coat, outline and background", "both the outline and the background"),
    ("the background",) * 3,
)
ANIMAL_AND_BACKGROUND = "both the animal and the background"
FLANKS = {
    "yes": "it can {}tell the left flank from the right",
    "no": "it {}cannot tell the left flank from the right",
    UNDETERMINED: "it is not clear whether it knows its flanks",
}
SCENE_SHARE = {
    "swap": "Another animal's background takes away",
    "leads": "Judged by each part alone, the background gives",
}


@dataclass(frozen=True)
class VerdictText:
    """Sentences about `row`: the one with bursts left out, if the photos allow it. Each list starts with its answer.

    Limits of the photos, which hold for every model, are not repeated here. `cue` is what it relies on, if anything.
    """

    row: Row
    reliance: list[str]
    flanks: list[str]
    caveats: list[str]
    cue: str
    certain: bool
    knows_flanks: str


def _percent(row: Row, name: str) -> str:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    return f"{value:.0%} [{low:.0%}, {high:.0%}]" if pd.notna(low) else f"{value:.0%}"


def _cue(row: Row) -> str:
    """What `relies_on` names, in words. For `mixed`, the parts."""
    if row["relies_on"] in NO_ANSWER:
        return ""
    if row["relies_on"] == "mixed" and verdicts.too_wide(row, "outline_share"):
        return ANIMAL_AND_BACKGROUND
    return CUES[verdicts.third(row["scene_share"])][verdicts.third(row["outline_share"])]


def _claim(row: Row, certain: bool = True) -> str:
    return NO_ANSWER.get(row["relies_on"]) or f"it {'' if certain else 'probably '}relies on {_cue(row)}"


def _evidence(row: Row) -> list[str]:
    if pd.isna(row["lead_inpainted"]):
        return ["The backgrounds are blank. Use the photos as they were taken."]
    if row["relies_on"] == "nothing":
        most = verdicts.most_above_chance(row)
        return [f"On whole photos, on cut-outs and on backgrounds, its mAP is at most {most:.3f} above chance."]
    if verdicts.too_wide(row, "scene_share"):
        return ["Its mAP above chance is too uncertain to be divided between the animal and the background."]
    sentences = [f"{SCENE_SHARE[row['scene_share_from']]} {_percent(row, 'scene_share')} of its mAP above chance."]
    if row["scene_share_low"] < verdicts.MOST and not verdicts.too_wide(row, "outline_share"):
        sentences.append(
            f"The outline alone gives {_percent(row, 'outline_share')} of its mAP above chance on cut-outs."
        )
    return sentences


def _doubtful_input(row: Row) -> bool:
    """Whether there is a fault that the intervals do not allow for, which makes both verdicts uncertain."""
    bursts = row["encounters_from"] == "appearance" or row["protocol"] == "paper"
    return bursts or row["batch_effect"] > MAX_BATCH_EFFECT


def _why_uncertain(row: Row) -> str:
    """The other verdicts that the intervals allow, if one was reached."""
    if row["relies_on"] in NO_ANSWER:
        return ""
    others = []
    for scene, outline in product(verdicts.thirds(row, "scene_share"), verdicts.thirds(row, "outline_share")):
        cue = ANIMAL_AND_BACKGROUND if scene == 1 else CUES[scene][outline]
        if verdicts.BY_THIRDS[scene][outline] != row["relies_on"] and cue not in others:
            others.append(cue)
    return f"Within the 95% intervals, it could instead rely on {', or on '.join(others)}." if others else ""


def _certainty(row: Row, certain: bool) -> list[str]:
    animals = count(row["n_identities"], "animal")
    if row["n_identities"] < verdicts.MIN_IDENTITIES:
        return [f"A verdict needs at least {verdicts.MIN_IDENTITIES} animals that can be matched."]
    if certain and row["relies_on"] != UNDETERMINED:
        return [f"With {animals}, the 95% intervals allow no other verdict."]
    return [why] if (why := _why_uncertain(row)) else []


def _setting(row: Row) -> str:
    return protocol_name(row["protocol"], row["encounters_from"])


def _flanks(row: Row, others: list[Row]) -> list[str]:
    hedge = "probably " if _doubtful_input(row) else ""
    sentences = [f"{FLANKS[row['flank_aware']].format(hedge).capitalize()}."]
    if row["flank_aware"] == UNDETERMINED and row["n_identities"] >= verdicts.MIN_IDENTITIES:
        if pd.isna(row["flip_cost"]):
            sentences.append("It has too little mAP above chance on the animal alone for a flip to show anything.")
        elif row["flip_cost"] >= LITTLE:
            sentences.append("A flip also turns the outline round, which could explain the loss.")
    if row["flank_aware"] != "yes" and row["mirror_calibrated"] > verdicts.MOST:
        sentences.append(
            f"A photo's mirror image scores {row['mirror_calibrated']:z.2f}, where another animal scores 0 and the "
            "photo itself 1."
        )
    for other in others:
        if other["flank_aware"] not in (row["flank_aware"], UNDETERMINED):
            sentences.append(f"{_setting(other)}, {FLANKS[other['flank_aware']].format('')}.")
    return sentences


def _control_caveats(row: Row) -> list[str]:
    if row["relies_on"] == UNDETERMINED and pd.notna(row.get("swap_gap")) and row["scene_share_from"] != "swap":
        return ["The background swap was too imprecise to give an answer."]
    if row["relies_on"] in NO_ANSWER:
        return []
    sentences = []
    if not verdicts.above_chance(row, "full"):
        sentences.append("On whole photos it is not clearly above chance, so the verdict is only about their parts.")
    if row["relies_on"] in ("coat", "outline") and row["bg_fg_corrected_low"] > 0:
        sentences.append(
            f"It can still use a background shown alone: the corrected BG/FG is {row['bg_fg_corrected']:.2f}."
        )
    if "swap_gap" in row and row["scene_share_from"] != "swap":
        sentences.append("The background swap was too imprecise to confirm the verdict.")
    elif row.get("swap_near_rate", 0) > 0.25 and row["swap_gap_low"] > 0:
        near = f"In the swap, {row['swap_near_rate']:.0%} of the animals' own backgrounds came from the query's burst"
        sentences.append(f"{near}, where the light matches. So the background's share may be too high.")
    if verdicts.above_chance(row, "inpainted") and row.get("map_mosaic_high", 1) < row["map_inpainted"]:
        maps = f"from {row['map_inpainted']:.2f} to {row['map_mosaic']:.2f}"
        sentences.append(
            f"As shuffled tiles, the background's mAP falls {maps}. Its layout or the inpainting may matter."
        )
    return sentences


def _describe(by_protocol: dict[str, Row]) -> VerdictText:
    paper = by_protocol["paper"]
    row = by_protocol.get("cross_encounter", paper)
    others = [other for other in by_protocol.values() if other is not row]
    disagreeing = [other for other in others if other["relies_on"] != row["relies_on"]]
    certain = not (_why_uncertain(row) or _doubtful_input(row) or row["n_identities"] < FEW_IDENTITIES)
    headline = f"{_claim(row, certain).capitalize()}."  # many will read no further
    if row["relies_on"] in NO_ANSWER and paper["relies_on"] not in NO_ANSWER:  # the only finding, so it comes first
        headline = f"{_setting(paper)}, {_claim(paper)}. {_setting(row)}, {headline.lower()}"
        disagreeing = [other for other in disagreeing if other is not paper]
    caveats = _control_caveats(row) + [f"{_setting(other)}, {_claim(other)}." for other in disagreeing]
    knows = row["flank_aware"].replace(UNDETERMINED, "not clear")
    knows = {"yes": "probably", "no": "probably not"}.get(knows, knows) if _doubtful_input(row) else knows
    reliance = [headline, *_evidence(row), *_certainty(row, certain)]
    return VerdictText(row, reliance, _flanks(row, others), caveats, _cue(row), certain, knows)


def describe_verdicts(table: pd.DataFrame) -> list[VerdictText]:
    """Put into words the verdict on each model of `diagnostics.csv`."""
    by_model = (rows.to_dict("records") for _, rows in table.groupby("model", sort=False))
    return [_describe({row["protocol"]: row for row in rows}) for rows in by_model]
