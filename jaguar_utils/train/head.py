"""The layer after the backbone, and its projection onto the directions that best tell animals apart."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import linalg
from torch import Tensor, nn

from jaguar_utils.runtime import store


class Head(nn.Module):
    """Standardises the backbone's features and mixes them, starting from no mixing. Lorentz has two more outputs."""

    def __init__(self, width: int, extra: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width, affine=False)
        self.weight = nn.Parameter(torch.eye(width))
        self.extra = nn.Parameter(torch.zeros(extra, width))

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(features) @ torch.cat([self.weight, self.extra]).T

    def folded(self) -> dict[str, Tensor]:
        """The head as one affine map, which is how it acts outside training."""
        weight = torch.cat([self.weight, self.extra]).detach() / (self.norm.running_var + self.norm.eps).sqrt()
        return {"head.weight": weight, "head.bias": -weight @ self.norm.running_mean}


def discriminants(vectors: ArrayLike, animals: ArrayLike) -> NDArray[np.float64]:
    """Fisher's discriminants of vectors (n, d), once each has length 1: (k, d), with k under the number of animals.

    The scatter within animals is shrunk halfway to a sphere, since a few hundred photos cannot estimate it.
    """
    points = np.array(vectors, dtype=float)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    centres = pd.DataFrame(points).groupby(np.asarray(animals)).transform("mean").to_numpy()
    between = np.cov(centres.T)
    within = np.cov((points - centres).T)
    within += max(np.trace(within) / len(within), 1e-12) * np.eye(len(within))
    _, directions = linalg.eigh(between, within)  # columns, the best last
    return directions.T[::-1][: len(np.unique(animals)) - 1]


def project_head(weights: store.Arrays, kept: NDArray[np.float64]) -> store.Arrays:
    """The weights with this projection folded into the head. A Lorentz head's last two outputs pass unchanged."""
    mixing = linalg.block_diag(kept, np.eye(len(weights["head.bias"]) - kept.shape[1]))
    return weights | {name: (mixing @ weights[name]).astype(np.float32) for name in ("head.weight", "head.bias")}
