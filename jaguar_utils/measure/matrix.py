"""Photos x photos matrices that are computed a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.progress import bar, cores, in_parallel

BLOCK_ENTRIES = 4_000_000
FEWEST_ROWS = 128  # a thinner block spends its time on reading the gallery
# A block of scores, and its rows in ascending order with NaN at the end in place of the entries that leave.
Sorted = tuple[NDArray[Any], NDArray[Any]]


@dataclass(frozen=True)
class LazyMatrix:
    """Stands for an array of `shape`. `matrix[q]` computes one row, and `np.asarray(matrix)` all of them.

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


def square(matrix: Matrix, photos: int, name: str) -> LazyMatrix:
    """Either kind of matrix, checked to be (photos, photos)."""
    source = matrix if isinstance(matrix, LazyMatrix) else np.asarray(matrix)
    if source.shape != (photos, photos):
        raise ValueError(f"{name} must have shape ({photos}, {photos}), one row and column a photo, not {source.shape}")
    if isinstance(source, LazyMatrix):
        return source
    # pandas' nullable columns come as objects, among which NaN does not sort last.
    return LazyMatrix((photos, photos), (source.astype(float) if source.dtype == object else source).__getitem__)


def blocks(queries: int, gallery: int) -> Iterator[slice]:
    """The rows of a (queries, gallery) matrix, as many at a time as are kept in memory."""
    step = max(FEWEST_ROWS, BLOCK_ENTRIES // max(1, gallery))
    if queries <= step:
        yield slice(0, queries)
        return
    with bar("Ranking", queries, 0, "photo", leave=False) as shown:
        for start in range(0, queries, step):
            yield slice(start, min(start + step, queries))
            shown.update(min(step, queries - start))


def rows(matrix: Matrix, photos: int, name: str) -> Iterator[NDArray[Any]]:
    """Each row of a (photos, photos) matrix, holding one block in memory."""
    source = square(matrix, photos, name)
    for block in blocks(photos, photos):
        yield from source[block]


def sorted_block(scores: LazyMatrix, block: slice, leaves: NDArray[np.bool_]) -> Sorted:
    if scores.sort:
        return scores.sort(block, leaves)
    found = scores[block]
    ordered = np.where(leaves, np.nan, found)
    if ordered.size < BLOCK_ENTRIES // 4:
        ordered.sort()
    else:
        in_parallel(np.ndarray.sort, np.array_split(ordered, cores()), "Sorting")
    return found, ordered
