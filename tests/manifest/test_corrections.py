import numpy as np
import pandas as pd
import pytest
from kaggle_folder import write_kaggle
from PIL import Image

from helpers import body, edit, entries, photos_of
from jaguar_utils import lab
from jaguar_utils.manifest.corrections import apply_corrections, apply_labels, mask_names
from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import note
from jaguar_utils.study.loading import study_from_data


@pytest.fixture
def corrected(jaguar, manifest, tmp_path):
    """Write out the masks of a Kaggle folder, move one, and write a study that uses it and excludes two photos."""
    write_kaggle(tmp_path / "kaggle", manifest)
    assert jaguar("masks", tmp_path / "kaggle", "--out", tmp_path / "masks")[0] == 0
    moved = np.roll(body(), 5, axis=1)
    Image.fromarray(moved).convert("RGB").save(tmp_path / "masks/train/train/train_0002.png")
    (tmp_path / "mine.yml").write_text(
        "data: kaggle\nmasks: masks\nexclude: train_0003.png, test_0001\nsegmenter: none"
    )
    return moved


def test_masks_go_out_as_files_and_a_corrected_one_comes_back(jaguar, corrected, tmp_path):
    listed = pd.read_csv(tmp_path / "masks/masks.csv")
    assert len(listed) == 32
    for name in set(listed["mask"]) - {"train/train/train_0002.png"}:
        np.testing.assert_array_equal(Image.open(tmp_path / "masks" / name), body() * 255)

    photos = lab.open_photos(lab.load_study(tmp_path / "mine.yml"))
    assert photos.table["mask_source"].tolist() == ["alpha", "replaced", *["alpha"] * 21]
    np.testing.assert_array_equal(photos.frame(1).mask, corrected)
    assert photos.manifest.excluded == ("train/train/train_0003.png", "test/test/test_0001.png")
    assert "is not empty" in jaguar("masks", tmp_path / "kaggle", "--out", tmp_path / "masks")[1]


@pytest.mark.slow
def test_the_masks_chapter_counts_the_corrections(jaguar, corrected, tmp_path):
    status, printed = jaguar("run", "masks", "--study", tmp_path / "mine.yml", "--out", tmp_path / "out")
    assert status == 0, printed
    counts = pd.read_csv(tmp_path / "out/masks.curation.csv", index_col=0)["photos"]
    assert counts.to_dict() == {"mask: alpha": 29, "mask: replaced": 1, "excluded": 2}


def test_every_row_gets_a_mask_file_of_its_own_that_finds_it_again(jaguar, manifest, tmp_path):
    """Photos that share a name but for their folder or suffix, one outside the manifest's folder, and two boxes."""
    paths = ["a/1.png", "b/1.png", "b/1.tif", "../1.v2.png", "two.png", "two.png"]
    table = pd.read_csv(manifest).iloc[[0, 1, 2, 8, 9, 10]]
    for number, (old, new) in enumerate(zip(table["path"], paths, strict=True)):
        (manifest.parent / new).parent.mkdir(exist_ok=True)
        Image.open(manifest.parent / old).save(manifest.parent / new)
        Image.fromarray(np.roll(body(), number, axis=0)).save(manifest.parent / f"m{number}.png")
    boxes = ["", "", "", "", "0 0 60 64", "30 0 60 64"]
    table.assign(path=paths, bbox=boxes, mask=[f"m{number}.png" for number in range(6)]).to_csv(manifest, index=False)
    before = photos_of(manifest)
    assert jaguar("masks", manifest, "--out", tmp_path / "masks")[0] == 0
    after = photos_of(edit(manifest, lambda table: table.assign(mask="")), masks=tmp_path / "masks")
    for index in range(6):
        np.testing.assert_array_equal(after.frame(index).mask, before.frame(index).mask)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mask", "message", "flag"),
    [
        (body() & False, "is empty", "empty"),
        (body() | True, "is full", "nearly full"),
        (np.pad([[True]], ((0, 63), (0, 95))), "only a few pixels", "empty"),
    ],
)
def test_a_mask_that_cannot_be_measured_is_flagged_refused_and_fixable(manifest, tmp_path, mask, message, flag):
    Image.fromarray(mask).save(manifest.parent / "bad.png")
    edit(manifest, lambda table: table.assign(mask=["bad.png", *table["mask"][1:]]))
    first, *others = lab.open_masks(study_from_data(manifest)).table["flags"]
    assert (flag in first.split(", "), others) == (True, [""] * 31)
    with pytest.raises(UserError, match=rf"row 2: the mask bad\.png .*{message}"):
        photos_of(manifest)
    assert len(photos_of(manifest, exclude="0-0-0.png")) == 31
    (tmp_path / "masks").mkdir()
    Image.fromarray(body()).save(tmp_path / "masks/0-0-0.png")
    assert len(photos_of(manifest, masks=tmp_path / "masks")) == 32


def test_an_excluded_photo_is_never_read(manifest):
    (manifest.parent / "0-0-0.png").unlink()
    assert photos_of(manifest, exclude=["0-0-0.PNG"]).issues == (note("excluded", names=["0-0-0.png"]),)
    assert len(entries("frames")) == 31


def test_a_correction_that_would_do_nothing_is_an_error(manifest, tmp_path):
    (tmp_path / "masks").mkdir()
    for name in ("0-0-0.png", "0-0-0.jpg", "0-0-9.png"):
        Image.fromarray(body()).convert("L").save(tmp_path / "masks" / name)
    with pytest.raises(UserError) as raised:
        photos_of(manifest, exclude=["9-9-9.png"], masks=tmp_path / "masks")
    unknown, twice, stray = str(raised.value).splitlines()
    assert "'9-9-9.png', which fits no photo" in unknown
    assert "is a mask for the same photo" in twice
    assert "0-0-9.png: its name fits no photo" in stray


def test_a_name_that_fits_two_photos_is_not_guessed_at(manifest):
    edit(manifest, lambda table: table.assign(path=["a/x.png", "b/x.png", *table["path"][2:]]))
    with pytest.raises(UserError, match=r"fits several photos, such as a/x\.png and b/x\.png"):
        photos_of(manifest, exclude="x.png")


def test_a_correction_to_another_split_is_no_mistake(manifest):
    edit(manifest, lambda table: table.assign(split=["train"] * 16 + ["test"] * 16))
    assert photos_of(manifest, split="test", exclude="0-0-0.png, 3-0-0.png").manifest.excluded == ("3-0-0.png",)


def test_a_relabelled_photo_is_read_as_if_the_manifest_had_that_label(manifest):
    photos = photos_of(manifest, relabel=["0-0-0.png=cat1", "0-0-0 = CAT2", "3-0-0.png==1+1"])
    [issue] = [issue for issue in photos.issues if issue.kind == "relabelled"]
    assert (len(issue.rows), issue.values["new"]) == (2, ["=1+1"])
    labels = {"0-0-0.png": "cat2", "3-0-0.png": "=1+1"}
    edit(manifest, lambda table: table.assign(identity=table["path"].map(labels).fillna(table["identity"])))
    pd.testing.assert_frame_equal(photos.table, photos_of(manifest).table)


@pytest.mark.parametrize(
    ("entry", "message"),
    [("0-0-0.png", "IMG_17.JPG=Luna"), ("0-0-0.png= ", "IMG_17.JPG=Luna"), ("9.png=cat0", "fits no photo")],
)
def test_a_relabelling_that_names_no_photo_or_no_animal_is_refused(manifest, entry, message):
    with pytest.raises(ValueError, match=message):
        photos_of(manifest, relabel=entry)


def test_one_of_two_animals_in_a_photo_is_relabelled_by_its_box(manifest):
    boxed = pd.read_csv(manifest).iloc[[0, 0]].assign(identity=["cat0", "cat1"], bbox=["0 0 48 64", "48 0 48 64"])
    edit(manifest, lambda table: pd.concat([boxed, table[1:]]))
    with pytest.raises(ValueError, match=r"0-0-0\.png@0_0_48_64 and 0-0-0\.png@48_0_48_64"):
        photos_of(manifest, relabel="0-0-0.png=cat2")
    table = photos_of(manifest, relabel="0-0-0.png@48_0_48_64=cat2").table
    assert table.query("name == '0-0-0.png'")["identity"].tolist() == ["cat0", "cat2"]


@pytest.mark.parametrize("folder", ["", "photos/"])
def test_a_mask_finds_its_photo_though_a_subfolder_has_a_namesake(tmp_path, folder):
    (tmp_path / "rows.csv").write_text(f"path,identity\n{folder}IMG_1.png,Luna\n{folder}card2/IMG_1.png,Max\n")
    read = read_manifest(tmp_path / "rows.csv")
    files = [tmp_path / "masks" / name for name in mask_names(read.table)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert apply_corrections(read, read, (), tmp_path / "masks").table["replacement"].tolist() == list(map(str, files))


def test_excluding_or_relabelling_a_misspelt_photo_mends_its_fault(tmp_path):
    (tmp_path / "rows.csv").write_text("path,identity\na.png,Luna\nb.png,Luna\nc.png,luna\nd.png,Max\n")
    read = read_manifest(tmp_path / "rows.csv")
    relabelled = apply_labels(read, read, ["c.png=Luna"])
    assert (relabelled.table["identity"].tolist(), relabelled.faults) == (["Luna"] * 3 + ["Max"], [])
    assert not apply_corrections(read, read, ["c.png"], None).faults
    for unmended in (apply_labels(read, read, ["d.png=Bo"]), apply_corrections(read, read, ["d.png"], None)):
        assert [fault.kind for fault in unmended.faults] == ["two_spellings"]
    with pytest.raises(UserError, match="names no animal"):
        apply_labels(read, read, ["d.png=unknown"])
