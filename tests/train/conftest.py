import pytest
from tiny_backbone import save_tiny_backbone

from helpers import edit, write_photos
from jaguar_utils import lab
from jaguar_utils.study.loading import study_from_data


@pytest.fixture
def backbone(tmp_path):
    return save_tiny_backbone(tmp_path / "backbone")


@pytest.fixture
def divided(tmp_path):
    """Six animals to train and validate on, and two others to test on."""
    manifest = write_photos(tmp_path / "eight", animals=8)
    return edit(manifest, lambda table: table.assign(split=["train"] * 48 + ["test"] * 16))


@pytest.fixture
def split_of(backbone):
    def split(manifest, device="cpu", **training):
        training = {"backbone": str(backbone), "tune": "last", "epochs": 2, "batch": 16, "copies": 1} | training
        return lab.split_photos(study_from_data(manifest, training=training, device=device))

    return split
