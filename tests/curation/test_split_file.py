import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import blocks, edit, photos_of, rows_by_kind, write_photos
from jaguar_utils import lab
from jaguar_utils.curation.leaks import check_split
from jaguar_utils.curation.occasions import occasions
from jaguar_utils.curation.opening import read_photos
from jaguar_utils.curation.split_file import make_split
from jaguar_utils.curation.splits import split_manifest
from jaguar_utils.photos.locating import study_manifest
from jaguar_utils.runtime.issues import of_kind
from jaguar_utils.study.loading import study_from_data


@pytest.fixture
def uneven(tmp_path):
    """Animals with three to eight encounters, of one or two photos. Two of them share a clip."""
    manifest = write_photos(tmp_path / "photos", animals=6, encounters=8)
    visit = np.arange(96) // 2 % 8
    kept = (visit < 3 + np.arange(96) // 16) & (np.arange(96) % 5 != 0)
    days = [f"2024-06-{1 + 3 * day:02} 10:00" for day in visit]
    return edit(manifest, lambda table: table.assign(date=days).replace({"e1-0": "e0-0"})[kept])


def split(jaguar, manifest, *words):
    out = manifest.parent.parent / "lists/split.csv"
    out.unlink(missing_ok=True)
    status, printed = jaguar("split", manifest, "--out", out, *words)
    assert status == 0, printed
    return pd.read_csv(out, dtype=str, keep_default_na=False), printed


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.2, 0.5])
@pytest.mark.parametrize("by", ["encounter", "site", "date", "identity"])
def test_it_keeps_every_photo_and_its_groups_whole_and_comes_near_the_share(jaguar, uneven, tmp_path, by, share):
    table, _ = split(jaguar, uneven, "--by", by, "--test", share)
    assert [f"../photos/{name}" for name in pd.read_csv(uneven)["path"]] == table["path"].tolist()
    assert all(table.groupby(column)["split"].nunique().max() == 1 for column in (by, "encounter"))
    assert (table["split"] == "test").mean() == pytest.approx(share, abs=0.07 if by in ("date", "identity") else 0.03)
    train, test = (table[table["split"] == part] for part in ("train", "test"))
    assert by == "identity" or {*test["identity"]} <= {*train["identity"]}
    assert by != "date" or train["date"].max() < test["date"].min()
    printed = jaguar("check", tmp_path / "lists/split.csv")[1]
    assert ("leak" in printed, printed.endswith("No faults.\n")) == (False, True)


def test_folds_are_even_and_the_list_moves_with_its_photos(jaguar, uneven, tmp_path):
    table, _ = split(jaguar, uneven, "--folds", 3)
    assert table["fold"].value_counts().sort_index().tolist() == pytest.approx([len(table) / 3] * 3, abs=2)
    assert table.groupby("encounter")["fold"].nunique().max() == 1
    (tmp_path / "moved").mkdir()
    for name in ("photos", "lists"):
        shutil.move(tmp_path / name, tmp_path / "moved")
    assert len(photos_of(tmp_path / "moved/lists/split.csv", split="fold2")) == (table["fold"] == "2").sum()


@pytest.mark.slow
def test_the_seed_decides_and_a_photo_of_no_known_group_is_in_no_part(jaguar, uneven):
    first, again, other = (split(jaguar, uneven, "--seed", seed)[0] for seed in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)
    edit(uneven, lambda table: table.assign(site=table["site"].mask(table.index == 3, "")))
    table, printed = split(jaguar, uneven, "--by", "site")
    assert table.index[table["split"] == ""].tolist() == [3] and "their site is not known: 1 photo" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out photos/manifest.csv", "would be lost"),
        ("--out s.csv --test 30", "between 0 and 1"),
        ("--out s.csv --test 0.2 --folds 3", "or else give --folds"),
        ("--out s.csv --by camera", "Choose from: encounter"),
        ("--out s.csv --by date", "no photo's date is known"),
        ("--out s.csv --by identity --folds 5", "too few for 5 parts"),
        ("--out photos", "ends in .csv"),
    ],
)
def test_a_mistake_is_named(jaguar, manifest, monkeypatch, words, message):
    monkeypatch.chdir(manifest.parent.parent)
    status, printed = jaguar("split", manifest, *words.split())
    assert (status, message in printed) == (2, True), printed


def test_check_finds_each_kind_of_leak(jaguar, manifest):
    edit(manifest, lambda table: table.assign(split=np.where(table.index % 8 < 4, "train", "test")))
    assert "leak" not in jaguar("check", manifest)[1]
    Image.open(manifest.with_name("2-0-0.png")).save(manifest.with_name("copy.jpg"), quality=95)
    changes = {"e0-2": "e0-0", "e1-0": "clip", "e3-3": "clip", "2-3-1.png": "copy.jpg"}
    status, printed = jaguar("check", edit(manifest, lambda table: table.replace(changes)))
    assert (status, "No faults" in printed) == (0, False)
    assert "2 encounters with the same animal, which a model can then match by its background (e0-0, e2-0)" in printed
    assert "1 encounter with different animals in one scene, which training then has seen (clip)" in printed
    assert "near-duplicates (2-0-0.png and copy.jpg" in printed
    split(jaguar, manifest)
    assert "leak" not in jaguar("check", manifest.parent.parent / "lists/split.csv")[1]


def test_holding_out_identities_is_leaky_if_a_clip_holds_animals_of_both_sets(manifest):
    assert not lab.split_photos(study_from_data(write_photos(manifest.parent / "six", 6)), "identities").leaky
    edit(manifest.parent / "six/manifest.csv", lambda table: table.replace({f"e{n}-0": "herd" for n in range(6)}))
    found = lab.split_photos(study_from_data(manifest.parent / "six"), "identities")
    assert found.leaky and [issue.values["one_animal"] for issue in of_kind(found.issues, "encounter_leak")] == [False]


def test_by_date_nothing_is_trained_on_from_after_the_test_begins(jaguar, uneven):
    edit(uneven, lambda table: table.assign(encounter=table["encounter"].replace("e5-7", "e5-0")))
    table, printed = split(jaguar, uneven, "--by", "date")
    dates = table.groupby("split")["date"]
    assert dates.max()["train"] < dates.min()["test"] and "a photo from an earlier part" in printed


def test_photos_that_are_all_from_different_days_can_be_split(jaguar, manifest):
    days = pd.date_range("2024-01-01", periods=16).astype(str)
    edit(manifest, lambda table: table[::2].drop(columns="encounter").assign(date=days))
    assert (split(jaguar, manifest, "--test", 0.25)[0]["split"] == "test").sum() == 4


def in_pairs(manifest, how):
    """Each encounter of cat0 is shared with cat1, and so on. Returns each row's pair of encounters."""
    table = pd.read_csv(manifest)
    animal, visit, frame = table["path"].str[:5].str.split("-", expand=True).astype(int).T.to_numpy()
    occasion = 8 * (animal // 2) + (visit + animal % 2) % 8
    if how in ("time", "time alone"):
        minutes = 600 * occasion + 5 * (animal % 2) + frame
        table = table.assign(date=pd.Timestamp("2024-06-01") + pd.to_timedelta(minutes, "min"), site=occasion % 4)
        table = table.drop(columns=["encounter", "site"] if how == "time alone" else "encounter")
    else:  # the two animals are boxed in frames that differ only by their grain
        for path, number, row in zip(table["path"], occasion, table.index, strict=True):
            grain = np.random.default_rng(row).integers(0, 4, (64, 96, 3), dtype=np.uint8)
            Image.fromarray(blocks(7, number) + grain).save(manifest.with_name(path))
        table = table.drop(columns="site").assign(bbox=np.where(animal % 2, "0 0 50 64", "46 0 50 64"))
    table.to_csv(manifest, index=False)
    return occasion


@pytest.mark.slow
@pytest.mark.parametrize("how", ["time", "time alone", "frame"])
def test_animals_that_were_together_stay_on_one_side_and_check_finds_them_if_not(jaguar, tmp_path, how):
    manifest = write_photos(tmp_path / "photos", animals=6, encounters=8, burst=1)
    occasion = in_pairs(manifest, how)
    for by in ("encounter", "identity"):
        assert split(jaguar, manifest, "--by", by)[0].groupby(occasion)["split"].nunique().max() == 1
    study = study_from_data(manifest, infer_sides=False, check_masks=False)
    drawn = lab.split_photos(study)
    assert not drawn.leaky and split_manifest(drawn).groupby(occasion)["split"].nunique().max() == 1

    edit(manifest, lambda table: table.assign(split=np.where(table["identity"] == "cat0", "test", "train")))
    assert rows_by_kind(check_split(read_photos(study, study_manifest(study))))["occasion_leak"] == list(range(2, 18))


def test_a_fixed_camera_does_not_join_animals_whose_dates_or_encounters_differ(tmp_path):
    manifest = write_photos(tmp_path / "photos", animals=2, encounters=2, burst=1)
    for number, path in enumerate(pd.read_csv(manifest)["path"]):
        Image.fromarray(blocks(7) + np.uint8(number)).save(manifest.with_name(path))
    edit(manifest, lambda table: table.assign(site="river"))
    assert len(set(occasions(photos_of(manifest)))) == 4
    days = pd.date_range("2024-01-01", periods=4).astype(str)
    edit(manifest, lambda table: table.drop(columns="encounter").assign(date=days))
    assert len(set(occasions(photos_of(manifest)))) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("animals", "encounters", "larger", "by_identity"), [(4, 6, False, False), (7, 2, False, True), (7, 4, True, True)]
)
def test_a_larger_test_set_is_advised_only_if_it_can_give_five_animals(
    tmp_path, animals, encounters, larger, by_identity
):
    study = study_from_data(write_photos(tmp_path / "photos", animals, encounters, burst=1))

    def advice(by, share):
        return of_kind(make_split(study, by, {"train": 1 - share, "test": share}).issues, "test_animals")[0].values

    first = advice("encounter", 0.2)
    assert (first["animals"] < 5, first["larger"], first["by_identity"]) == (True, larger, by_identity)
    assert (advice("encounter", 0.5)["animals"] >= 5, advice("identity", 0.75)["animals"] >= 5) == (larger, by_identity)
