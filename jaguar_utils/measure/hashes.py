"""Compare perceptual hashes, which are rows of bits."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.bool_]
Rows = NDArray[np.intp]
TILE = 1024  # hashes along each side of the block of pairs that is compared at once, which fits a core's cache
SCREEN = 4  # times the limit: unrelated hashes differ in half of their bits, so this many rule out nearly all pairs


def _signs(hashes: Hashes) -> NDArray[np.float32]:
    return np.where(hashes, np.float32(1), np.float32(-1))


def bits_apart(first: Hashes, second: Hashes) -> NDArray[np.float32]:
    """The number of bits in which each hash of `first` differs from each of `second`."""
    return (first.shape[1] - _signs(first) @ _signs(second).T) / 2


def packed(hashes: Hashes) -> NDArray[np.uint64]:
    """The hashes as (words, n), for `bits_between`."""
    padded = np.pad(hashes, [(0, 0), (0, -hashes.shape[1] % 64)])
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64).T.copy()


def bits_between(words: NDArray[np.uint64], first: Rows, second: Rows) -> Rows:
    """The number of bits in which the two hashes of each pair differ."""
    return sum((np.bitwise_count(word[first] ^ word[second]) for word in words), np.zeros(len(first), np.intp))


def close_pairs(hashes: Hashes, most_bits: int) -> Iterator[tuple[Rows, Rows]]:
    """Every pair that differs in at most this many bits, some at a time. A pair's lower index comes first."""
    signs = _signs(hashes[:, : max(64, SCREEN * most_bits)])
    words = packed(hashes)
    for top in range(0, len(hashes), TILE):
        for left in range(top, len(hashes), TILE):
            near = signs[top : top + TILE] @ signs[left : left + TILE].T >= signs.shape[1] - 2 * most_bits
            rows, columns = np.divmod(np.flatnonzero(near), near.shape[1])
            first = top + rows
            second = left + columns
            kept = (first < second) & (bits_between(words, first, second) <= most_bits)
            yield first[kept], second[kept]
