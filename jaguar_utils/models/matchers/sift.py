"""Two models on RootSIFT keypoints: a matcher in the manner of HotSpotter, and VLAD.

The matcher uses upright keypoints, a ratio test and a geometric check. Unlike HotSpotter, it uses OpenCV's detector and
not an affine-invariant one, and it scores each pair on its own and not against the whole gallery at once.

VLAD pools a picture's descriptors into one vector. Its vocabulary is learned from drawn pictures. One fitted to a study
would make a pair's score depend on the other photos, and one fitted to cut-outs would favour the foreground in BG/FG.
"""

from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from jaguar_utils.imaging.frames import Picture
from jaguar_utils.measure.matrix import UnitVectors
from jaguar_utils.models.base import Model, embedding_model
from jaguar_utils.models.matchers.base import matcher
from jaguar_utils.runtime import store
from jaguar_utils.runtime.parallel import in_parallel
from jaguar_utils.study.settings import ModelSettings

SIFT = store.Step("sift", 1, (store.OPENCV,))
VLAD = store.Step("vlad", 1, ("numpy", "scikit-learn", store.OPENCV))
RATIO = 0.85  # a match's distance must be under this share of the runner-up's, in both pictures
TOLERANCE = 0.15  # an animal bends: a match may miss by this share of its distance from the anchor...
TOLERANCE_DIAMETERS = 1.5  # ...plus this many keypoint diameters
SCALE_TOLERANCE = np.log(1.5)
WORDS = 64  # in VLAD's vocabulary
DRAWINGS = 24  # the pictures that it is learned from
DRAWING_SIZE = 256
ELLIPSES = 1500  # in each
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


def _ratio_test(first: Keypoints, second: Keypoints) -> tuple[Keypoints, Keypoints, NDArray[Any]]:
    """Pairs of keypoints that are clearly nearest to each other, and for each, 1 - distance / runner-up's distance."""
    similarity = first[:, 3:] @ second[:, 3:].T
    nearest = similarity.argmax(axis=1)
    ours = np.flatnonzero(similarity.max(axis=1) >= similarity.max(axis=0)[nearest])  # where being nearest is mutual
    theirs = nearest[ours]
    best = similarity[ours, theirs]
    similarity[ours, theirs] = -1
    runner_up = np.maximum(similarity.max(axis=1)[ours], similarity.max(axis=0)[theirs])
    # For unit vectors the squared distance is 2 (1 - similarity).
    ratio = np.sqrt(np.maximum(1 - best - 1e-6, 0) / np.maximum(1 - runner_up, 1e-6))
    passed = (ratio < RATIO) & (runner_up < best)
    return first[ours[passed]], second[theirs[passed]], 1 - ratio[passed]


def _offsets(points: Keypoints) -> NDArray[Any]:
    """(n, n): from each keypoint to every other, as complex numbers, in diameters of the first."""
    places = points[:, 0] + 1j * points[:, 1]
    return (places - places[:, None]) / points[:, 2:3]


def _candidates(first: Keypoints, second: Keypoints) -> tuple[Keypoints, Keypoints, NDArray[Any], NDArray[np.bool_]]:
    """The result of `_ratio_test`, and `fits[a, m]`: whether match m has the shift and scale of match a."""
    if min(len(first), len(second)) < 2:
        return first[:0], second[:0], np.zeros(0), np.zeros((0, 0), bool)
    ours, theirs, weight = _ratio_test(first, second)
    # Each match in turn is the anchor, in a row of its own.
    here = _offsets(ours)
    there = _offsets(theirs)
    zoom = np.log(theirs[:, 2] / ours[:, 2])
    fits = np.abs(here - there) < TOLERANCE_DIAMETERS + TOLERANCE * (np.abs(here) + np.abs(there)) / 2
    fits &= np.abs(zoom - zoom[:, None]) < SCALE_TOLERANCE
    return ours, theirs, weight, fits


def match(first: Keypoints, second: Keypoints) -> float:
    """The share of keypoints with a match that fits one shift and scale, each weighted by how distinctive it is.

    It is 1 for a picture with itself, near 0 for unrelated ones, and the same in either order. A picture with fewer
    than two keypoints scores 0 with everything, itself included.
    """
    _, _, weight, fits = _candidates(first, second)
    return float((fits @ weight).max() / np.sqrt(len(first) * len(second))) if len(weight) else 0.0


def matched_points(first: Picture, second: Picture, most: int) -> NDArray[Any]:
    """The matches that `match` counts, as `MatchedPoints`."""
    here = keypoints(first, most)
    there = keypoints(second, most)
    ours, theirs, weight, fits = _candidates(here, there)
    points = np.column_stack([ours[:, :2], theirs[:, :2], weight / np.sqrt(len(here) * len(there))])
    return points[fits[(fits @ weight).argmax()]] if len(points) else points


def load_sift(name: str, settings: ModelSettings) -> Model:
    key = SIFT.key(settings.sift_keypoints)
    extract = partial(in_parallel, partial(keypoints, most=settings.sift_keypoints), label=name)
    points = partial(matched_points, most=settings.sift_keypoints)
    return matcher(name, "hand-made", key, extract, match, points, threaded=True)


def dead_leaves(seed: int) -> Picture:
    """Grey ellipses that hide one another, most of them small: edges and blobs at every scale, as in a photo."""
    rng = np.random.default_rng(seed)
    canvas = np.full((DRAWING_SIZE, DRAWING_SIZE, 3), 128, np.uint8)
    for radius in np.minimum(3 / np.sqrt(1 - rng.random(ELLIPSES)), DRAWING_SIZE / 4):
        axes = (2 * radius * rng.uniform(1, 3), 2 * radius)
        leaf = (rng.uniform(0, DRAWING_SIZE, 2).tolist(), axes, rng.uniform(0, 180))
        cv2.ellipse(canvas, leaf, [int(rng.integers(256))] * 3, cv2.FILLED, cv2.LINE_AA)
    return canvas


def vocabulary(words: int) -> NDArray[np.float64]:
    """(words, 128): the k-means centres of the drawings' descriptors."""

    def learn() -> store.Arrays:
        from sklearn.cluster import KMeans

        descriptors = np.vstack([keypoints(dead_leaves(seed), 1000)[:, 3:] for seed in range(DRAWINGS)], dtype=float)
        return {"centres": KMeans(words, n_init=1, max_iter=30, random_state=0).fit(descriptors).cluster_centers_}

    return store.fetch("vocabularies", VLAD.key(words), learn)["centres"]


def vlad_vector(descriptors: NDArray[Any], centres: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each word, the sum of (descriptor - word) over the descriptors nearest to it, scaled to length 1.

    A coat repeats one kind of mark many times. Without the scaling, that mark's word would drown the others.
    """
    nearest = np.argmax(descriptors @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)
    sums = np.zeros_like(centres)
    np.add.at(sums, nearest, descriptors - centres[nearest])
    return UnitVectors.of(sums).unit.ravel()


def load_vlad(name: str, settings: ModelSettings) -> Model:
    centres = vocabulary(WORDS)

    def describe(picture: Picture) -> NDArray[np.float64]:
        return vlad_vector(keypoints(picture, settings.sift_keypoints)[:, 3:], centres)

    # k-means may end elsewhere on another machine, so the key holds the words themselves and not their recipe.
    key = VLAD.key(centres, settings.sift_keypoints)
    return embedding_model(name, "hand-made", key, lambda batch: np.array(in_parallel(describe, batch, name)))
