"""Average precision under many shuffles of the labels, without ranking the photos again for each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.intp]


def _precisions(places: Integers, is_match: NDArray[np.bool_], sizes: Integers) -> NDArray[np.float64]:
    """One query's AP under each shuffle, from the places in its ranking of the photos that share its label.

    The first `sizes[0]` photos are the first shuffle's, and so on. Those that are not matches leave the ranking.
    """
    shuffle = np.repeat(np.arange(len(sizes)), sizes)
    # A single sort orders the photos by shuffle and then by place. The lowest bit carries `is_match` along.
    offset = shuffle * (places.max(initial=0) + 1)
    keys = np.sort(2 * (offset + places) + is_match)
    places = (keys >> 1) - offset
    is_match = (keys & 1).astype(bool)

    # For each photo, those of its shuffle that rank at least as high are `first:end`.
    first = np.repeat(sizes.cumsum() - sizes, sizes)
    end = keys.searchsorted(keys | 1, "right")
    matches_before = np.append(0, is_match.cumsum())
    right = matches_before[end] - matches_before[first]
    seen = places - (end - first) + right
    with np.errstate(invalid="ignore"):
        totals = np.bincount(shuffle[is_match], right[is_match] / seen[is_match], len(sizes))
        return totals / np.bincount(shuffle, is_match, len(sizes))


def shuffled_precisions(
    scores: NDArray[Any],
    ordered: NDArray[Any],
    query_groups: Integers,
    groups: Integers,
    by_label: NDArray[np.uint32],
    starts: Integers,
    sizes: Integers,
) -> NDArray[np.float64]:
    """The AP of a block of queries under each shuffle, (queries, shuffles). It is NaN where there is no match.

    `ordered` is `scores` with each row sorted. The photos that share a query's label under a shuffle are
    `by_label[start : start + size]`. Those of the query's group leave its ranking, as do those whose group is negative.
    """
    precisions = np.full(sizes.shape, np.nan)
    for query in np.flatnonzero(query_groups >= 0):
        size = sizes[query]
        photos = by_label[np.repeat(starts[query] + size - size.cumsum(), size) + np.arange(size.sum())]
        places = len(groups) - ordered[query].searchsorted(scores[query, photos])
        is_match = (groups[photos] >= 0) & (groups[photos] != query_groups[query])
        precisions[query] = _precisions(places, is_match, size)
    return precisions
