from functools import cache

import pytest
from hypothesis import settings

from helpers import write_photos
from jaguar_utils.curation import flanks, mask_check
from jaguar_utils.imaging.dinov2 import load_dinov2
from jaguar_utils.runtime import store

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def empty_store(tmp_path_factory, monkeypatch):
    """Every test starts with a store of its own, and none of the user's settings."""
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path_factory.mktemp("store")))
    monkeypatch.delenv("JAGUAR_STUDY", raising=False)


@pytest.fixture(autouse=True)
def warm_steps(request, tmp_path_factory, monkeypatch):
    """Most tests have the same photos. So they share these steps' results, as a user's second run would."""
    if request.path.parent.name in ("golden", "runtime", "imaging") or request.node.get_closest_marker("cold_store"):
        return
    location = store.location

    def shared_location(step, key, suffix=".npz"):
        if step in ("tokens", "facing", "figures", "fills", "light", "appearance"):
            return tmp_path_factory.getbasetemp() / f"warm/{step}/{key}{suffix}"
        return location(step, key, suffix)

    monkeypatch.setattr(store, "location", shared_location)


@pytest.fixture(scope="session", autouse=True)
def tiny_dinov2(tmp_path_factory):
    """Every step runs as it does for a user, but DINOv2 has tiny, random weights unless a study names a folder.

    It lasts for the whole run, so that it also holds for the fixtures that several tests share.
    """

    @cache
    def tiny():
        from tiny_backbone import save_tiny_dinov2

        return save_tiny_dinov2(tmp_path_factory.mktemp("dinov2"), by_place=True)

    with pytest.MonkeyPatch.context() as patch:
        for module in (flanks, mask_check):
            patch.setattr(module, "load_dinov2", lambda folder, device: load_dinov2(folder or tiny(), device))
        yield


@pytest.fixture(autouse=True)
def real_dinov2_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("real_dinov2"):
        for module in (flanks, mask_check):
            monkeypatch.setattr(module, "load_dinov2", load_dinov2)


@pytest.fixture
def manifest(tmp_path):
    return write_photos(tmp_path / "photos")


@pytest.fixture
def jaguar(monkeypatch, capsys):
    """Runs the command, and returns its status and everything that it printed."""
    from jaguar_utils.cli import main

    def run(*words):
        monkeypatch.setattr("sys.argv", ["jaguar", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def shared_store(empty_store, tmp_path_factory, monkeypatch):
    """One store for the tests that are about labels, so that the same photos are decoded only once."""
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path_factory.getbasetemp() / "shared-store"))
