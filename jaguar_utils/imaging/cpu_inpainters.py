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
SIDES = (8, 6, 4, 2)  # of a square, in cells: the largest of which the scene holds enough
MIN_SQUARES = 150
# A square is compared with what is there already, and less strictly with a smooth guess at the rest.
KNOWN_WEIGHT = 8
GUESS_WEIGHT = 1
# In the comparison's units, which are about a quarter of a squared grey level for each cell.
DISTANCE_COST = 1.0  # for each cell between a square and its new place
REUSE_COST = 60.0  # for each earlier copy from about the same place, so that one square does not tile the hole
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
    blurred = cv2.GaussianBlur(np.dstack([(target - square) * known, known]), (0, 0), reach)
    target[empty] = np.clip(square + blurred[..., :3] / (blurred[..., 3:] + 0.1), 0, 255)[empty]


def patch_fill(blanked: Picture, hole: Mask) -> Picture:
    """Fill the hole with squares copied from the scene. If the scene is too thin to hold one, use `telea_fill`."""
    cell = max(2, round(math.sqrt(hole.size) / GRID))
    padding = [(0, max(-length % cell, SIDES[0] * cell - length)) for length in hole.shape]
    source = np.pad(blanked, [*padding, (0, 0)], "symmetric")
    empty = np.pad(hole, padding, "symmetric")
    cells = _describe(source, cell)
    scene = _by_cell(empty, cell) == 0
    squares = _squares(cells, scene)
    if not squares:
        return telea_fill(blanked, hole)
    side = squares.side

    def pixels(y: int, x: int) -> tuple[slice, slice]:
        return np.s_[y * cell : (y + side) * cell, x * cell : (x + side) * cell]

    rows, columns = squares.corners.T
    filled = source.astype(np.float32)
    guess = _guess(cells, scene)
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
