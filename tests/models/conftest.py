import shutil

import pytest
from hub_server import serving

from helpers import write_photos
from jaguar_utils import lab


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


@pytest.fixture
def quick_study(few_photos):
    """A study of those photos, for audits that are about the model and not about the intervals or the labels."""
    file = few_photos.with_name("quick.yml")
    file.write_text("data: manifest.csv\nresamples: 10\nframe_size: 96\ncheck_masks: false\ninfer_sides: false")
    return lab.load_study(file)
