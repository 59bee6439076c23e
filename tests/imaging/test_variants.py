import numpy as np
import pytest
from PIL import Image

from helpers import blocks, body, edit, photos_of
from jaguar_utils import lab
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.inpaint import inpaint
from jaguar_utils.imaging.masks import dilate
from jaguar_utils.imaging.variants import variants
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import load_study


@pytest.fixture(params=[1, 6], ids=["small", "larger than the fill's scale"])
def frame(request):
    rgb, mask = blocks(0), body()
    mask[8:16, 24:40] = True
    return Frame(*(part.repeat(request.param, 0).repeat(request.param, 1)[1:, 2:] for part in (rgb, mask)))


def test_the_six_variants(frame):
    made = {name: make(frame) for name, make in variants(load_study()).items()}
    assert len({picture.tobytes() for picture in made.values()}) == 6
    np.testing.assert_array_equal(made["foreground"] + made["bg_silhouette"], made["full"])
    np.testing.assert_array_equal(made["foreground"].any(axis=2), frame.mask)
    np.testing.assert_array_equal(made["silhouette"][..., 1], frame.mask * 255)
    np.testing.assert_array_equal(made["mirror"], np.fliplr(made["foreground"]))


@pytest.mark.parametrize("dilation", [0, 5])
def test_a_fill_changes_only_the_hole_and_never_sees_the_coat(frame, dilation):
    hole, filled = dilate(frame.mask, dilation), inpaint(frame, "telea", dilation)
    np.testing.assert_array_equal(filled[~hole], frame.rgb[~hole])
    repainted = Frame(np.where(hole[..., None], 255 - frame.rgb, frame.rgb), frame.mask)
    np.testing.assert_array_equal(inpaint(repainted, "telea", dilation), filled)


def test_a_plain_scene_is_filled_with_no_dark_rim(frame):
    plain = Frame(np.full_like(frame.rgb, 180), frame.mask)
    filled = inpaint(plain, "telea", 5)
    assert 176 <= filled.min() <= filled.max() <= 195  # OpenCV's own fill of a plain grey drifts some 10 levels lighter


def test_a_variant_that_is_not_a_picture_is_refused(manifest):
    with pytest.raises(UserError, match="RGB uint8"):
        Pictures(photos_of(manifest), lambda frame: frame.rgb / 255)[0]


@pytest.mark.slow
def test_a_stored_digest_is_always_that_of_the_picture_s_pixels(manifest):
    """One store serves every setting in turn, so a key that left one out would give the earlier digest."""
    edit(manifest, lambda table: table.iloc[[0, 1, 8]])
    changes = [{}, {"dilation": 9}, {"equalise": True}, {"inpainter": "patches"}, {"seed": 1}, {"frame_size": 64}, {}]
    for turn, settings in enumerate(changes):
        if turn == len(changes) - 1:
            Image.fromarray(np.roll(body(), 9, axis=1)).save(manifest.parent / "mask.png")
        photos = photos_of(manifest, **settings)
        variants = lab.variants(photos.study)
        sets = [lab.Pictures(photos, variant) for variant in variants.values()]
        sets += [
            make(photos, donors) for make in (lab.background_swaps, lab.sham_holes) for donors in ([1, 2, 0], [2, 0, 1])
        ]
        sets += [lab.mosaics(photos), lab.Pictures(photos, variants["full"], photos.take([0, 0, 0]).frame)]
        for pictures in sets:
            assert pictures.digests == [store.digest(pictures[index]) for index in range(3)]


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
