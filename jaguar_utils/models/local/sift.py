"""A local-feature matcher in the manner of HotSpotter: upright RootSIFT, a ratio test, and a geometric check.

It differs from HotSpotter in using OpenCV's detector rather than an affine-invariant one, and in scoring each pair on
its own rather than against the whole gallery at once.
"""

from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from jaguar_utils import store
from jaguar_utils.data.frames import Picture
from jaguar_utils.models.base import Model
from jaguar_utils.models.local.pairs import matcher
from jaguar_utils.progress import in_parallel
from jaguar_utils.study import Study

RATIO = 0.85  # a match's distance must be under this share of the runner-up's, in both pictures
SLACK = 0.15  # an animal bends: a match may miss by this share of its distance from the anchor...
SLACK_SIZES = 1.5  # ...plus this many keypoint diameters
SCALE_SLACK = np.log(1.5)
# One row a keypoint: x, y, diameter, then the descriptor.
Keypoints = NDArray[np.float32]


def keypoints(picture: Picture, most: int) -> Keypoints:
    """The strongest keypoints, all described as if upright: gravity fixes an animal's orientation well enough."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    sift = cv2.SIFT_create()
    places = {(-point.response, *point.pt, point.size): point for point in sift.detect(grey)}
    points = [places[place] for place in sorted(places)[:most]]
    if not points:
        return np.zeros((0, 131), np.float32)
    for point in points:
        point.angle = 0
    points, descriptors = sift.compute(grey, points)
    root = np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))
    return np.hstack([[(*point.pt, point.size) for point in points], root], dtype=np.float32)


def _distinctive(first: Keypoints, second: Keypoints) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[Any]]:
    """Pairs that are nearest to each other by a margin, and for each, 1 - its distance over the runner-up's."""
    similarity = first[:, 3:] @ second[:, 3:].T
    every, nearest = np.arange(len(first)), similarity.argmax(axis=1)
    best = similarity[every, nearest]
    mutual = best >= similarity.max(axis=0)[nearest]
    ours, theirs, best = every[mutual], nearest[mutual], best[mutual]
    similarity[ours, theirs] = -1
    runner_up = np.maximum(similarity.max(axis=1)[ours], similarity.max(axis=0)[theirs])
    # For unit vectors the squared distance is 2 (1 - similarity).
    ratio = np.sqrt(np.maximum(1 - best - 1e-6, 0) / np.maximum(1 - runner_up, 1e-6))
    passed = (ratio < RATIO) & (runner_up < best)
    return ours[passed], theirs[passed], 1 - ratio[passed]


def match(first: Keypoints, second: Keypoints) -> float:
    """The share of keypoints with a match that fits one shift and scale, each weighted by how distinctive it is.

    It is 1 for a picture with itself, near 0 for unrelated ones, and the same in either order. A picture with fewer
    than two keypoints scores 0 with everything, itself included.
    """
    if min(len(first), len(second)) < 2:
        return 0.0
    ours, theirs, weight = _distinctive(first, second)
    if not len(ours):
        return 0.0
    a, b = first[ours, :3], second[theirs, :3]
    # Each match in turn is the anchor. Offsets from it are measured in its keypoint's diameter, in either picture.
    here, there = (((z := p[:, 0] + 1j * p[:, 1]) - z[:, None]) / p[:, 2:] for p in (a, b))
    zoom = np.log(b[:, 2] / a[:, 2])
    fits = np.abs(here - there) < SLACK_SIZES + SLACK * (np.abs(here) + np.abs(there)) / 2
    fits &= np.abs(zoom - zoom[:, None]) < SCALE_SLACK
    return float((fits @ weight).max() / np.sqrt(len(first) * len(second)))


def load(name: str, study: Study) -> Model:
    key = store.digest(study.sift_keypoints, store.code_digest("models/local/sift.py"), cv2.__version__)
    extract = partial(in_parallel, partial(keypoints, most=study.sift_keypoints), label=name)
    return matcher(name, "hand-made", key, extract, match, threaded=True)
