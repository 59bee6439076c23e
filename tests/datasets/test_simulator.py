from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from helpers import ROOT
from jaguar_utils.datasets.simulator.coat import coat
from jaguar_utils.datasets.simulator.simulation import Look, Shot, draw, plan
from jaguar_utils.imaging.masks import dilate, solidity
from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.models.matchers.sift import keypoints, match
from jaguar_utils.study.settings import Simulation

DEMO = read_manifest(ROOT / "data_manifest.csv")
SHOT = Shot(seed=0, name="1", identity="Ana", side="right", encounter="e1", site="ford", flank_likeness=0)


@cache
def coat_points(shot, flip=False):
    drawing = draw(shot)
    cut_out = drawing.photo * drawing.mask[..., None]
    return keypoints(np.ascontiguousarray(cut_out[:, ::-1] if flip else cut_out), 300)


def likeness(flip=False, flank_likeness=0, **other):
    """How well SIFT matches an animal in one encounter with what `other` describes, in another."""
    scores = []
    for seed in range(4):
        first = replace(SHOT, seed=seed, flank_likeness=flank_likeness)
        scores.append(match(coat_points(first), coat_points(replace(first, name="2", encounter="e2", **other), flip)))
    return np.mean(scores)


def test_the_demo_s_rows_have_a_long_tail_bursts_and_both_flanks():
    animals = DEMO.table.groupby("identity")
    assert (len(DEMO.table), len(animals), DEMO.faults) == (200, 18, [])
    assert animals.size().max() >= 3 * animals.size().median()
    assert animals["encounter"].nunique().min() >= 2
    assert (animals["side"].nunique() == 2).mean() > 0.8
    assert DEMO.table.groupby("encounter").size().max() >= 3


def test_the_seed_alone_decides_the_pixels():
    np.testing.assert_array_equal(draw(SHOT).photo, draw(SHOT).photo)
    assert (draw(SHOT).photo != draw(replace(SHOT, seed=1)).photo).mean() > 0.9


@pytest.mark.slow
def test_the_mask_is_exactly_where_photo_and_plate_differ_and_solidity_varies():
    drawings = [draw(replace(shot, site=SHOT.site)) for shot in plan(DEMO, Simulation(), 0)[::10]]
    for drawing in drawings:
        differs = (drawing.photo != drawing.plate).any(axis=2)
        assert not differs[~drawing.mask].any()
        assert differs[drawing.mask].mean() > 0.999
    assert np.ptp([solidity(drawing.mask) for drawing in drawings]) > 0.1


@pytest.mark.slow
def test_rosettes_belong_to_one_flank_of_one_animal_until_the_dial_says_otherwise():
    other_animal = likeness(identity="Bo")
    assert likeness() > 4 * other_animal
    assert likeness(side="left", flip=True) < 2 * other_animal
    assert likeness(side="left", flip=True, flank_likeness=1) > 4 * other_animal


@pytest.mark.parametrize("scene", [0, 0.5, 1])
def test_the_scene_dial_is_the_share_of_encounters_kept_at_home(scene):
    sites = pd.DataFrame(
        {seed: [shot.site for shot in plan(DEMO, Simulation(scene=scene), seed)] for seed in range(10)}
    )
    assert (sites.groupby(DEMO.table["encounter"]).nunique() == 1).all(axis=None)
    at_home = sites.eq(DEMO.table["site"], axis=0).groupby(DEMO.table["encounter"]).first().mean(axis=None)
    assert at_home == pytest.approx(scene + (1 - scene) / DEMO.table["site"].nunique(), abs=0.04)


def test_a_soft_edge_and_a_shadow_stay_near_the_cat_and_out_of_the_plate():
    plain = draw(SHOT)
    soft, shaded = (draw(replace(SHOT, look=Look(**{dial: 1}))) for dial in ("softness", "shadow"))
    for drawing in (soft, shaded):
        np.testing.assert_array_equal(drawing.plate, plain.plate)
        np.testing.assert_array_equal(drawing.mask, plain.mask)
    changed = (soft.photo != plain.photo).any(axis=2)
    assert changed[~plain.mask].any() and not changed[~dilate(plain.mask, 5)].any()
    darker = plain.photo.astype(int) - shaded.photo
    assert darker.min() == darker[plain.mask].max() == darker[:200].max() == 0 < darker.max()


def test_a_large_cat_covers_more_and_a_night_frame_is_grey():
    large, night = (draw(replace(SHOT, look=look)) for look in (Look(size=1), Look(night=True)))
    assert large.mask.mean() > 1.3 * draw(SHOT).mask.mean()
    assert np.ptp(night.photo, axis=2).max() == np.ptp(night.plate, axis=2).max() == 0


def test_coats_differ_more_in_their_share_of_black_with_the_coat_dial():
    def spread(dial):
        return np.std([(coat(0, str(cat), "left", 0, dial)["torso"][..., 0] < 60).mean() for cat in range(8)])

    assert spread(1) > 3 * spread(0)


def test_with_territories_a_site_gives_its_animal_away_unless_the_animals_roam():
    def animals_a_site(**dials):
        shots = pd.DataFrame(map(vars, plan(DEMO, Simulation(territory=1, night=0.3, **dials), 0)))
        assert shots.groupby("encounter")["look"].nunique().max() == 1 < shots["look"].nunique()
        return shots.groupby("site")["identity"].nunique().mean()

    assert animals_a_site(scene=1) == 1 < 2.5 < animals_a_site(scene=0)
