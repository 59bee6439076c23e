"""The studies `tigers` and `nyala`, on made-up files in their sources' layouts."""

import json
import re
from unittest.mock import Mock

import pandas as pd
import pytest

from jaguar_utils.photos.locating import study_manifest
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import load_study, study_for


def test_a_tigers_clip_is_its_encounter_its_camera_its_site_and_its_keypoints_give_its_flank():
    table = study_manifest(load_study("tigers", photos_per_animal="all")).table.set_index("name")
    assert table.groupby("identity")["side"].agg(set).to_dict() == {"3": {"right"}, "4": {"left"}, "5": {"right"}}
    assert table.loc["000224.jpg", ["identity", "encounter", "site"]].tolist() == ["3", "0-3", "0"]
    assert table.loc["000273.jpg", ["identity", "encounter", "site"]].tolist() == ["3", "1-3", "1"]
    assert json.loads(table.at["000224.jpg", "keypoints"])["nose"] == [80, 20]


def test_a_nyalas_labels_come_from_its_path():
    table = study_manifest(load_study("nyala")).table.set_index("name")
    assert len(table) == 12
    assert table.loc["test/2/21_rightphoto.jpg", ["identity", "encounter", "side"]].tolist() == ["2", "21", "right"]


def test_the_same_test_photos_are_chosen_with_and_without_the_training_side():
    study = load_study("tigers")
    both = study_manifest(study, with_training_side=True).table
    assert both.groupby(["split", "identity"]).size().to_dict() == {
        **{("train", name): 8 for name in "012"},
        **{("test", name): 8 for name in "345"},
    }
    assert both.query("split == 'test'")["name"].tolist() == study_manifest(study).table["name"].tolist()


def test_excluding_a_photo_does_not_bring_in_another():
    chosen = study_manifest(load_study("tigers")).table["name"].tolist()
    assert study_manifest(load_study("tigers", exclude=chosen[0])).table["name"].tolist() == chosen[1:]


@pytest.mark.parametrize(("name", "photos"), [("tigers", 24), ("nyala", 12)])
def test_check_writes_a_manifest_that_reads_back_the_same(name, photos, jaguar, tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    status, printed = jaguar("check", name, "--out", first)
    assert status == 0, printed
    assert jaguar("check", first, "--out", second)[0] == 0
    assert len(pd.read_csv(first)) == photos
    assert first.read_text() == second.read_text()


@pytest.mark.parametrize(("chapter", "masks"), [("frozen_sweep", 24), ("masks", 48), ("mitigation", 48)])
def test_a_chapter_first_says_how_long_it_takes_and_counts_the_training_side_only_if_it_needs_it(
    chapter, masks, jaguar, monkeypatch, tmp_path
):
    monkeypatch.setattr("jaguar_utils.book.chapters.execute", Mock(side_effect=UserError("Executing")))
    printed = jaguar("run", chapter, "--study", "tigers", "--out", tmp_path / "runs")[1]
    assert re.search(rf"(?s)roughly \d+ to \d+ minutes.* {masks} masks.*Executing", printed)


def test_the_name_still_means_the_study_beside_its_download(public, monkeypatch):
    study_manifest(load_study("nyala"))
    monkeypatch.chdir(public.folder)
    assert study_for("nyala").public_set == "nyala"


def test_an_unknown_set_is_refused_with_the_known_ones(jaguar):
    status, printed = jaguar("check", "public:lynx")
    assert status == 2
    assert "atrw, nyala" in printed
