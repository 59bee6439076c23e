"""Hand-made descriptors. Each reads one known thing, which is what makes it a useful yardstick."""

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage import feature

from jaguar_utils.data.frames import Picture
from jaguar_utils.imaging.resize import squash


def _grey(picture: Picture, size: int) -> Picture:
    return cv2.cvtColor(squash(picture, size), cv2.COLOR_RGB2GRAY)


def colour_counts(pixels: Picture) -> NDArray[np.intp]:
    """How many of these RGB pixels fall in each of 8 x 8 x 8 bins."""
    return np.bincount((pixels.reshape(-1, 3) >> 5) @ np.array([64, 8, 1]), minlength=512)


def colour_histogram(picture: Picture) -> NDArray[np.float64]:
    """The square root of 8 x 8 x 8 RGB counts, black included. It cannot see a flip."""
    return np.sqrt(colour_counts(squash(picture, 224)))


def texture_histogram(picture: Picture) -> NDArray[np.float64]:
    """The square root of counts of rotation-invariant local binary patterns at two radii: grain, with no layout."""
    grey = _grey(picture, 160)
    first, second = (feature.local_binary_pattern(grey, 8, radius, "uniform").astype(np.intp) for radius in (1, 3))
    return np.sqrt(np.bincount((first * 10 + second).ravel(), minlength=100))


def gradient_histogram(picture: Picture) -> NDArray[np.float64]:
    """Histograms of oriented gradients on an 8 x 8 grid: which way edges run, and where."""
    return feature.hog(_grey(picture, 128), pixels_per_cell=(16, 16), cells_per_block=(2, 2))


def thumbnail(picture: Picture) -> NDArray[np.float64]:
    """The picture at 16 x 16, less its mean: the coarse layout of light and colour."""
    pixels = squash(picture, 16).ravel().astype(float)
    return pixels - pixels.mean()
