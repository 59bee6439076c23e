"""Finding a small animal, and cropping to it."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import blocks, edit, photos_of
from jaguar_utils import lab
from jaguar_utils.curation.splits import split_manifest
from jaguar_utils.imaging import detect
from jaguar_utils.imaging.detect import Detection, main_animal
from jaguar_utils.imaging.segment import Segmenter
from jaguar_utils.photos import auto_masks
from jaguar_utils.photos.decoding import read_mask
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import file_digest

SIZE = 400, 200
BOXES = {"Ana/1.png": (40, 20, 60, 30), "Ana/2.png": (300, 150, 80, 40), "Bo/1.png": (200, 100, 40, 60)}
RED = 255, 0, 0
ANIMALS = "{identity}"  # two folders alone could be anything


def shares(box):
    return (np.array(box) / (SIZE * 2)).tolist()


@pytest.fixture
def wide(tmp_path, monkeypatch):
    """Red animals, a red decoy in a corner of each photo, and a segmenter that takes all that is red in its view."""
    for number, (name, (x, y, width, height)) in enumerate(BOXES.items()):
        scene = cv2.resize(blocks(number), SIZE)
        scene[y : y + height, x : x + width] = scene[190:, :10] = RED
        (tmp_path / "wide" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(scene).save(tmp_path / "wide" / name)
    segmenter = Segmenter("sam-vit-base", "real", "", "red", lambda picture, box: (picture == RED).all(axis=2))
    monkeypatch.setattr(auto_masks, "load_segmenter", lambda study: segmenter)
    return tmp_path / "wide"


def results(folder, names=BOXES, **info):
    decoys = [
        {"category": "2", "conf": 0.99, "bbox": [0, 0, 1, 1]},
        {"category": "1", "conf": 0.1, "bbox": [0, 0, 1, 1]},
    ]
    images = [
        {
            "file": f"D:/Survey/{name}".replace("/", "\\"),
            "detections": [*decoys, {"category": "1", "conf": 0.7, "bbox": shares(BOXES[name])}],
        }
        for name in names
    ]
    (file := folder.parent / "md.json").write_text(
        json.dumps({"images": [*images, {"file": "x", "failure": "no"}]} | info)
    )
    return file


def test_megadetector_s_box_guides_the_mask_and_the_frame_is_cropped_to_the_animal(wide, jaguar):
    photos = photos_of(wide, layout=ANIMALS, detections=results(wide), detector="none")
    for index, (x, y, width, height) in enumerate(BOXES.values()):
        assert cv2.boundingRect(read_mask(photos.sources[index].mask).astype("uint8")) == (x, y, width, height)
        assert photos.frame(index).mask.mean() == pytest.approx(1 / 1.4**2, abs=0.04)
    assert (
        photos_of(wide, layout=ANIMALS, detections=results(wide), detector="none", crop_to_animal=False)
        .frame(0)
        .mask.shape
        == SIZE[::-1]
    )

    # Masks that are written out and given back unchanged give the same frames.
    assert jaguar("masks", wide, "--layout", ANIMALS, "--detections", results(wide), "--out", wide / "out")[0] == 0
    again = photos_of(wide, layout=ANIMALS, masks=wide / "out")
    assert all(np.array_equal(again.frame(index).rgb, photos.frame(index).rgb) for index in range(3))


@pytest.mark.parametrize("digests", [True, False], ids=["digests", "as the earlier releases wrote it"])
def test_only_a_mask_that_was_painted_counts_as_replaced(wide, jaguar, tmp_path, digests):
    for name, (x, y, *_) in BOXES.items():  # so that no mask is a plain box
        image = Image.open(wide / name)
        image.paste("grey", (x, y, x + 11, y + 7))
        image.save(wide / name)
    file = results(wide)
    file.write_text(file.read_text().replace('"conf": 0.7', '"conf": 0.5'))
    before, folder = photos_of(wide, layout=ANIMALS, detections=file), tmp_path / "masks"
    assert jaguar("masks", wide, "--layout", ANIMALS, "--detections", file, "--out", folder)[0] == 0
    listed = pd.read_csv(folder / "masks.csv", dtype=str).drop(columns="digest", errors="ignore")
    if digests:
        listed["digest"] = [before.sources[before.find(name)].drawing() for name in listed["name"]]
    listed.to_csv(folder / "masks.csv", index=False)

    Image.open(folder / "Ana/1.png").convert("RGBA").save(folder / "Ana/1.png")
    after = photos_of(wide, layout=ANIMALS, masks=folder)
    pd.testing.assert_frame_equal(after.table.drop(columns="replacement"), before.table.drop(columns="replacement"))
    assert after.table["flags"].tolist() == ["unsure detection"] * 3
    assert all(np.array_equal(after.frame(index).rgb, before.frame(index).rgb) for index in range(3))

    painted = Image.open(folder / "Bo/1.png")
    painted.putpixel((220, 130), 0)
    painted.save(folder / "Bo/1.png")
    assert photos_of(wide, layout=ANIMALS, masks=folder).table["mask_source"].tolist() == [
        "sam-vit-base",
        "sam-vit-base",
        "replaced",
    ]


def test_the_detector_takes_over_where_megadetector_has_nothing_and_a_namesake_s_box_is_not_used(wide, monkeypatch):
    asked = []
    monkeypatch.setattr(detect, "load_detector", lambda *_: None)
    monkeypatch.setattr(auto_masks, "detect_animals", lambda source, detector: asked.append(source.photo) or [])
    photos = photos_of(wide, layout=ANIMALS, detections=results(wide, ["Ana/1.png", "Ana/2.png"]), keep_undetected=True)
    assert asked == [wide / "Bo/1.png"]
    assert ["no animal detected" in flags for flags in photos.table["flags"]] == [False, False, True]


@pytest.mark.slow
def test_a_photo_with_no_animal_is_left_out_until_its_mask_is_painted(wide, jaguar, monkeypatch, tmp_path):
    Image.open(wide / "Bo/1.png").rotate(180).save(wide / "Bo/2.png")
    monkeypatch.setattr(detect, "load_detector", lambda *_: None)
    monkeypatch.setattr(auto_masks, "detect_animals", lambda source, detector: [])
    given = "--detections", results(wide)
    status, printed = jaguar(
        "audit", wide, "--layout", ANIMALS, *given, "--models", "thumbnail", "--out", tmp_path / "audit"
    )
    assert (status, "1 photo showed no animal" in printed) == (0, True)
    assert "Bo/2.png" not in (tmp_path / "audit/photos.csv").read_text()
    assert all("Bo/2.png" in (tmp_path / "audit" / page).read_text() for page in ("report.html", "masks.html"))

    # Giving back the written masks must not bring it in.
    assert jaguar("masks", wide, "--layout", ANIMALS, *given, "--out", tmp_path / "masks")[0] == 0
    assert [name for name, _ in photos_of(wide, layout=ANIMALS, masks=tmp_path / "masks").undetected] == ["Bo/2.png"]
    Image.open(tmp_path / "masks/Bo/1.png").rotate(180).save(tmp_path / "masks/Bo/2.png")
    assert len(photos_of(wide, layout=ANIMALS, masks=tmp_path / "masks")) == 4
    # A detector that finds nothing anywhere does not know the species.
    assert photos_of(wide, layout=ANIMALS).table["flags"].str.contains("no animal detected").tolist() == [True] * 4


def test_a_mask_that_fills_little_of_the_detector_s_box_is_flagged(wide, monkeypatch):
    monkeypatch.setitem(BOXES, "Ana/1.png", (40, 20, 120, 30))
    photos = photos_of(wide, layout=ANIMALS, detections=results(wide), detector="none")
    assert photos.table["flags"].tolist() == ["does not fit the box", "", ""]


@pytest.mark.parametrize("called", ["unidentified animal", "snow leopard"])
def test_an_animal_that_a_classifier_has_renamed_still_counts(wide, called):
    file = results(wide, detection_categories={"1": called, "2": "person"})
    assert [source.cropped for source in photos_of(wide, layout=ANIMALS, detections=file, detector="none").sources] == [
        True
    ] * 3


def test_a_results_file_that_cannot_be_meant_is_refused(wide):
    with pytest.raises(UserError, match="no `detections` of an animal"):
        photos_of(wide, layout=ANIMALS, detections=results(wide, detection_categories={"1": "vehicle"}))
    (file := results(wide)).write_text(file.read_text().replace(".png", ".jpg"))
    with pytest.raises(UserError, match="lists none of these photos"):
        photos_of(wide, layout=ANIMALS, detections=file)


def test_the_large_sure_animal_is_chosen_and_a_second_one_is_flagged():
    main, head, far = (
        Detection(0.9, (0.1, 0.1, 0.4, 0.4)),
        Detection(1, (0.1, 0.1, 0.3, 0.3)),
        Detection(1, (0.9, 0.9, 0.05, 0.05)),
    )
    assert main_animal([far, head, main]) == (main, "")
    assert main_animal([Detection(0.8, (0.6, 0.5, 0.4, 0.4)), main]) == (main, "several animals")
    assert main_animal([Detection(0.5, main.box)])[1] == "unsure detection"


@pytest.mark.slow
def test_detr_s_boxes_are_the_library_s_and_refer_to_the_whole_photo(wide):
    if absent := detect.REPOSITORY.missing():
        pytest.skip(str(absent[0]))
    import torch
    import transformers
    from skimage.data import chelsea

    scene, folder = np.full((480, 800, 3), 120, np.uint8), detect.REPOSITORY.fetch()
    scene[250:400, 500:725] = chelsea()[::2, :450:2]
    Image.fromarray(scene).save(wide / "cat.png")
    source = PhotoSource(wide / "cat.png", file_digest(wide / "cat.png"), (100, 60, 700, 420), 448)
    found, _ = main_animal(auto_masks.detect_animals(source, detect.load_detector(None, "auto")))
    assert np.multiply(found.box, (800, 480) * 2) == pytest.approx((500, 250, 225, 150), abs=30)

    processor = transformers.DetrImageProcessor.from_pretrained(folder)
    with torch.no_grad():
        answer = transformers.DetrForObjectDetection.from_pretrained(folder)(**processor(scene, return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(answer, 0.3, [(480, 800)])
    left, top, right, bottom = theirs["boxes"][theirs["scores"].argmax()].tolist()
    assert np.multiply(found.box, (800, 480) * 2) == pytest.approx((left, top, right - left, bottom - top), abs=15)


@pytest.fixture
def study(manifest):
    """A study with a banner and five corrected masks, of which four are for photos that had none."""
    small = np.zeros((64, 96), bool)
    small[20:40, 30:60] = True
    (manifest.parent / "corrected").mkdir()
    for name in ("0-0-0", "0-1-0", "0-2-0", "0-3-0", "1-0-0"):
        Image.fromarray(small).save(manifest.parent / f"corrected/{name}.png")
    edit(manifest, lambda table: table.assign(mask=table["mask"].mask(table["path"].str.match("0-.-0"), "")))
    (study := manifest.with_name("s.yml")).write_text("data: .\nmasks: corrected\nbanner_top: 10%")
    return study


def assert_same_frames(before, after):
    assert sum(source.cropped for source in before.sources) == 4
    assert all(np.array_equal(before.frame(index).rgb, after.frame(index).rgb) for index in range(32))


def test_a_split_s_manifest_gives_the_same_cropped_frames(study, tmp_path):
    split_manifest(lab.split_photos(lab.load_study(study))).to_csv(tmp_path / "split.csv", index=False)
    assert_same_frames(
        lab.open_photos(lab.load_study(study)), photos_of(tmp_path / "split.csv", banner_top="10%", split="all")
    )


@pytest.mark.slow
def test_a_trained_model_s_folder_gives_the_frames_that_it_was_trained_on(study, jaguar, tmp_path):
    from tiny_backbone import save_tiny_backbone

    net = save_tiny_backbone(tmp_path / "net")
    status, said = jaguar("train", study, "--backbone", net, "--tune", "head", "--epochs", 1, "--out", tmp_path / "m")
    assert (status, f"jaguar audit {tmp_path}/m/study.yml" in said) == (0, True)
    assert_same_frames(
        *(lab.open_photos(lab.load_study(file, split="all")) for file in (study, tmp_path / "m/study.yml"))
    )
