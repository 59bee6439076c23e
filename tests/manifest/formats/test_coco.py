"""Masks in a cell, COCO files, and the same photos in every form that they are stored in."""

import ast
import gc
import json
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as coco

from helpers import HEIGHT, WIDTH, body, edit, photos_of
from jaguar_utils import audit
from jaguar_utils.manifest.inline_masks import inline_mask_file, polygon_as_box
from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.photos.decoding import read_mask
from jaguar_utils.runtime.errors import UserError

CORNERS = [24, 16, 72, 16, 72, 48, 24, 48]
OUTLINE = [*CORNERS, 24, 30]  # the same, with a fifth point on an edge


def run_lengths(mask):
    """Down the columns, starting with the background."""
    runs = [len([*run]) for _, run in groupby(mask.ravel(order="F"))]
    return {"size": list(mask.shape), "counts": [0] * int(mask[0, 0]) + runs}


def packed(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))


@given(arrays(bool, (5, 7)))
def test_run_lengths_in_every_spelling_give_the_mask(mask):
    as_json = json.dumps(packed(mask) | {"counts": packed(mask)["counts"].decode()})
    for text in (json.dumps(run_lengths(mask)), repr(packed(mask)), as_json):
        assert np.array_equal(read_mask(inline_mask_file(text, 7, 5)), mask)


@pytest.mark.parametrize("shape", [OUTLINE, [OUTLINE], [OUTLINE, [1, 1, 2, 2]], np.reshape(OUTLINE, (-1, 2)).tolist()])
def test_polygons(shape):
    assert np.array_equal(read_mask(inline_mask_file(str(shape), WIDTH, HEIGHT)), body())


def test_a_box_s_corners_are_no_mask_even_when_turned():
    boxes = [CORNERS, [[*CORNERS, 24, 16]], [10, 0, 20, 10, 10, 20, 0, 10]]
    others = [OUTLINE, [0, 0, 20, 0, 30, 10, 10, 10], CORNERS[:6]]
    assert [polygon_as_box(str(shape)) for shape in boxes + others] == [
        *["[24.0, 16.0, 48.0, 32.0]"] * 2,
        "[0.0, 0.0, 20.0, 20.0]",
        "",
        "",
        "",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{'size': [96, 64], 'counts': [6144]}", "64 x 96, but the photo is 96 x 64"),
        ("{'size': [64, 96], 'counts': [5, 2]}", "do not add up"),
        ("{'size': [64, 96], 'counts': '52'}", "do not add up"),
        ("{'counts': [1]}", "cannot be read"),
        ("[1, 2, 3, 4, 5]", "cannot be read"),
        ("[0, 0, 1e9, 0, 5, 5]", "leaves the photo"),
        ("[open('ran', 'w')]", "cannot be read"),
        ("[" * 5000, "cannot be read"),
    ],
)
def test_a_bad_shape_says_why_and_is_never_run(text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        inline_mask_file(text, WIDTH, HEIGHT)
    assert not (tmp_path / "ran").exists()


def as_coco(manifest, change=lambda found: None):
    rows = list(pd.read_csv(manifest).itertuples())
    images = [
        {"id": 100 - r.Index, "file_name": r.path, "width": WIDTH, "height": HEIGHT, "location": r.site} for r in rows
    ]
    shapes = [[OUTLINE], run_lengths(body())]
    annotations = [
        {"id": 500 + r.Index, "image_id": 100 - r.Index, "category_id": int(r.identity[-1]), "name": r.identity}
        | {"viewpoint": f"up{r.side}", "attributes": {"Encounter": r.encounter}, "segmentation": shapes[r.Index % 2]}
        for r in rows
    ]
    found = {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": n, "name": f"cat{n}"} for n in range(4)],
    }
    change(found)
    (file := manifest.parent.parent / "instances_photos.json").write_text(json.dumps(found))
    return file


def resaved(manifest, save):
    for name in pd.read_csv(manifest)["path"]:
        save(Image.open(manifest.parent / name).convert("RGB"), manifest.parent / name)
    return manifest


def on_its_side(image, file):
    (exif := Image.Exif())[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(file, exif=exif)


def with_alpha(image, file):
    image.putalpha(Image.fromarray(body()).convert("L"))
    image.save(file)


def as_wildlife_datasets(table):
    shapes = [repr(packed(body())), str(run_lengths(body())), str(OUTLINE), "mask.png"] * 8
    return table.drop(columns="mask").rename(columns={"side": "orientation"}).assign(image_id=0, segmentation=shapes)


FORMS = {
    "turned, with an EXIF tag": lambda manifest: resaved(manifest, on_its_side),
    "RGBA": lambda manifest: edit(resaved(manifest, with_alpha), lambda table: table.drop(columns="mask")),
    "wildlife-datasets": lambda manifest: edit(manifest, as_wildlife_datasets),
    "COCO": as_coco,
    "COCO, turned": lambda manifest: as_coco(resaved(manifest, on_its_side)),
    "COCO, by category": lambda manifest: as_coco(manifest, lambda f: [one.pop("name") for one in f["annotations"]]),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_frames_and_labels(manifest, form):
    plain, found = photos_of(manifest), photos_of(FORMS[form](manifest))
    labels = ["path", "identity", "side", "encounter", "site", "flags", "blank_background"]
    pd.testing.assert_frame_equal(found.table[labels], plain.table[labels])
    for index in range(len(plain)):
        np.testing.assert_equal(vars(found.frame(index)), vars(plain.frame(index)))


@pytest.mark.slow
def test_another_form_gives_the_same_diagnostics(manifest):
    plain = audit(manifest, "thumbnail")
    pd.testing.assert_frame_equal(audit(FORMS["COCO, turned"](manifest), "thumbnail"), plain, check_exact=True)


def test_coco_s_faults_name_their_annotation(manifest):
    def spoil(found):
        found["images"][0] |= {"width": 2 * WIDTH}
        found["annotations"][1] |= {"image_id": 9999}

    with pytest.raises(UserError, match=r"annotation 500: .*annotated at 192 x 64.*\n.*annotation 501: its image_id"):
        photos_of(as_coco(manifest, spoil))
    with pytest.raises(UserError, match="does not say which animal"):
        photos_of(as_coco(manifest, lambda f: [one.update(name=None, category_id=1) for one in f["annotations"]]))
    with pytest.raises(UserError, match=r"is not a file of COCO annotations \(images.0.file_name"):
        photos_of(as_coco(manifest, lambda found: found["images"][0].pop("file_name")))


def test_one_photo_may_show_two_animals(manifest):
    def second(table):
        table.loc[8, ["path", "bbox"]], table.loc[0, "bbox"] = ("0-0-0.png", "48 0 48 64"), "0 0 48 64"
        return table

    found = photos_of(edit(manifest, second))
    assert np.array_equal(
        np.hstack([found.frame(0).rgb, found.frame(8).rgb]), Image.open(manifest.parent / "0-0-0.png")
    )


@pytest.mark.parametrize("stamp", [0, "2025-01-01T10:00:00+00:00"])
def test_a_labelling_tool_s_date_is_no_date(manifest, stamp):
    def exported(found):
        for number, (image, annotation) in enumerate(zip(found["images"], found["annotations"], strict=True)):
            image |= {"date_captured": stamp, "seq_id": number // 2}
            annotation |= {"attributes": {}}

    photos = photos_of(as_coco(manifest, exported))
    assert (photos.table["encounter"].nunique(), photos.table["date"].any()) == (16, False)


def test_a_polygon_is_read_while_something_else_parses():
    """A garbage collection in the middle of a parse is where another thread gets in."""
    polygon, intrusions = str(OUTLINE + OUTLINE[-2:] * 2000), []

    def intrude(*_):
        if len(intrusions) < 3:
            intrusions.append(ast.literal_eval("(1, 2)"))

    gc.collect()
    gc.callbacks.append(intrude)
    try:
        file = inline_mask_file(polygon, WIDTH, HEIGHT)
    finally:
        gc.callbacks.remove(intrude)
    assert len(intrusions) == 3 and np.array_equal(read_mask(file), body())


def test_a_category_that_is_not_text_changes_nothing(manifest):
    file = as_coco(manifest, lambda found: [one.update(category=1) for one in found["annotations"]])
    assert read_manifest(file).table["identity"].tolist() == read_manifest(manifest).table["identity"].tolist()
