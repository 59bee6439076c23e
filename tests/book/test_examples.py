"""What the chapters show of photos that come in bursts, with a training side and keypoints."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import body, edit, photos_of, write_photos
from jaguar_utils import lab

pytestmark = pytest.mark.usefixtures("no_kernel")


@pytest.fixture
def shown(jaguar, tmp_path, monkeypatch):
    """Runs a chapter. Gives what was drawn by each figure's name or caption: a grid's titles, or else the figure."""
    figures = {}
    monkeypatch.setattr(lab, "picture_grid", lambda panels, columns=3: [title for title, _ in panels])
    monkeypatch.setattr(lab.Page, "figure", lambda _, drawn, caption, name="": figures.update({name or caption: drawn}))

    def run(chapter, manifest, settings=""):
        study = tmp_path / "study.yml"
        study.write_text(f"data: {manifest}\nmodels: thumbnail\nresamples: 50\nsegmenter: none\n{settings}")
        status, printed = jaguar("run", chapter, "--study", study, "--out", tmp_path)
        assert status == 0, printed
        return figures

    return run


@pytest.fixture
def sided(tmp_path):
    """Three animals to train on and three to test. The last one's masks all have a bite out of them."""
    manifest, bitten = write_photos(tmp_path / "six", animals=6, encounters=2), body()
    bitten[16:40, 36:60] = False
    Image.fromarray(bitten).save(manifest.with_name("bitten.png"))
    points = json.dumps({"back": [48, 20], "belly": [48, 45]})

    def change(table):
        masks = np.where(table["identity"] == "cat5", "bitten.png", "mask.png")
        return table.assign(mask=masks, split=np.where(table["identity"] < "cat3", "train", "test"), keypoints=points)

    return edit(manifest, change)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_masks_chapter_shows_both_sides_no_animal_twice_and_the_keypoints(shown, sided, tmp_path):
    figures = shown("masks", sided, "split: test")
    assert legend(figures["fig-5"]) == ["test", "train"]
    animals = [title[0] for title in figures["fig-6"]]
    assert animals[0] == "5"
    assert sorted(animals) == list("012345")
    table = pd.read_csv(tmp_path / "masks.keypoints.csv", index_col="keypoint")
    assert table["outside_mask"].to_dict() == pytest.approx({"all": 1 / 12, "back": 1 / 6, "belly": 0}, abs=1e-6)


def test_without_a_given_split_fig_5_shows_the_one_that_training_draws(shown, manifest):
    assert legend(shown("masks", manifest)["fig-5"]) == ["test", "train"]


def test_fig_11_does_not_show_one_pair_twice(shown, manifest):
    """Two animals share a lopsided coat, so that each is the other's nearest, with the largest margins of all."""
    table = pd.read_csv(manifest)
    for first, second in zip(*(table["path"][table["identity"] == name] for name in ("cat0", "cat1")), strict=True):
        Image.fromarray(np.asarray(Image.open(manifest.with_name(first))) + 1).save(manifest.with_name(second))
    titles = [
        title.partition("\n")[0].removeprefix("nearest other: ") for title in shown("laterality", manifest)["fig-11"]
    ]
    assert {titles[0], titles[2]} == {"cat0", "cat1"}
    assert titles[3] in ("cat2", "cat3")


def test_an_example_is_not_a_tiny_photo_or_one_with_a_flagged_mask(manifest):
    Image.fromarray(~body()).save(manifest.with_name("inverted.png"))
    boxes, masks = ["[20, 10, 60, 44]"] * 12 + [""] * 20, ["mask.png"] * 26 + ["inverted.png"] * 6
    edit(manifest, lambda table: table.assign(bbox=boxes, mask=masks))
    photos = photos_of(manifest)
    drawn = {lab.example_photo(replace(photos, study=photos.study.replace(seed=seed))) for seed in range(10)}
    assert len(drawn) > 1
    assert drawn <= {*range(12, 26)}


def test_tiers_go_by_the_photos_that_there_were_before_the_cap(shown, tmp_path):
    manifest = write_photos(tmp_path / "three", animals=3)
    edit(manifest, lambda table: table.drop([0, 1, 2, 3, 4, 8, 9]))
    shown("data", manifest, "photos_per_animal: 2")
    assert pd.read_csv(tmp_path / "data.tiers.csv")["photos"].tolist() == [8, 6, 3]
