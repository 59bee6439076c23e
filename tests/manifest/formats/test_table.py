"""Workbooks, other programs' columns, and size limits."""

import zipfile
from datetime import date, datetime, time

import pytest
from openpyxl import Workbook

from helpers import rows_by_kind
from jaguar_utils.manifest.cells import parse_side
from jaguar_utils.manifest.dates import read_dates
from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.runtime import files
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import MAX_TABLE_BYTES
from jaguar_utils.study.reading import ReadSettings


def workbook(file, **sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return book


def read(tmp_path, text):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    return read_manifest(tmp_path / "table.csv")


def test_a_workbook_keeps_its_row_numbers_names_dates_and_merged_cells(tmp_path):
    rows = [
        [],
        [None, "Lynx 2024"],
        [None, "File name", "Individual", "Side", "Date", "Time"],
        [None, "a\\1.jpg", 7, "L", datetime(2024, 6, 1, 10, 46)],
        [None, "a\\2.jpg", None, "left ", date(2024, 6, 2), time(21, 5)],
        [],
        [None, "b/1.jpg", "007", "Right", date(2024, 6, 3)],
    ]
    book = workbook(tmp_path / "Survey.XLSX", about=[["Typed in June"]], photos=rows)
    book["photos"].merge_cells("C4:C5")
    book.save(tmp_path / "Survey.XLSX")
    assert read_manifest(tmp_path / "Survey.XLSX").table[
        ["row", "path", "identity", "side", "date"]
    ].to_numpy().tolist() == [
        [7, "b/1.jpg", "007", "right", "2024-06-03"],
        [4, "a/1.jpg", "7", "left", "2024-06-01 10:46:00"],
        [5, "a/2.jpg", "7", "left", "2024-06-02 21:05:00"],
    ]


def test_a_workbook_that_is_ambiguous_or_broken_says_why(tmp_path):
    file, table = tmp_path / "m.xlsx", [["path", "identity"], ["a", "b"]]
    workbook(file, spring=table, autumn=table)
    with pytest.raises(UserError, match="'spring' and 'autumn' both list photos"):
        read_manifest(file)
    workbook(file, one=[["Bild", "Luchs"]])
    with pytest.raises(UserError, match="It starts with 'Bild, Luchs'"):
        read_manifest(file)
    for content in (file.read_bytes()[:500], b"", b"path,identity"):
        file.write_bytes(content)
        with pytest.raises(UserError, match="cannot be read as a workbook"):
            read_manifest(file)


@pytest.mark.parametrize(
    ("viewpoint", "side"),
    {
        **dict.fromkeys(["Left", "L", "frontleft", "back-left", "left flank", "downfrontleft"], "left"),
        **dict.fromkeys(["r", "upright", "top right", "rightback"], "right"),
        **dict.fromkeys(["", "up", "front", "both", "rear"], ""),
        **dict.fromkeys(["leftright", "left/right", "links", "90", "lr", "side"], None),
    }.items(),
)
def test_viewpoints(viewpoint, side):
    assert parse_side(viewpoint) == side


def test_wildbook_s_columns(tmp_path):
    found = read(tmp_path, 'file_path,name,viewpoint,bbox\na,Bo,upright,"[np.int64(1), 2, 30, 40]"\nb,____,left,\n')
    assert found.table[["path", "identity", "side"]].to_numpy().tolist() == [["a", "Bo", "right"]]
    assert (found.faults, found.issues[0].values["renamed"]["name"]) == ([], "identity")


def test_our_names_win_and_a_look_alike_column_is_left_alone(tmp_path):
    found = read(tmp_path, "path,name,identity,position,segmentation\na,a.jpg,Bo,47.1 N,by SAM\nb,b.jpg,Bo,left,\n")
    assert found.table[["identity", "side", "mask"]].to_numpy().tolist() == [["Bo", "", ""]] * 2
    assert (found.faults, rows_by_kind(found.issues)["column_not_read"]) == ([], [2, 2])
    with pytest.raises(UserError, match="either of `name` and `animal`"):
        read(tmp_path, "photo,animal,name\na,lynx,Bo\n")


def test_one_misspelt_name_is_one_fault_wherever_it_stands(tmp_path):
    assert rows_by_kind(read(tmp_path, "path,identity\na,bo\nb,Bo\nc,Bo\n").faults) == {"two_spellings": [2]}


def test_what_is_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_PHOTOS", 2)
    assert len(read(tmp_path, "path,identity\na,b\n\nc,d\n").table) == 2
    with pytest.raises(UserError, match="more than 2 rows"):
        read(tmp_path, "path,identity\n" + "a,b\n" * 3)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2 * MAX_TABLE_BYTES)
    with pytest.raises(UserError, match="1,000 MB, and the limit is 500"):
        read_manifest(tmp_path / "huge.csv")
    monkeypatch.setattr("jaguar_utils.manifest.formats.spreadsheet.MAX_TABLE_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", bytes(3 * 10**6))
    with pytest.raises(UserError, match="holds 3 MB"):
        read_manifest(tmp_path / "packed.xlsx")


@pytest.mark.parametrize("day", ["2024-06-01", "2024-06-01 00:00:00", "45444", "2024:06:01"])
def test_a_time_column_is_added_to_the_day(tmp_path, day):
    found = read(tmp_path, f"path,identity,date,time\na,Bo,{day},21:05\n")
    assert read_dates(found).readings == [{2: datetime(2024, 6, 1, 21, 5)}]


def test_miewid_s_box(tmp_path):
    assert read(tmp_path, "file_path,name,x,y,w,h\na,Bo,1,2,30,40\n").table["bbox"][0] == "1 2 30 40"
    (question,) = read(tmp_path, "path,identity,x,y,w,h\na,Bo,1,2,30,40\n").faults
    assert question.values == {"name": "bbox", "title": "x+y+w+h"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "Encounter.mediaAsset0,Encounter.locationID,Encounter.individualID\na,ford,Bo\nb,bank, north,Bo\n"),
        ("train.csv", "filename,ground_truth\na,Bo\nb,Ana,Bia\n"),
    ],
    ids=["Wildbook", "Kaggle"],
)
def test_a_row_whose_cells_may_have_shifted_is_a_fault_in_every_format(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    manifest = read_manifest(tmp_path / name)
    assert (manifest.table["identity"].tolist(), rows_by_kind(manifest.faults)) == (["Bo"], {"too_many_cells": [3]})
    assert manifest.place(3) == "row 3"


def test_an_unidentified_training_photo_is_not_one_of_the_competition_s_test_photos(tmp_path):
    (tmp_path / "train.csv").write_text("filename,ground_truth\na,Bo\nb,unknown\n")
    assert read_manifest(tmp_path).unlabelled is None


@pytest.mark.parametrize("rest", ["20240601001", "20240601a", "20240601T104659Z", "2024-06-01 at 10.46.59"])
def test_a_station_is_read_whatever_follows_the_date(tmp_path, rest):
    rows = [f"{animal}/ST{number}_{rest}.jpg,{animal}" for animal in "ab" for number in (1, 2)]
    assert read(tmp_path, "\n".join(["path,identity", *rows])).table["site"].tolist() == ["ST1", "ST2"] * 2


def test_a_named_column_of_keypoints_is_checked_too(tmp_path):
    (tmp_path / "t.csv").write_text('path,identity,kp\na,Bo,"[0.2, 0.3, 2]"\n')
    manifest = read_manifest(tmp_path / "t.csv", None, ReadSettings(columns="keypoints=kp"))
    assert rows_by_kind(manifest.issues)["column_not_read"] == [2]
