import shutil

import pytest
from hub_server import serving

from helpers import write_photos


@pytest.fixture
def fake_hub(tmp_path_factory, monkeypatch):
    """A hub of the test's own. Its files go when the test ends: some are gigabytes."""
    root = tmp_path_factory.mktemp("hub")
    with serving(root, monkeypatch) as hub:
        yield hub
    shutil.rmtree(root)


@pytest.fixture
def few_photos(tmp_path):
    """A manifest of 16 photos, which is one batch."""
    return write_photos(tmp_path / "few", encounters=2)
