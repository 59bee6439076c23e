import numpy as np
import pytest

from helpers import entries
from jaguar_utils.present import umap_explorer

GROUPS = np.arange(24) % 3
COUNTS = np.random.default_rng(0).integers(0, 4, (24, 24)) + 20 * (GROUPS[:, None] == GROUPS) + 300 * np.eye(24)


@pytest.mark.slow
def test_match_counts_are_laid_out_by_group_and_then_stored(monkeypatch):
    points = umap_explorer.umap_layout(COUNTS, seed=2**40)
    gaps = np.linalg.norm(points[:, None] - points, axis=2)
    assert (GROUPS[np.argsort(gaps)[:, :4]] == GROUPS[:, None]).all()

    monkeypatch.setattr(umap_explorer, "_umap", lambda distances, seed: np.zeros((24, 2)))
    np.testing.assert_array_equal(umap_explorer.umap_layout(COUNTS, seed=2**40), points)
    umap_explorer.umap_layout(COUNTS, seed=1)
    umap_explorer.umap_layout(-COUNTS, seed=1)
    assert len(entries("layouts")) == 3


@pytest.mark.slow
def test_the_layout_is_the_same_each_time(tmp_path, monkeypatch):
    first = umap_explorer.umap_layout(COUNTS)
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path))
    np.testing.assert_array_equal(umap_explorer.umap_layout(COUNTS), first)


@pytest.mark.parametrize("scores", [np.eye(2), np.ones((3, 4)), np.full((3, 3), np.nan)])
def test_scores_that_cannot_be_laid_out_are_refused(scores):
    with pytest.raises(ValueError, match="scores"):
        umap_explorer.umap_layout(scores)
