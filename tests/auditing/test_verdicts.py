import runpy

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import ROOT, edit, write_photos
from jaguar_utils import lab
from jaguar_utils.auditing import diagnostics
from jaguar_utils.auditing.verdicts import flank_aware, relies_on
from jaguar_utils.present.verdict_text import describe_verdicts


def row(identities=20, **estimates):
    found = dict.fromkeys(diagnostics.COLUMNS, np.nan) | {"n_identities": identities}
    leads = dict.fromkeys(("lead_full", "lead_foreground", "lead_inpainted"), (0, -0.02, 0.02))
    for name, numbers in (leads | estimates).items():
        found |= lab.Estimate(*numbers).columns(name)
    return found


LOW, MIDDLE, HIGH, SMALL_ANIMAL = (0.1, 0, 0.4), (0.5, 0.2, 0.6), (0.8, 0.6, 1), (0.1, 0, 0.7)


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        (row(scene_share=LOW, outline_share=LOW), "coat"),
        (row(scene_share=LOW, outline_share=HIGH), "outline"),
        (row(scene_share=LOW, outline_share=MIDDLE), "mixed"),
        (row(scene_share=LOW, outline_share=SMALL_ANIMAL), "undetermined"),
        (row(scene_share=LOW), "undetermined"),
        (row(scene_share=MIDDLE), "mixed"),
        (row(scene_share=HIGH), "scene"),
        (row(scene_share=SMALL_ANIMAL, outline_share=LOW), "undetermined"),
        (row(4, scene_share=HIGH), "undetermined"),
        (row(), "nothing"),
        (row(lead_foreground=(0.02, -0.02, 0.06)), "undetermined"),
    ],
)
def test_the_rules_of_reliance(given, verdict):
    assert relies_on(given) == verdict


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        (row(flip_cost=HIGH, outline_share=LOW), "yes"),
        (row(flip_cost=HIGH, outline_share=MIDDLE), "undetermined"),
        (row(4, flip_cost=HIGH, outline_share=LOW), "undetermined"),
        (row(flip_cost=(0.1, 0, 0.3), mirror_calibrated=HIGH), "no"),
        (row(flip_cost=(0.1, 0, 0.3), mirror_calibrated=LOW), "undetermined"),
        (row(flip_cost=LOW, mirror_calibrated=HIGH), "undetermined"),
        (row(2, mirror_calibrated=(1, 1, 1)), "no"),
        (row(mirror_calibrated=(0, 0, 0)), "undetermined"),
    ],
)
def test_the_rules_of_laterality(given, verdict):
    assert flank_aware(given) == verdict


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, 4])
def test_planted_models_get_their_verdicts(seed):
    table = runpy.run_path(ROOT / "benchmarks/verdicts.py")["judged"](seed, controls=False)
    # The demo's scenes tell so little across encounters that the rules may give no answer there.
    excused = (table["model"] == "scene reader") & (table["protocol"] == "cross_encounter") & ~table["wrong"]
    assert len(table) == 9
    assert table.loc[~table["right"] & ~excused, ["model", "relies_on", "flank_aware"]].to_numpy().tolist() == []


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


@pytest.mark.parametrize("controls", [False, True])
def test_holding_identity_is_told_from_being_relied_on(quick_audit, tmp_path, controls):
    manifest = write_photos(tmp_path / "home", animals=6, encounters=6, burst=1, scene="animal")
    edit(manifest, lambda table: table.drop(columns="site"))
    table = quick_audit(manifest, {"scene": scene, "either": coat_or_else_scene}, controls=controls)
    table = table.query("protocol == 'cross_encounter'")
    assert table["map_inpainted"].min() > 0.9
    assert table["relies_on"].tolist() == ["scene", "coat" if controls else "undetermined"]
    assert set(table["scene_share_from"]) == {"swap" if controls else "leads"}
    if controls:
        assert table[["scene_follow_rate", "animal_follow_rate"]].to_numpy() == pytest.approx(np.eye(2), abs=0.2)
        assert table["swap_gap"].iloc[0] > 0.7 and table["swap_gap"].iloc[1] == 0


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
    assert table["flank_aware"].tolist() == ["undetermined", "yes"]


def test_a_model_that_only_finds_bursts_is_said_to_find_them_by_their_scene(quick_audit, tmp_path):
    manifest = write_photos(tmp_path / "bursts", animals=12, encounters=2)
    (found,) = describe_verdicts(quick_audit(manifest, {"mine": scene}))
    assert found.reliance[0].startswith("With all photos, bursts included, it relies on the background. With bursts")
