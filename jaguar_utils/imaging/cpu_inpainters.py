"""Two inpainters that need no weights: Telea's smooth fill, and one that copies patches of the scene."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from jaguar_utils.imaging.frames import Mask, Picture, downscale_hole, upscale_fill
from jaguar_utils.imaging.masks import NOMINAL_SIZE

TELEA_RADIUS = 3
GRID = 112  # cells along the side of a square frame
SIDES = (8, 6, 4)  # of a square, in cells: the largest of which the scene holds enough
MIN_SQUARES = 150
# A square is compared with what is there already, and less strictly with a smooth guess at the rest.
KNOWN_WEIGHT = 8
GUESS_WEIGHT = 1
# In the comparison's units, which are about a quarter of a squared grey level for each cell.
DISTANCE_COST = 1.0  # for each cell between a square and its new place
REUSE_COST = 60.0  # for each earlier copy from about the same place, so that one square does not tile the hole
MAX_BLEND = 40  # grey levels that a seam is softened by. With more, a missed limb's colour would run into the hole
# What may be an animal that the mask missed. These were chosen on training tigers whose masks had lost their limbs.
MARGIN = 2  # cells beside the hole
SAMPLE = 100  # cells that stand for the far scene
NEIGHBOURS = 15  # of those: a look that covers about this share of the far scene is scenery
LOOK_NOISE = 3  # added to differences of look, so that a flat scene does not make every speck odd
ODD = 1.15  # for what joins the hole
VERY_ODD = 2  # anywhere
Floats = NDArray[np.float32]


def telea_fill(blanked: Picture, hole: Mask) -> Picture:
    """Fill by Telea's method, at one scale: its radius is in pixels, so the result would depend on the frame size."""
    around, touched = downscale_hole(blanked, hole, NOMINAL_SIZE)
    return upscale_fill(cv2.inpaint(around, touched.astype(np.uint8), TELEA_RADIUS, cv2.INPAINT_TELEA), hole)


@dataclass(frozen=True)
class Squares:
    """Every square of `side` cells that lies wholly in the scene: its corner (n, 2), and its cells (n, side², 4)."""

    side: int
    corners: NDArray[np.intp]
    cells: Floats
    energy: Floats

    def mismatch(self, wanted: Floats, weights: Floats) -> NDArray[np.float64]:
        """Each square's weighted mean squared difference from `wanted`, less a term that all of them share."""
        # Not `@`: each core has a photo of its own, and BLAS's threads would fight over them.
        products = np.vecdot(self.cells.reshape(len(self.cells), -1), (wanted * weights[..., None]).ravel())
        return (np.vecdot(self.energy, weights.ravel()) - 2 * products.astype(float)) / weights.sum()


def _by_cell(values: NDArray[np.generic], cell: int) -> Floats:
    height, width = values.shape[:2]
    return cv2.resize(values.astype(np.float32), (width // cell, height // cell), interpolation=cv2.INTER_AREA)


def _describe(picture: Picture | Floats, cell: int) -> Floats:
    """Each cell's colour and grain. Without the grain, a flat square would be the safest match for everything.

    They are whole numbers from -64 to 64, so that sums of their products are exact in whatever order they are taken.
    """
    colour = _by_cell(picture, cell)
    variance = (_by_cell(picture.astype(np.float32) ** 2, cell) - colour**2).mean(axis=2)
    grain = np.minimum(2 * np.sqrt(np.maximum(variance, 0)), 128)
    return np.rint(np.dstack([colour / 2, grain])) - 64


def _local_mean(values: Floats, scene: Mask) -> Floats:
    """The mean of each channel over the scene's cells in each 3 x 3 block."""
    sums = cv2.blur(np.dstack([values * scene[..., None], scene]), (3, 3))
    return sums[..., :-1] / np.maximum(sums[..., -1:], 1e-6)


def _looks(cells: Floats, scene: Mask) -> Floats:
    """The brightness, tint, grain and contrast round each cell of the scene, (n, 6)."""
    mean = _local_mean(cells, scene)[scene]
    contrast = np.sqrt(np.abs(_local_mean(cells**2, scene)[scene] - mean**2))[:, :3].mean(axis=1)
    brightness = mean[:, :3].mean(axis=1, keepdims=True)
    return np.column_stack([brightness, 3 * (mean[:, :3] - brightness), mean[:, 3], 2 * contrast])


def _oddness(looks: Floats, distance: Floats) -> Floats:
    """Each look's local outlier factor among those far from the hole: about 1 in any large stretch of scenery."""
    from scipy.spatial.distance import cdist

    far = np.flatnonzero(distance >= np.quantile(distance, 1 / 3))
    sample = far[np.linspace(0, len(far) - 1, SAMPLE, dtype=int)]
    gaps = cdist(looks, looks[sample])
    nearest = gaps <= np.partition(gaps, NEIGHBOURS)[:, NEIGHBOURS - 1, None]
    rarity = gaps.mean(axis=1, where=nearest) + LOOK_NOISE
    return rarity * nearest.sum(axis=1) / np.vecdot(nearest, rarity[sample])


def _scenery(cells: Floats, scene: Mask) -> Mask:
    """The scene without the hole's margin, and without what may be a missed limb: it joins the hole, and looks odd.

    The coat itself is no evidence here. A fill that avoided its colours would say which animal had been there.
    """
    if not scene.any():
        return scene
    distance = cv2.distanceTransform(scene.astype(np.uint8), cv2.DIST_L2, 3)
    oddness = np.zeros_like(distance)
    oddness[scene] = _oddness(_looks(cells, scene), distance[scene])
    oddness = _local_mean(oddness[..., None], scene)[..., 0]
    _, pieces = cv2.connectedComponents(((distance <= MARGIN) | (oddness > ODD)).astype(np.uint8), connectivity=4)
    return ~np.isin(pieces, pieces[~scene]) & (oddness < VERY_ODD)


def _squares(cells: Floats, scene: Mask) -> Squares | None:
    for side in SIDES:
        corners = np.argwhere(sliding_window_view(scene, (side, side)).all(axis=(2, 3)))
        if len(corners) >= (MIN_SQUARES if side > SIDES[-1] else 1):
            rows, columns = corners.T
            contents = sliding_window_view(cells, (side, side, 4))[rows, columns].reshape(-1, side**2, 4)
            return Squares(side, corners, contents, energy=(contents**2).sum(axis=2))
    return None


def _guess(cells: Floats, scene: Mask) -> Floats:
    """The scene's colour and grain, spread smoothly over the hole."""
    channels = cv2.split((cells + 64).astype(np.uint8))
    spread = [cv2.inpaint(channel, (~scene).astype(np.uint8), 3, cv2.INPAINT_NS) for channel in channels]
    return np.dstack(spread).astype(np.float32) - 64


def _places(scene: Mask, side: int) -> list[tuple[int, int]]:
    """The corners of overlapping squares that cover the grid, those nearest the scene first."""
    step = side * 5 // 8
    rows, columns = ([*range(0, length - side, step), length - side] for length in scene.shape)
    depth = cv2.distanceTransform((~scene).astype(np.uint8), cv2.DIST_L1, 3)
    depths = {(y, x): depth[y : y + side, x : x + side].sum() for y in rows for x in columns}
    return sorted((place for place in depths if depths[place]), key=depths.__getitem__)


def _blend_in(target: Floats, empty: Mask, square: Picture, reach: float) -> None:
    """Copy the square into the empty pixels. Its difference from the others fades in, which hides the seam."""
    known = ~empty[..., None]
    difference = np.clip(target - square, -MAX_BLEND, MAX_BLEND)
    blurred = cv2.GaussianBlur(np.dstack([difference * known, known]), (0, 0), reach)
    target[empty] = np.clip(square + blurred[..., :3] / (blurred[..., 3:] + 0.1), 0, 255)[empty]


def patch_fill(blanked: Picture, hole: Mask) -> Picture:
    """Fill the hole with squares copied from the scenery. If that is too thin to hold one, use `telea_fill`."""
    cell = max(2, round(math.sqrt(hole.size) / GRID))
    padding = [(0, max(-length % cell, SIDES[0] * cell - length)) for length in hole.shape]
    source = np.pad(blanked, [*padding, (0, 0)], "symmetric")
    empty = np.pad(hole, padding, "symmetric")
    cells = _describe(source, cell)
    scene = _by_cell(empty, cell) == 0
    scenery = _scenery(cells, scene)
    squares = _squares(cells, scenery)
    if not squares:
        return telea_fill(blanked, hole)
    side = squares.side

    def pixels(y: int, x: int) -> tuple[slice, slice]:
        return np.s_[y * cell : (y + side) * cell, x * cell : (x + side) * cell]

    rows, columns = squares.corners.T
    filled = source.astype(np.float32)
    guess = _guess(cells, scenery)
    uses = np.zeros(scene.shape)  # how often a square at or near each corner has been copied
    for y, x in _places(scene, side):
        here = pixels(y, x)
        if not empty[here].any():
            continue
        known = _by_cell(empty[here], cell) == 0
        wanted = np.where(known[..., None], _describe(filled[here], cell), guess[y : y + side, x : x + side])
        cost = squares.mismatch(wanted, np.where(known, KNOWN_WEIGHT, GUESS_WEIGHT).astype(np.float32))
        cost += DISTANCE_COST * np.sqrt((rows - y) ** 2 + (columns - x) ** 2) + REUSE_COST * uses[rows, columns]
        top, left = squares.corners[cost.argmin()]
        uses[max(0, top - 2) : top + 3, max(0, left - 2) : left + 3] += 1
        _blend_in(filled[here], empty[here], source[pixels(top, left)], reach=cell)
        empty[here] = False
    return np.rint(filled[: hole.shape[0], : hole.shape[1]]).astype(np.uint8)
