import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from verdict_rows import AT_CHANCE, COAT, HIGH, LOW, MIDDLE, NONE, row

from helpers import edit, photos_of, write_photos
from jaguar_utils import lab
from jaguar_utils.auditing.verdicts import VERDICTS, readings_differ, why_undetermined
from jaguar_utils.models.callables import callable_model
from jaguar_utils.present.verdict_text import describe_verdicts

UNSURE = (0.1, -0.1, 0.3)


@pytest.mark.parametrize(
    ("figures", "verdict"),
    [
        (COAT, "coat"),
        (COAT | {"scene_share": (0.32, 0.17, 0.47)}, "coat"),
        (COAT | {"scene_share": (0.2, 0, 0.55)}, "undetermined"),
        (COAT | {"pattern_share": MIDDLE}, "mixed"),
        (COAT | {"outline_share": HIGH}, "mixed"),
        (COAT | {"pattern_share": LOW}, "outline"),
        (COAT | {"pattern_share": LOW, "blur_agreement": 0.4}, "mixed"),
        (COAT | {"pattern_share": LOW, "outline_share": LOW}, "outline"),
        (COAT | {"pattern_share": LOW, "outline_share": LOW, "flip_cost": LOW, "flip_loss": HIGH}, "coat"),
        (COAT | {"pattern_share": (0.5, 0.1, 0.9)}, "undetermined"),
        (COAT | {"n_identities": 4}, "undetermined"),
        ({"scene_share": MIDDLE}, "mixed"),
        ({"scene_share": HIGH}, "scene"),
        ({"pattern_share": HIGH}, "undetermined"),
        ({"pattern_share": HIGH, "lead_full": NONE, "lead_inpainted": NONE}, "coat"),
        (AT_CHANCE, "nothing"),
        (AT_CHANCE | {"lead_foreground": UNSURE}, "undetermined"),
    ],
)
def test_the_rules_of_reliance(figures, verdict):
    assert row(**figures)["relies_on"] == verdict


@pytest.mark.parametrize(
    ("figures", "verdict"),
    [
        ({"flip_cost": HIGH}, "yes"),
        ({"flip_cost": HIGH, "n_identities": 4}, "undetermined"),
        ({"flip_cost": (0.24, 0.01, 0.47)}, "undetermined"),
        ({"flip_cost": (0.1, 0, 0.2)}, "no"),
        ({"flip_cost": (0.1, 0, 0.4)}, "undetermined"),
        ({"flip_cost": (0.1, 0, 0.4), "flip_loss": LOW}, "no"),
        ({"flip_cost": LOW, "flip_loss": HIGH}, "no"),
        ({"flip_cost": LOW, "flip_loss": HIGH, "outline_share": LOW}, "undetermined"),
        ({"mirror_calibrated": (1, 1, 1), "n_identities": 2}, "no"),
        (AT_CHANCE, "no"),
    ],
)
def test_the_rules_of_laterality(figures, verdict):
    assert row(**figures)["flank_aware"] == verdict


@pytest.mark.parametrize(
    ("at_a_new_site", "verdicts"),
    [
        (COAT, ["coat", "yes"]),
        (AT_CHANCE, ["scene", "no"]),
        (AT_CHANCE | {"lead_foreground": UNSURE}, ["undetermined", "undetermined"]),
        (AT_CHANCE | {"n_identities": 2}, ["coat", "yes"]),
        (COAT | {"scene_share": MIDDLE}, ["mixed", "yes"]),
        (COAT | {"scene_share": (0.85, 0.49, 1)}, ["undetermined", "yes"]),
        (AT_CHANCE | {"n_same_flank": 9}, ["coat", "yes"]),
        (AT_CHANCE | {"n_same_flank": 10}, ["scene", "no"]),
    ],
)
def test_the_strictest_protocol_that_has_enough_animals_decides(at_a_new_site, verdicts):
    judged = row(row(protocol="cross_site", **at_a_new_site), **COAT)
    assert [judged[name] for name in VERDICTS] == verdicts


@pytest.mark.parametrize(
    ("strict", "reason"),
    [
        (AT_CHANCE | {"protocol": "cross_site", "n_same_flank": 0}, "needs_same_flank"),
        ({"protocol": "cross_site", "scene_share": (0.85, 0.49, 1)}, "needs_animals"),
        ({"scene_share": MIDDLE, "needs_dates": True}, "needs_dates"),
    ],
)
def test_a_verdict_that_a_stricter_protocol_withdraws_has_that_protocol_s_reason(strict, reason):
    stricter = row(**strict)
    judged = row(stricter, protocol="paper", **COAT | {"flip_cost": NONE})
    assert (judged["relies_on"], why_undetermined(judged, [stricter], "relies_on").kind) == ("undetermined", reason)


def test_a_scene_that_shows_only_under_the_second_reading_withholds_the_verdict():
    blind_to_scenes = row(pattern_share=HIGH, lead_full=NONE, lead_inpainted=NONE)
    assert [readings_differ(blind_to_scenes, row(scene_share=share)) for share in (LOW, HIGH)] == [False, True]


SHARES = ("scene_share", "pattern_share", "outline_share", "flip_cost")


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4), st.floats(0, 0.5))
def test_a_verdict_is_undetermined_only_for_lack_of_animals_and_as_many_as_it_asks_for_decide_it(values, reach):
    def judged(animals):
        margin = reach * np.sqrt(20 / animals)
        shares = {name: (value, value - margin, value + margin) for name, value in zip(SHARES, values, strict=True)}
        return row(n_identities=animals, **shares)

    for name in VERDICTS:
        if judged(20)[name] == "undetermined":
            needed = why_undetermined(judged(20), [], name).values["needed"]
            assert judged(needed + 1)[name] != "undetermined"


@pytest.mark.slow
def test_the_simulator_s_planted_models_get_their_verdicts():
    planted = lab.planted_models()
    del planted["coat and scene reader"]
    photos = lab.open_photos(lab.load_study("demo", seed=3, inpainter="telea", resamples=1000))
    table = lab.diagnose(list(planted.values()), photos).table.query("protocol == 'paper'")
    assert table.set_index("model")[list(VERDICTS)].T.to_dict("list") == {
        "coat reader": ["coat", "yes"],
        "scene reader": ["scene", "no"],
        "outline reader": ["outline", "no"],
        "flip-blind reader": ["coat", "no"],
        "noise": ["nothing", "no"],
    }


def seen(frames):
    shown = frames[:, 1::3, 1::3].astype(float)
    return np.where(shown > 15, shown - 133, 0)


def coat(frames):
    return seen(frames)[:, 9:23, 9:23].reshape(len(frames), -1)


def scene(frames):
    return seen(frames)[:, :5].reshape(len(frames), -1)


def coat_or_else_scene(frames):
    """Can read the scene, and does so only when there is no coat to read."""
    has_coat = np.abs(np.diff(seen(frames)[:, 12:20, 12:20], axis=2)).mean(axis=(1, 2, 3))[:, None] > 25
    return np.hstack([coat(frames) * has_coat, scene(frames) * ~has_coat])


@pytest.mark.slow
def test_holding_identity_is_told_from_being_relied_on(quick_audit, tmp_path):
    manifest = write_photos(tmp_path / "home", animals=6, encounters=6, burst=1, scene="animal")
    edit(manifest, lambda table: table.drop(columns="site"))
    table = quick_audit(manifest, {"scene": scene, "either": coat_or_else_scene}, controls=True)
    table = table.query("protocol == 'cross_encounter'")
    assert table["map_inpainted"].min() > 0.7
    assert table["relies_on"].tolist() == ["scene", "coat"]
    assert table["scene_share"].tolist() == pytest.approx([1, 0], abs=0.1)
    assert table[["scene_follow_rate", "animal_follow_rate"]].to_numpy() == pytest.approx(np.eye(2), abs=0.2)
    assert table["swap_gap"].iloc[0] > 0.7 and table["swap_gap"].iloc[1] == 0
    assert table["cmc_1_pasted_back"].tolist() == table["cmc_1_full"].tolist()


@pytest.mark.parametrize("sided", [True, False])
@pytest.mark.slow
def test_noticing_which_way_an_animal_faces_is_not_knowing_its_flanks(quick_audit, tmp_path, sided):
    """Each animal is seen from one side, which a white patch at one end gives away."""
    manifest = write_photos(tmp_path / "one-sided", animals=12, encounters=4)
    labels = pd.read_csv(manifest).query("side == 'left'")
    labels["side"] = np.where(labels["identity"].str[3:].astype(int) % 2, "left", "right")
    for name, side in zip(labels["path"], labels["side"], strict=True):
        photo = np.array(Image.open(manifest.parent / name))
        photo[16:48, np.s_[24:30] if side == "left" else np.s_[66:72]] = 255
        Image.fromarray(photo).save(manifest.parent / name)
    labels.drop(columns=["site"] if sided else ["site", "side"]).to_csv(manifest, index=False)

    def middle(frames):
        return seen(frames)[:, 9:23, 11:21].reshape(len(frames), -1)

    def facing(frames):
        way = np.sign(frames[:, 26:70, 26].mean(axis=(1, 2)) - frames[:, 26:70, -27].mean(axis=(1, 2)))
        blind = middle(frames) + middle(frames[:, :, ::-1])
        return np.column_stack([blind / np.linalg.norm(blind, axis=1, keepdims=True).clip(1), 2 * way])

    table = quick_audit(manifest, {"facing": facing, "coat": middle}).query("protocol == 'cross_encounter'")
    assert table["mirror_query_ratio"].max() < 0.5
    assert table["flank_aware"].tolist() == ["no", "yes"]


@pytest.mark.slow
def test_a_reader_of_the_coat_is_untested_at_a_camera_that_sees_only_the_other_flank(quick_audit, tmp_path):
    manifest = write_photos(tmp_path / "sided", animals=12, encounters=4, burst=1)
    edit(manifest, lambda table: table.assign(site=table["identity"] + table["side"]))
    table = quick_audit(manifest, {"coat": coat})
    assert table["n_same_flank"].tolist() == [12, 12, 0]
    (verdict,) = describe_verdicts(table)
    assert (verdict.cue, verdict.row["flank_aware"], verdict.at_new_site) == ("coat", "yes", "untested")


@pytest.mark.slow
def test_a_model_that_only_finds_bursts_cannot_match_and_gets_no_suspects(tmp_path):
    manifest = write_photos(tmp_path / "bursts", animals=12, encounters=2)
    photos = photos_of(manifest, frame_size=96, resamples=200, inpainter="telea")
    diagnosis = lab.diagnose([callable_model("mine", scene, 96)], photos)
    assert diagnosis.table["relies_on"].tolist() == ["scene", "nothing"]
    assert diagnosis.suspects.empty
    said = lab.verdict_notes(diagnosis.table)[0]
    assert "cannot match these animals across encounters" in said
    assert "the background alone finds the right animal 100% of the time" in said
