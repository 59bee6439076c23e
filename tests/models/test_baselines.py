import cv2
import numpy as np
import pytest

from jaguar_utils.models import baselines

NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 300)), (0, 0), 3)
PATTERN = np.dstack([np.where(NOISE > 0, 220, 40).astype(np.uint8)] * 3)


@pytest.mark.parametrize(
    ("describe", "sees_a_flip"),
    [
        (baselines.colour_histogram, False),
        (baselines.texture_histogram, False),
        (baselines.gradient_histogram, True),
        (baselines.thumbnail, True),
    ],
)
def test_which_baselines_see_a_flip(describe, sees_a_flip):
    plain, flipped = describe(PATTERN), describe(np.fliplr(PATTERN))
    cosine = plain @ flipped / np.linalg.norm(plain) / np.linalg.norm(flipped)
    assert cosine < 0.99 if sees_a_flip else cosine > 0.9999
