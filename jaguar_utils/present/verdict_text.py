"""A model's verdict in sentences: what it relies on, how sure that is, and which control weakens the claim."""

from dataclasses import dataclass
from itertools import product

import pandas as pd

from jaguar_utils.auditing import caveats, verdicts
from jaguar_utils.auditing.verdicts import UNDETERMINED, Row
from jaguar_utils.data.photos import Photos
from jaguar_utils.runtime.errors import count

RELIES = {
    "coat": "It relies on the coat.",
    "scene": "It relies on the scene.",
    "outline": "It relies on the outline.",
    "mixed": "It relies on more than one thing.",
    "nothing": "It finds nothing to rely on.",
    UNDETERMINED: "These photos cannot tell what it relies on.",
}
FLANKS = {
    "yes": "It knows left flank from right.",
    "no": "It does not know left flank from right.",
    UNDETERMINED: "These photos cannot tell whether it knows left flank from right.",
}
NO_ANSWER = ("nothing", UNDETERMINED)
SCENE_SHARE = {"swap": "A stranger's scene takes away", "leads": "Going by what each part holds, the scene gives"}
ELSEWHERE = {"paper": "With bursts left in (paper)", "cross_site": "Across sites (cross_site)"}


@dataclass(frozen=True)
class VerdictText:
    """`row` is the one that the verdict is read from: across encounters if the photos allow it."""

    row: Row
    reliance: list[str]
    flanks: list[str]
    doubts: list[str]


def _percent(row: Row, name: str) -> str:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    return f"{value:.0%}" + f" [{low:.0%}, {high:.0%}]" * pd.notna(low)


def _other_verdicts(row: Row) -> list[str]:
    reached = [verdicts.thirds(row, name) for name in ("scene_share", "outline_share")]
    allowed = {verdicts.BY_THIRDS[scene][outline] for scene, outline in product(*reached)}
    return [f"“{word}”" for word in sorted(allowed - {row["relies_on"]})]


def _evidence(row: Row) -> list[str]:
    if pd.isna(row["lead_inpainted"]):
        return ["Their backgrounds are blank. The photos as they were taken would help."]
    if row["relies_on"] == "nothing":
        most = max(row[f"{lead}_high"] for lead in verdicts.LEADS)
        return [f"On whole photos, cut-outs and scenes, it leads shuffled labels by {most:.3f} of mAP at the most."]
    if pd.isna(row["scene_share"]):
        return ["Its lead over shuffled labels is too uncertain to be divided between the animal and the scene."]
    said = [f"{SCENE_SHARE[row['scene_share_from']]} {_percent(row, 'scene_share')} of its lead over shuffled labels."]
    if row["scene_share_low"] < verdicts.LITTLE and pd.notna(row["outline_share"]):
        said.append(
            f"With the scene cut away, silhouettes alone give {_percent(row, 'outline_share')} of what is left."
        )
    return said


def _uncertain(row: Row) -> str:
    """Why a verdict that was reached is not sure; empty if it is."""
    if row["relies_on"] == UNDETERMINED:
        return ""
    if row["n_identities"] < caveats.FEW_IDENTITIES:
        return "With so few animals, treat these figures as rough."
    others = _other_verdicts(row) if row["relies_on"] != "nothing" else []
    return f"The intervals also allow {' or '.join(others)}." if others else ""


def _sureness(row: Row) -> list[str]:
    animals = count(row["n_identities"], "identity", "identities")
    more = f"It rests on {animals}. Four times as many would about halve the intervals, and more encounters would help."
    if row["relies_on"] == UNDETERMINED:
        unswapped = "swap_gap" not in row and min(row["lead_inpainted_low"], row["lead_foreground_low"]) > 0
        swap = "Both the animal and the scene hold identity for it. To learn which it leans on, add --controls."
        return [swap] * unswapped + [more] * pd.notna(row["lead_inpainted"])
    return [why, more] if (why := _uncertain(row)) else [f"Over {animals}, the 95% intervals allow no other verdict."]


def _flanks(row: Row) -> list[str]:
    said = [FLANKS[row["flank_aware"]]]
    if pd.notna(row["flip_cost"]):
        said.append(f"Flipping a query costs {_percent(row, 'flip_cost')} of its lead on the animal.")
        if row["flank_aware"] == UNDETERMINED and row["flip_cost"] - row["outline_share"] < verdicts.LITTLE:
            said += ["The outline could account for much of that."] * (row["outline_share_high"] >= verdicts.LITTLE)
    elif row["flank_aware"] == UNDETERMINED:
        said.append("Among cut-outs that face one way, it has no clear lead for a flip to take away.")
    if pd.notna(row["mirror_calibrated"]):
        scale = "where 0 is a stranger and 1 the photo itself"
        said.append(f"It scores a photo's mirror image {row['mirror_calibrated']:.2f}, {scale}.")
    return said


def _on_bursts(row: Row, others: list[Row], photos: Photos) -> list[str]:
    said = [
        f"{ELSEWHERE[other['protocol']]}, the verdict is “{other['relies_on']}”."
        for other in others
        if other["relies_on"] != row["relies_on"]
    ]
    said += [
        f"{ELSEWHERE[other['protocol']]}, the answer on flanks is “{other['flank_aware']}”."
        for other in others
        if other["flank_aware"] not in (row["flank_aware"], UNDETERMINED)
    ]
    if row["protocol"] == "paper":
        said.append("Bursts are not ruled out, and they flatter the scene and the outline.")
        said.append("Two labelled encounters of each animal would help.")
    elif photos.inferred_encounters:
        said.append(
            "The encounters are inferred, so some bursts may remain. A manifest's `encounter` column would settle them."
        )
    return said


def _on_controls(row: Row) -> list[str]:
    if row["relies_on"] in NO_ANSWER:
        imprecise = (
            row["relies_on"] == UNDETERMINED and pd.notna(row.get("swap_gap")) and row["scene_share_from"] != "swap"
        )
        return ["The background swap was too imprecise to settle it."] * imprecise
    said = []
    if row["lead_full_low"] <= 0:
        said.append("On whole photos it is not clearly above shuffled labels, so the verdict is about their parts.")
    if row["relies_on"] in ("coat", "outline") and row["bg_fg_corrected_low"] > 0:
        said.append(f"The scene does hold identity for it: the corrected BG/FG is {row['bg_fg_corrected']:.2f}.")
    if "swap_gap" not in row:
        said.append("No scene was swapped, so the scene's share is inferred. --controls puts it to that test.")
    elif row["scene_share_from"] != "swap":
        said.append("The background swap was too imprecise to confirm it.")
    elif row["swap_near_rate"] > 0.25 and row["swap_gap_low"] > 0:
        near = f"{row['swap_near_rate']:.0%} of the swap's own scenes are from the query's own burst"
        said.append(f"{near}, whose light suits it. That may overstate the scene's share.")
    if row["lead_inpainted_low"] > 0 and row.get("map_mosaic_high", 1) < row["map_inpainted"]:
        maps = f"{row['map_mosaic']:.2f}, against {row['map_inpainted']:.2f} inpainted"
        said.append(f"A mosaic of the scene scores only {maps}. The gap is the scene's layout, or a trace of the fill.")
    return said


def describe_verdicts(table: pd.DataFrame, photos: Photos) -> list[VerdictText]:
    """One for each model of `diagnostics.csv`."""
    found = []
    for _, rows in table.groupby("model", sort=False):
        by_protocol = {row["protocol"]: row for row in rows.to_dict("records")}
        row = by_protocol.pop("cross_encounter", None) or by_protocol.pop("paper")
        reliance = [RELIES[row["relies_on"]], *_evidence(row), *_sureness(row)]
        if _uncertain(row):  # many will read no further than the first sentence
            reliance[0] = f"Leaning, not sure: {reliance[0].lower()}"
        loose = by_protocol.get("paper", row)["relies_on"]
        if row["relies_on"] in NO_ANSWER and loose not in NO_ANSWER:  # what it does within bursts is then the news
            reliance[0] = f"With bursts left in, {RELIES[loose].lower()} Without them, {reliance[0].lower()}"
            by_protocol["paper"]["relies_on"] = row["relies_on"]  # so that it is not said again
        doubts = [*_on_controls(row), *_on_bursts(row, list(by_protocol.values()), photos)]
        if photos.has_banner:
            doubts.insert(
                0, "The photos seem to have a camera's banner, which counts as scene. Crop it, and ask again."
            )
        if row["n_trained_on"] > 0:
            doubts.insert(0, f"It was trained or validated on {int(row['n_trained_on']):,} of these photos.")
        found.append(VerdictText(row, reliance, _flanks(row), doubts))
    return found
