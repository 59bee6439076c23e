"""Randomness and brush strokes that the coat, the cat and the scene share. Colours are RGB, from 0 to 255."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.imaging.frames import Picture
from jaguar_utils.runtime import store

Field = NDArray[np.float32]
SUBPIXEL_BITS = 4


def seeded_rng(*labels: object) -> np.random.Generator:
    """Random numbers that belong to one named thing, so that adding or changing a row redraws no other."""
    return np.random.default_rng(int(store.digest(*labels), 16))


def clouds(rng: np.random.Generator, height: int, width: int, cell: float, stretch: float = 1) -> Field:
    """Smooth noise of about unit spread, in patches `cell` pixels high and `stretch` times as wide."""
    coarse = rng.standard_normal((int(height / cell) + 2, int(width / cell / stretch) + 2), dtype=np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def ramp(values: ArrayLike, start: float, end: float) -> Field:
    """0 at `start`, easing to 1 at `end`."""
    t = np.clip((np.asarray(values, dtype=np.float32) - start) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)


def mix(under: ArrayLike, over: ArrayLike, share: Field) -> Field:
    below = np.asarray(under, dtype=np.float32)
    above = np.asarray(over, dtype=np.float32)
    return below + (above - below) * share[..., None]


def to_bytes(colours: NDArray[np.floating]) -> Picture:
    return np.clip(colours + 0.5, 0, 255).astype(np.uint8)


def curve(knots: ArrayLike, samples: int, closed: bool = False) -> NDArray[np.float64]:
    """Points along a smooth line through `knots`, which has one row for each knot and any number of columns."""
    from scipy.interpolate import CubicSpline

    points = np.asarray(knots, dtype=float)
    if closed:
        points = np.vstack([points, points[:1]])
    spline = CubicSpline(np.linspace(0, 1, len(points)), points, bc_type="periodic" if closed else "natural")
    return spline(np.linspace(0, 1, samples))


def _fixed(points: ArrayLike | list[ArrayLike]) -> NDArray[np.int32]:
    """As the fixed-point numbers that OpenCV draws with."""
    return np.round(np.asarray(points) * 2**SUBPIXEL_BITS).astype(np.int32)


def _ink(colour: ArrayLike) -> list[float]:
    return np.asarray(colour, dtype=float).tolist()


def blob(canvas: Picture, centre: ArrayLike, radii: ArrayLike, degrees: float, colour: ArrayLike) -> None:
    middle, axes = _fixed([centre, radii]).tolist()
    cv2.ellipse(canvas, middle, axes, degrees, 0, 360, _ink(colour), -1, cv2.LINE_AA, SUBPIXEL_BITS)


def patch(canvas: Picture, outline: ArrayLike, colour: ArrayLike) -> None:
    cv2.fillPoly(canvas, [_fixed(outline)], _ink(colour), cv2.LINE_AA, SUBPIXEL_BITS)


def stroke(canvas: Picture, points: ArrayLike, width: float, colour: ArrayLike) -> None:
    cv2.polylines(canvas, [_fixed(points)], False, _ink(colour), max(1, round(width)), cv2.LINE_AA, SUBPIXEL_BITS)
