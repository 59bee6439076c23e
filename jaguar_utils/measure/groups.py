"""Group photos. A grouping is an array that gives, for each photo, the index of the first photo of its group."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Rows = NDArray[np.intp]
Pairs = Iterable[tuple[Rows, Rows]]  # some pairs at a time, since all of them may not fit in memory


def by_label(labels: ArrayLike) -> Rows:
    """Group the photos that share a label. A blank one joins nothing."""
    labels = np.asarray(labels, dtype=object)
    rows = pd.Series(range(len(labels)))
    return np.where(labels == "", rows, rows.groupby(labels).transform("first"))


def by_links(size: int, pairs: Pairs) -> Rows:
    """Group the photos that a chain of these pairs links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    groups = np.arange(size)
    for first, second in pairs:
        graph = coo_array((np.ones(len(first), bool), (groups[first], groups[second])), shape=(size, size))
        groups = connected_components(graph, directed=False)[1][groups]
    return by_label(groups)


def merged(*groupings: Rows) -> Rows:
    """Group the photos that are together in any of these, and so on through chains."""
    photos = np.arange(len(groupings[0]))
    return by_links(len(photos), [(photos, grouping) for grouping in groupings])


def photos_by_animal(identities: pd.Series) -> Iterable[Rows]:
    return identities.groupby(identities, sort=False).indices.values()


def within_animals(identities: pd.Series, pairs_among: Callable[[Rows], Pairs]) -> Rows:
    """As `by_links`, for one animal's photos at a time. The pairs are positions among those photos."""
    groups = np.arange(len(identities))
    for photos in photos_by_animal(identities):
        groups[photos] = photos[by_links(len(photos), pairs_among(photos))]
    return groups
