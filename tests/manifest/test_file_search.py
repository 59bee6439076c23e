"""Tables that were typed on another computer."""

import os
import shutil
import unicodedata

import pandas as pd
import pytest

from helpers import edit, photos_of
from jaguar_utils.runtime.errors import UserError

pytestmark = pytest.mark.usefixtures("shared_store")


def keys(photos):
    return sorted(zip(photos.identities, (source.key for source in photos.sources), strict=True))


def test_paths_are_found_whatever_their_case_or_accents(manifest):
    plain = keys(photos_of(manifest))
    (manifest.parent / "0-0-0.png").rename(manifest.parent / unicodedata.normalize("NFD", "Ñ.PNG"))
    edit(manifest, lambda table: table.replace("0-0-0.png", "ñ.png").assign(mask="..\\Photos\\MASK.png"))
    assert keys(photos_of(manifest)) == plain


@pytest.mark.parametrize("start", ["", "C:\\Users\\me\\lynx\\"])
def test_bare_names_are_found_in_subfolders_and_never_guessed(manifest, start):
    plain, table = keys(photos_of(manifest)), pd.read_csv(manifest)
    for row in table.itertuples():  # as cameras do, every animal's photos get the same names
        (manifest.parent / row.identity).mkdir(exist_ok=True)
        (manifest.parent / row.path).rename(manifest.parent / row.identity / row.path[2:])
    edit(
        manifest, lambda table: table.assign(path=(start and start + table["identity"] + "\\") + table["path"].str[2:])
    )
    found = photos_of(manifest)
    assert (keys(found), found.issues[0].kind) == (plain, "found_by_name")
    shutil.copytree(manifest.parent / "cat3", manifest.parent / "copy/cat3")
    with pytest.raises(UserError, match=r"row 26: .* fits several files"):
        photos_of(manifest)


@pytest.mark.parametrize(
    ("typed", "there"), [("test/{}", "train"), ("{}", "masks"), ("{}", "cat1"), ("D:/x/cat0/{}", "cat1")]
)
def test_a_namesake_elsewhere_is_not_taken_for_a_missing_photo(manifest, typed, there):
    (manifest.parent / there).mkdir()
    for file in manifest.parent.glob("?-*.png"):
        file.rename(manifest.parent / there / file.name)
    edit(manifest, lambda table: table.assign(path=table["path"].map(typed.format)))
    with pytest.raises(UserError, match=r"row 2: path .*0-0-0.png' cannot be read"):
        photos_of(manifest)


def test_masks_are_found_as_photos_are(manifest):
    plain = keys(photos_of(manifest))
    edit(manifest, lambda table: table.assign(path="D:/lynx/" + table["path"], mask="D:/lynx/mask.png"))
    assert keys(photos_of(manifest)) == plain


def test_a_folder_whose_name_is_not_text_is_named(manifest):
    (folder := manifest.with_name(os.fsdecode(b"on\xe7a"))).mkdir()
    for file in manifest.parent.glob("?-*.png"):
        file.rename(folder / file.name)
    with pytest.raises(UserError, match=r"on\?a/0-0-0.png: .*old encoding"):
        photos_of(manifest)
