from dataclasses import replace

import pytest

from helpers import photos_of, write_photos
from jaguar_utils import lab
from jaguar_utils.auditing.photo_checks import check_photos
from jaguar_utils.imaging.masks import SEVERAL
from jaguar_utils.runtime.issues import of_kind


@pytest.fixture
def photos(tmp_path):
    """Two animals, each in two encounters of two photos at one site."""
    return photos_of(write_photos(tmp_path / "photos", animals=2, encounters=2))


def test_a_protocol_that_is_missing_or_loses_queries_is_explained(photos):
    encounters = ["a", "a", "b", "", "a", "c", "c", "c"]
    table = photos.table.assign(encounter=encounters, site=["s"] * 5 + [""] * 3)
    unmatched, shared, no_sites = check_photos(replace(photos, table=table))[:3]
    assert (unmatched.kind, unmatched.rows, unmatched.values["blank"]) == ("no_match", (5,), 1)
    assert (shared.kind, shared.values["number"], shared.values["total"]) == ("shared_groups", 3, 7)
    assert (no_sites.kind, no_sites.values["column"], no_sites.values["blank"]) == ("no_protocol", "site", 3)


def test_identities_may_be_flanks_only_if_each_has_one_side_and_both_sides_occur(manifest):
    photos = photos_of(manifest)
    left, first = photos.table["side"] == "left", photos.table["identity"] == "cat0"
    assert [len(lab.one_flank_notes(photos.take(rows))) for rows in (left | ~left, left, left == first)] == [0, 0, 1]


def test_a_second_animal_is_counted_from_the_detectors_flags(manifest):
    photos = photos_of(manifest)
    assert lab.other_animal_notes(photos) == []
    photos.table.loc[:2, "flags"] = [SEVERAL, f"in pieces, {SEVERAL}", "in pieces"]
    assert "in 2 of 32 photos" in lab.other_animal_notes(photos)[0]


def test_the_summary_counts_masks_by_where_they_came_from(photos):
    assert lab.data_summary(photos).to_numpy().tolist()[-1] == ["masks from files", 8]


def test_a_name_on_one_photo_that_is_nearly_another_s_is_pointed_out(photos):
    names = ["Bakari", "Bakarri", "Bakari", "lynx-101", "lynx-101", "lynx-102", "Luna", "Lina"]
    issues = of_kind(check_photos(replace(photos, table=photos.table.assign(identity=names))), "misspelt_name")
    assert [(issue.rows, issue.values["usual"]) for issue in issues] == [((3,), "Bakari")]
    assert "(row 3)" in str(issues[0])
