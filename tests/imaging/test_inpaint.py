import cv2
import numpy as np
import pytest

from helpers import blocks, body, entries
from jaguar_utils.imaging.cpu_inpainters import patch_fill, telea_fill
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.inpaint import (
    INPAINTERS,
    InpainterSettings,
    InpainterSpec,
    inpaint,
    load_inpainter,
    missing_inpainter,
)
from jaguar_utils.imaging.masks import dilate
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import load_study

weightless = pytest.mark.parametrize("name", ["telea", "patches"])


def oval(height=241, width=323):
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    return np.hypot(y, x) < 0.55


def test_one_record_is_all_that_a_new_inpainter_needs(monkeypatch):
    spec = InpainterSpec("Grey", "here", "MIT", INPAINTERS["telea"].step, lambda picture, hole: picture + 128)
    monkeypatch.setitem(INPAINTERS, "grey", spec)
    frame = Frame(np.full((8, 8, 3), 9, np.uint8), np.eye(8, dtype=bool))
    filled = inpaint(frame, load_inpainter(load_study(inpainter="Grey")), 0)
    np.testing.assert_array_equal(filled[..., 0], np.where(frame.mask, 128, 9))


@weightless
def test_an_inpainter_with_no_weights_lacks_nothing_and_may_be_given_by_name(name):
    study, frame = load_study(inpainter=name), Frame(blocks(0), body())
    inpainter = load_inpainter(study)
    assert (inpainter.name, inpainter.weights, inpainter.costly, missing_inpainter(study)) == (name, "none", False, [])
    np.testing.assert_array_equal(inpaint(frame, inpainter, 5), inpaint(frame, name, 5))
    assert len(entries("fills")) == 1


def test_an_inpainter_with_weights_cannot_be_given_by_name():
    with pytest.raises(UserError, match="load_inpainter"):
        inpaint(Frame(blocks(0), body()), "flux-fill", 5)


@weightless
@pytest.mark.parametrize("shape", [pytest.param((241, 323), marks=pytest.mark.slow), (64, 96), (9, 300), (5, 7)])
@pytest.mark.parametrize("dilation", [0, 56])
def test_only_the_hole_changes_and_the_coat_has_no_say(name, shape, dilation, tmp_path, monkeypatch):
    frame = Frame(np.random.default_rng(0).integers(30, 226, (*shape, 3), dtype=np.uint8), oval(*shape))
    hole, filled = dilate(frame.mask, dilation), inpaint(frame, name, dilation)
    np.testing.assert_array_equal(filled[~hole], frame.rgb[~hole])
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path))
    repainted = Frame(np.where(hole[..., None], 255 - frame.rgb, frame.rgb), frame.mask)
    np.testing.assert_array_equal(inpaint(repainted, name, dilation), filled)


@weightless
@pytest.mark.parametrize("mask", [oval(61, 83), np.zeros((61, 83), bool)])
def test_each_pixel_of_the_hole_is_the_inpainter_s_own_whatever_the_memory_order(name, mask):
    rgb = np.random.default_rng(0).integers(30, 226, (*mask.shape, 3), dtype=np.uint8)
    hole = dilate(mask, 5)[..., None]
    expected = np.where(hole, {"telea": telea_fill, "patches": patch_fill}[name](rgb * ~hole, hole[..., 0]), rgb)
    for order in (np.asfortranarray, np.ascontiguousarray):
        np.testing.assert_array_equal(inpaint(Frame(order(rgb), order(mask)), name, 5), expected)


def test_patches_keep_the_scene_s_grain_where_telea_loses_it():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 80, (*oval().shape, 3)), (0, 0), 1)
    frame = Frame((128 + noise).clip(0, 255).astype(np.uint8), oval())

    def grain(picture):
        return np.abs(np.diff(picture.astype(float), axis=0, prepend=0))[oval()].mean()

    assert grain(inpaint(frame, "patches", 5)) == pytest.approx(grain(frame.rgb), rel=0.15)
    assert grain(inpaint(frame, "telea", 5)) < 0.25 * grain(frame.rgb)


def test_patches_carry_stripes_through_the_hole_in_step():
    stripes = np.broadcast_to(np.where(np.arange(323) // 6 % 2, 200, 60).astype(np.uint8)[:, None], (241, 323, 3))
    filled = {name: inpaint(Frame(stripes, oval()), name, 5) for name in ("patches", "telea")}
    error = {name: np.abs(picture.astype(int) - stripes)[oval()].mean() for name, picture in filled.items()}
    assert error["patches"] < 5 < 40 < error["telea"]


def test_the_default_is_patches():
    assert load_study("demo").inpainter == InpainterSettings().inpainter == "patches"


@pytest.mark.parametrize("coat", ["plain", "striped"])
@pytest.mark.parametrize("length", [15, 40, 100], ids=["paws", "legs", "to the frame's edge"])
def test_patches_do_not_multiply_the_limbs_that_a_mask_missed(coat, length):
    mask = oval(160, 220)
    y, x = np.indices(mask.shape)
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 40, mask.shape), (0, 0), 1)[..., None]
    rgb = (np.where(y[..., None] < 70, (60, 110, 50), (120, 120, 120)) + noise).astype(np.uint8)
    animal = mask | ((y > 80) & (y < 115 + length) & np.isin(x // 12, (6, 11)))
    rgb[animal] = (240, 120, 20)
    if coat == "striped":
        rgb[animal & (y // 4 % 2 == 0)] = (120, 0, 0)
    filled = inpaint(Frame(rgb, mask), "patches", 5).astype(int)
    assert (filled[..., 0] - filled[..., 2])[dilate(mask, 5)].max() < 85  # the coat has 120 or 220


def test_patches_continue_each_part_of_the_scene_however_rough():
    mask = oval(160, 220)
    rgb = np.full((*mask.shape, 3), 200, np.uint8)
    rgb[:60] = np.random.default_rng(0).integers(0, 120, (60, 220, 3))
    filled = inpaint(Frame(rgb, mask), "patches", 5)
    assert filled[:45][mask[:45]].mean() < 80 and filled[90:].min() > 190


def test_patches_copy_nothing_from_beside_the_hole():
    mask = oval(160, 220)
    rgb = np.full((*mask.shape, 3), 100, np.uint8)
    rgb[dilate(mask, 3)] = 110  # too faint to look odd
    assert inpaint(Frame(rgb, mask), "patches", 0)[~dilate(~mask, 20)].max() <= 101


def test_patches_take_nothing_from_the_blanked_hole():
    plain = np.full((*oval().shape, 3), 180, np.uint8)
    np.testing.assert_array_equal(patch_fill(plain * ~oval()[..., None], oval()), plain)


def test_patches_fall_back_on_telea_when_the_scene_is_a_thin_rim():
    frame = Frame(blocks(0), np.pad(np.ones((62, 94), bool), 1))
    np.testing.assert_array_equal(inpaint(frame, "patches", 0), inpaint(frame, "telea", 0))
