import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import ROOT, body, edit, photos_of, rows_by_kind
from jaguar_utils.imaging.dinov2 import WIDTH, Dinov2
from jaguar_utils.present.mask_sheet import rank_masks
from jaguar_utils.runtime.errors import UserError

TIGERS = ROOT.parent / "shared/data/tiger/manifest.csv"


def spoiled(mask, way):
    """Smooth and in one piece, so that shape gives none away: shifted, halved, or a patch of scenery."""
    height, width = mask.shape
    corner = np.pad(np.ones((height // 4, width // 2), bool), ((0, height - height // 4), (0, width - width // 2)))
    return (np.roll(mask, width // 4, axis=1), mask & (np.arange(width) < width // 2), corner)[way % 3]


@pytest.mark.slow
def test_masks_that_are_unlike_the_rest_are_flagged_listed_first_and_mentioned(manifest, jaguar, monkeypatch):
    def colours(pictures):
        small = np.array([Image.fromarray(picture).resize((10, 10), Image.Resampling.BOX) for picture in pictures])
        return np.resize(np.moveaxis(small / 64 - 2, 3, 0), (WIDTH, *small.shape[:3])).transpose(1, 2, 3, 0)

    monkeypatch.setattr("jaguar_utils.curation.mask_check.load_dinov2", lambda *_: Dinov2("colours", colours))
    for file in manifest.parent.glob("*-*.png"):
        Image.fromarray(np.asarray(Image.open(file)) // 2 + body()[..., None] * np.uint8([128, 0, 0])).save(file)
    for way in range(3):
        Image.fromarray(spoiled(body(), way)).save(manifest.with_name(f"{way}.png"))
    wrong = {"0-1-0.png": "0.png", "2-0-1.png": "1.png", "3-3-1.png": "2.png"}
    edit(manifest, lambda table: table.assign(mask=table["path"].map(wrong).fillna("mask.png")))
    printed = jaguar("audit", manifest, "--models", "thumbnail", "--out", out := manifest.with_name("out"))[1]
    assert "3 of 32 masks may be wrong" in printed
    flagged = pd.read_csv(out / "photos.csv").dropna(subset="mask_flag")
    assert [path.rpartition("/")[2] for path in flagged["path"]] == [*wrong]
    assert {*rank_masks(photos_of(manifest))["name"][:3]} == {*wrong}


def test_without_the_network_a_note_says_that_only_shape_counts(manifest, monkeypatch):
    def refuse(*_):
        raise UserError("No connection.")

    monkeypatch.setattr("jaguar_utils.curation.mask_check.load_dinov2", refuse)
    assert "mask_check_needs_network" in rows_by_kind(photos_of(manifest).issues)
    assert photos_of(manifest, check_masks=False).issues == ()


@pytest.mark.slow
@pytest.mark.real_dinov2
@pytest.mark.skipif(not TIGERS.exists(), reason="the real photos are not in ../shared/data")
def test_spoiled_masks_of_real_tigers_come_in_the_first_fifth(tmp_path):
    table = pd.read_csv(TIGERS)[::3].reset_index(drop=True)
    table[["path", "mask"]] = table[["path", "mask"]].map(lambda name: str(TIGERS.parent / name))
    for way, row in enumerate(wrong := table.index[::11]):
        Image.fromarray(spoiled(np.asarray(Image.open(table.at[row, "mask"])) > 0, way)).save(tmp_path / f"{row}.png")
        table.at[row, "mask"] = f"{row}.png"
    table.to_csv(tmp_path / "manifest.csv", index=False)
    first = rank_masks(photos_of(tmp_path))["name"][: len(table) // 5]
    assert table["path"][wrong].isin(first).mean() >= 0.8
