import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import photos_of
from jaguar_utils import lab


@pytest.fixture
def photos(tmp_path):
    """Grainy scenes, with a grainy box for an animal in another place each time."""
    rng = np.random.default_rng(0)
    for number in range(8):
        mask, (top, left) = np.zeros((112, 112), bool), rng.integers(5, 65, 2)
        mask[top : top + 40, left : left + 40] = True
        Image.fromarray(rng.integers(60, 200, (112, 112, 3), dtype=np.uint8)).save(tmp_path / f"{number}.png")
        Image.fromarray(mask).save(tmp_path / f"m{number}.png")
    rows = [{"path": f"{n}.png", "mask": f"m{n}.png", "identity": n // 2} for n in range(8)]
    pd.DataFrame(rows).to_csv(tmp_path / "manifest.csv", index=False)
    return photos_of(tmp_path / "manifest.csv")


def perfect(frame):
    return np.where(frame.mask[..., None], np.random.default_rng(1).integers(60, 200, frame.rgb.shape, "u1"), frame.rgb)


def smeared(frame):
    return lab.inpaint(frame, "telea", 5)


@pytest.mark.parametrize("inpainter", ["telea", "patches"])
def test_a_faint_coat_is_caught_and_an_honest_fill_is_not(photos, inpainter):
    def echo(leak):
        fills = lab.Pictures(photos, lambda f: np.uint8((1 - leak) * lab.inpaint(f, inpainter, 5) + leak * f.rgb))
        return lab.fill_artefacts(fills)["echo"].mean()

    assert abs(echo(0)) < 0.03 < 0.1 < echo(0.15)
    assert echo(1) == pytest.approx(1)


def test_seam_and_grain_are_1_for_a_perfect_fill_and_tell_a_flat_one(photos):
    good = lab.fill_artefacts(lab.Pictures(photos, perfect)).mean()
    black = lab.fill_artefacts(lab.Pictures(photos, lambda f: f.rgb * ~lab.dilate(f.mask, 5)[..., None])).mean()
    assert good[["seam", "grain"]].tolist() == pytest.approx([1, 1], abs=0.03)
    assert black["seam"] > 3 and black["grain"] < 0.2


def test_a_smear_gives_its_outline_away_and_a_perfect_fill_does_not(photos):
    strangers = np.roll(np.arange(8), 2)
    smear, good = (lab.detect_holes(lab.Pictures(photos, fill), strangers) for fill in (smeared, perfect))
    assert smear["own"].mean() > 0.8 > 2 * smear["stranger"].mean()
    assert abs(good["own"].mean() - good["stranger"].mean()) < 0.03


def test_the_size_of_a_hole_does_not_give_it_away(photos, monkeypatch):
    distance = np.hypot(*(np.indices((112, 112)) - 56))
    vignette = np.repeat(250 - 3 * distance[..., None], 3, axis=2).astype(np.uint8)
    monkeypatch.setattr(type(photos), "frame", lambda _, index: lab.Frame(vignette, distance < 10 + 5 * index))
    found = lab.detect_holes(lab.Pictures(photos, lambda frame: frame.rgb), np.roll(np.arange(8), 4))
    assert abs(found["own"].mean() - found["stranger"].mean()) < 0.03
