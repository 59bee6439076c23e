import pytest


@pytest.fixture
def shared_store(empty_store, tmp_path_factory, monkeypatch):
    """One store for the tests that are about labels, so that the same photos are decoded only once."""
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path_factory.getbasetemp() / "shared-store"))
