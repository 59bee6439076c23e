"""Pictures that test the variants: a mosaic of the scene, a second hole, and the animal in another photo's scene."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from jaguar_utils import store
from jaguar_utils.data.frames import Frame, Mask, Picture
from jaguar_utils.data.photos import Photos
from jaguar_utils.imaging.inpaint import inpaint, load_inpainter
from jaguar_utils.imaging.masks import widen
from jaguar_utils.imaging.resize import squash
from jaguar_utils.imaging.variants import Known, Pictures, variants

TILES = 14


def mosaic(picture: Picture, hole: Mask, seed: int) -> Picture:
    """14 x 14 tiles, each cut at random from wholly outside the hole. They are halved until the scene can hold one."""
    if hole.all():
        return np.zeros_like(picture)
    shape, tile = np.array(hole.shape), -(-np.array(hole.shape) // TILES)
    scene = (~hole).astype(np.uint8)
    while not (fits := cv2.erode(scene, np.ones(tile, np.uint8), anchor=(0, 0), borderValue=0)).any():
        tile = np.maximum(1, tile // 2)
    # Seeded by the scene too, or the photos of a burst would get their tiles in one order.
    rng = np.random.default_rng(int(store.digest(cv2.bitwise_and(picture, picture, mask=scene), seed), 16))
    tops, lefts = np.divmod(rng.choice(np.flatnonzero(fits), tuple(-(-shape // tile))), shape[1])
    tiles = sliding_window_view(picture, (*tile, 3))[tops, lefts, 0]
    return np.concatenate(np.concatenate(tiles, axis=1), axis=1)[: shape[0], : shape[1]]


def mosaics(photos: Photos) -> Pictures:
    """Each scene as shuffled tiles from outside its hole: its colours and grain, with no fill, outline or layout."""
    study, shown = photos.study, variants(photos.study)["full"]

    def tiled(frame: Frame) -> Picture:
        return shown(Frame(mosaic(frame.rgb, widen(frame.mask, study.dilation), study.seed), frame.mask))

    return Pictures(
        photos, Known(tiled, lambda: ("mosaic", study.equalise, study.dilation, study.seed, np.__version__))
    )


def _keys(photos: Photos, *rows: int) -> list[str]:
    return [photos.sources[row].key for row in rows]


def sham_holes(photos: Photos, donors: ArrayLike) -> Pictures:
    """Each photo inpainted under its own mask and under that of photo `donors[i]`, where there was no animal."""
    others = np.asarray(donors)

    def holed(index: int) -> Frame:
        frame, other = photos.frame(index), photos.frame(others[index]).mask
        return Frame(frame.rgb, frame.mask | (squash(other * np.uint8(255), *frame.mask.shape) > 127))

    return Pictures(
        photos, variants(photos.study)["inpainted"], holed, lambda i: ("sham", *_keys(photos, i, others[i]))
    )


def swaps(photos: Photos, donors: ArrayLike) -> Pictures:
    """Each animal as it is, pasted into the inpainted scene of photo `donors[i]`, stretched to fit."""
    others, study = np.asarray(donors), photos.study
    inpainter = load_inpainter(study)

    def pasted(index: int) -> Frame:
        frame, scene = photos.frame(index), inpaint(photos.frame(others[index]), inpainter, study.dilation)
        return Frame(np.where(frame.mask[..., None], frame.rgb, squash(scene, *frame.mask.shape)), frame.mask)

    def key(index: int) -> object:
        return "swap", *_keys(photos, index, others[index]), inpainter.key, study.dilation

    return Pictures(photos, variants(study)["full"], pasted, key)
