"""Files that are damaged or replaced never give a wrong result."""

import hashlib
import itertools
import os
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tiny_backbone import save_tiny_backbone

from helpers import blocks, edit, photos_of, write_photos
from jaguar_utils import audit, lab
from jaguar_utils.manifest.formats.data_frame import save_data_frame
from jaguar_utils.photos.source import _recent_frame
from jaguar_utils.runtime import files, store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.hub import content_key
from jaguar_utils.study.loading import study_from_data


def stored_files():
    return sorted(file for file in store.root().rglob("*") if file.is_file())


def test_no_flipped_bit_raises_or_changes_an_entry():
    store.put("step", "key", {"features": np.arange(2000, dtype="f4"), "other": np.ones(1)})
    whole = (file := store.location("step", "key")).read_bytes()
    for byte in [*range(200), *range(len(whole) - 200, len(whole))]:
        bit = 8 * byte + byte % 8
        file.write_bytes((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        assert store.get("step", "key") is None


def entries_of_each_kind():
    return {(file.parts[-3], "".join(file.suffixes)): file for file in stored_files()}


@pytest.mark.parametrize(
    "source",
    ["shapes", pytest.param("masks", marks=pytest.mark.slow), pytest.param("simulated", marks=pytest.mark.slow)],
)
@pytest.mark.slow
def test_with_any_kind_of_entry_emptied_or_halved_the_table_is_the_same(source, tmp_path):
    manifest, settings = write_photos(tmp_path / "photos", animals=2, encounters=2, burst=1), {"resamples": 50}
    models = ["thumbnail"] if source == "shapes" else ["resnet18-untrained", "sift", "vlad"]
    if source == "simulated":
        settings["simulation"] = {}
    else:
        edit(manifest, lambda table: table.assign(mask="[24,16,72,16,72,48,40,52,24,48]" * (source == "shapes")))
    study = study_from_data(manifest, **settings, detector="none", frame_size=96)
    expected = audit(study, models)
    assert source in {step for step, _ in entries_of_each_kind()}
    # One type of file at a time, so that a damaged picture meets its sound digest, and the other way round.
    for suffix, kept in itertools.product({file.suffix for file in stored_files()}, (0, 0.5)):
        for file in entries_of_each_kind().values():
            if file.suffix == suffix:
                os.truncate(file, int(kept * file.stat().st_size))
        assert audit(study, models).equals(expected), suffix


def test_weights_copied_over_a_link_in_the_hub_s_cache_are_other_weights(tmp_path):
    (blob := tmp_path / "blobs" / hashlib.sha256(b"old").hexdigest()).parent.mkdir()
    blob.write_bytes(b"old")
    (link := tmp_path / "model.safetensors").symlink_to(blob)
    (tmp_path / "new").write_bytes(b"new")
    shutil.copystat(blob, tmp_path / "new")
    time.sleep(0.05)
    before = content_key([link])
    shutil.copy2(tmp_path / "new", link)  # the same size and time of modification
    time.sleep(0.05)
    assert before != content_key([link]) == content_key([tmp_path / "new"])


def test_another_process_does_not_read_unchanged_weights_again(tmp_path, monkeypatch):
    (file := tmp_path / "model.safetensors").write_bytes(b"weights")
    while not files.file_state(file):
        time.sleep(0.01)
    key = content_key([file])
    monkeypatch.setattr(files, "_sha256", None)
    assert content_key([file]) == key


def test_weights_replaced_before_the_network_is_built_are_not_stored_as_the_old_ones(manifest, tmp_path):
    photos = photos_of(manifest, models=[save_tiny_backbone(tmp_path / "net", 0)])
    (model,) = lab.load_models(photos.study)
    save_tiny_backbone(tmp_path / "net", 1)
    with pytest.raises(UserError, match="weights changed during this run"):
        model.embed(lab.Pictures(photos, lambda frame: frame.rgb))


@pytest.mark.parametrize("name", ["0-0-0.png", "mask.png"])
def test_a_file_replaced_after_it_was_opened_is_not_stored_under_its_old_digest(manifest, name):
    photos, file = photos_of(manifest), manifest.with_name(name)
    original, expected = file.read_bytes(), photos.frame(0)
    shutil.rmtree(store.root() / "frames")
    _recent_frame.cache_clear()
    Image.fromarray(blocks(9) if name != "mask.png" else ~expected.mask).save(file)
    with pytest.raises(UserError, match=f"{name} changed during this run"):
        photos.frame(0)
    file.write_bytes(original)
    np.testing.assert_equal(vars(photos_of(manifest).frame(0)), vars(expected))


def test_pruning_removes_what_was_not_used_lately_and_nothing_that_is_not_the_store_s(jaguar):
    keys = used, unused = store.digest(1), store.digest(2)
    for key in keys:
        store.put("features", key, {"value": np.zeros(250_000)})
        store.fetch_file("masks", key, ".png", lambda file: file.write_text("mask"))
    (theirs := store.location("features", used).with_name("notes.txt")).write_text("mine")
    for file in stored_files():
        os.utime(file, (time.time(), time.time() - 31 * store.DAY))
    store.get("features", used), store.fetch_file("masks", used, ".png", pytest.fail)

    before, (status, said) = stored_files(), jaguar("store")
    assert (status, stored_files()) == (0, before)
    assert ["features", "2", "4.0", "MB", "2.0", "MB"] in [line.split() for line in said.splitlines()]
    assert "Removed 2 unused entries" in jaguar("store", "--prune")[1]
    assert stored_files() == [file for file in before if file == theirs or used in file.name]
    assert store.get("features", unused) is None
    jaguar("store", "--prune", "--days", "0")
    assert stored_files() == [theirs]


def test_pruning_goes_by_a_file_s_content_and_never_by_its_name(jaguar, monkeypatch):
    key, other = store.digest(1), store.digest(2)

    def fill():
        store.put("features", key, {"value": np.zeros(3)})
        store.put_text("digests", key, "text")
        store.fetch_file("masks", key, ".png", lambda file: file.write_text("mask"))

    fill()
    with monkeypatch.context() as patch:  # as a rehearsal that was killed leaves it
        patch.setenv("JAGUAR_CACHE", str(store.location("rehearsal", key, "")))
        fill()
    save_data_frame(pd.DataFrame({"path": ["a.jpg"], "identity": ["Luna"]}))
    unpacked = store.location("datasets", key, "")
    files.write_together({unpacked / "manifest.csv": "rows", unpacked / "train/000000.png": "photo"})
    store.put_text("datasets", key, store.folder_digest(unpacked))

    theirs = [store.location("features", other, suffix) for suffix in (".npz", ".txt", ".jpg", ".dataframe", "/a.jpg")]
    theirs += [
        unpacked / "corrected.csv",
        store.fetch_file("masks", other, ".png", lambda file: file.write_text("mask")),
    ]
    theirs.append(store.location("features", key).with_name(f".{other}.npz"))
    files.write_together(dict.fromkeys(theirs, "mine"))
    theirs.append(shutil.copy(store.location("features", key), store.location("features", key, ".backup.npz")))
    assert jaguar("store", "--prune", "--days", "0")[0] == 0
    assert stored_files() == sorted(theirs)
