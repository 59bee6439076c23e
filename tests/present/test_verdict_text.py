import numpy as np
import pandas as pd
import pytest

from jaguar_utils import lab
from jaguar_utils.auditing import diagnostics
from jaguar_utils.auditing.verdicts import flank_aware, relies_on
from jaguar_utils.present.verdict_text import describe_verdicts

LOW, MIDDLE, HIGH, NONE = (0.1, 0, 0.2), (0.5, 0.4, 0.6), (0.8, 0.7, 0.9), (0, -0.02, 0.02)
SWAPPED = {"swap_gap": LOW, "scene_share_from": "swap", "swap_near_rate": 0}
COAT, SCENE = {"scene_share": LOW, "outline_share": LOW}, {"scene_share": HIGH}


def row(**given):
    """A row of `diagnostics.csv`. A tuple is a value with its interval."""
    found = dict.fromkeys(diagnostics.COLUMNS, np.nan)
    usual = {"model": "mine", "protocol": "cross_encounter", "n_identities": 20, "scene_share_from": "leads"}
    above_chance = {"lead_full": MIDDLE, "lead_foreground": LOW, "lead_inpainted": LOW}
    for name, value in (usual | above_chance | given).items():
        found |= lab.Estimate(*value).columns(name) if isinstance(value, tuple) else {name: value}
    found |= {f"above_chance_{name}": found[f"lead_{name}_low"] > 0 for name in ("full", "foreground", "inpainted")}
    return found | {"relies_on": relies_on(found), "flank_aware": flank_aware(found)}


def described(*rows, encounters_from="given"):
    table = pd.DataFrame([*rows, rows[0] | {"protocol": "paper"}]).drop_duplicates("protocol")
    (found,) = describe_verdicts(table.assign(encounters_from=encounters_from))
    assert "nan" not in " ".join([*found.reliance, *found.flanks, *found.caveats])
    return found


@pytest.mark.parametrize(
    ("scene", "outline", "headline"),
    [
        (LOW, LOW, "It relies on the coat."),
        (LOW, HIGH, "It relies on the outline."),
        (HIGH, LOW, "It relies on the background."),
        (LOW, MIDDLE, "It relies on both the coat and the outline."),
        (MIDDLE, LOW, "It relies on both the coat and the background."),
        (MIDDLE, MIDDLE, "It relies on the coat, outline and background."),
        (MIDDLE, HIGH, "It relies on both the outline and the background."),
        (MIDDLE, (0.1, 0, 0.9), "It relies on both the animal and the background."),
        (MIDDLE, (), "It relies on both the animal and the background."),
    ],
)
def test_the_headline_names_what_the_model_uses(scene, outline, headline):
    said = described(row(scene_share=scene, outline_share=outline)).reliance
    assert (said[0], said[-1]) == (headline, "With 20 animals, the 95% intervals allow no other verdict.")


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"n_identities": 8}, "of its mAP above chance on cut-outs."),  # the limits say that they are few
        ({"outline_share": (0.1, 0, 0.4)}, "it could instead rely on both the coat and the outline."),
        ({"scene_share": (0.1, 0, 0.4)}, "it could instead rely on both the animal and the background."),
    ],
)
def test_an_uncertain_verdict_says_so_in_its_first_sentence_and_then_why(given, reason):
    headline, *rest = described(row(**COAT | given)).reliance
    assert headline == "It probably relies on the coat."
    assert reason in rest[-1]


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        (COAT | {"n_identities": 4}, "A verdict needs at least 5 animals"),
        ({"lead_inpainted": ()}, "not clear what it relies on. The backgrounds are blank."),
        (dict.fromkeys(("lead_full", "lead_foreground", "lead_inpainted"), NONE), "at most 0.020 above chance"),
        ({"swap_gap": LOW}, "The background swap was too imprecise to give an answer."),
        (COAT | {"swap_gap": LOW}, "too imprecise to confirm the verdict"),
        (COAT | {"lead_full": NONE}, "On whole photos it is not clearly above chance"),
        (COAT | {"bg_fg_corrected": MIDDLE}, "the corrected BG/FG is 0.50"),
        (SCENE | SWAPPED, "Another animal's background takes away 80% [70%, 90%] of its mAP above chance."),
        (SCENE | SWAPPED | {"swap_gap": HIGH, "swap_near_rate": 0.5}, "50% of the animals' own backgrounds"),
        (SCENE | {"lead_inpainted": HIGH, "map_inpainted": 0.9, "map_mosaic": LOW}, "falls from 0.90 to 0.10"),
        (COAT | {"flip_cost": HIGH}, "It can tell the left flank from the right."),
        (COAT | {"flip_cost": LOW, "mirror_calibrated": HIGH}, "It cannot tell the left flank from the right."),
        ({"flip_cost": HIGH, "outline_share": HIGH}, "turns the outline round, which could explain the loss."),
    ],
)
def test_the_evidence_and_what_weakens_it_are_given(given, sentence):
    found = described(row(**given))
    assert sentence in " ".join([*found.reliance, *found.flanks, *found.caveats])


def test_a_protocol_that_disagrees_is_named_in_words_and_only_once():
    paper, sites = row(protocol="paper", **SCENE), row(protocol="cross_site", flip_cost=HIGH, **COAT | SWAPPED)
    found = described(row(**COAT | SWAPPED), paper | {"swap_gap": 0}, sites)
    assert found.caveats == ["With all photos, bursts included, it relies on the background."]
    assert found.flanks[-1] == "Across sites, it can tell the left flank from the right."
    assert "bursts left out" not in str(described(row(), paper, encounters_from="appearance"))


@pytest.mark.parametrize(
    ("given", "encounters_from"),
    [
        ({}, "appearance"),
        ({"protocol": "paper"}, ""),
        ({"n_copies": 10, "n_queries": 100}, "given"),
        ({"batch_effect": 0.5}, "given"),
    ],
)
def test_less_information_never_gives_a_certain_verdict(given, encounters_from):
    found = described(row(**COAT | SWAPPED | given, flip_cost=HIGH), encounters_from=encounters_from)
    assert all("probably" in said for said in (found.reliance[0], found.flanks[0], found.knows_flanks))
    assert "allow no other verdict" not in " ".join(found.reliance)
