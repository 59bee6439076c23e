import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import HEIGHT, WIDTH, edit, photos_of
from jaguar_utils import lab
from jaguar_utils.manifest.keypoints import parse_keypoints

# The body covers x 24 to 71 and y 16 to 47. At this size, the hole reaches 2 pixels further.
POINTS = {"inside": (30, 20), "corner": (71, 47), "rim": (72, 30), "far": (5, 60), "off the photo": (WIDTH, 10)}
EXPECTED = {"inside": [False, False], "corner": [False, False], "rim": [True, False], "far": [True, True]}


@pytest.mark.parametrize(
    "cell",
    [
        "[10, 20, 2, 0, 0, 0, 30.5, 40, 2, 7, 7, 1]",
        "[[10, 20, 2], [nan, nan, 2], [30.5, 40, 2]]",
        "[10. 20. nan nan\n 30.5 40.]",
        "[(np.float64(10), np.float64(20)), (0, 0), (30.5, 40)]",
        '{"1": [10, 20], "3": [30.5, 40]}',
    ],
)
def test_each_spelling_gives_the_visible_points(cell):
    assert parse_keypoints(cell) == {"1": (10, 20), "3": (30.5, 40)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "cell",
    [
        "points.json",
        "15",
        "[0.2, 0.5, 2]",
        "[1, 2, 3, 4, 5]",
        "[[9, 5, 0.9], [7, 6, 0.8]]",
        "[9, 5, 0.9, 7, 6, 0.8]",
        '{"nose": "left"}',
    ],
)
def test_a_column_of_anything_else_is_left_unread_with_a_note(cell, manifest):
    photos = photos_of(edit(manifest, lambda table: table.assign(keypoints=cell)))
    assert lab.check_keypoints(photos).empty
    assert (photos.issues[0].kind, photos.issues[0].values["name"]) == ("column_not_read", "keypoints")


def outside(photos):
    found = lab.check_keypoints(photos)
    assert found["photo"].nunique() == len(photos)
    found = found.drop_duplicates(["keypoint", "outside_mask", "outside_hole"])
    assert found["keypoint"].is_unique
    return {row.keypoint: [row.outside_mask, row.outside_hole] for row in found.itertuples()}


@pytest.mark.parametrize("bbox", ["", "[20, 10, 60, 45]"])
def test_a_point_is_judged_where_it_lies_in_the_whole_photo(bbox, manifest):
    photos = photos_of(edit(manifest, lambda table: table.assign(keypoints=json.dumps(POINTS), bbox=bbox)))
    assert outside(photos) == EXPECTED


def test_points_follow_a_photo_that_is_reduced(manifest):
    points = json.dumps({name: POINTS[name] for name in ("inside", "far")})
    photos = photos_of(edit(manifest, lambda table: table.assign(keypoints=points)), frame_size=64)
    assert photos.frame(0).mask.shape < (HEIGHT, WIDTH)
    assert outside(photos) == {"inside": [False, False], "far": [True, True]}


def test_points_on_the_stored_pixels_are_turned_with_the_photo(manifest):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in pd.read_csv(manifest)["path"]:
        Image.fromarray(np.array(Image.open(manifest.with_name(name)))).save(manifest.with_name(name), exif=exif)
    photos = photos_of(edit(manifest, lambda table: table.assign(keypoints=json.dumps(POINTS))), drawn_on="stored")
    assert photos.frame(0).mask.shape == (WIDTH, HEIGHT)
    assert outside(photos) == EXPECTED


def test_cocos_keypoints_are_read(manifest):
    rows = list(pd.read_csv(manifest).itertuples())
    marked = {"segmentation": [[24, 16, 72, 16, 72, 48, 50, 50, 24, 48]], "keypoints": [30, 20, 2, 5, 60, 2, 9, 9, 1]}
    coco = {
        "images": [{"id": row.Index, "file_name": row.path} for row in rows],
        "annotations": [{"image_id": row.Index, "identity": row.identity, **marked} for row in rows],
    }
    (file := manifest.with_name("coco.json")).write_text(json.dumps(coco))
    assert outside(photos_of(file)) == {"1": [False, False], "2": [True, True]}
