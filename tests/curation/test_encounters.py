from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from helpers import edit, photos_of
from jaguar_utils import audit
from jaguar_utils.curation import encounters, look_alikes
from jaguar_utils.curation.appearance import Appearance
from jaguar_utils.manifest.dates import Dates, dates_in_names, join_date
from jaguar_utils.measure import matrix
from jaguar_utils.runtime.errors import UserError

pytestmark = pytest.mark.usefixtures("shared_store")


def groups(table):
    return {frozenset(paths) for _, paths in table.groupby("encounter")["path"]}


def unlabel(manifest, dates=""):
    return edit(manifest, lambda table: table.drop(columns=["encounter", "site"]).assign(date=dates))


def times(pattern, start=datetime(2024, 6, 12, 23, 50), apart=timedelta(hours=5)):
    """The two photos of an encounter are 20 minutes apart, and each animal's first runs over midnight."""
    return [(start + e * apart + f * timedelta(minutes=20)).strftime(pattern) for _, e, f in np.ndindex(4, 4, 2)]


@pytest.mark.slow
def test_bursts_are_found_by_their_looks_and_called_inferred(manifest):
    true, given = groups(photos_of(manifest).table), audit(manifest, "thumbnail").iloc[1]
    photos, inferred = photos_of(unlabel(manifest)), audit(manifest, "thumbnail").iloc[1]
    assert all(any(burst <= found for found in groups(photos.table)) for burst in true)
    assert (given["encounters_from"], inferred["encounters_from"]) == ("given", "appearance")
    assert photos.label.endswith("(inferred encounters)")
    assert inferred["protocol"] == "cross_encounter"
    assert ("inferred" in inferred["notes"], "inferred" in given["notes"]) == (True, False)


@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y:%m:%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M"),
        *("%F %T+02:00", "%F %H-%M-%S", "%F_%H.%M"),
    ],
)
def test_dates_give_the_true_encounters_however_they_are_spelled(manifest, pattern):
    true = groups(photos_of(manifest).table)
    assert groups(photos_of(unlabel(manifest, times(pattern))).table) == true


@pytest.mark.parametrize(("later", "together"), [("2024-06-13", True), ("2025-06-12", False)])
def test_an_event_number_that_is_used_again_days_later_links_nothing(manifest, later, together):
    dates = ["2024-06-12", later, *(str(day.date()) for day in pd.date_range("2020-01-01", periods=30, freq="7D"))]
    edit(unlabel(manifest, dates), lambda table: table.assign(event_id=[0, *range(31)]))
    first, second = pd.read_csv(manifest)["path"][:2]
    assert any({first, second} <= group for group in groups(photos_of(manifest).table)) == together


def test_a_day_that_is_not_known_stays_blank_when_its_parts_are_joined():
    parts = [["", "", ""], ["NA", "NA", "NA"], ["NA", "10:00"], ["2024", "6", "1"]]
    assert list(map(join_date, parts)) == ["", "", "", "2024-6-1"]


def test_the_gap_is_a_setting_and_days_alone_group_by_day(manifest):
    unlabel(manifest, times("%F %T"))
    assert len(groups(photos_of(manifest, encounter_minutes=300).table)) == 4
    assert len(groups(photos_of(manifest, encounter_minutes=19).table)) == 32
    edit(manifest, lambda table: table.assign(date=times("%F")))
    assert sorted(map(len, groups(photos_of(manifest).table))) == [1] * 4 + [7] * 4


@pytest.mark.slow
@pytest.mark.parametrize("filled", [[0], [0, 1, 2, 9, 31], range(0, 32, 2)])
@pytest.mark.parametrize("dates", [times("%F %T"), ""], ids=["dates", "looks"])
def test_blank_encounters_are_inferred_beside_given_ones_which_keep_their_names(manifest, filled, dates):
    true = photos_of(manifest).table
    edit(manifest, lambda table: table.assign(date=dates, encounter=table["encounter"].iloc[list(filled)]))
    table = photos_of(manifest).table
    assert all(any(burst <= found for found in groups(table)) for burst in groups(true))
    assert groups(table) == groups(true) or not dates
    assert table["encounter"][filled].equals(true["encounter"][filled])
    assert table.index[table["encounter_source"] == "given"].tolist() == list(filled)


def test_linked_photos_stay_together_and_others_may_join_them(manifest):
    true = groups(photos_of(manifest).table)
    days = times("%F %T")
    days[1] = "2024-06-12 10:00"  # only its link puts this one with its burst
    links = ["first", "first", *map(str, range(30))]
    edit(manifest, lambda table: table.assign(date=days, encounter=links, encounter_source="linked"))
    assert groups(photos_of(manifest).table) == true


def test_an_emptied_cell_of_an_earlier_inference_gets_a_name_of_its_own(manifest):
    true = groups(photos_of(manifest).table)
    photos = photos_of(unlabel(manifest, times("%F %T")))
    table = photos.as_read(manifest.parent).iloc[::-1]
    table.loc[[30, 31], "encounter"] = ""
    table.loc[[30, 31], "identity"] = "a cat that sorts first"
    table.to_csv(manifest, index=False)
    assert groups(photos_of(manifest).table) == true


@pytest.mark.parametrize(("first", "second", "number"), [("", "", 8), ("10:00", "10:05", 8), ("10:00", "10:01", 4)])
def test_two_sites_are_two_encounters_unless_their_cameras_face_each_other(manifest, first, second, number):
    dates = [f"2024-06-01 {time}" for time in (first, second) for _ in range(4)] * 4
    edit(manifest, lambda table: table.assign(encounter="", date=dates))
    assert len(groups(photos_of(manifest).table)) == number


def test_day_and_month_matter_only_where_they_change_the_encounters(manifest):
    unlabel(manifest, times("%d/%m/%Y %H:%M", datetime(2024, 6, 1, 1)))
    assert len(groups(photos_of(manifest).table)) == 16
    edit(manifest, lambda table: table.assign(date=times("%d/%m/%Y %H:%M", datetime(2024, 6, 1, 23, 50))))
    with pytest.raises(UserError, match=r"row 3: .*day or the month first"):
        photos_of(manifest)


@pytest.mark.parametrize(("date", "message"), [("dusk", "cannot be read"), ("06/30/2024", "month first, and row 3")])
def test_a_bad_date_is_a_fault_only_if_it_is_used(manifest, date, message):
    edit(manifest, lambda table: table.assign(date=[date, *["30/06/2024"] * 31]))
    assert not photos_of(manifest).inferred_encounters
    edit(manifest, lambda table: table.assign(encounter=""))
    assert not photos_of(manifest, infer_encounters=False).inferred_encounters
    with pytest.raises(UserError, match=f"row 2: .*{message}"):
        photos_of(manifest)


@pytest.mark.parametrize("date", ["June 2024", "1 June", "2024", "10:46"])
def test_a_date_that_names_no_day_is_no_date(manifest, date):
    assert photos_of(unlabel(manifest, date)).encounters_from == "appearance"


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("AABP 13_20051007_1205.jpg", "2005-10-07 12:05:00"),
        ("IMG_20240601_104659.jpg", "2024-06-01 10:46:59"),
        ("PXL_20240601_104659123.jpg", "2024-06-01 10:46:59"),
        ("a/StationA__2009-04-21__00-40-00(1).JPG", "2009-04-21 00:40:00"),
        ("2024-06-01T10.46.59.png", "2024-06-01 10:46:59"),
        ("2024-06-01 10.46.59 PM.jpg", "2024-06-01 22:46:59"),
        ("20240601104659.jpg", "2024-06-01 10:46:59"),
        ("cam3 2024.06.01.jpg", "2024-06-01"),
        ("2024-06-01_007.jpg", "2024-06-01"),
        *(
            (name, "")
            for name in ("01-06-2024.jpg", "20241301.jpg", "a20240601f.jpg", "120240601.jpg", "2024/06/01.jpg")
        ),
        *((name, "") for name in ("IMG-20240601-WA0001.jpg", "WhatsApp Image 2024-06-01 at 10.46.59.jpeg")),
    ],
)
def test_a_date_is_read_from_a_file_name_only_if_it_is_unmistakable(name, date):
    assert dates_in_names([name, "2020-01-01.jpg", "2020-01-02.jpg"])[0] == date


def test_a_frame_number_is_no_time_and_the_day_of_an_export_no_date():
    assert dates_in_names(["20240601_0059.jpg", "20240602_0060.jpg"]) == ["2024-06-01", "2024-06-02"]
    assert dates_in_names(["export_2024-06-01_a.jpg", "export_2024-06-01_b.jpg", "c.jpg"]) == [""] * 3


def rename(manifest, names):
    for old, new in zip(pd.read_csv(manifest)["path"], names, strict=True):
        manifest.with_name(old).rename(manifest.with_name(new))
    return edit(manifest, lambda table: table.assign(path=names))


def test_times_in_file_names_give_the_true_encounters_but_one_date_in_all_of_them_is_not_used(manifest):
    rename(manifest, [f"cam {number // 8}_{time}.png" for number, time in enumerate(times("%Y%m%d_%H%M"))])
    true, photos = groups(photos_of(manifest).table), photos_of(unlabel(manifest))
    assert (groups(photos.table), photos.encounters_from) == (true, "dates")
    assert photos_of(rename(manifest, [f"2024-06-01 ({n}).png" for n in range(32)])).encounters_from == "appearance"


def looks(animals, visits, drift=0.3, own_coat=0.0, grey=False):
    """Each visit has its own scene and light, and each photo drifts from those. Grey frames differ much less."""
    rng, n = np.random.default_rng(0), len(animals)
    grey = np.broadcast_to(grey, n)

    def colours(own):
        varied = rng.normal(size=(n, 24))[visits] + drift * rng.normal(size=(n, 24))
        found = (varied + own * rng.normal(size=(n, 24))[animals]) * np.where(grey, 0.1, 1)[:, None] + 1
        return found / np.linalg.norm(found, axis=1, keepdims=True)

    hashes = rng.random((n, 256)) < 0.5
    thumbnails = np.random.default_rng(1).integers(256, size=(n, 12, 12, 3), dtype=np.uint8)
    return Appearance(
        coat=colours(own_coat),
        scene=colours(0),
        grey=grey,
        animal_hash=hashes,
        mirror_hashes=np.hstack([~hashes, ~hashes]),
        pixels=np.arange(n),
        masks=np.arange(n),
        pose=thumbnails,
        view=thumbnails,
        open_cells=np.ones((n, 12, 12), bool),
        frame_hash=hashes,
        masked=True,
    )


def inferred(animals, found, numbers=None):
    paths = "photo.jpg" if numbers is None else [f"IMG_{number:04}.JPG" for number in numbers]
    table = pd.DataFrame({"identity": animals, "site": "", "encounter": "", "path": paths, "row": range(len(animals))})
    no_dates = Dates(dict.fromkeys(table["row"], ""), [dict.fromkeys(table["row"])], [])
    names = encounters.infer_encounters(table.assign(encounter_source=""), no_dates, found, 30)[0]["encounter"]
    return pd.factorize(names)[0] if names.any() else np.arange(len(table))


def precision_and_recall(true, found):
    true, found = (np.triu(np.equal.outer(groups, groups), 1) for groups in (true, found))
    return (true & found).sum() / max(1, found.sum()), (true & found).sum() / true.sum()


ANIMALS, VISITS = np.arange(20).repeat(12), np.arange(60).repeat(4)
BOLD = np.concatenate([np.zeros(400, int), 1 + np.arange(200) // 8])  # one animal has most of the photos


@pytest.mark.parametrize(
    "settings",
    [{}, {"grey": True}, {"grey": VISITS % 5 == 0}],
    ids=["by day", "all at night", "some at night"],
)
def test_colours_find_the_visits(settings):
    assert min(precision_and_recall(VISITS, inferred(ANIMALS, looks(ANIMALS, VISITS, **settings)))) > 0.8


def test_an_animal_with_a_colour_of_its_own_is_not_taken_for_one_encounter():
    found = inferred(ANIMALS, looks(ANIMALS, VISITS, own_coat=9))
    assert (len(set(found)) > 40, precision_and_recall(VISITS, found)[1]) == (True, 1)


def test_chance_does_not_chain_a_much_photographed_animal_into_one_encounter():
    visits = np.arange(600) // 4
    assert np.bincount(inferred(BOLD, looks(BOLD, visits))).max() <= 12


def test_photos_with_no_bursts_get_hardly_any_encounter():
    assert len(set(inferred(BOLD, looks(BOLD, np.arange(600))))) > 0.95 * 600


def test_an_animal_that_is_worked_through_in_parts_keeps_its_bursts(monkeypatch):
    visits = np.arange(600) // 4
    whole = inferred(BOLD, looks(BOLD, visits))
    monkeypatch.setattr(matrix, "MIN_ROWS", 50)
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 1)
    assert inferred(BOLD, looks(BOLD, visits)).tolist() == whole.tolist()
    monkeypatch.setattr(look_alikes, "MAX_CLUSTERED", 150)
    assert precision_and_recall(visits, inferred(BOLD, looks(BOLD, visits)))[1] > 0.85


def test_a_camera_s_frame_numbers_find_more_and_those_of_renamed_files_change_nothing():
    found, in_order = looks(ANIMALS, VISITS, drift=1), np.arange(240)
    unnumbered = inferred(ANIMALS, found)
    precision, recall = precision_and_recall(VISITS, inferred(ANIMALS, found, in_order + 10 * VISITS))
    assert (precision > 0.9, recall > precision_and_recall(VISITS, unnumbered)[1] + 0.1) == (True, True)
    for numbers in (in_order, np.random.default_rng(0).permutation(240)):
        assert inferred(ANIMALS, found, numbers).tolist() == unnumbered.tolist()
