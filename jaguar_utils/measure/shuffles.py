"""Average precision under many shuffles of the labels, compiled by Numba, which is twice as fast as NumPy."""

from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Integers = NDArray[np.intp]


@njit(error_model="numpy")
def _places(ordered: NDArray[Any], scores: NDArray[Any]) -> NDArray[np.int32]:
    """How many of the ascending values are at least each score. The searches advance together, so none waits."""
    below = np.zeros(len(scores), np.uint32)
    length = len(ordered) + 1
    while length > 1:
        half = length >> 1
        middle = ordered[half - 1 :]
        for index in range(len(scores)):
            below[index] += np.uint32(half) * np.uint32(middle[below[index]] < scores[index])
        length -= half
    return (len(ordered) - below).astype(np.int32)


@njit(error_model="numpy")
def _precision(places: NDArray[np.int32], matches: NDArray[np.int32], tally: NDArray[np.int32]) -> tuple[float, float]:
    """The AP of the photos at these places, and 1 if one of them is alone at the top, or else 0.

    Those that are not `matches`, which is 0 or 1, leave the ranking.
    """
    total = 0.0
    first = 0.0
    few = len(places) ** 2 < 8 * len(tally)
    if not few:  # count along the whole ranking, and not over all pairs
        tally[:] = 0
        for index in range(len(places)):
            tally[places[index], matches[index]] += 1
        for place in range(1, len(tally)):
            tally[place, 0] += tally[place - 1, 0]
            tally[place, 1] += tally[place - 1, 1]
    for index in range(len(places)):
        if matches[index]:
            if few:
                right = ahead = np.int32(0)
                for other in range(len(places)):
                    before = np.int32(places[other] <= places[index])
                    ahead = np.int32(ahead + before)
                    right = np.int32(right + (before & matches[other]))
                gone = ahead - right
            else:
                gone = tally[places[index], 0]
                right = tally[places[index], 1]
            total += right / (places[index] - gone)
            first = max(first, right == places[index] - gone)
    return (total / matches.sum(), first) if matches.any() else (np.nan, np.nan)


@njit(nogil=True, error_model="numpy")
def shuffled_precisions(
    scores: NDArray[Any],
    ordered: NDArray[Any],
    query_groups: Integers,
    groups: Integers,
    by_label: NDArray[np.uint32],
    starts: Integers,
    sizes: Integers,
) -> NDArray[np.float64]:
    """`_precision` of a block of queries under each shuffle, (queries, shuffles, 2). It is NaN where there is no match.

    `ordered` is `scores` with each row sorted. The photos that share a query's label under a shuffle are
    `by_label[start : start + size]`. Those of the query's group leave its ranking, as do those whose group is negative.
    """
    precisions = np.full((*sizes.shape, 2), np.nan)
    tally = np.empty((scores.shape[1] + 1, 2), np.int32)
    for query in np.flatnonzero(query_groups >= 0):
        row = scores[query]
        ends = np.cumsum(sizes[query])
        theirs = np.empty(ends[-1], scores.dtype)
        matches = np.empty(ends[-1], np.int32)
        for shuffle, size in enumerate(sizes[query]):
            start = np.uintp(starts[query, shuffle])
            at = np.uintp(ends[shuffle] - size)
            for index in range(size):
                photo = by_label[start + np.uintp(index)]
                place = at + np.uintp(index)
                theirs[place] = row[photo]
                matches[place] = (groups[photo] >= 0) & (groups[photo] != query_groups[query])
        places = _places(ordered[query], theirs)
        for shuffle, size in enumerate(sizes[query]):
            part = slice(ends[shuffle] - size, ends[shuffle])
            precisions[query, shuffle] = _precision(places[part], matches[part], tally)
    return precisions


with suppress(RuntimeError):  # where Numba has no folder to write in, each process compiles it again
    shuffled_precisions.enable_caching()
