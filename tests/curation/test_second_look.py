import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import blocks, photos_of
from jaguar_utils.imaging import detect
from jaguar_utils.imaging.dinov2 import WIDTH, Dinov2
from jaguar_utils.imaging.masks import box_iou
from jaguar_utils.imaging.segment import Segmenter
from jaguar_utils.photos import auto_masks
from jaguar_utils.photos.decoding import read_mask
from jaguar_utils.runtime.errors import UserError

RED = 255, 0, 0
ANIMALS, EMPTY = 14, ["14.png", "15.png"]


def place(number):
    return 10 + 2 * number, 14, 48, 32


def colours(pictures):
    small = np.array([cv2.resize(picture, (10, 10), interpolation=cv2.INTER_AREA) for picture in pictures])
    return np.resize(np.moveaxis(small / 64 - 2, 3, 0), (WIDTH, *small.shape[:3])).transpose(1, 2, 3, 0)


def red_or_the_middle(picture, box):
    """Like SAM, it outlines something in any picture."""
    red = (picture == RED).all(axis=2)
    return red if red.any() else np.pad(np.ones(np.subtract(red.shape, 40), bool), 20)


@pytest.fixture
def survey(tmp_path, monkeypatch):
    """Red animals and two empty frames. It takes the number of photos in which the detector finds the animal."""
    for number in range(ANIMALS + len(EMPTY)):
        scene, (x, y, width, height) = blocks(number) // 2, place(number)
        if number < ANIMALS:
            scene[y : y + height, x : x + width] = RED
        Image.fromarray(scene).save(tmp_path / f"{number:02}.png")
    rows = [{"path": f"{number:02}.png", "identity": f"cat{number // 4}"} for number in range(16)]
    pd.DataFrame(rows).to_csv(tmp_path / "manifest.csv", index=False)
    segmenter = Segmenter("sam-vit-base", "real", "", "red", red_or_the_middle)
    monkeypatch.setattr(auto_masks, "load_segmenter", lambda study: segmenter)
    monkeypatch.setattr(detect, "load_detector", lambda *_: None)
    monkeypatch.setattr("jaguar_utils.curation.mask_check.load_dinov2", lambda *_: Dinov2("colours", colours))

    def with_detector(finds):
        def detections(source, detector):
            number = int(source.photo.stem)
            return [detect.Detection(1, tuple(np.divide(place(number), (96, 64) * 2)))] if number < finds else []

        monkeypatch.setattr(auto_masks, "detect_animals", detections)
        return tmp_path / "manifest.csv"

    return with_detector


def left_out(photos):
    return [name for name, _ in photos.undetected]


@pytest.mark.parametrize("finds", [11, 3, 0])
def test_missed_animals_are_found_and_flagged_and_empty_frames_stay_out(survey, finds):
    photos = photos_of(survey(finds), infer_sides=False, banner_top="5%")
    assert left_out(photos) == EMPTY
    assert photos.table["flags"].str.contains("unsure").tolist() == [number >= finds for number in range(ANIMALS)]
    for number, source in enumerate(photos.sources):
        assert box_iou(cv2.boundingRect(read_mask(source.mask).astype("uint8")), place(number)) > 0.95


def test_a_folder_of_masks_holds_those_found_again_and_a_black_one_is_final(survey, jaguar, tmp_path_factory):
    manifest, folder = survey(11), tmp_path_factory.mktemp("masks")
    assert jaguar("masks", manifest, "--out", folder)[0] == 0
    assert left_out(photos_of(manifest, masks=folder, infer_sides=False)) == EMPTY
    Image.new("L", (96, 64)).save(folder / "13.png")
    assert left_out(photos_of(manifest, masks=folder, infer_sides=False)) == ["13.png", *EMPTY]


def test_without_the_network_the_detector_has_the_last_word_unless_it_misses_most(survey, monkeypatch):
    def refuse(*_):
        raise UserError("No connection.")

    monkeypatch.setattr("jaguar_utils.curation.mask_check.load_dinov2", refuse)
    assert [len(photos_of(survey(finds), infer_sides=False)) for finds in (11, 3)] == [11, 16]
