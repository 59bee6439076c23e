from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import edit, photos_of
from jaguar_utils import audit
from jaguar_utils.data.encounters import infer_encounters
from jaguar_utils.data.manifest import Manifest
from jaguar_utils.runtime.errors import UserError

pytestmark = pytest.mark.usefixtures("shared_store")


def groups(table):
    return {frozenset(paths) for _, paths in table.groupby("encounter")["path"]}


def unlabel(manifest, dates=""):
    return edit(manifest, lambda table: table.drop(columns=["encounter", "site"]).assign(date=dates))


def times(pattern, start=datetime(2024, 6, 12, 23, 50), apart=timedelta(hours=5)):
    """The two photos of an encounter are 20 minutes apart, and each animal's first runs over midnight."""
    return [(start + e * apart + f * timedelta(minutes=20)).strftime(pattern) for _, e, f in np.ndindex(4, 4, 2)]


def test_bursts_are_found_by_hash_and_called_inferred(manifest):
    true, given = groups(photos_of(manifest).table), audit(manifest, "thumbnail").iloc[1]
    photos, inferred = photos_of(unlabel(manifest)), audit(manifest, "thumbnail").iloc[1]
    assert all(any(burst <= found for found in groups(photos.table)) for burst in true)
    assert photos.label.endswith("(inferred encounters)")
    assert inferred["protocol"] == "cross_encounter"
    assert ("inferred" in inferred["notes"], "inferred" in given["notes"]) == (True, False)


@pytest.mark.parametrize(
    "pattern",
    ["%Y-%m-%dT%H:%M:%S", "%Y:%m:%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M", "%F %T+02:00"],
)
def test_dates_give_the_true_encounters_however_they_are_spelled(manifest, pattern):
    true = groups(photos_of(manifest).table)
    assert groups(photos_of(unlabel(manifest, times(pattern))).table) == true


def test_the_gap_is_a_setting_and_days_alone_group_by_day(manifest):
    unlabel(manifest, times("%F %T"))
    assert len(groups(photos_of(manifest, encounter_minutes=300).table)) == 4
    assert not photos_of(manifest, encounter_minutes=19).inferred_encounters
    edit(manifest, lambda table: table.assign(date=times("%F")))
    assert sorted(map(len, groups(photos_of(manifest).table))) == [1] * 4 + [7] * 4


def test_two_sites_are_two_encounters_even_at_one_time(manifest):
    edit(manifest, lambda table: table.assign(encounter="", date="2024-06-01 10:00"))
    assert len(groups(photos_of(manifest).table)) == 8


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
    assert "from perceptual hashes" in photos_of(unlabel(manifest, date)).notes[0]


def test_chance_does_not_chain_a_much_photographed_animal_into_one_encounter():
    identities = ["bold"] * 400 + [f"shy{n // 10}" for n in range(200)]
    table = pd.DataFrame({"row": range(600), "identity": identities, "site": "", "date": ""})
    manifest = Manifest(Path("manifest.csv"))
    found, _ = infer_encounters(manifest, table, np.random.default_rng(0).random((600, 256)) < 0.5, 30)
    assert len(set(found)) > 0.95 * 600
