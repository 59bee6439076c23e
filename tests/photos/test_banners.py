import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import ROOT, blocks, photos_of
from jaguar_utils.imaging.banners import banner_shares
from jaguar_utils.photos.decoding import read_photo
from jaguar_utils.runtime.issues import of_kind

REAL = ROOT.parent / "shared/data"
# Each make's size, the shade of its bars, their heights at the top and the bottom, and how high its logo reaches.
MAKES = {"Acme": ((1024, 768), 0, 16, 16, 40), "Vista": ((960, 540), 255, 0, 48, 0), "Plain": ((960, 540), 0, 0, 0, 0)}


def scene(seed, size, light=1.0):
    return (cv2.resize(blocks(seed), size) * light).astype(np.uint8)


def stamped(picture, paper, top, bottom, logo):
    height, width = picture.shape[:2]
    for start, rows in ((0, top), (height - bottom, bottom)):
        picture[start : start + rows] = paper
        if rows:
            where, ink = (4, start + rows - 3), (255 - paper,) * 3
            cv2.putText(
                picture, "2024-06-01 10:46  M 1/3  FORD 7", where, cv2.FONT_HERSHEY_PLAIN, min(rows / 16, 2), ink
            )
    picture[height - logo :, width - 150 :] = 250, 200, 20
    return picture


@pytest.fixture
def survey(tmp_path):
    """Three makes, of which two share a size. Half of the photos are too dark to show a black bar's edge."""
    for make, (size, *bars) in MAKES.items():
        for number in range(6):
            image, exif = Image.fromarray(stamped(scene(number, size, 0.04 if number % 2 else 1), *bars)), Image.Exif()
            exif[0x010F] = make
            mask = np.zeros(size[::-1], bool)
            mask[150:400, 200:700] = True
            for folder in ("photos", "masks"):
                (tmp_path / folder / make).mkdir(parents=True, exist_ok=True)
            image.save(tmp_path / f"photos/{make}/{number}.jpg", exif=exif)
            Image.fromarray(mask).save(tmp_path / f"masks/{make}/{number}.png")
    return tmp_path / "photos"


def banners_left(photos):
    issues = of_kind(photos.issues, "banner_left")
    return {edge: number for issue in issues for edge, (number, _) in issue.values["edges"].items()}


@pytest.mark.slow
def test_each_camera_s_bars_and_logo_are_noticed_and_auto_crops_those_and_little_more(survey):
    masks = survey.with_name("masks")
    assert banners_left(photos_of(survey, masks=masks, banner_top=0, banner_bottom="0")) == {"top": 6, "bottom": 12}
    photos = photos_of(survey, masks=masks)
    for make, source in zip(photos.identities, photos.sources, strict=True):
        (_, height), _, top, *bottom = MAKES[make]
        _, y, _, rows = (source.uncropped or source).area
        assert top <= y <= 1.5 * top + 0.02 * height * bool(top)
        assert max(bottom) <= height - y - rows <= max(bottom) + 0.025 * height * any(bottom)
    assert banners_left(photos) == {}


@pytest.mark.slow
def test_a_share_is_cropped_from_every_photo(survey):
    photos = photos_of(survey, masks=survey.with_name("masks"), banner_top=0, banner_bottom="10%", crop_to_animal=False)
    assert {source.area for source in photos.sources} == {(0, 0, 1024, 691), (0, 0, 960, 486)}
    assert banners_left(photos) == {"top": 6}


def test_a_night_sky_a_lamp_or_a_bar_without_writing_is_no_banner():
    plain = scene(0, (400, 200))
    night, letterbox = (
        (plain * np.linspace(0, 1, 200)[:, None, None] ** 2).astype(np.uint8),
        np.pad(plain, ((15, 15), (0, 0), (0, 0))),
    )
    lamp = cv2.circle(letterbox.copy(), (200, 6), 5, (255, 255, 255), -1)
    stars = np.dstack([255 * (np.random.default_rng(0).random((200, 400)) < 0.04)] * 3).astype(np.uint8)
    assert not np.nan_to_num([banner_shares(picture) for picture in (plain, night, letterbox, lamp, stars)]).any()


def write_frames(manifest, pictures, **columns):
    mask = np.zeros((240, 320), bool)
    mask[100:200, 60:260] = True
    Image.fromarray(mask).save(manifest.with_name("mask.png"))
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(manifest.with_name(f"{number}.png"))
    rows = [{"path": f"{n}.png", "identity": f"cat{n // 2}", "mask": "mask.png"} for n in range(len(pictures))]
    pd.DataFrame(rows).assign(**columns).to_csv(manifest, index=False)
    return photos_of(manifest, check_masks=False, infer_sides=False, infer_encounters=False)


def frame(seed, bar=True, light=1.0):
    return stamped(scene(seed, (320, 240), light), 0, 0, 16 * bar, 0)


@pytest.mark.parametrize("light", [1, 0.03], ids=["day", "night"])
@pytest.mark.parametrize("barred", [1, 8, 12])
def test_by_default_every_bar_is_cropped_however_few_show_one_and_no_other_photo_is(tmp_path, light, barred):
    pictures = [frame(n, light=light) if n < barred else frame(n, bar=False) for n in range(12)]
    photos = write_frames(tmp_path / "manifest.csv", pictures)
    heights = [source.area[3] for source in photos.sources]
    assert all(200 <= height <= 225 for height in heights[:barred]) and set(heights[barred:]) <= {240}
    assert [issue.values["number"] for issue in of_kind(photos.issues, "banner_cropped")] == [barred]


def test_a_box_or_a_mask_at_the_bar_is_no_fault(tmp_path):
    low = np.zeros((240, 320), bool)
    low[228:238, 20:60] = True
    Image.fromarray(low).save(tmp_path / "low.png")
    boxes = ["50 90 220 120", "50 90 220 150", "10 226 80 14", ""]
    masks = ["mask.png", "mask.png", "low.png", "low.png"]
    photos = write_frames(tmp_path / "manifest.csv", [frame(n) for n in range(4)], bbox=boxes, mask=masks)
    clear, touching, inside, masked = (source.area[3] for source in photos.sources)
    assert (clear, inside, masked) == (120, 14, 240) and 120 < touching <= 134
    assert [any(source.banner) for source in photos.sources] == [False, True, False, False]


@pytest.mark.slow
@pytest.mark.skipif(not REAL.exists(), reason="the real photos are not in ../shared/data")
def test_no_real_photo_without_a_bar_seems_to_have_one():
    files = [*REAL.glob("jaguar_frames/*.jpg"), *REAL.glob("*/images/*")]
    assert [file for file in files if np.nan_to_num(banner_shares(read_photo(file, None).rgb)).any()] == []
