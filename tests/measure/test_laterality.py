import numpy as np
import pytest

from jaguar_utils.measure.laterality import (
    danger_rate,
    mirror_band,
    mirror_by_identity,
    mirror_calibrated,
    mirror_similarity,
    mirror_table,
)
from jaguar_utils.measure.statistics import mean_over_seeds


def test_a_table_worked_by_hand():
    scores = np.array([[1, 0.9, 0.5], [0.9, 1, 0.3], [0.5, 0.3, 1]])
    table = mirror_table(scores, np.diag([0.4, 0.8, 0.5]), ["a", "a", "b"])
    assert table["nearest"].tolist() == [2, 2, 0]
    assert table["danger_margin"].tolist() == pytest.approx([0.1, -0.5, 0])
    assert danger_rate(table) == pytest.approx(1 / 3)
    assert mirror_similarity(table).value == pytest.approx(1.7 / 3)
    assert mirror_calibrated(table).value == pytest.approx((1.7 / 3 - 0.4) / (1 - 0.4))


def test_a_constant_vector_moves_raw_similarity_and_not_the_calibrated_one():
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(60, 400))
    mirrored = 0.5 * plain + 0.75**0.5 * rng.normal(size=plain.shape)

    def measure(constant):
        a, b = ((v + constant) / np.linalg.norm(v + constant, axis=1, keepdims=True) for v in (plain, mirrored))
        table = mirror_table(a @ a.T, b @ a.T, np.arange(60) // 5)
        return mirror_similarity(table).value, mirror_calibrated(table).value

    assert measure(0) == pytest.approx((0.5, 0.5), abs=0.02)
    assert measure(3) == pytest.approx((0.95, 0.5), abs=0.02)


def test_a_model_that_scores_everything_alike_has_no_calibrated_similarity():
    assert np.isnan(mirror_calibrated(mirror_table(np.ones((4, 4)), np.ones((4, 4)), list("aabb"))).value)


def test_the_bands_edges():
    assert [*map(mirror_band, (0.899, 0.9, 0.95, 0.951))] == ["pattern-aware", "moderate", "moderate", "flip-tolerant"]


def test_a_model_at_chance_gets_no_band():
    assert {mirror_band(0.5, above_chance=False), mirror_band(1.2, above_chance=False), mirror_band(np.nan)} == {
        "none: not above chance"
    }


def test_a_model_that_sees_no_difference_has_no_calibrated_similarity_by_identity_either():
    flat = 1 - 1e-8 * (1 - np.eye(4))
    parts = mirror_by_identity(mirror_table(flat, flat, list("aabb")))
    assert np.isnan(mean_over_seeds([parts]).value)
