import numpy as np
import pytest
from PIL import Image

from helpers import body, photos_of
from jaguar_utils import lab
from jaguar_utils.photos.pastes import scene_light


@pytest.mark.parametrize("falls_on_animal", [0, 0.5, 1])
def test_the_light_is_as_much_of_the_scene_s_colour_as_shows_on_the_animals(falls_on_animal):
    scenes, coats = np.random.default_rng(0).normal(0, 0.2, (2, 2000, 3))
    light = scene_light(np.stack([coats + falls_on_animal * scenes, scenes], axis=1))
    assert light == pytest.approx(falls_on_animal * (scenes - scenes.mean(axis=0)), abs=0.04)


def test_a_pasted_animal_takes_the_light_of_its_new_scene(manifest):
    night = sorted(manifest.parent.glob("[23]-*.png"))
    for file in night:
        Image.open(file).convert("L").point(lambda value: value // 2).convert("RGB").save(file)
    photos = photos_of(manifest)
    coat = lab.pasted_pictures(photos, [0], [31])[0][body()]
    assert np.ptp(coat, axis=1).max() == 0
    assert coat.mean() == pytest.approx(photos.frame(31).rgb[body()].mean(), rel=0.1)


def test_the_blur_removes_the_pattern_and_keeps_colour_shading_and_scene():
    mask = np.pad(np.ones((120, 200), bool), 30)
    rows, columns = np.indices(mask.shape)
    shading = 60 + rows / 2
    stripes = 40 * np.sin(columns / 2)
    rgb = np.where(mask, shading + stripes, 255)[..., None] * [1, 0.7, 0.4]
    frame = lab.Frame(rgb.astype(np.uint8), mask)
    blurred = lab.without_pattern(frame)
    assert np.array_equal(blurred.rgb[~mask], frame.rgb[~mask])
    assert np.abs(blurred.rgb[..., 0] - shading)[mask].max() < 12
    assert blurred.rgb[mask].mean(axis=0) == pytest.approx(frame.rgb[mask].mean(axis=0), abs=1)
    other_scene = lab.Frame(np.where(mask[..., None], frame.rgb, 0), mask)
    assert np.array_equal(lab.without_pattern(other_scene).rgb[mask], blurred.rgb[mask])
