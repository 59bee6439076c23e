import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import body, photos_of
from jaguar_utils import lab
from jaguar_utils.imaging.variants import mosaic


@given(st.integers(8, 90), st.integers(8, 90), st.floats(0.01, 0.99), st.integers(0, 99))
def test_a_mosaic_holds_nothing_of_the_hole_however_thin_the_scene(height, width, share, seed):
    rng = np.random.default_rng(seed)
    hole = np.kron(rng.random((height, width)) < share, np.ones((3, 3), bool))[:height, :width]
    hole[0, 0] = False
    scene = rng.integers(1, 200, (height, width, 3), dtype=np.uint8)
    white, black = (mosaic(np.where(hole[..., None], np.uint8(coat), scene), hole, 0) for coat in (255, 0))
    assert white.shape == scene.shape
    np.testing.assert_array_equal(white, black)


def test_a_mosaic_is_14_by_14_upright_tiles_from_all_over_the_scene():
    places = np.dstack([*np.indices((224, 224)), np.zeros((224, 224))]).astype(np.uint8)
    hole = np.pad(np.ones((100, 100), bool), 62)
    tiles = mosaic(places, hole, 0).reshape(14, 16, 14, 16, 3).swapaxes(1, 2).reshape(-1, 16, 16, 3)
    assert (tiles - tiles[:, :1, :1] == places[:16, :16]).all()
    assert tiles[..., :2].mean() == pytest.approx(111.5, abs=10)
    assert not np.array_equal(mosaic(places, hole, 0), mosaic(places, hole, 1))


def test_a_swap_keeps_the_animal_and_takes_the_donor_s_emptied_scene(manifest):
    photos = photos_of(manifest)
    swapped = lab.background_swaps(photos, np.arange(len(photos))[::-1])[0]
    np.testing.assert_array_equal(swapped[body()], photos.frame(0).rgb[body()])
    np.testing.assert_array_equal(swapped[~body()], lab.inpaint(photos.frame(-1), "patches", 5)[~body()])


def test_a_sham_hole_is_filled_as_well_as_the_real_one(manifest, monkeypatch):
    photos, corner = photos_of(manifest, dilation=0), np.pad(np.ones((10, 10), bool), ((0, 54), (0, 86)))
    own = photos.frame(0)
    monkeypatch.setattr(type(photos), "frame", lambda _, index: lab.Frame(own.rgb, corner) if index else own)
    changed = (lab.sham_holes(photos, [1])[0] != own.rgb).any(axis=2)
    assert changed[corner].mean() > 0.9 and changed[body()].mean() > 0.9
    assert not changed[~corner & ~body()].any()


def test_the_controls_are_equalised_if_the_study_is(manifest):
    photos = photos_of(manifest, equalise=True)
    for made in (lab.mosaics(photos), lab.background_swaps(photos, range(32)), lab.sham_holes(photos, range(32))):
        assert np.ptp(made[0].mean(axis=2)) > 215  # the photos span under 208


def test_one_frame_key_does_not_mix_up_different_photos(manifest):
    photos = photos_of(manifest)
    full = lab.variants(photos.study)["full"]
    first, second = (lab.Pictures(some, full, some.frame, str) for some in (photos.take([0]), photos.take([9])))
    assert first.digests != second.digests
