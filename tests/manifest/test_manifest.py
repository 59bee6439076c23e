import pandas as pd
import pytest

from helpers import edit, rows_by_kind
from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.runtime.errors import UserError

CLEAN = "path,identity,mask,side\nin/a.jpg,Açaí,a.png,left\nin/b.jpg,007,b.png,right\nin/c.jpg,7,c.png,\n"
LINES = CLEAN.splitlines()
SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";").encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "a title": f"Survey, 2024\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n").encode(),
    "capitals and spaces": CLEAN.replace("path,identity", " Path , IDENTITY").replace("left", " L ").encode(),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES).encode(),
    "another order": "\n".join([LINES[0], *LINES[:0:-1]]).encode(),
    "a repeated header": "\n".join([*LINES[:2], LINES[0], *LINES[2:]]).encode(),
    "decomposed accents": CLEAN.replace("ç", "c\u0327").encode(),
    "NA for no side": CLEAN.replace("c.png,", "c.png,NA").encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, split=None):
        (tmp_path / "manifest.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_manifest(tmp_path, split)

    return read


def test_a_clean_file(read):
    assert read(CLEAN).table[["row", "identity", "path", "side"]].to_numpy().tolist() == [
        [3, "007", "in/b.jpg", "right"],
        [4, "7", "in/c.jpg", ""],
        [2, "Açaí", "in/a.jpg", "left"],
    ]


@pytest.mark.parametrize("form", SAVED_AS)
def test_it_reads_the_same_however_it_was_saved(read, form):
    found = read(SAVED_AS[form])
    assert found.faults == []
    pd.testing.assert_frame_equal(found.table.drop(columns="row"), read(CLEAN).table.drop(columns="row"))


def test_unlabelled_photos_are_counted_and_an_animal_may_be_called_na(read):
    found = read("path,identity\na,Unknown\nb,\nc,NA\n")
    assert found.table["identity"].tolist() == ["NA"]
    assert rows_by_kind(found.issues) == {"no_identity": [2, 3], "name_like_a_blank": [4]}


def test_every_fault_is_given_with_its_spreadsheet_row(read):
    found = read("Title\npath,identity,side,bbox\na,Bo,west,\n\n,Bo,,\nb,Bo,,1 2 3\nc,Bo,,\nd,bo,,\ne,Bo,,,extra\n")
    assert rows_by_kind(found.faults) == {"bad_cell": [3, 5, 6], "two_spellings": [8], "too_many_cells": [9]}
    with pytest.raises(UserError, match=r"(?s)row 3: side is 'west'.*row 5: path is empty.*row 6: bbox is.*5 faults"):
        found.raise_faults()


@pytest.mark.parametrize("unseen", ["\0", "\u200b", "\u200e", "\ufeff", "\xad", "."])
def test_an_invisible_character_does_not_make_a_second_animal(read, unseen):
    (fault,) = read(f"path,identity\na,Bo\nb,Bo{unseen}\n").faults
    assert fault.values == {"column": "identity", "here": f"Bo{unseen}", "usual": "Bo", "place": "row 2"}


def test_an_unclosed_quote_does_not_swallow_rows_silently(read):
    assert "quotation mark" in str(read('path,identity\na,"Bo\nb,Bo\n').faults[0])


def test_a_renamed_column_and_a_misspelt_one_are_named(read):
    renamed, unused = read("file,identity,encounters\na,Bo,1\n").issues
    assert (renamed.values["renamed"], unused.values["unused"]) == ({"file": "path"}, ["encounters"])


def test_a_split_is_chosen_whatever_its_case(read):
    assert read("path,identity,split\na,Bo,Test\nb,Bo,train\n", "TEST").table["path"].tolist() == ["a"]


@pytest.mark.parametrize(
    ("content", "split", "message"),
    [
        ("", None, "no row names the columns"),
        ("bild,tier\na,b\n", None, "It starts with 'bild, tier'"),
        (b"PK\x03\x04\x00\x00\xff", None, "CSV"),
        ("Survey\nFile name,Lynx ID\n", None, "the header is file_name, lynx_id. Name a column `identity`"),
        ("path,identity,flank\n", None, "no rows"),
        ("path,identity,Identity\na,b,c\n", None, "`identity` twice"),
        ("path,identity,split\na,b,test\n", "tset", "Did you mean 'test'"),
        (CLEAN, "test", "Add a `split` column"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(read, content, split, message):
    with pytest.raises(UserError, match=message):
        read(content, split)


def test_an_identity_in_full_width_digits_is_not_another_animal(manifest):
    edit(manifest, lambda table: table.assign(identity=["cat\N{FULLWIDTH DIGIT ZERO}", *table["identity"][1:]]))
    (fault,) = read_manifest(manifest).faults
    assert (fault.kind, fault.rows) == ("two_spellings", (2,))


def test_an_unclosed_quotation_mark_in_a_list_of_photos_swallows_no_line(read):
    assert read('a.jpg,Luna\nb.jpg,"Max\nc.jpg,Bo\n').table["identity"].tolist() == ["Bo", "Luna", "Max"]


def test_a_column_of_dates_with_named_months_is_recognised(read):
    dates = ["1 Jun 2024 10:46", "June 2, 2024"]
    assert read('path,identity,DateTime\na,Luna,{}\nb,Max,"{}"\n'.format(*dates)).table["date"].tolist() == dates
