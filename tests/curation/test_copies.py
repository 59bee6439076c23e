import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import blocks, edit, photos_of, write_photos
from jaguar_utils import audit


def copies(photos):
    return photos.table.query("copy_of != ''").set_index("name")["copy_of"].to_dict()


def test_bursts_and_plain_pictures_of_other_colours_are_no_copies(manifest):
    assert copies(photos_of(manifest)) == {}
    for name, colour in {"0-0-0.png": "red", "1-0-0.png": "blue", "2-0-0.png": "green"}.items():
        Image.new("RGB", (96, 64), colour).save(manifest.with_name(name))
    assert copies(photos_of(manifest)) == {}


@pytest.mark.parametrize("save", [shutil.copy, lambda old, new: Image.open(old).save(new, compress_level=0)])
@pytest.mark.slow
def test_a_copy_with_equal_pixels_is_no_second_encounter(tmp_path, save):
    manifest = write_photos(tmp_path / "noise", animals=12, encounters=2, burst=1)
    for animal in range(12):
        Image.fromarray(blocks(animal, size=1)).save(original := manifest.with_name(f"{animal}-0-0.png"))
        save(original, manifest.with_name(f"{animal}-1-0.png"))
    table = audit(manifest, "thumbnail", out=tmp_path / "out")
    assert (table["protocol"].tolist(), table["n_copies"].tolist()) == (["paper"], [12])
    assert "row 3 (of row 2)" in " ".join(table.attrs["notes"])
    assert "Copies of another photo" in table["notes"][0]
    assert not re.search("It (relies|can tell)", (tmp_path / "out/report.html").read_text("utf-8"))
    assert pd.read_csv(tmp_path / "out/photos.csv")["copy_of"].count() == 12


@pytest.mark.parametrize(("name", "label"), [("0-2-0.png", "encounter"), ("1-2-0.png", "identity")])
@pytest.mark.parametrize("options", [{"format": "JPEG", "quality": 85}, {"format": "TIFF"}], ids=["jpeg", "tiff"])
def test_a_photo_that_was_saved_again_under_another_label_is_named(manifest, name, label, options):
    Image.open(manifest.with_name("0-0-0.png")).save(manifest.with_name(name), **options)
    photos = photos_of(manifest)
    assert copies(photos) == {name: "0-0-0.png"}
    exact = (label, options["format"]) == ("encounter", "TIFF")
    (issue,) = photos.issues
    assert (issue.kind, issue.values["differs"], issue.values["moved"]) == ("copies", "" if exact else label, exact)


@pytest.mark.parametrize("given", [["", "e9"], ["e9", ""]])
def test_a_photo_and_its_copy_share_the_encounter_that_either_has(manifest, given):
    shutil.copy(manifest.with_name("0-0-0.png"), manifest.with_name("0-0-1.png"))
    edit(manifest, lambda table: table.assign(encounter=[*given, *table["encounter"][2:]]))
    assert photos_of(manifest).table["encounter"].tolist()[:2] == ["e9", "e9"]


def test_two_animals_in_one_photo_are_no_copies(manifest):
    Image.fromarray(np.indices((64, 96))[1] < 20).save(manifest.with_name("other.png"))
    edit(manifest, lambda table: pd.concat([table, table.head(1).assign(identity="cat1", mask="other.png")]))
    assert copies(photos_of(manifest)) == {}
