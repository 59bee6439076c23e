import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from helpers import edit, rows_by_kind, write_photos
from jaguar_utils import lab
from jaguar_utils.curation.splits import NoSplitError, split_manifest
from jaguar_utils.curation.splitter import divide
from jaguar_utils.photos.locating import study_manifest, with_scored_split
from jaguar_utils.present.model_folder import _framing
from jaguar_utils.study.loading import study_from_data

pytestmark = pytest.mark.usefixtures("shared_store")


@pytest.fixture
def ten(tmp_path):
    return write_photos(tmp_path / "ten", animals=10, encounters=5)


def split_of(manifest, **settings):
    split = lab.split_photos(study_from_data(manifest, **settings))
    return split, split_manifest(split)


@pytest.mark.slow
@pytest.mark.parametrize(("hold_out", "column"), [("encounters", "encounter"), ("identities", "identity")])
def test_what_is_held_out_is_in_one_part_only(ten, hold_out, column):
    split, table = split_of(ten, hold_out=hold_out)
    assert (len(table), table["split"].nunique(), split.leaky) == (100, 3, False)
    assert table.groupby(column)["split"].nunique().max() == 1
    assert sorted(split.test.table["path"]) == sorted(p.rpartition("/")[2] for p in table.query("split == 'test'").path)


@pytest.mark.slow
def test_a_fifth_of_each_animal_s_photos_is_marked_as_leaky_and_overrules_the_manifest(ten):
    edit(ten, lambda table: table.assign(split=["train"] * 70 + ["test"] * 30))
    split = lab.split_photos(study_from_data(ten), "photos")
    assert (set(split.test.table["identity"].value_counts()), split.leaky) == ({2}, True)
    assert len(set(split.test.identities)) == len(set(split.known.identities[~split.validation])) == 10


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 5)), min_size=8, max_size=40), st.integers(0, 9))
@pytest.mark.slow
def test_a_group_moves_whole_even_if_animals_share_it_and_no_part_is_empty(rows, seed):
    table = pd.DataFrame(rows, columns=["identity", "group"])
    table["part"] = divide(table["group"].to_numpy(), table["identity"], [0.7, 0.3], seed, spread=True)
    assert table.groupby("group")["part"].nunique().max() == 1
    assert table["part"].nunique() == min(2, table["group"].nunique())


@pytest.mark.slow
def test_training_draws_the_test_set_that_the_split_command_does(ten, jaguar, tmp_path):
    assert jaguar("split", ten, "--test", 2 / 5, "--out", ten.with_name("split.csv"))[0] == 0
    written = pd.read_csv(ten.with_name("split.csv")).query("split == 'test'")
    split = split_of(ten)[0]
    assert sorted(split.test.table["path"]) == sorted(written["path"])
    assert set(split.known.identities) == set(pd.read_csv(ten)["identity"])


def test_a_photo_and_its_copy_in_another_encounter_stay_on_one_side(ten):
    for animal in range(10):
        Image.open(ten.with_name(f"{animal}-0-0.png")).save(ten.with_name(f"{animal}-2-0.png"), "JPEG", quality=95)
    split, table = split_of(ten)
    parts = dict(zip(table["path"].str[-9:-4], table["split"], strict=True))
    assert all(parts[f"{animal}-0-0"] == parts[f"{animal}-2-0"] for animal in range(10))
    assert not split.leaky


@pytest.mark.slow
def test_the_split_follows_the_seed_and_not_the_order_of_the_rows(ten):
    def parts(**settings):
        return split_of(ten, **settings)[1].set_index("path")["split"].to_dict()

    before = parts()
    edit(ten, lambda table: table[::-1])
    assert parts() == before != parts(seed=1)


def test_a_photo_of_no_known_encounter_does_not_train_if_its_animal_is_tested(ten):
    edit(ten, lambda table: table.assign(encounter=["", *table["encounter"][1:]]))
    split, table = split_of(ten, infer_encounters=False)
    assert (len(table), rows_by_kind(split.issues)["split_drawn"]) == (99, [2])


@pytest.mark.slow
def test_without_encounters_the_split_says_that_it_leaks(ten):
    assert split_of(edit(ten, lambda table: table.drop(columns="encounter")), infer_encounters=False)[0].leaky


def test_a_given_split_is_kept_in_any_spelling_and_its_leak_is_named(ten):
    split, table = split_of(edit(ten, lambda table: table.assign(split=["Training", "TEST", "val", "train"] * 25)))
    assert table["split"].value_counts().to_dict() == {"train": 50, "validation": 25, "test": 25}
    assert split.leaky and len(rows_by_kind(split.issues)["encounter_leak"]) == 50


def test_a_study_that_scores_the_test_side_trains_on_the_other_and_checks_the_masks_of_both(ten):
    edit(ten, lambda table: table.assign(split=["train"] * 60 + ["spare"] * 10 + ["test"] * 30))
    study = study_from_data(ten, split="test")
    split = lab.split_photos(study)
    assert split.test.table["path"].tolist() == lab.open_photos(study).table["path"].tolist()
    assert split.known.table["split"].tolist() == ["train"] * 60
    assert lab.open_masks(study).table["split"].value_counts().to_dict() == {"train": 60, "test": 30}


def test_unseen_test_animals_give_unseen_validation_animals(ten):
    table = split_of(edit(ten, lambda table: table.assign(split=["train"] * 70 + ["test"] * 30)))[1]
    assert table.groupby("split")["identity"].nunique().to_dict() == {"train": 5, "validation": 2, "test": 3}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train", "tset"], "row 3: split is 'tset'"),
        (["test", "test"], "every row in use is a test row"),
        (["val", "test"], "no row has the split `train`"),
    ],
)
def test_a_split_that_cannot_be_followed_is_refused(ten, names, message):
    with pytest.raises(NoSplitError, match=message):
        split_of(edit(ten, lambda table: table.assign(split=names * 50)))


@pytest.mark.parametrize(("hold_out", "column"), [("encounters", "encounter"), ("identities", "identity")])
def test_a_drawn_test_set_shares_nothing_with_given_validation_photos(ten, hold_out, column):
    edit(ten, lambda table: table.assign(split=["val", "train", "train", "train"] * 10 + ["train"] * 60))
    labels = split_of(ten, hold_out=hold_out)[1].groupby("split")[column].agg(set)
    assert labels["test"] and not labels["test"] & labels["validation"]


def test_with_no_encounter_to_spare_whole_animals_validate(tmp_path):
    few = write_photos(tmp_path / "few", animals=10, encounters=2)
    split, table = split_of(edit(few, lambda table: table.assign(split=["train", "train", "test", "test"] * 10)))
    assert table.groupby("split")["identity"].nunique().to_dict() == {"train": 8, "validation": 2, "test": 10}
    assert split.issues[-1].values == {"unit": "identities", "given": False}


def test_an_animal_that_was_seen_once_is_not_tested_on(tmp_path):
    manifest = write_photos(tmp_path / "many", animals=12, encounters=2)
    split = split_of(edit(manifest, lambda table: table[(table.index < 12) | (table.index % 4 < 2)]))[0]
    assert set(split.test_rows.table["identity"]) <= set(split.known.identities)


def test_an_empty_split_is_in_no_part_unless_only_the_test_rows_are_marked(ten):
    split, table = split_of(edit(ten, lambda table: table.assign(split=["train"] * 66 + [""] * 4 + ["test"] * 30)))
    assert (len(table), rows_by_kind(split.issues)["empty_split_unused"]) == (96, [68, 69, 70, 71])
    split, table = split_of(edit(ten, lambda table: table.assign(split=[""] * 70 + ["test"] * 30)))
    assert (len(split.known), len(split.test)) == (70, 30)


@pytest.mark.parametrize(
    ("names", "given", "scored"),
    [
        (["train", "val", "TEST", ""], None, "test"),
        (["train", "test"], "", ""),
        (["train", "test"], "All", ""),
        (["", "test"], None, "test"),
        (["train", "val"], None, "val"),
        (["database", "query"], None, "database,query"),
        (["database"] * 7 + ["query"], None, "database,query"),
        (["train", "val", "query", "gallery"], None, "gallery,query"),
        (["fold1", "fold2"], None, None),
        (["train", ""], None, None),
    ],
)
def test_the_rows_that_were_held_out_of_training_are_scored(manifest, names, given, scored):
    edit(manifest, lambda table: table.assign(split=names * (32 // len(names))))
    assert with_scored_split(study_from_data(manifest, split=given)).split == scored


@pytest.mark.parametrize(
    ("names", "scored", "tested"),
    [(["train"] * 60 + ["query", "gallery"] * 20, 40, 40), (["database"] * 60 + ["query"] * 40, 100, 40)],
)
def test_queries_are_scored_with_their_gallery_and_never_trained_on(ten, names, scored, tested):
    study = with_scored_split(study_from_data(edit(ten, lambda table: table.assign(split=names))))
    (file := ten.with_name("study.yml")).write_text(study.as_yaml(["data", "split"]))
    study = lab.load_study(file)
    split = lab.split_photos(study)
    assert (len(study_manifest(study).table), len(split.known), len(split.test_rows.table)) == (scored, 60, tested)


def test_a_model_s_study_says_that_its_split_s_boxes_are_upright(ten):
    split = lab.split_photos(study_from_data(ten, drawn_on="stored"))
    (file := ten.with_name("study.yml")).write_text(_framing(split))
    assert lab.load_study(file).drawn_on == "upright"


def test_a_test_side_that_cannot_be_matched_alone_is_a_question(manifest):
    edit(manifest, lambda table: table.assign(split=(["train"] * 7 + ["test"]) * 4))
    with pytest.raises(ValueError, match="--split all"):
        with_scored_split(study_from_data(manifest))
    assert len(lab.open_photos(study_from_data(manifest, split="all"))) == 32
