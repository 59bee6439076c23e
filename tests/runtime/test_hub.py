import json
import re
import shutil

import pytest
from hub_server import COMMIT, serving

from helpers import write_photos
from jaguar_utils import audit, lab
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


def test_each_cause_is_told_apart(server, monkeypatch, tmp_path):
    def cause(repository, folder=None):
        (issue,) = repository.missing(folder)
        return issue.kind, issue.values.get("cause")

    assert cause(Repository("no/such")) == ("checkpoint_refused", 404)
    assert cause(Repository("some/model", ("best.pth",))) == ("checkpoint_lacks_file", "best.pth")
    assert cause(MODEL, tmp_path) == ("checkpoint_incomplete", None)
    server.gated.add("some/model")
    assert cause(MODEL) == ("checkpoint_gated", None)
    assert "https://huggingface.co/some/model" in str(MODEL.missing()[0])
    server.silent = True
    monkeypatch.setattr(hub, "TIMEOUT", 0.1)
    assert cause(MODEL)[0] == "hub_unreachable"


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_asked_again(server, monkeypatch, status):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    server.busy = lambda verb, path: status
    assert [issue.kind for issue in MODEL.missing()] == ["hub_busy"]
    server.requests.clear()
    server.busy = lambda *request: status if server.requests.count(request) < 2 else None  # each request, once
    assert (MODEL.fetch() / "model.safetensors").read_text() == "model.safetensors"


def test_a_folder_is_used_in_place_of_the_hub_and_is_not_recorded(server):
    own = server.folder("some/model")
    with hub.recording_revisions() as commits:
        files = MODEL.fetch_files(own)
    assert {file.name for file in files} == {"config.json", "extra.json", "model.safetensors"}
    assert (commits, server.requests) == ({}, [])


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


def test_a_pinned_checkpoint_is_fetched_at_its_commit_and_every_commit_is_recorded(server):
    pinned = Repository(name := "timm/resnet18.a1_in1k", ("config.json",), ())
    (server.folder(name) / "config.json").write_text("{}")
    for _ in ("downloaded", "cached"):
        with hub.recording_revisions() as found:
            assert pinned.missing() == []
            pinned.fetch(), MODEL.fetch()
        assert found == {name: hub.REVISIONS[name], "some/model": COMMIT}
    assert not [path for _, path in server.requests if name in path and "main" in path]


@pytest.mark.slow
def test_the_methods_give_the_commit_of_each_checkpoint_that_was_used(tmp_path):
    audit(write_photos(tmp_path / "few", animals=2, encounters=2, burst=1), "resnet18", out=tmp_path / "out")
    said = re.findall(r"`(\S+)` at `(\w{40})`", (tmp_path / "out/methods.md").read_text("utf-8"))
    assert said == [(name := "timm/resnet18.a1_in1k", hub.REVISIONS[name])]


@pytest.mark.parametrize("silent", [False, True])
def test_the_hub_s_refusal_of_many_models_is_said_once(server, jaguar, manifest, monkeypatch, silent):
    server.silent, models = silent, lab.load_study("paper").models
    monkeypatch.setattr(hub, "TIMEOUT", 0.1 if silent else 6)
    status, said = jaguar("audit", manifest, "--models", ",".join(models))
    assert (status, said.count("cannot be fetched"), [name for name in models if name not in said]) == (2, 1, [])
