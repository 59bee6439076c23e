import hashlib
import json
import shutil

import pytest
from hub_server import serving

from jaguar_utils.runtime import hub
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.hub import Repository, content_key

MODEL = Repository("some/model")


@pytest.fixture
def server(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        for name in ("config.json", "extra.json", "model.safetensors", "pytorch_model.bin", "code.py"):
            (server.folder("some/model") / name).write_text(name)
        yield server


def test_a_check_downloads_nothing(server):
    assert MODEL.missing() == []
    assert ("HEAD", "/some/model/resolve/main/config.json") in server.requests
    assert not server.downloads


def test_only_the_listed_files_are_fetched_and_only_once(server):
    folder = MODEL.fetch()
    assert server.downloads == ["config.json", "extra.json", "model.safetensors"]
    server.requests.clear()
    assert (MODEL.missing(), MODEL.fetch(), server.requests) == ([], folder, [])


def test_half_a_copy_is_completed(server):
    (MODEL.fetch() / "model.safetensors").unlink()
    assert MODEL.cached() is None
    assert (MODEL.fetch() / "model.safetensors").read_text() == "model.safetensors"


def test_each_cause_has_its_fix(server, monkeypatch):
    assert "answers 404" in Repository("no/such").missing()[0]
    assert "it has no best.pth" in Repository("some/model", ("best.pth",)).missing()[0]
    server.gated.add("some/model")
    assert "Accept its terms at https://huggingface.co/some/model" in MODEL.missing()[0]
    server.silent = True
    monkeypatch.setattr(hub, "TIMEOUT", 0.1)
    assert "the connection" in MODEL.missing()[0]


def test_a_repository_without_its_weights_is_refused(server):
    (server.folder("some/model") / "model.safetensors").unlink()
    with pytest.raises(UserError, match=r"has no \*\.safetensors"):
        MODEL.fetch()


def test_weights_in_parts_need_every_part_and_the_index(tmp_path):
    first, second = (f"model-0000{part}-of-00002.safetensors" for part in (1, 2))
    for name in ("config.json", first):
        (tmp_path / name).touch()
    assert MODEL.absent_files(tmp_path) == ["model.safetensors.index.json"]
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": first, "b": second}}))
    assert MODEL.absent_files(tmp_path) == [second]
    (tmp_path / second).touch()
    assert MODEL.absent_files(tmp_path) == []


def test_the_key_is_the_content_s_in_the_cache_and_out_of_it(server, tmp_path):
    cached = MODEL.fetch()
    copy = shutil.copytree(cached, tmp_path / "copy")
    assert content_key(cached.iterdir()) == content_key(copy.iterdir())
    (copy / "model.safetensors").write_text("other weights")
    assert content_key(cached.iterdir()) != content_key(copy.iterdir())


def test_a_cached_file_is_keyed_by_its_blob_s_name_without_being_read(tmp_path, monkeypatch):
    (tmp_path / "shared").write_bytes(b"weights")
    expected = content_key([tmp_path / "shared"])
    blob = tmp_path / "blobs" / hashlib.sha256(b"weights").hexdigest()
    blob.parent.mkdir()
    blob.symlink_to(tmp_path / "shared")
    (tmp_path / "model.safetensors").symlink_to(blob.relative_to(tmp_path))
    monkeypatch.setattr("jaguar_utils.runtime.hub.file_digest", None)
    assert content_key([tmp_path / "model.safetensors"]) == expected
