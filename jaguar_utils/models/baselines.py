"""Hand-made models that each read one known thing: baselines for any photos, and planted models for the simulator's."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage import feature

from jaguar_utils.datasets.simulator.simulation import SHAPE
from jaguar_utils.imaging.frames import Picture, resize
from jaguar_utils.models.base import Model, embedding_model
from jaguar_utils.runtime import store

Vector = NDArray[np.floating[Any]]
# The planted models' settings, for pictures of the simulator's `SHAPE`.
STRIP = 24  # rows at the top and the bottom, which the cat never reaches
MIN_MARK_PIXELS = 60  # at half size
TORSO_SHAPE = (64, 128)
LAGS = (16, 24)  # of the autocorrelation, down and across


def _grey(picture: Picture, size: int) -> Picture:
    return cv2.cvtColor(resize(picture, size), cv2.COLOR_RGB2GRAY)


def colour_counts(pixels: Picture) -> NDArray[np.intp]:
    """How many of these RGB pixels fall in each of 8 x 8 x 8 bins."""
    return np.bincount((pixels.reshape(-1, 3) >> 5) @ np.array([64, 8, 1]), minlength=512)


def colour_histogram(picture: Picture) -> Vector:
    """The square root of 8 x 8 x 8 RGB counts, black included. It cannot see a flip."""
    return np.sqrt(colour_counts(resize(picture, 224)))


def texture_histogram(picture: Picture) -> Vector:
    """The square root of counts of rotation-invariant local binary patterns at two radii: grain, with no layout."""
    grey = _grey(picture, 160)
    fine, coarse = (feature.local_binary_pattern(grey, 8, radius, "uniform").astype(np.intp) for radius in (1, 3))
    return np.sqrt(np.bincount((fine * 10 + coarse).ravel(), minlength=100))


def gradient_histogram(picture: Picture) -> Vector:
    """Histograms of oriented gradients on an 8 x 8 grid: which way edges run, and where."""
    return feature.hog(_grey(picture, 128), pixels_per_cell=(16, 16), cells_per_block=(2, 2))


def thumbnail(picture: Picture) -> Vector:
    """The picture at 16 x 16, minus its mean: the coarse layout of light and colour."""
    pixels = resize(picture, 16).ravel().astype(float)
    return pixels - pixels.mean()


def _unit(values: NDArray[Any]) -> Vector:
    return values.ravel() / max(float(np.linalg.norm(values)), 1e-9)


def scene(picture: Picture) -> Vector:
    """The colours of the top and the bottom of the frame."""
    strips = picture[:STRIP], picture[-STRIP:]
    return _unit(np.sqrt([cv2.calcHist([strip], [0, 1, 2], None, [12] * 3, [0, 256] * 3) for strip in strips]))


def outline(picture: Picture) -> Vector:
    """Where the picture is not black, on a coarse grid. In a whole photo that is everywhere, and it sees nothing."""
    not_black = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) > 0
    shown = cv2.resize(not_black.astype(np.float32), (32, 21), interpolation=cv2.INTER_AREA)
    return _unit(shown - shown.mean()) if shown.mean() < 0.95 else np.zeros(shown.size, np.float32)


def _torso(picture: Picture) -> Vector | None:
    """The coat's dark marks, at one size and centred. Shadows in the scene are green, and a blank is pure black."""
    red, green, _ = cv2.split(picture)
    marks = ((red > 3) & (red < 46) & (red > green)).astype(np.float32)
    marks = cv2.resize(marks, (SHAPE[1] // 2, SHAPE[0] // 2), interpolation=cv2.INTER_AREA)
    dense = cv2.morphologyEx((marks > 0.4).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((13, 13), np.uint8))
    body = cv2.morphologyEx(dense, cv2.MORPH_OPEN, np.ones((15, 7), np.uint8)) > 0
    if marks[body].sum() < MIN_MARK_PIXELS:
        return None
    rows, columns = np.nonzero(body)
    left, right = np.quantile(columns, (0.01, 0.99))
    zoom = 120 / max(right - left, 70)
    across = (TORSO_SHAPE[1] - zoom * (left + right)) / 2
    down = TORSO_SHAPE[0] / 2 - zoom * np.median(rows)
    return cv2.warpAffine(marks * body, np.array([[zoom, 0, across], [0, zoom, down]]), TORSO_SHAPE[::-1])


def coat(picture: Picture) -> Vector:
    """How the marks lie relative to each other: their autocorrelation, which does not depend on where the cat is."""
    down, across = LAGS
    marks = _torso(picture)
    if marks is None:
        return np.zeros(down * (2 * across + 1))
    marks = cv2.GaussianBlur(marks, (0, 0), 1.5) - cv2.GaussianBlur(marks, (0, 0), 3.75)
    marks *= np.outer(np.hanning(TORSO_SHAPE[0]), np.sqrt(np.hanning(TORSO_SHAPE[1])))
    lagged = np.fft.irfft2(np.abs(np.fft.rfft2(marks)))[:down, np.arange(-across, across + 1)]
    far = np.hypot(*np.mgrid[:down, -across : across + 1]) > 8  # nearer lags are alike in every coat
    return _unit(lagged * far)


def flip_blind(picture: Picture) -> Vector:
    """The coat, and the coat in a mirror."""
    return coat(picture) + coat(np.ascontiguousarray(picture[:, ::-1]))


def noise(picture: Picture) -> Vector:
    """Random numbers, which only the very same picture repeats."""
    return np.random.default_rng(int(store.digest(picture), 16)).normal(size=64)


def planted_models() -> dict[str, Model]:
    """Make models that each read one known thing in the simulator's photos, to test whether an audit finds it.

    Returns:
        The models, by name. Their features are not stored.
    Example:
        >>> list(planted_models())
        ['coat reader', 'scene reader', 'coat and scene reader', 'outline reader', 'flip-blind reader', 'noise']
    """

    def model(name: str, read: Callable[[Picture], Vector]) -> Model:
        return embedding_model(
            name, "hand-made", None, lambda batch: [read(cv2.resize(picture, SHAPE[::-1])) for picture in batch]
        )

    readers = {
        "coat reader": coat,
        "scene reader": scene,
        "coat and scene reader": lambda picture: np.concatenate([coat(picture), scene(picture)]),
        "outline reader": outline,
        "flip-blind reader": flip_blind,
        "noise": noise,
    }
    return {name: model(name, read) for name, read in readers.items()}
