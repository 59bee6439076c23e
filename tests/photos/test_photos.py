import shutil

import numpy as np
import pytest
from PIL import Image

from helpers import blank_backgrounds, blocks, edit, photos_of, rows_by_kind
from jaguar_utils.photos import source as photo_source
from jaguar_utils.photos.decoding import read_photo
from jaguar_utils.runtime.errors import UserError


def test_all_faults_come_at_once_by_row(manifest):
    folder = manifest.parent
    (folder / "0-0-0.png").unlink()
    (folder / "0-0-1.png").write_text("not a picture")
    shutil.copy(folder / "0-1-0.png", folder / "1-0-0.png")
    with pytest.raises(UserError) as raised:
        photos_of(manifest)
    lines = str(raised.value).splitlines()
    assert lines[0].startswith(f"{manifest}, row 2: path '0-0-0.png' cannot be read")
    assert "row 3: 0-0-1.png cannot be decoded" in lines[1]
    assert "row 10: the photo and mask are those of row 4" in lines[2]
    assert [line[:16] for line in lines[3:]] == ["3 faults to fix."]


def test_a_repeated_photo_of_one_animal_is_noted(manifest):
    shutil.copy(manifest.parent / "0-0-0.png", manifest.parent / "0-0-1.png")
    assert rows_by_kind(photos_of(manifest).issues) == {"copies": [3]}


def test_each_photo_is_decoded_once(manifest, monkeypatch):
    decoded = []
    monkeypatch.setattr(
        photo_source, "read_photo", lambda photo, mask: decoded.append(photo) or read_photo(photo, mask)
    )
    photos_of(manifest).frame(3)
    photos_of(manifest).frame(3)
    assert len(decoded) == len(set(decoded)) == 32


def test_blank_backgrounds_are_recognised(manifest):
    assert photos_of(manifest).has_backgrounds
    assert not photos_of(blank_backgrounds(manifest)).has_backgrounds


@pytest.mark.slow
def test_a_dilation_that_takes_the_whole_scene_leaves_no_background(manifest):
    Image.fromarray(np.pad(np.ones((60, 92), bool), 2)).save(manifest.parent / "mask.png")
    assert photos_of(manifest, dilation=0).has_backgrounds
    assert not photos_of(manifest, dilation=10).has_backgrounds


@pytest.mark.parametrize("keep", ["identity == 'cat0'", "path.str.endswith('-0-0.png')"])
def test_photos_that_allow_no_retrieval_are_refused(manifest, keep):
    with pytest.raises(UserError, match="at least two identities"):
        photos_of(edit(manifest, lambda table: table.query(keep)))


def test_plates_are_read_and_a_broken_one_is_a_fault(manifest):
    Image.fromarray(blocks(9)).save(manifest.parent / "plate.png")
    edit(manifest, lambda table: table.assign(plate="plate.png"))
    np.testing.assert_array_equal(photos_of(manifest).plates.frame(5).rgb, blocks(9))
    (manifest.parent / "plate.png").write_text("")
    with pytest.raises(UserError, match=r"row 2: plate\.png cannot be decoded"):
        photos_of(manifest)


def test_the_key_follows_pixels_and_labels(manifest):
    keys = [photos_of(manifest).key, photos_of(manifest).key]
    Image.fromarray(blocks(9)).save(manifest.parent / "0-0-0.png")
    keys.append(photos_of(manifest).key)
    keys.append(photos_of(edit(manifest, lambda table: table.assign(side=""))).key)
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_a_notebook_can_change_the_counts_of_a_column_though_pyarrow_is_installed(manifest):
    counts = ("mask: " + photos_of(manifest).table["mask_source"]).value_counts()
    counts["mask: file"] += 1
    assert counts.to_dict() == {"mask: file": 33}


def test_painting_on_a_frame_does_not_change_the_next_one_that_is_read(manifest):
    photos = photos_of(manifest)
    frame = photos.frame(0)
    frame.rgb[:] = 0
    frame.mask[:] = False
    assert photos.frame(0).rgb.any()
    assert photos.frame(0).mask.any()
