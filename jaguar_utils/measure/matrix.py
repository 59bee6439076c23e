"""Photos x photos matrices, such as cosine scores, computed a block of rows at a time."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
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
    One that comes from a shortlist has `among`, which draws that only from the photos that are not excluded.
    """

    shape: tuple[int, int]
    block: Callable[[slice], NDArray[Any]]
    sort: Callable[[slice, NDArray[np.bool_]], Sorted] | None = None
    among: Callable[[slice, NDArray[np.bool_]], NDArray[Any]] | None = None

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
    if not isinstance(matrix, LazyMatrix):
        array: NDArray[Any] = np.asarray(matrix)
        if array.dtype == object:  # as pandas' nullable columns come. Among objects, NaN does not sort last
            array = array.astype(float)
        matrix = LazyMatrix(array.shape, array.__getitem__)
    if matrix.shape != (photos, photos):
        raise ValueError(f"{name} must have shape ({photos}, {photos}), one row and column a photo, not {matrix.shape}")
    return matrix


def _blocks(queries: int, gallery: int) -> list[slice]:
    step = max(MIN_ROWS, BLOCK_ENTRIES // max(1, gallery))
    return [slice(start, min(start + step, queries)) for start in range(0, max(1, queries), step)]


def row_blocks(queries: int, gallery: int) -> Iterable[slice]:
    """The rows of a (queries, gallery) matrix, as many at a time as are kept in memory."""
    return progress(_blocks(queries, gallery), "Ranking", unit="block", leave=False)


def iter_rows(matrix: Matrix, photos: int, name: str) -> Iterator[NDArray[Any]]:
    """Each row of a (photos, photos) matrix, holding one block in memory."""
    source = as_square(matrix, photos, name)
    for block in row_blocks(photos, photos):
        yield from source[block]


def as_ranked(scores: Any, exclude: Any) -> Any:
    """The scores by which photos are ranked under `exclude`, which may be None. Only a shortlist's depend on it."""
    if exclude is None or not getattr(scores, "among", None):
        return scores
    return LazyMatrix(scores.shape, lambda rows: scores.among(rows, np.asarray(exclude[rows], bool)))


def sorted_block(scores: LazyMatrix, block: slice, exclude: NDArray[np.bool_]) -> Sorted:
    if scores.sort:
        return scores.sort(block, exclude)
    rows = scores.among(block, exclude) if scores.among else scores[block]
    ordered = np.where(exclude, np.nan, rows)
    ordered.sort()
    return rows, ordered


def in_one_pass(scores: Matrix, photos: int, *steps: Step) -> list[NDArray[Any]]:
    """Give each block of rows to every step, so that it is computed only once. Each step's results are joined."""
    matrix = as_square(scores, photos, "scores")
    in_turn = matrix.sort or matrix.among  # each step then computes the block for its own exclusions

    def run_steps(block: slice) -> list[NDArray[Any]]:
        if in_turn:
            return [step(matrix, block) for step in steps]
        rows = matrix[block]
        return [step(LazyMatrix(matrix.shape, lambda _: rows), block) for step in steps]

    blocks = _blocks(photos, photos)
    if len(blocks) == 1 or in_turn:
        by_block = [run_steps(block) for block in row_blocks(photos, photos)]
    else:
        with threadpool_limits(1, "blas"):
            by_block = in_parallel(run_steps, blocks, "Ranking", unit="block", leave=False)
    return [np.concatenate(results) for results in zip(*by_block, strict=True)]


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
        digests = [hashlib.sha256(vector).hexdigest() for vector in self.unit]
        _, first_of_kind, kinds = np.unique(digests, return_index=True, return_inverse=True)
        first = first_of_kind[kinds]
        later = np.flatnonzero(first != np.arange(len(first)))
        return later, first[later]


def cosines(queries: UnitVectors, gallery: UnitVectors) -> LazyMatrix:
    def block(rows: slice) -> NDArray[np.float32]:
        scores = (queries.unit[rows] @ gallery.unit.T).astype(np.float32, copy=False)
        later, first = gallery.repeats
        scores[:, later] = scores[:, first]
        return scores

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
    finite = np.isfinite(vectors).all(axis=1)
    if not finite.all():
        raise ValueError(f"embeddings has NaN or infinity in row {int(np.argmin(finite))}")
    unit_vectors = UnitVectors.of(vectors)
    return cosines(unit_vectors, unit_vectors)
