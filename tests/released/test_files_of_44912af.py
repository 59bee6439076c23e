"""Files that 44912af wrote still open, and the commands that wrote them give the same columns and numbers."""

import hashlib
import json

import pytest
from PIL import Image
from released import cases
from released.cases import (
    FIRST,
    assert_same_but_for_intervals,
    assert_same_table,
    read_table,
    succeed,
    tolerances,
    unpack,
)

from jaguar_utils import audit, lab

# The files hold six significant digits.
ROUNDING = 1e-5


@pytest.mark.slow
def test_an_audit_with_controls_gives_the_same_table(jaguar, tmp_path):
    found = cases.audit_hand_made(jaguar, unpack(tmp_path))
    released = read_table(FIRST / "diagnostics.csv")
    assert_same_but_for_intervals(found, released, tolerances(released, ROUNDING))


@pytest.mark.slow
def test_an_audit_in_python_gives_the_same_table(manifest):
    released = read_table(FIRST / "diagnostics.csv").query("model == 'thumbnail'")
    released = released[list(read_table(FIRST / "diagnostics-masks.csv"))]  # the columns without controls
    found = audit(manifest, ["thumbnail"], "telea")
    assert_same_but_for_intervals(cases.parse_table(found.to_csv(index=False)), released, ROUNDING)
    assert found.attrs.keys() >= {"notes", "skipped"}


@pytest.mark.slow
def test_a_folder_of_masks_with_one_painted_over_gives_the_same_table(tmp_path):
    found = cases.audit_corrected_masks(unpack(tmp_path, FIRST / "masks.tar.xz"))
    assert_same_but_for_intervals(found, read_table(FIRST / "diagnostics-masks.csv"), ROUNDING)
    table = lab.open_photos(lab.load_study(tmp_path / "corrected.yml")).table
    assert table.query("mask_source == 'replaced'")["name"].tolist() == ["1-2-0.png"]


def test_masks_writes_the_same_files_and_list(jaguar, tmp_path):
    stored, new = unpack(tmp_path, FIRST / "masks.tar.xz") / "my-masks", tmp_path / "new"
    succeed(jaguar, "masks", tmp_path / "photos/manifest.csv", "--out", new)
    assert [file.name for file in stored.iterdir() if not (new / file.name).exists()] == []
    assert_same_table(read_table(new / "masks.csv"), read_table(stored / "masks.csv"), ROUNDING)
    with Image.open(new / "0-0-0.png") as found, Image.open(stored / "0-0-0.png") as released:
        assert (found.mode, found.size, found.tobytes()) == (released.mode, released.size, released.tobytes())


@pytest.mark.slow
def test_a_trained_model_gives_the_same_table(tmp_path):
    found = cases.audit_trained(unpack(tmp_path, FIRST / "trained.tar.xz"))
    # A model knows its photos by the bytes of their files, which another PNG library may compress differently.
    record = json.loads((tmp_path / "trained/training.json").read_bytes())
    digests = {hashlib.sha256(file.read_bytes()).hexdigest() for file in tmp_path.glob("photos/*.png")}
    seen = digests & {*record["training_photos"], *record["validation_photos"]}
    released = read_table(FIRST / "diagnostics-trained.csv").assign(n_trained_on=len(seen))
    assert_same_but_for_intervals(found, released, 1e-4)  # the network computes in float32


def test_training_on_a_stored_split_writes_the_same_files_and_split(jaguar, tmp_path):
    stored, new = unpack(tmp_path, FIRST / "trained.tar.xz") / "trained", tmp_path / "new"
    words = stored / "split.csv", "--backbone", stored / "backbone", "--out", new
    succeed(jaguar, "train", *words, *cases.TRAINING)
    assert [file for file in stored.rglob("*") if not (new / file.relative_to(stored)).exists()] == []
    assert_same_table(read_table(new / "split.csv"), read_table(stored / "split.csv"), 0)


def test_the_study_of_a_new_book_still_opens(tmp_path):
    study = lab.load_study(unpack(tmp_path, FIRST / "book.tar.xz") / "my-book/study.yml")
    assert (study.name, study.methods, len(study.models), len(lab.open_photos(study))) == ("my-book", {}, 9, 32)
