"""Describe which way an animal faces, from where DINOv2 sees its parts."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from jaguar_utils.imaging.dinov2 import SIZE, Dinov2, patch_cover
from jaguar_utils.imaging.frames import Frame, apply_mask, resize
from jaguar_utils.runtime import store

FACING = store.Step("facing", 2, ("transformers", "pillow", store.OPENCV))
Moments = NDArray[np.float32]


def token_moments(tokens: NDArray[Any], cover: NDArray[Any]) -> Moments:
    """(2, d): the animal's right part minus its left, and its lower part minus its upper, as tokens describe them.

    `tokens` is (2, rows, columns, d), for the picture and its mirror image. `cover` is the mask's share of each patch.
    A flip negates the first exactly, so a view from the front or behind gives nearly 0.
    """
    both = tokens[0] + tokens[1, :, ::-1]
    moments = []
    for place in np.indices(cover.shape)[::-1]:  # each patch's column, and then its row
        weights = cover * (place - np.average(place, weights=cover))
        moments.append(np.einsum("ij,ijd->d", weights, both) / max(np.abs(weights).sum(), 1e-6))
    return np.array(moments, np.float32)


def describe_facing(frame: Frame, network: Dinov2) -> store.Arrays:
    """The cut-out's `moments`, and its mask's `aspect`."""
    x, y, width, height = cv2.boundingRect(frame.mask.astype(np.uint8))
    inside = np.s_[y : y + height, x : x + width]
    picture = resize(apply_mask(frame.rgb, frame.mask)[inside], SIZE)
    tokens = network.tokens([picture, picture[:, ::-1]])
    moments = token_moments(tokens, patch_cover(frame.mask[inside], tokens.shape[1]))
    return {"moments": moments, "aspect": np.array(width / height)}
