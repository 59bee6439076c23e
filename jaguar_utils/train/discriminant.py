"""A last, closed-form step of training: keep only the directions in which the training animals differ."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from jaguar_utils import store


def directions(vectors: ArrayLike, animals: ArrayLike) -> NDArray[np.float64]:
    """Fisher's discriminants of vectors (n, d), once each has length 1: (k, d), with k under the number of animals.

    The scatter within animals is shrunk halfway to a sphere, since a few hundred photos cannot estimate it.
    """
    points = np.array(vectors, dtype=float)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    centres = pd.DataFrame(points).groupby(np.asarray(animals)).transform("mean").to_numpy()
    within, between = np.cov(points - centres, rowvar=False), np.cov(centres, rowvar=False)
    within += max(np.trace(within) / len(within), 1e-12) * np.eye(len(within))
    return linalg.eigh(between, within)[1].T[::-1][: len(np.unique(animals)) - 1]


def narrowed(weights: store.Arrays, kept: NDArray[np.float64]) -> store.Arrays:
    """The weights with this projection folded into the head. A Lorentz head's last two outputs pass unchanged."""
    mixing = linalg.block_diag(kept, np.eye(len(weights["head.bias"]) - kept.shape[1]))
    return weights | {name: (mixing @ weights[name]).astype(np.float32) for name in ("head.weight", "head.bias")}
