import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from helpers import edit, photos_of, write_photos
from jaguar_utils.measure.protocols import protocols


def copies(photos):
    return photos.table.query("copy_of != ''").set_index("name")["copy_of"].to_dict()


def test_bursts_and_plain_pictures_of_other_colours_are_no_copies(manifest):
    assert copies(photos_of(manifest)) == {}
    for name, colour in {"0-0-0.png": "red", "1-0-0.png": "blue", "2-0-0.png": "green"}.items():
        Image.new("RGB", (96, 64), colour).save(manifest.with_name(name))
    assert copies(photos_of(manifest)) == {}


SAVES = {
    "same file": shutil.copy,
    "same pixels": lambda old, new: Image.open(old).save(new, compress_level=0),
    "jpeg": lambda old, new: Image.open(old).save(new, "JPEG", quality=92),
    "mirrored": lambda old, new: ImageOps.mirror(Image.open(old)).save(new),
}


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_a_copy_never_matches_its_original(tmp_path, save):
    manifest = write_photos(tmp_path / "photos", encounters=3, burst=1)
    for animal in range(4):
        save(manifest.with_name(f"{animal}-0-0.png"), manifest.with_name(f"{animal}-2-0.png"))
    photos = photos_of(manifest)
    assert copies(photos) == {f"{animal}-2-0.png": f"{animal}-0-0.png" for animal in range(4)}
    for protocol in protocols(photos.table).values():
        assert np.asarray(protocol.exclude)[[0, 2], [2, 0]].all()
    assert not protocols(photos.table)["cross_encounter"].exclude[0][1]


@pytest.mark.parametrize(("name", "label"), [("0-2-0.png", "encounter"), ("1-2-0.png", "identity")])
@pytest.mark.parametrize("options", [{"format": "JPEG", "quality": 85}, {"format": "TIFF"}], ids=["jpeg", "tiff"])
def test_a_photo_that_was_saved_again_under_another_label_is_named(manifest, name, label, options):
    Image.open(manifest.with_name("0-0-0.png")).save(manifest.with_name(name), **options)
    photos = photos_of(manifest)
    assert copies(photos) == {name: "0-0-0.png"}
    (issue,) = photos.issues
    assert (issue.kind, issue.values["renamed"]) == ("copies", label == "identity")


@pytest.mark.parametrize("given", [["", "e9"], ["e9", ""]])
def test_a_photo_and_its_copy_share_the_encounter_that_either_has(manifest, given):
    shutil.copy(manifest.with_name("0-0-0.png"), manifest.with_name("0-0-1.png"))
    edit(manifest, lambda table: table.assign(encounter=[*given, *table["encounter"][2:]]))
    assert photos_of(manifest).table["encounter"].tolist()[:2] == ["e9", "e9"]


def test_two_animals_in_one_photo_are_no_copies(manifest):
    Image.fromarray(np.indices((64, 96))[1] < 20).save(manifest.with_name("other.png"))
    edit(manifest, lambda table: pd.concat([table, table.head(1).assign(identity="cat1", mask="other.png")]))
    assert copies(photos_of(manifest)) == {}


@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_joins_the_two_encounters_whichever_is_listed_first(manifest, order):
    shutil.copy(manifest.with_name("0-0-0.png"), manifest.with_name("0-2-0.png"))
    table = photos_of(edit(manifest, lambda table: table[::order])).table
    assert table["encounter"].tolist()[:8] == ["e0-0", "e0-0", "e0-1", "e0-1", "e0-0", "e0-0", "e0-3", "e0-3"]
