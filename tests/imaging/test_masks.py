import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import jaccard_score

from helpers import body
from jaguar_utils import lab
from jaguar_utils.imaging.masks import dilate, mask_flags, remove_specks, solidity

FENCED = body() & (np.arange(96) % 16 > 2)
CLOSE_UP = np.pad(np.ones((52, 96), bool), ((12, 0), (0, 0)))  # covers most of the border, and rightly


@pytest.mark.parametrize(
    ("mask", "flags"),
    [
        (body(), []),
        (CLOSE_UP, []),
        (~body(), ["probably inverted"]),
        (FENCED, ["in pieces"]),
        (np.pad(np.ones((63, 95), bool), (0, 1)), ["nearly full"]),
        (body() & False, ["empty"]),
    ],
)
def test_flags(mask, flags):
    assert mask_flags(mask) == flags


def test_iou_is_jaccard_s_index():
    first, second = np.random.default_rng(0).random((2, 20, 30)) < 0.4
    assert lab.iou(first, second) == pytest.approx(jaccard_score(first.ravel(), second.ravel()))


def test_specks_go_and_real_gaps_stay():
    speckled = FENCED.copy()
    speckled[2, 2], speckled[30, 40] = True, False
    np.testing.assert_array_equal(remove_specks(speckled), FENCED)
    np.testing.assert_array_equal(lab.convex_hull(FENCED), body())


@pytest.mark.parametrize(("size", "radius"), [(224, 5), (448, 10)])
def test_dilation_is_a_disc_that_scales_with_the_frame(size, radius):
    mask = np.random.default_rng(0).random((size, size)) < 0.0005
    disc = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius
    np.testing.assert_array_equal(dilate(mask, 5), ndimage.binary_dilation(mask, disc))


@pytest.mark.parametrize("shape", [(224, 224), (336, 512), (97, 301), (3, 40)])
@pytest.mark.parametrize("dilation", [0, 1, 5, 13, 16, 17, 56])
def test_narrow_and_wide_dilations_both_equal_scipy_s_distances(shape, dilation):
    mask = np.random.default_rng(dilation).random(shape) < 0.0002
    mask[0, -1] = True
    radius = dilation * np.sqrt(mask.size) / 224
    np.testing.assert_array_equal(dilate(mask, dilation), ndimage.distance_transform_edt(~mask) <= radius)
    assert not dilate(np.zeros(shape, bool), dilation).any()


def test_solidity_of_shapes_worked_by_hand():
    corner = np.ones((20, 20), bool)
    corner[:10, 10:] = False
    two_bars = np.ones((10, 30), bool)
    two_bars[:, 10:20] = False
    assert [*map(solidity, (body(), corner, two_bars))] == pytest.approx([1, 300 / 350, 2 / 3])
