"""Whether the report says to use a model, and what to do next, on planted cameras that several animals share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from camera_traps import both, coat, scene, write_traps

from jaguar_utils import lab
from jaguar_utils.auditing.audit import run_audit
from jaguar_utils.present.advice import advise
from jaguar_utils.present.answers import Answers
from jaguar_utils.present.commands import Commands

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("trust")]


def noise(frames):
    return [np.random.default_rng(int(frame.sum())).normal(size=8) for frame in frames]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Each pair of animals shares two cameras, and each animal is seen at both."""
    folder = tmp_path_factory.mktemp("traps")
    study = write_traps(folder / "photos", lambda animal, visit: animal // 2 * 2 + visit % 2, burst=1, animals=12)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAGUAR_CACHE", str(folder / "store"))
        return run_audit(lab.load_study(study), False, {"coat": coat, "scene": scene, "both": both, "noise": noise})


def changed(audit, models, protocols=("paper", "cross_encounter", "cross_site"), sources=None, **columns):
    table = audit.table[audit.table["model"].isin(models) & audit.table["protocol"].isin(protocols)]
    return replace(audit, table=table.assign(**columns), sources=sources or dict.fromkeys(models, ""))


def steps(audit):
    return {step.kind: step for step in advise(Answers(audit), Commands(audit, Path("out"), Path("out")))}


def test_a_scene_reader_takes_newcomers_for_residents_and_a_coat_reader_does_not(audited):
    rows = audited.table.query("protocol == 'cross_encounter'").set_index("model")
    assert rows["chance_same_site"].tolist() == pytest.approx([2 / 44] * 4)
    assert rows.loc["scene", "newcomer_same_site"] >= 0.8
    assert rows.loc["coat", "newcomer_same_site"] < 0.15
    assert rows.loc["coat", ["newcomer_auroc", "baks", "baus"]].min() > 0.9 > rows.loc["scene", "newcomer_auroc"]
    assert rows.loc["noise", "newcomer_auroc"] == pytest.approx(0.5, abs=0.1)


def test_each_planted_model_gets_its_answer_and_one_next_step(audited):
    verdicts = {verdict.row["model"]: verdict for verdict in Answers(audited).verdicts}
    assert {name: (one.fitness, one.variant, one.at_new_site) for name, one in verdicts.items()} == {
        "coat": ("use", "full", "yes"),
        "scene": ("scenery", "full", "no"),
        "both": ("use", "foreground", "yes"),
        "noise": ("no", "full", "no"),
    }
    first = {kind: step.first_for for kind, step in steps(audited).items() if step.first_for}
    assert first == {"new_animals": ["coat"], "other_model": ["scene", "noise"], "cut_outs": ["both"]}
    assert steps(audited)["other_model"].title == "Use coat instead"
    assert [one.plain_answers["Would it notice a new animal?"][:3] for one in verdicts.values()] == [
        "Yes",
        "No.",
        "Yes",
        "No.",
    ]


def test_a_model_is_never_cleared_for_what_the_photos_did_not_test(audited):
    no_sites = changed(audited, ["coat"], ["paper", "cross_encounter"])
    assert Answers(no_sites).verdicts[0].headline == "Use it. It is untested at a new camera."
    assert steps(no_sites)["sites"].first_for == ["coat"]
    for kind, audit in {
        "encounters": changed(audited, ["coat"], ["paper"]),
        "animals": changed(audited, ["coat"], n_identities=4),
        "dates": changed(audited, ["coat"], needs_dates=True),
    }.items():
        assert (Answers(audit).verdicts[0].fitness, steps(audit)[kind].first_for) == ("untested", ["coat"])


def test_a_model_that_a_new_site_does_not_test_stands_beside_one_that_it_does(audited):
    audit = changed(audited, ["coat", "both"], n_same_flank=0, flank_aware="yes")
    audit.table.loc[audit.table.eval("model == 'coat' and protocol == 'cross_site'"), "above_chance_foreground"] = False
    untested, tested, _ = Answers(audit).top_matches["New site"]
    assert (untested, tested[-1]) == ("untested", "%")


def test_the_easiest_open_question_sets_the_number_of_animals_to_ask_for(audited):
    audit = changed(audited, ["coat"], n_identities=4, relies_on="undetermined", flank_aware="undetermined")
    audit.table[["animals_needed", "flip_cost", "flip_cost_low", "scene_share", "scene_share_high"]] = 30, 1, 0, 0.3, 1
    assert steps(audit)["animals"].facts["needed"] == 30


def test_a_large_scene_share_is_not_cleared_because_the_animals_are_too_few_for_a_word(audited):
    doubtful = changed(audited, ["scene"], relies_on="undetermined", scene_share=0.63, scene_share_low=0.44)
    assert Answers(doubtful).verdicts[0].fitness == "scenery"


def test_a_model_that_works_only_on_cut_outs_is_recommended_only_on_them(audited):
    assert steps(changed(audited, ["both", "noise"]))["other_model"].title == "Use both instead, on cut-outs"


def test_with_every_model_at_chance_the_next_step_is_a_matcher_and_then_the_eye(audited):
    assert steps(changed(audited, ["noise"]))["matcher"].first_for == ["noise"]
    with_matcher = replace(changed(audited, ["noise"]), models=lab.load_models(lab.load_study(models="sift")))
    assert steps(with_matcher)["by_eye"].first_for == ["noise"]


@pytest.mark.parametrize(
    ("source", "advised"), [("resnet18", False), ("", False), ("m.py:f", False), ("best.pth:resnet18", True)]
)
def test_only_someone_with_weights_of_their_own_is_told_to_turn_flips_off(audited, source, advised):
    assert ("flips" in steps(changed(audited, ["coat"], sources={"coat": source}, flank_aware="no"))) == advised


def test_dated_photos_get_their_matches_by_time(audited):
    gaps = audited.time_gaps.query("variant == 'full'").pivot(index="gap", columns="model", values="top_match")
    assert gaps.index.tolist() == ["1 to 3 months", "1 to 4 weeks"]
    assert gaps["coat"].min() > 0.9
    assert gaps.loc["1 to 4 weeks", "scene"] == 0  # visits 20 days apart are to different cameras


def test_a_weak_model_s_card_says_if_it_does_clearly_better_on_cut_outs(audited):
    weak = changed(audited, ["coat"], cmc_1_full=0.17, cmc_1=0.41, cmc_1_low=0.3)
    assert "On cut-outs it is 41%." in Answers(weak).verdicts[0].plain_answers["Recognises them on another day?"]
