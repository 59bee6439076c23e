import cv2
import numpy as np
import pytest
from PIL import Image

from helpers import blocks, photos_of
from jaguar_utils import lab
from jaguar_utils.models.loading import load_model
from jaguar_utils.models.matchers import sift


def pattern(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(200, 300)), (0, 0), 3)
    return np.dstack([np.where(noise > 0, 220, 40).astype(np.uint8)] * 3)


def score(first, second):
    return sift.match(*(sift.keypoints(np.ascontiguousarray(picture), 300) for picture in (first, second)))


def test_sift_finds_a_pattern_moved_scaled_and_dimmed():
    moved = cv2.resize(pattern(0)[20:, 30:], None, fx=1.3, fy=1.3) // 2
    assert score(pattern(0), pattern(0)) == pytest.approx(1, abs=0.01)
    assert score(pattern(0), moved) > 0.1
    assert score(moved, pattern(0)) == pytest.approx(score(pattern(0), moved), abs=1e-4)


@pytest.mark.parametrize("other", [pattern(1), np.fliplr(pattern(0)), 0 * pattern(0)], ids=["other", "mirror", "blank"])
def test_sift_finds_nothing_in_another_pattern_a_mirror_image_or_a_blank(other):
    assert score(pattern(0), other) < 0.01


@pytest.mark.slow
def test_stored_matches_equal_fresh_ones_and_a_new_photo_costs_only_its_own(manifest, monkeypatch):
    match, calls = sift.match, []
    monkeypatch.setattr(sift, "match", lambda *pair: calls.append(1) or match(*pair))
    model = load_model("sift", lab.load_study())

    def table():
        photos = photos_of(manifest)
        queries, gallery = (
            model.embed(lab.Pictures(photos, lab.variants(photos.study)[v])) for v in ("mirror", "full")
        )
        fresh = [[match(query, other) for other in gallery.values] for query in queries.values]
        np.testing.assert_allclose(model.score(queries, gallery), fresh, atol=1e-4)
        assert np.max(fresh) > 0

    table()
    calls.clear()
    Image.fromarray(blocks(9, size=4)).save(manifest.parent / "0-0-0.png")
    table()
    assert len(calls) == 2 * 32 - 1


def test_vlad_pools_as_the_obvious_loop_does():
    rng = np.random.default_rng(0)
    descriptors, centres = rng.random((40, 5)), np.vstack([rng.random((3, 5)), np.full(5, 9)])
    sums = np.zeros((4, 5))
    for descriptor in descriptors:
        word = np.argmin([np.linalg.norm(descriptor - centre) for centre in centres])
        sums[word] += descriptor - centres[word]
    expected = [*(row / np.linalg.norm(row) for row in sums[:3]), np.zeros(5)]
    np.testing.assert_allclose(sift.vlad_vector(descriptors, centres), np.ravel(expected))


def test_vlad_reads_a_pattern_alike_in_any_study_and_is_keyed_on_its_words(monkeypatch):
    monkeypatch.setattr(sift, "DRAWINGS", 4)
    study = lab.load_study()
    model = load_model("vlad", study)
    pictures = [pattern(0), pattern(0)[20:, 30:] // 2, pattern(1), np.fliplr(pattern(0)).copy(), 0 * pattern(0)]
    own, moved, other, mirrored, blank = model.extract(pictures)
    assert own @ moved > max(own @ other, own @ mirrored) + 0.1 * (own @ own)
    assert not blank.any()
    elsewhere = load_model("vlad", study.replace(data="other.csv", seed=5))
    np.testing.assert_array_equal(elsewhere.extract(pictures[:1]), [own])
    monkeypatch.setattr(sift, "WORDS", 8)
    assert elsewhere.key == model.key != load_model("vlad", study).key
