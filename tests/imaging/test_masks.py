import numpy as np
import pytest
from sklearn.metrics import jaccard_score

from helpers import blocks, body
from jaguar_utils import lab
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.masks import mask_flags, remove_specks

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


def test_overlap_is_jaccard_s_index():
    first, second = np.random.default_rng(0).random((2, 20, 30)) < 0.4
    assert lab.iou(first, second) == pytest.approx(jaccard_score(first.ravel(), second.ravel()))


def test_specks_go_and_real_gaps_stay():
    speckled = FENCED.copy()
    speckled[2, 2], speckled[30, 40] = True, False
    np.testing.assert_array_equal(remove_specks(speckled), FENCED)
    np.testing.assert_array_equal(lab.convex_hull(FENCED), body())


def test_equalising_spreads_brightness_and_carries_nothing_across_the_mask():
    equalised, inside = lab.variants(lab.load_study(equalise=True)), body()[..., None]
    dull = blocks(0, size=2)[..., :1].repeat(3, axis=2) // 8 + 100
    frame = Frame(dull, body())
    cut_out = equalised["foreground"](frame)
    assert np.quantile(cut_out[body()], [0, 0.5, 1]) == pytest.approx([0, 128, 255], abs=12)
    assert not cut_out[~body()].any()
    np.testing.assert_array_equal(equalised["mirror"](frame), cut_out[:, ::-1])
    np.testing.assert_array_equal(equalised["foreground"](Frame(np.where(inside, dull, blocks(1)), body())), cut_out)
    for name in ("bg_silhouette", "inpainted"):
        other_coat = Frame(np.where(inside, blocks(1), dull), body())
        np.testing.assert_array_equal(equalised[name](other_coat), equalised[name](frame))
        assert np.ptp(equalised[name](frame)[~body()]) > 240
