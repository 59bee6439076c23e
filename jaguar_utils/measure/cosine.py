"""Cosines between embeddings, a block of rows at a time."""

import hashlib
from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.matrix import LazyMatrix

MANY = 4000


def many(photos: Sized) -> bool:
    """From here on the product is most of the cost, so it is made in single precision, and on a GPU if there is one."""
    return len(photos) >= MANY


@dataclass(frozen=True, eq=False)
class Directions:
    """Vectors of length 1, or 0 for a vector of zeros."""

    unit: NDArray[Any]

    @classmethod
    def of(cls, vectors: Any) -> Self:
        unit = np.empty((len(vectors), len(vectors[0])), np.float32 if many(vectors) else np.float64)
        for start in range(0, len(vectors), MANY):
            some = np.array(vectors[start : start + MANY], dtype=np.float64)
            length = np.linalg.norm(some, axis=1, keepdims=True)
            unit[start : start + MANY] = np.divide(some, length, out=some, where=length > 0)
        return cls(unit)

    @cached_property
    def repeats(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The vectors that equal an earlier one, and the first that each equals.

        A matrix product rounds differently at different places in it, and equal vectors must stay exactly tied.
        """
        kind = pd.factorize(np.array([hashlib.sha256(vector).digest() for vector in self.unit], dtype=object))[0]
        first = np.unique(kind, return_index=True)[1][kind]
        later = np.flatnonzero(first != np.arange(len(first)))
        return later, first[later]


def cosines(queries: Directions, gallery: Directions) -> LazyMatrix:
    def block(rows: slice) -> NDArray[np.float32]:
        found = (queries.unit[rows] @ gallery.unit.T).astype(np.float32, copy=False)
        later, first = gallery.repeats
        found[:, later] = found[:, first]
        return found

    return LazyMatrix((len(queries.unit), len(gallery.unit)), block)


def cosine_scores(embeddings: ArrayLike) -> LazyMatrix:
    """The (n, n) cosines of (n, d) embeddings, for use as `scores`. Memory holds only a block of them at a time.

    `scores[q]` is one row, and `np.asarray(scores)` the whole. A vector of zeros scores 0 with everything.
    """
    vectors = np.asarray(embeddings)
    if vectors.ndim != 2 or not vectors.size:
        raise ValueError(f"embeddings must have shape (n, d), one row a photo, not {vectors.shape}")
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise ValueError(f"embeddings has NaN or infinity in row {int(np.argmin(finite))}")
    directions = Directions.of(vectors)
    return cosines(directions, directions)
