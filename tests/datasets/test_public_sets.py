"""The real tigers and nyala. These run only if both lie unpacked in `JAGUAR_DATA`, and never download."""

import pytest

from jaguar_utils.datasets.fetching import files_at_hand
from jaguar_utils.datasets.public import PUBLIC_SETS
from jaguar_utils.photos.locating import study_manifest
from jaguar_utils.runtime.files import data_folder
from jaguar_utils.study.loading import load_study


def rows_of(name, **settings):
    study = load_study(name, **settings)
    if not files_at_hand(PUBLIC_SETS[study.public_set], data_folder() / study.public_set):
        pytest.skip(f"the {name} are not in JAGUAR_DATA: `jaguar check {name}` downloads them")
    return study_manifest(study, with_training_side=True).table


@pytest.mark.parametrize(
    ("name", "test", "train"), [("tigers", [600, 75], [853, 107]), ("nyala", [402, 58], [908, 179])]
)
def test_every_identity_is_there_and_none_is_on_both_sides(name, test, train):
    table = rows_of(name)
    counts = table.groupby("split")["identity"].agg(["size", "nunique"])
    assert counts.to_numpy().tolist() == [test, train]
    assert table["identity"].nunique() == test[1] + train[1]


def test_the_cap_keeps_every_tiger_that_can_be_matched_across_clips_or_cameras():
    test = rows_of("tigers").query("split == 'test'").groupby("identity")
    assert (test[["encounter", "site"]].nunique() > 1).sum().tolist() == [28, 10]
    assert test["side"].agg(set).isin([{"left"}, {"right"}]).all()
