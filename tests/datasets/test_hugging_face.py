"""Local copies in the hub's layout. The library takes a folder OWNER/NAME before it asks the hub."""

import io
import zipfile
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from jaguar_utils import audit, lab
from jaguar_utils.runtime.issues import of_kind
from jaguar_utils.study.loading import study_for

CARD = """---
configs:
- {config_name: default, data_files: [{split: train, path: data/train-*}]}
- {config_name: small, data_files: [{split: train, path: small/train-*}, {split: test, path: small/test-*}]}
---
"""


@pytest.fixture
def publish(manifest, tmp_path, monkeypatch):
    """Writes the manifest's photos as Parquet, with their masks as alpha, as hf:me/cats."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    table, images = pd.read_csv(manifest), []
    for row in table.itertuples():
        photo = Image.open(manifest.with_name(row.path))
        photo.putalpha(Image.open(manifest.with_name(row.mask)).convert("L"))
        photo.save(buffer := io.BytesIO(), "PNG")
        images.append({"bytes": buffer.getvalue(), "path": None})

    def write(**more):
        codes, names = pd.factorize(table["identity"])
        columns = {"image": images, "label": codes, "Encounter": table["encounter"], **more}
        data = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
        data = data.cast_column("label", datasets.ClassLabel(names=names.tolist()))
        hidden = data.select([0, 1]).map(lambda label: {"label": -1}, input_columns="label")
        for name, part in {"data/train": data, "small/train": data.select(range(16)), "small/test": hidden}.items():
            part.to_parquet(f"me/cats/{name}-00000-of-00001.parquet")
        Path("me/cats/README.md").write_text(CARD)

    return write


@pytest.mark.slow
def test_a_data_set_gives_the_audit_of_its_files_and_is_fetched_once(publish, manifest, monkeypatch):
    publish()
    columns = ["protocol", "n_queries", "map_foreground", "map_inpainted", "mirror_similarity"]
    pd.testing.assert_frame_equal(audit("hf:me/cats", "thumbnail")[columns], audit(manifest, "thumbnail")[columns][:2])
    monkeypatch.delattr(datasets, "load_dataset")
    Path("study.yml").write_text("data: hf:me/cats")
    photos = lab.open_photos(lab.load_study("study.yml"))
    assert np.unique(photos.identities).tolist() == ["cat0", "cat1", "cat2", "cat3"]


def test_a_config_is_chosen_and_rows_with_no_label_are_no_animal(publish):
    publish()
    photos = lab.open_photos(study_for("hf:me/cats/small"))
    assert (len(photos), len(photos.manifest.unlabelled.table), photos.label) == (16, 2, "Study: hf:me/cats/small")


def test_a_zipped_folder_is_read_and_says_what_it_leaves_out(publish, manifest):
    table = pd.read_csv(manifest).rename(columns={"path": "file_name", "mask": "mask_file_name"})
    table = table.assign(identity=table["identity"].str[-1].astype(int) - 1, bbox="0 0 9 9").drop(columns="side")
    Path("me/zipped").mkdir(parents=True)
    with zipfile.ZipFile("me/zipped/train.zip", "w") as archive:
        archive.writestr("metadata.csv", table.to_csv(index=False))
        for name in {*table["file_name"], *table["mask_file_name"]}:
            archive.write(manifest.with_name(name), name)
    photos = lab.open_photos(study_for("hf:me/zipped"))
    assert photos.table.groupby("identity")["mask_source"].agg(set).to_dict() == {name: {"file"} for name in "012"}
    assert of_kind(photos.issues, "columns_unused")[0].values["unused"] == ["bbox_(on_the_hub)"]


def test_a_new_book_keeps_the_data_set_s_name(publish, jaguar):
    publish()
    assert jaguar("new", "book", "--photos", "hf:me/cats")[0] == 0
    assert lab.load_study("book/study.yml").data.as_posix() == "hf:me/cats"


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("hf:cats", {}, "Write hf:OWNER/NAME"),
        ("hf:me/cats/large", {}, "small"),
        ("hf:me/dogs", {}, "hf:me/dogs cannot be fetched"),
        ("hf:me/cats", {"name": ["Luna"] * 32}, "any of label, name may hold the identity"),
        ("hf:me/cats", {"identity": [1.1] * 32}, "cannot safely name an animal"),
        ("hf:me/cats", {"identity": [[1]] * 32}, "cannot safely name an animal"),
    ],
)
def test_a_mistake_is_named(publish, jaguar, name, more, message):
    publish(**more)
    status, printed = jaguar("check", name)
    assert (status, message in printed) == (2, True), printed
