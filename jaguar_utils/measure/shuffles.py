"""Average precision under many shuffles of the labels, compiled by Numba. Import it only when it is needed."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Integers = NDArray[np.intp]


@njit(inline="always")
def _place(ordered: NDArray[Any], score: Any) -> int:
    """How many of the ascending scores are at least this one. The search has no branch to mispredict."""
    start, length = 0, len(ordered)
    while length > 1:
        half = length >> 1
        start += half * (ordered[np.uintp(start + half - 1)] < score)
        length -= half
    return len(ordered) - start - (ordered[start] < score)


@njit(inline="always")
def _precision(places: NDArray[np.int32], matches: NDArray[np.int32], tally: NDArray[np.int32]) -> float:
    """The AP of the photos at these places. Those that are not `matches`, which is 0 or 1, leave the ranking."""
    total, few = 0.0, len(places) ** 2 < 8 * len(tally)
    if not few:  # count along the whole ranking, and not over all pairs
        tally[:] = 0
        for one in range(len(places)):
            tally[places[one], matches[one]] += 1
        for place in range(1, len(tally)):
            tally[place, 0] += tally[place - 1, 0]
            tally[place, 1] += tally[place - 1, 1]
    for one in range(len(places)):
        if matches[one]:
            if few:
                found = ahead = 0
                for other in range(len(places)):
                    ahead += places[other] <= places[one]
                    found += (places[other] <= places[one]) & matches[other]
                gone = ahead - found
            else:
                gone, found = tally[places[one], 0], tally[places[one], 1]
            total += found / (places[one] - gone)
    return total / matches.sum() if matches.any() else np.nan


@njit(cache=True, nogil=True, error_model="numpy")
def shuffled_precisions(
    scores: NDArray[Any],
    ordered: NDArray[Any],
    query_groups: Integers,
    groups: Integers,
    by_label: NDArray[np.int32],
    starts: Integers,
    sizes: Integers,
) -> NDArray[np.float64]:
    """The AP of a block of queries under each shuffle, (queries, shuffles). It is NaN where there is no match.

    `ordered` is `scores` with each row sorted. The photos that share a query's label under a shuffle are
    `by_label[start : start + size]`. Those of the query's group leave its ranking, as do those whose group is negative.
    """
    precisions, n = np.full(sizes.shape, np.nan), scores.shape[1]
    known, places, matches = np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n, np.int32)
    tally = np.empty((n + 1, 2), np.int32)
    for query in range(len(scores)):
        known[:] = 0
        row, ranking = scores[query], ordered[query]
        for shuffle in range(sizes.shape[1] if query_groups[query] >= 0 else 0):
            size = sizes[query, shuffle]
            for one in range(size):
                photo = by_label[starts[query, shuffle] + one]
                if not known[photo]:
                    known[photo] = _place(ranking, row[photo])
                places[one], matches[one] = known[photo], (groups[photo] >= 0) & (groups[photo] != query_groups[query])
            precisions[query, shuffle] = _precision(places[:size], matches[:size], tally)
    return precisions
