import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from file_server import serving_files
from public_files import jpeg, tar, write_files

from helpers import blocks
from jaguar_utils.datasets import public as reading
from jaguar_utils.datasets.sources import content_digest

FACING_RIGHT = [80, 20, 2] * 7 + [20, 30, 2] * 7 + [0, 0, 0]
FACING_LEFT = [20, 20, 2] * 7 + [80, 30, 2] * 7 + [0, 0, 0]


def atrw_files():
    """ATRW's five downloads, with 3 + 3 made-up animals of 10 photos. Odd identities face right.

    Each animal's first photo has no keypoints, and its second has wrong ones. Test clips are numbered by camera.
    """
    train, test, keypoints = {}, {}, {"train": {}, "test": {}}
    listed, labels = [], []
    for animal, photo in np.ndindex(6, 10):
        number, side = 7 * (10 * animal + photo), "train" if animal < 3 else "test"
        name = f"{number:06}.jpg"
        facing = FACING_RIGHT if (animal % 2 == 1) != (photo == 1) else FACING_LEFT
        keypoints[side][name] = facing if photo else [0] * 45
        if side == "train":
            train[f"train/{name}"] = jpeg(blocks(animal, photo))
            listed.append(f"{animal},{name}\n")
        else:
            test[f"test/{name}"] = jpeg(blocks(animal, photo))
            labels.append({"query": "multi", "entityid": animal, "frame": [photo // 8, animal, photo], "imgid": number})
    train["train/009999.jpg"] = jpeg(blocks(99))  # which has no label
    return [
        {
            "reid_list_train.csv": "".join(listed).encode(),
            "reid_keypoints_train.json": json.dumps(keypoints["train"]).encode(),
        },
        {"reid_keypoints_test.json": json.dumps(keypoints["test"]).encode()},
        {"gt_test_plain.json": json.dumps(labels).encode()},
        train,
        test,
    ]


def nyala_files():
    files = {"repository/Lion_Data_Zero/train/1/1.jpg": jpeg(blocks(98))}
    for animal, encounter, flank in np.ndindex(4, 3, 2):
        name = f"{('train', 'test')[animal // 2]}/{animal}/{10 * animal + encounter}_{('left', 'right')[flank]}photo"
        files[f"repository/Nyala_Data_Zero/{name}.jpg"] = jpeg(blocks(animal, encounter, flank))
    files[f"repository/Nyala_Data_Zero/{name}(1).jpg"] = files[f"repository/Nyala_Data_Zero/{name}.jpg"]
    return [files]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving_files() as running:
        yield running


@pytest.fixture(autouse=True)
def public(tmp_path, monkeypatch, server):
    """Both public sets, with made-up files that the local server has at `/first/NAME` and `/second/NAME`."""
    monkeypatch.setenv("JAGUAR_DATA", str(tmp_path / "data"))
    contents = {"atrw": atrw_files(), "nyala": nyala_files()}
    for name, downloads in contents.items():
        parts, earlier = [], {}
        for part, files in zip(reading.PUBLIC_SETS[name].parts, downloads, strict=True):
            (copy,) = part.copies(write_files(files, tmp_path / "published" / part.file_name), earlier)
            earlier |= copy
            paths = [f"/{host}/{part.file_name}" for host in ("first", "second")[: len(part.addresses)]]
            server.files |= dict.fromkeys(paths, files.get(part.file_name) or tar(files))
            addresses = tuple(server.address + path for path in paths)
            parts.append(replace(part, addresses=addresses, count=len(copy), digest=content_digest(copy)))
        monkeypatch.setitem(reading.PUBLIC_SETS, name, replace(reading.PUBLIC_SETS[name], parts=tuple(parts)))
    whole = {name: {path: data for files in parts for path, data in files.items()} for name, parts in contents.items()}
    return SimpleNamespace(folder=tmp_path / "data", files=whole)
