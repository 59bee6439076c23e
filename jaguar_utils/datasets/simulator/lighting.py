"""Put the cat into its scene as a camera would see it: with a shadow, a soft edge, or by infrared flash."""

import cv2
import numpy as np

from jaguar_utils.datasets.simulator.brushes import Field, mix, ramp
from jaguar_utils.imaging.frames import Mask

FLATTENING = 0.16  # a shadow's height, as a share of the cat's
MAX_BLUR = 1.5  # pixels


def cast_shadow(mask: Mask, ground: float, strength: float) -> Field:
    """The share of the light that reaches each pixel, when the cat's outline is laid flat at the row `ground`."""
    flatten = np.array([[1, 0, 0], [0, FLATTENING, (1 - FLATTENING) * ground + 6]])
    cover = cv2.warpAffine(mask.astype(np.float32), flatten, mask.shape[::-1])
    return 1 - np.float32(0.7 * strength) * cv2.GaussianBlur(cover, (0, 0), 4)


def infrared(scenery: Field, cat: Field) -> tuple[Field, Field]:
    """Both in grey. The flash lights the cat and the near ground, and hardly reaches the forest."""
    reach = 0.25 + 0.55 * ramp(np.arange(len(scenery)), 0.3 * len(scenery), 0.9 * len(scenery))
    scenery, cat = (layer.mean(axis=2, keepdims=True).repeat(3, axis=2) for layer in (scenery, cat))
    return scenery * reach[:, None, None], 1.15 * cat


def blend(scenery: Field, cat: Field, mask: Mask, softness: float) -> Field:
    """The cat in front of the scenery. Near a soft edge, each takes some colour from the other."""
    photo = np.where(mask[..., None], cat, scenery)
    if not softness:
        return photo
    cover = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), MAX_BLUR * softness)
    return mix(photo, cv2.GaussianBlur(photo, (0, 0), MAX_BLUR * softness), ramp(cover * (1 - cover), 0, 0.05))
