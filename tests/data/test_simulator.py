from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from helpers import ROOT
from jaguar_utils.data.readers.table import read_manifest
from jaguar_utils.data.simulator import Shot, draw, plan
from jaguar_utils.imaging.masks import solidity
from jaguar_utils.models.matchers.sift import keypoints, match
from jaguar_utils.study import Simulation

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
    assert (len(DEMO.table), len(animals), DEMO.faults) == (200, 18, ())
    assert animals.size().max() >= 3 * animals.size().median()
    assert animals["encounter"].nunique().min() >= 2
    assert (animals["side"].nunique() == 2).mean() > 0.8
    assert DEMO.table.groupby("encounter").size().max() >= 3


def test_the_seed_alone_decides_the_pixels():
    np.testing.assert_array_equal(draw(SHOT).photo, draw(SHOT).photo)
    assert (draw(SHOT).photo != draw(replace(SHOT, seed=1)).photo).mean() > 0.9


def test_the_mask_is_exactly_where_photo_and_plate_differ_and_solidity_varies():
    drawings = [draw(replace(shot, site=SHOT.site)) for shot in plan(DEMO, Simulation(), 0)[::10]]
    for drawing in drawings:
        differs = (drawing.photo != drawing.plate).any(axis=2)
        assert not differs[~drawing.mask].any()
        assert differs[drawing.mask].mean() > 0.999
    assert np.ptp([solidity(drawing.mask) for drawing in drawings]) > 0.1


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
