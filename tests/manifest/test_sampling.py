from pathlib import Path

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from jaguar_utils.manifest.sampling import choose_photos
from jaguar_utils.manifest.table import Manifest

labels = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 5), st.sampled_from(["left", "right"])), min_size=1)


def manifest_of(rows):
    table = pd.DataFrame(rows, columns=["identity", "encounter", "side"]).astype("str")
    names = [f"{row}.jpg" for row in table.index]
    return Manifest(Path("m.csv"), table.assign(row=table.index, name=names, path=names, site="", date="", split=""))


def chosen(manifest, most, seed=0):
    return {*choose_photos(manifest, most, seed).table["name"]}


@given(labels, st.integers(2, 8), st.integers(0, 9))
def test_every_animal_keeps_as_many_photos_and_encounters_as_the_cap_allows(rows, most, seed):
    whole = manifest_of(rows)
    before, after = (part.table.groupby("identity") for part in (whole, choose_photos(whole, most, seed)))
    assert after.size().to_dict() == before.size().clip(upper=most).to_dict()
    assert after["encounter"].nunique().to_dict() == before["encounter"].nunique().clip(upper=most).to_dict()


@given(labels, st.integers(2, 8))
def test_the_order_of_the_rows_does_not_matter_and_a_larger_cap_only_adds(rows, most):
    whole = manifest_of(rows)
    backwards = Manifest(whole.file, whole.table[::-1].reset_index(drop=True))
    assert chosen(whole, most) == chosen(backwards, most) <= chosen(whole, most + 1)


def test_flanks_are_balanced_and_a_rare_site_is_kept():
    whole = manifest_of([("a", encounter, side) for encounter in range(30) for side in ("left", "right")])
    whole.table["site"] = ["far"] * 2 + ["near"] * 58
    for seed in range(5):
        table = choose_photos(whole, 8, seed).table
        assert table["side"].value_counts().tolist() == [4, 4]
        assert "far" in table["site"].tolist()


def test_without_encounters_a_long_burst_does_not_crowd_out_other_days():
    whole = manifest_of([("a", "", "left")] * 22)
    whole.table["date"] = [*(f"2024-06-01 10:00:{second:02}" for second in range(20)), "2 June 2024", "2024-07-03"]
    for seed in range(5):
        assert chosen(whole, 3, seed) > {"20.jpg", "21.jpg"}


def test_the_seed_decides_and_the_choice_is_the_same_on_every_machine():
    whole = manifest_of([("a", 0, "left")] * 20)
    assert chosen(whole, 3, seed=0) == {
        "0.jpg",
        "12.jpg",
        "18.jpg",
    }  # the three lowest of sha256sum's answers for "0 N.jpg"
    assert chosen(whole, 3, seed=1) != chosen(whole, 3, seed=0)


def test_the_number_that_each_animal_had_is_kept():
    assert choose_photos(manifest_of([("a", 0, "left")] * 5 + [("b", 0, "left")]), 2, 0).photos_available == {
        "a": 5,
        "b": 1,
    }
