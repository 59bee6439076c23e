"""Local-feature matchers, which compare pictures pair by pair. That is costly, so their scores are stored too."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from jaguar_utils.imaging.frames import Picture
from jaguar_utils.measure.matrix import LazyMatrix
from jaguar_utils.models.base import Features, Kind, Model
from jaguar_utils.runtime import store
from jaguar_utils.runtime.parallel import in_parallel, progress

Match = Callable[[NDArray[Any], NDArray[Any]], float]
Extract = Callable[[list[Picture]], Sequence[NDArray[Any]]]
# For each query, the gallery's columns that it is scored against.
Columns = Sequence[NDArray[np.intp]]


def distinct_pairs(queries: Features, gallery: Features, columns: Columns) -> dict[str, set[str]]:
    """List each pair once, under the picture whose digest sorts first."""
    partners = defaultdict(set)
    for query, chosen in zip(queries.digests, columns, strict=True):
        for column in chosen.tolist():
            other = gallery.digests[column]
            partners[min(query, other)].add(max(query, other))
    return partners


def _stored_scores(key: str, first: str, others: set[str], match: Callable[[str, str], float]) -> dict[str, float]:
    """Match `first` with `others`. Each picture has one growing entry, of its scores with those that sort later."""
    entry = store.get("matches", store.digest(key, first))
    scores = dict(zip(entry["others"].astype(str).tolist(), entry["scores"].tolist(), strict=True)) if entry else {}
    if missing := sorted(others - scores.keys()):
        scores |= {other: match(first, other) for other in missing}
        arrays = {"others": np.array(list(scores), dtype="S"), "scores": np.array(list(scores.values()))}
        store.put("matches", store.digest(key, first), arrays)
    return {other: scores[other] for other in others}


def matcher(name: str, kind: Kind, key: str, extract: Extract, match: Match, threaded: bool = False) -> Model:
    """A model that scores a pair by `match`. `key` must cover `match` as well as `extract`.

    A pair is matched once, in the order of its digests, so its score is the same whichever picture is the query.
    `threaded` is for a `match` too small to use several cores by itself.
    """

    def compare_some(queries: Features, gallery: Features, columns: Columns) -> list[NDArray[Any]]:
        values = dict(zip([*queries.digests, *gallery.digests], [*queries.values, *gallery.values], strict=True))
        partners = distinct_pairs(queries, gallery, columns)
        firsts, label = sorted(partners), f"{name}, matching"

        def row(first: str) -> dict[str, float]:
            return _stored_scores(key, first, partners[first], lambda a, b: match(values[a], values[b]))

        with threadpool_limits(1, "blas") if threaded else nullcontext():
            found = in_parallel(row, firsts, label) if threaded else map(row, progress(firsts, label))
            known = dict(zip(firsts, found, strict=True))
        digests = np.array(gallery.digests, dtype=object)
        return [
            np.array([known[min(query, other)][max(query, other)] for other in digests[chosen]], np.float32)
            for query, chosen in zip(queries.digests, columns, strict=True)
        ]

    def compare(queries: Features, gallery: Features) -> LazyMatrix:
        table = np.array(compare_some(queries, gallery, [np.arange(len(gallery.digests))] * len(queries.digests)))
        return LazyMatrix((len(queries.digests), len(gallery.digests)), table.__getitem__)

    return Model(name, kind, "matches", key, extract, compare, compare_some)
