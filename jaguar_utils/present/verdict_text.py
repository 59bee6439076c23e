"""A model's verdict in sentences: what it relies on, how certain that is, and what weakens the claim."""

from dataclasses import dataclass
from itertools import product

import pandas as pd

from jaguar_utils.auditing import verdicts
from jaguar_utils.auditing.caveats import FEW_IDENTITIES, label_notes, protocol_words
from jaguar_utils.auditing.model_checks import MAX_BATCH_EFFECT, batch_warnings
from jaguar_utils.auditing.verdicts import LITTLE, UNDETERMINED, Row
from jaguar_utils.data.photos import Photos
from jaguar_utils.runtime.errors import count

MAX_COPIES = 0.05  # as a share of the queries
NO_ANSWER = {
    "nothing": "it finds nothing that identifies the animals",
    UNDETERMINED: "these photos cannot show what it relies on",
}
# `verdicts.BY_THIRDS` in words.
CUES = (
    ("the coat", "both the coat and the outline", "the outline"),
    ("both the coat and the background", "the coat, outline and background", "both the outline and the background"),
    ("the background",) * 3,
)
ANIMAL_AND_BACKGROUND = "both the animal and the background"
FLANKS = {
    "yes": "it can tell the left flank from the right",
    "no": "it cannot tell the left flank from the right",
    UNDETERMINED: "these photos cannot show whether it can tell the left flank from the right",
}
SCENE_SHARE = {
    "swap": "Another animal's background takes away",
    "leads": "Judged by each part alone, the background gives",
}


@dataclass(frozen=True)
class VerdictText:
    """Three paragraphs, as lists of sentences, about `row`: the one with bursts left out, if the photos allow it."""

    row: Row
    reliance: list[str]
    flanks: list[str]
    caveats: list[str]


def _percent(row: Row, name: str) -> str:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    return f"{value:.0%} [{low:.0%}, {high:.0%}]" if pd.notna(low) else f"{value:.0%}"


def _claim(row: Row) -> str:
    """`relies_on` as a clause. For `mixed`, it names the parts."""
    if row["relies_on"] in NO_ANSWER:
        return NO_ANSWER[row["relies_on"]]
    cues = CUES[verdicts.third(row["scene_share"])][verdicts.third(row["outline_share"])]
    if row["relies_on"] != "mixed":
        return f"it relies on {cues}"
    return f"it uses {ANIMAL_AND_BACKGROUND if verdicts.too_wide(row, 'outline_share') else cues}"


def _evidence(row: Row) -> list[str]:
    if pd.isna(row["lead_inpainted"]):
        return ["Their backgrounds are blank. Use the photos as they were taken."]
    if row["relies_on"] == "nothing":
        most = verdicts.most_above_chance(row)
        return [f"On whole photos, on cut-outs and on backgrounds, its mAP is at most {most:.3f} above chance."]
    if pd.isna(row["scene_share"]):
        return ["Its mAP above chance is too uncertain to be divided between the animal and the background."]
    said = [f"{SCENE_SHARE[row['scene_share_from']]} {_percent(row, 'scene_share')} of its mAP above chance."]
    if row["scene_share_low"] < verdicts.MOST and pd.notna(row["outline_share"]):
        said.append(f"The outline alone gives {_percent(row, 'outline_share')} of its mAP above chance on cut-outs.")
    return said


def _doubtful_input(row: Row) -> str:
    """A fault that the intervals do not allow for, which makes both verdicts uncertain."""
    if row["batch_effect"] > MAX_BATCH_EFFECT:
        return "Its vectors depend on the batch, so the intervals mean little."
    if row["n_copies"] > MAX_COPIES * row["n_queries"]:
        return "Many of the photos are copies, which the intervals do not allow for."
    if row["encounters_from"] == "appearance":
        return "The encounters are a guess, which the intervals do not allow for."
    if row["protocol"] == "paper":
        return "Bursts are included, which the intervals do not allow for."
    return ""


def _why_uncertain(row: Row) -> str:
    """Why a verdict that was reached is not certain. Empty if it is certain, or if there is none."""
    if row["relies_on"] != UNDETERMINED and row["n_identities"] < FEW_IDENTITIES:
        return f"With only {count(row['n_identities'], 'animal')}, treat these figures as rough."
    if row["relies_on"] in NO_ANSWER:
        return ""
    others = dict.fromkeys(
        ANIMAL_AND_BACKGROUND if scene == 1 else CUES[scene][outline]
        for scene, outline in product(*(sorted(verdicts.thirds(row, n)) for n in ("scene_share", "outline_share")))
        if verdicts.BY_THIRDS[scene][outline] != row["relies_on"]
    )
    return f"Within the 95% intervals, it could instead rely on {', or on '.join(others)}." if others else ""


def _certainty(row: Row) -> list[str]:
    animals = count(row["n_identities"], "animal")
    advice = [f"To halve the intervals, use about {4 * row['n_identities']:,} animals. More encounters also help."]
    if row["relies_on"] != UNDETERMINED:
        why, doubt = _why_uncertain(row), _doubtful_input(row)
        said = [doubt] if doubt else [] if why else [f"With {animals}, the 95% intervals allow no other verdict."]
        return [why, *advice, *said] if why else said
    if pd.isna(row["lead_inpainted"]):
        return []
    if row["n_identities"] < verdicts.MIN_IDENTITIES:
        return [f"Only {animals} can be matched, and a verdict needs at least {verdicts.MIN_IDENTITIES}."]
    if "swap_gap" not in row and min(row["lead_inpainted_low"], row["lead_foreground_low"]) > 0:
        both = "It can identify an animal from the cut-out alone, and from the background alone."
        return [both, "To learn which it uses in a whole photo, add --controls.", *advice]
    return advice


def _flanks(row: Row) -> list[str]:
    said, undetermined = [f"{FLANKS[row['flank_aware']].capitalize()}."], row["flank_aware"] == UNDETERMINED
    if not undetermined and _doubtful_input(row):
        said = [f"The figures suggest that {FLANKS[row['flank_aware']]}, but this is not certain."]
    if pd.notna(row["flip_cost"]):
        said.append(f"Flipping the query takes away {_percent(row, 'flip_cost')} of its mAP above chance on cut-outs.")
        if undetermined and row["flip_cost"] - row["outline_share"] < LITTLE <= row["outline_share_high"]:
            said.append("The outline could explain much of that.")
    elif undetermined:
        said.append("On cut-outs that face the same way it is not clearly above chance, so flipping shows nothing.")
    if pd.notna(row["mirror_calibrated"]):
        scale = "on a scale where another animal scores 0 and the photo itself scores 1"
        said.append(f"A photo's mirror image scores {row['mirror_calibrated']:.2f}, {scale}.")
    return said


def _protocol_caveats(row: Row, others: list[Row], photos: Photos) -> list[str]:
    said, words = [], protocol_words(photos)
    for other in others:
        if other["flank_aware"] not in (row["flank_aware"], UNDETERMINED):
            said.append(f"{words[other['protocol']]}, {FLANKS[other['flank_aware']]}.")
    if row["protocol"] == "paper":
        said.append("Bursts could not be left out, so the shares of the background and the outline may be too high.")
        said.append("To leave them out, label at least two encounters of each animal.")
    return said


def _control_caveats(row: Row) -> list[str]:
    if row["relies_on"] == UNDETERMINED and pd.notna(row.get("swap_gap")) and row["scene_share_from"] != "swap":
        return ["The background swap was too imprecise to give an answer."]
    if row["relies_on"] in NO_ANSWER:
        return []
    said = []
    if row["lead_full_low"] <= 0:
        said.append("On whole photos it is not clearly above chance, so the verdict is only about their parts.")
    if row["relies_on"] in ("coat", "outline") and row["bg_fg_corrected_low"] > 0:
        said.append(f"It can still use a background shown alone: the corrected BG/FG is {row['bg_fg_corrected']:.2f}.")
    if "swap_gap" not in row:
        said.append("No background was swapped, so its share is an indirect estimate. To test it, add --controls.")
    elif row["scene_share_from"] != "swap":
        said.append("The background swap was too imprecise to confirm the verdict.")
    elif row["swap_near_rate"] > 0.25 and row["swap_gap_low"] > 0:
        near = f"In the swap, {row['swap_near_rate']:.0%} of the animals' own backgrounds came from the query's burst"
        said.append(f"{near}, where the light matches. So the background's share may be too high.")
    if row["lead_inpainted_low"] > 0 and row.get("map_mosaic_high", 1) < row["map_inpainted"]:
        maps = f"from {row['map_inpainted']:.2f} to {row['map_mosaic']:.2f}"
        said.append(f"As shuffled tiles, the background's mAP falls {maps}. Its layout or the inpainting may matter.")
    return said


def _describe(by_protocol: dict[str, Row], photos: Photos) -> VerdictText:
    paper, words = by_protocol["paper"], protocol_words(photos)
    row = by_protocol.get("cross_encounter", paper)
    others = [other for other in by_protocol.values() if other is not row]
    disagreeing = [other for other in others if other["relies_on"] != row["relies_on"]]
    headline = f"{_claim(row).capitalize()}."
    # Many will read no further than the first sentence.
    if _why_uncertain(row) or (_doubtful_input(row) and row["relies_on"] != UNDETERMINED):
        headline = f"The figures suggest that {_claim(row)}, but this is not certain."
    if row["relies_on"] in NO_ANSWER and paper["relies_on"] not in NO_ANSWER:  # the only finding, so it comes first
        headline = f"{words['paper']}, {_claim(paper)}. {words[row['protocol']]}, {headline.lower()}"
        disagreeing = [other for other in disagreeing if other is not paper]
    caveats = batch_warnings("It", row["batch_effect"]) + label_notes(photos, row["protocol"])
    if row["n_trained_on"] > 0:
        caveats.append(f"It was trained or validated on {int(row['n_trained_on']):,} of these photos.")
    if photos.has_banner:
        caveats.append("The photos seem to have a camera's banner, which counts as background. Crop it, and run again.")
    caveats += _control_caveats(row)
    caveats += [f"{words[other['protocol']]}, {_claim(other)}." for other in disagreeing]
    caveats += _protocol_caveats(row, others, photos)
    return VerdictText(row, [headline, *_evidence(row), *_certainty(row)], _flanks(row), caveats)


def describe_verdicts(table: pd.DataFrame, photos: Photos) -> list[VerdictText]:
    """Put into words the verdict on each model of `diagnostics.csv`."""
    by_model = (rows.to_dict("records") for _, rows in table.groupby("model", sort=False))
    return [_describe({row["protocol"]: row for row in rows}, photos) for rows in by_model]
