import os

import pandas as pd
import pytest

from helpers import photos_of, sorted_into_folders
from jaguar_utils.runtime.errors import UserError


@pytest.fixture
def folder(manifest, tmp_path):
    return sorted_into_folders(manifest, tmp_path / "lynx")


def test_subfolders_give_identities_and_sides_and_exif_gives_the_true_encounters(folder, manifest):
    true, found = pd.read_csv(manifest).set_index("path"), photos_of(folder).table
    found.index = [name.rpartition("/")[2].lower() for name in found["name"]]
    assert found[["identity", "side"]].to_dict() == true[["identity", "side"]].to_dict()
    pairs = {*zip(found["encounter"], true["encounter"][found.index], strict=True)}
    assert len(pairs) == found["encounter"].nunique() == 16


def test_other_files_are_counted_and_change_nothing(folder):
    plain, photo = photos_of(folder), next(folder.rglob("*.PNG")).read_bytes()
    others = [
        ".DS_Store",
        "cat0/._0.PNG",
        "__MACOSX/cat0/0.png",
        "cat0/Thumbs.db",
        "cat1/a.MP4",
        "cat1/b.mp4",
        "a.xlsx",
    ]
    for name in (*others, "loose.png", "Unknown/1.png", "my-masks/masks.csv", "my-masks/1.png"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(photo)
    (folder / "cat2/again").symlink_to(folder)
    found = photos_of(folder)
    assert found.sources == plain.sources
    for said in (
        "7 files (3 hidden, 2 .mp4, 1 .xlsx, 1 .db)",
        "Not read: a.xlsx",
        "my-masks/masks.csv",
        "no identity: 2 photos",
    ):
        assert said in " ".join(found.notes)


def test_a_folder_of_another_layout_is_not_taken_for_animals(folder):
    (folder / "cat0").rename(folder / "Train")
    with pytest.raises(UserError, match="'Train' is probably not an animal"):
        photos_of(folder)
    (folder / "Train").rename(folder / "cat1/masks")
    with pytest.raises(UserError, match=r"cat1/masks/.* would be read as a photo"):
        photos_of(folder)
    with pytest.raises(UserError, match="no subfolder with photos"):
        photos_of(folder / "cat1/left")


def test_a_name_that_is_not_text_is_a_fault_that_can_be_printed(folder):
    next(folder.glob("cat1/left/*")).rename(folder / "cat1" / os.fsdecode(b"\xe9t\xe9.png"))
    with pytest.raises(UserError, match="Rename") as raised:
        photos_of(folder)
    assert b"cat1/?t?.png" in str(raised.value).encode()
