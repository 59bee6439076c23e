"""Photos x photos matrices, such as cosine scores, computed a block of rows at a time."""

import hashlib
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

from jaguar_utils.runtime.parallel import in_parallel, progress

BLOCK_ENTRIES = 4_000_000
MIN_ROWS = 128  # a thinner block spends its time on reading the gallery
LARGE = 4000  # photos
# A block of scores, and its rows in ascending order with NaN at the end in place of the excluded entries.
Sorted = tuple[NDArray[Any], NDArray[Any]]


@dataclass(frozen=True)
class LazyMatrix:
    """An array of `shape`, computed on demand. `matrix[q]` is one row, and `np.asarray(matrix)` all of them.

    A matrix that lives on a GPU has `sort`, which does the work of `sorted_block` there.
    """

    shape: tuple[int, int]
    block: Callable[[slice], NDArray[Any]]
    sort: Callable[[slice, NDArray[np.bool_]], Sorted] | None = None

    def __getitem__(self, which: int | slice) -> NDArray[Any]:
        if isinstance(which, slice):
            return self.block(which)
        row = range(self.shape[0])[which]
        return self.block(slice(row, row + 1))[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.block(slice(0, self.shape[0])), dtype=dtype)


Matrix = LazyMatrix | ArrayLike
Step = Callable[[LazyMatrix, slice], NDArray[Any]]  # gives a result for each of those rows, and may read no others


def as_square(matrix: Matrix, photos: int, name: str) -> LazyMatrix:
    """Wrap an array as a `LazyMatrix` if it is not one, and check that its shape is (photos, photos)."""
    source = matrix if isinstance(matrix, LazyMatrix) else np.asarray(matrix)
    if source.shape != (photos, photos):
        raise ValueError(f"{name} must have shape ({photos}, {photos}), one row and column a photo, not {source.shape}")
    if isinstance(source, LazyMatrix):
        return source
    # pandas' nullable columns come as objects, among which NaN does not sort last.
    return LazyMatrix((photos, photos), (source.astype(float) if source.dtype == object else source).__getitem__)


def _blocks(queries: int, gallery: int) -> list[slice]:
    step = max(MIN_ROWS, BLOCK_ENTRIES // max(1, gallery))
    return [slice(start, min(start + step, queries)) for start in range(0, max(1, queries), step)]


def row_blocks(queries: int, gallery: int) -> Iterator[slice]:
    """The rows of a (queries, gallery) matrix, as many at a time as are kept in memory."""
    blocks = _blocks(queries, gallery)
    return iter(progress(blocks, "Ranking", unit="block", leave=False) if len(blocks) > 1 else blocks)


def iter_rows(matrix: Matrix, photos: int, name: str) -> Iterator[NDArray[Any]]:
    """Each row of a (photos, photos) matrix, holding one block in memory."""
    source = as_square(matrix, photos, name)
    for block in row_blocks(photos, photos):
        yield from source[block]


def sorted_block(scores: LazyMatrix, block: slice, leaves: NDArray[np.bool_]) -> Sorted:
    if scores.sort:
        return scores.sort(block, leaves)
    found = scores[block]
    ordered = np.where(leaves, np.nan, found)
    ordered.sort()
    return found, ordered


def in_one_pass(scores: Matrix, photos: int, *steps: Step) -> list[NDArray[Any]]:
    """Give each block of rows to every step, so that it is computed only once. Each step's results are joined."""
    matrix = as_square(scores, photos, "scores")

    def results(block: slice) -> list[NDArray[Any]]:
        found = None if matrix.sort else matrix[block]
        computed = matrix if found is None else LazyMatrix(matrix.shape, lambda _: found)
        return [step(computed, block) for step in steps]

    if len(blocks := _blocks(photos, photos)) > 1 and not matrix.sort:
        with threadpool_limits(1, "blas"):
            parts = in_parallel(results, blocks, "Ranking", unit="block", leave=False)
    else:
        parts = [*map(results, row_blocks(photos, photos))]
    return [np.concatenate(own) for own in zip(*parts, strict=True)]


def is_large(photos: Sized) -> bool:
    """Whether the matrix product is most of the cost. It then uses single precision, and a GPU if there is one."""
    return len(photos) >= LARGE


@dataclass(frozen=True, eq=False)
class UnitVectors:
    """Vectors of length 1, or 0 for a vector of zeros."""

    unit: NDArray[Any]

    @classmethod
    def of(cls, vectors: Any) -> Self:
        unit = np.empty((len(vectors), len(vectors[0])), np.float32 if is_large(vectors) else np.float64)
        for start in range(0, len(vectors), LARGE):
            block = np.array(vectors[start : start + LARGE], dtype=np.float64)
            length = np.linalg.norm(block, axis=1, keepdims=True)
            unit[start : start + LARGE] = np.divide(block, length, out=block, where=length > 0)
        return cls(unit)

    @cached_property
    def repeats(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The vectors that equal an earlier one, and the first that each equals.

        A matrix product rounds differently at different places in it, and equal vectors must stay exactly tied.
        """
        codes = pd.factorize(np.array([hashlib.sha256(vector).digest() for vector in self.unit], dtype=object))[0]
        first = np.unique(codes, return_index=True)[1][codes]
        later = np.flatnonzero(first != np.arange(len(first)))
        return later, first[later]


def cosines(queries: UnitVectors, gallery: UnitVectors) -> LazyMatrix:
    def block(rows: slice) -> NDArray[np.float32]:
        found = (queries.unit[rows] @ gallery.unit.T).astype(np.float32, copy=False)
        later, first = gallery.repeats
        found[:, later] = found[:, first]
        return found

    return LazyMatrix((len(queries.unit), len(gallery.unit)), block)


def cosine_scores(embeddings: ArrayLike) -> LazyMatrix:
    """Score every pair of embeddings by their cosine, holding only a block of rows in memory at a time.

    Parameters:
        embeddings: Shape (n, d), one row a photo. A vector of zeros scores 0 with everything.
    Returns:
        An (n, n) matrix for use as `scores`. `scores[q]` is one row, and `np.asarray(scores)` the whole.
    Example:
        >>> cosine_scores([[1, 0], [0, 1], [-2, 0]])[0].tolist()
        [1.0, 0.0, -1.0]
    """
    vectors = np.asarray(embeddings)
    if vectors.ndim != 2 or not vectors.size:
        raise ValueError(f"embeddings must have shape (n, d), one row a photo, not {vectors.shape}")
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise ValueError(f"embeddings has NaN or infinity in row {int(np.argmin(finite))}")
    unit_vectors = UnitVectors.of(vectors)
    return cosines(unit_vectors, unit_vectors)
