import re

import pandas as pd
import pytest
from verdict_rows import AT_CHANCE, COAT, HIGH, LOW, MIDDLE, row

from jaguar_utils.present.verdict_text import describe_verdicts

FAILS_AT_SITES = row(protocol="cross_site", **AT_CHANCE)
MIXED_AT_SITES = row(protocol="cross_site", scene_share=MIDDLE)
CASES = {
    "coat": ([], COAT, "coat"),
    "outline": ([], COAT | {"pattern_share": LOW}, "outline"),
    "pattern and outline": ([], COAT | {"pattern_share": MIDDLE}, "mixed"),
    "large patches": (
        [],
        COAT | {"pattern_share": LOW, "outline_share": LOW, "flip_loss": HIGH, "flip_cost": LOW},
        "coat",
    ),
    "animal and scene": ([], {"scene_share": MIDDLE}, "both"),
    "mixed at a new site": ([MIXED_AT_SITES], COAT, "both"),
    "scene": ([], {"scene_share": HIGH}, "scene"),
    "a camera's light": ([FAILS_AT_SITES], COAT, "place"),
    "at chance": ([], AT_CHANCE, "nothing"),
    "few animals": ([], {"n_identities": 3}, "undetermined"),
    "no dates": ([], COAT | {"needs_dates": True, "bg_fg": 0.2, "bg_fg_by_visit": 1.4}, "undetermined"),
    "blank": ([], {"lead_inpainted": ()}, "undetermined"),
    "old export": ([], {"map_blurred": ()}, "undetermined"),
}


def described(*stricter, **figures):
    judged = row(*stricter, **figures)
    table = pd.DataFrame([judged, *stricter, row(protocol="paper")]).drop_duplicates("protocol")
    (verdict,) = describe_verdicts(table)
    return verdict


@pytest.mark.parametrize(("stricter", "figures", "cue"), CASES.values(), ids=CASES)
def test_each_verdict_has_its_cue_and_whole_sentences(stricter, figures, cue):
    verdict = described(*stricter, **figures)
    assert verdict.cue == cue
    for part in ("reliance", "flanks", "evidence"):
        assert not re.search(r"nan|not measured| [.,]|[^.]$", verdict.says(part))


def test_no_two_verdicts_are_said_alike():
    said = {described(*stricter, **figures).says("reliance") for stricter, figures, _ in CASES.values()}
    assert len(said) == len(CASES)


def test_the_figure_and_its_interval_come_before_the_word():
    verdict = described(**COAT)
    assert re.search(r"10% \[0%, 25%\].*80% \[65%, 95%\].* the coat\.$", verdict.says("reliance"))
    assert re.search(r"80% \[65%, 95%\].* can tell", verdict.says("flanks"))


def test_both_readings_of_undated_photos_are_given():
    assert re.search("0.20 .* 1.40", described(**CASES["no dates"][1]).says("evidence"))


@pytest.mark.parametrize("weakness", [{"encounters_from": "appearance"}, {"protocol": "paper"}, {"n_identities": 8}])
def test_less_information_never_gives_a_certain_verdict(weakness):
    for figures, hedged in ((COAT, False), (COAT | weakness, True)):
        verdict = described(**figures)
        said = verdict.says("reliance"), verdict.says("flanks"), verdict.knows_flanks
        assert ["probably" in text for text in said] == [hedged] * 3


def test_a_flip_cost_that_is_clipped_to_nothing_is_not_given_as_an_exact_zero():
    assert "0%" not in described(**COAT | {"flip_cost": (0, 0, 0)}).says("flanks")
