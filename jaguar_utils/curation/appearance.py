"""What a frame looks like, without a network: its colours and its hashes. They show bursts and copies."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from jaguar_utils.imaging.frames import Frame, apply_mask
from jaguar_utils.photos.frame_stats import perceptual_hash
from jaguar_utils.photos.inspection import NONE, InspectedPhoto
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.runtime import cluster, store

APPEARANCE = store.Step("appearance", 2, ("imagehash", store.OPENCV))
COLOUR_BINS, GREY_BINS = (8, 12, 12), (32, 1, 1)  # of L, a and b
LOWEST, HIGHEST = 96, 175  # the values of a and b that coats and scenery have. 128 is grey
CELLS = 12  # along each side of a thumbnail
MAX_TINT = 2  # the deviation of a and b in a grey frame


@dataclass(frozen=True)
class Appearance:
    """A row for each photo. The dot product of two rows of `coat`, or of `scene`, is from 0 to 1 for equal colours.

    `frame_hash` is of the photo before any crop to its animal. `mirror_hashes` joins it and `animal_hash`, for the
    flipped photo. `pixels` and `masks` are digests. `pose` is a thumbnail of the cut-out, and `view` one of the
    uncropped photo, whose `open_cells` show only scenery.
    """

    coat: NDArray[np.float16]
    scene: NDArray[np.float16]
    grey: NDArray[np.bool_]
    animal_hash: NDArray[np.bool_]
    mirror_hashes: NDArray[np.bool_]
    pixels: NDArray[np.str_]
    masks: NDArray[np.str_]
    pose: NDArray[np.uint8]
    view: NDArray[np.uint8]
    open_cells: NDArray[np.bool_]
    frame_hash: NDArray[np.bool_]
    masked: bool


def _thumbnail(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return cv2.resize(picture, (CELLS, CELLS), interpolation=cv2.INTER_AREA)


def describe_frame(frame: Frame, uncropped: Frame | None = None) -> store.Arrays:
    uncropped = uncropped or frame
    lab = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2Lab)
    lab[..., 1:] = lab[..., 1:].clip(LOWEST, HIGHEST)
    grey = cv2.meanStdDev(lab)[1][1:].max() < MAX_TINT
    bins = GREY_BINS if grey else COLOUR_BINS
    ranges = [0, 256, LOWEST, HIGHEST + 1, LOWEST, HIGHEST + 1]

    def histogram(part: NDArray[np.bool_]) -> NDArray[np.float16]:
        counts = np.zeros(np.prod(COLOUR_BINS))
        counts[: np.prod(bins)] = cv2.calcHist([lab], [0, 1, 2], part.astype(np.uint8), bins, ranges).ravel()
        return np.sqrt(counts / max(1, counts.sum())).astype(np.float16)

    x, y, width, height = cv2.boundingRect(frame.mask.astype(np.uint8))
    animal = np.s_[y : y + height, x : x + width] if width else np.s_[:, :]
    return {
        "coat": histogram(frame.mask),
        "scene": histogram(~frame.mask),
        "grey": np.array(grey),
        "animal_hash": perceptual_hash(frame.rgb[animal]),
        "mirror_hashes": np.hstack([perceptual_hash(part[:, ::-1]) for part in (uncropped.rgb, frame.rgb[animal])]),
        "pixels": np.array(store.digest(frame.rgb)),
        "masks": np.array(store.digest(frame.mask)),
        "pose": _thumbnail(apply_mask(frame.rgb, frame.mask)[animal]),
        "view": _thumbnail(uncropped.rgb),
        "open_cells": _thumbnail(uncropped.mask * np.uint8(255)) == 0,
    }


def describe_frames(photos: Sequence[InspectedPhoto], scheduler: str | None) -> Appearance:
    def describe(source: PhotoSource) -> store.Arrays:
        whole = source.uncropped or source
        key = APPEARANCE.key(source.key, whole.key)
        return store.fetch("appearance", key, lambda: describe_frame(source.frame(), whole.frame()))

    entries = cluster.map_items(describe, [photo.source for photo in photos], "Comparing photos", scheduler)
    return Appearance(
        **{name: np.array([entry[name] for entry in entries]) for name in entries[0]},
        frame_hash=np.array([photo.whole.hash for photo in photos]),
        masked=all(photo.mask_source != NONE for photo in photos),
    )
