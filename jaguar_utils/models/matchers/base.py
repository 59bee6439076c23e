"""Local-feature matchers, which compare pictures pair by pair. That is costly, so their scores are stored too."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from jaguar_utils.measure.matrix import LazyMatrix
from jaguar_utils.models.base import Columns, Extract, Feature, Features, Kind, MatchedPoints, Model
from jaguar_utils.runtime import store
from jaguar_utils.runtime.parallel import in_parallel, progress

Match = Callable[[Feature, Feature], float]


def distinct_pairs(queries: Features, gallery: Features, columns: Columns) -> dict[str, set[str]]:
    """List each pair once, under the picture whose digest sorts first."""
    partners = defaultdict(set)
    for query, chosen in zip(queries.digests, columns, strict=True):
        for column in chosen.tolist():
            other = gallery.digests[column]
            partners[min(query, other)].add(max(query, other))
    return partners


def _stored_scores(key: str, first: str, others: set[str], match: Callable[[str], float]) -> dict[str, float]:
    """The scores of `first` with `others`. Each picture has one growing entry, for the pictures that sort later."""
    entry_key = store.digest(key, first)
    entry = store.get("matches", entry_key)
    scores = dict(zip(entry["others"].astype(str).tolist(), entry["scores"].tolist(), strict=True)) if entry else {}
    if missing := sorted(others - scores.keys()):
        scores |= {other: match(other) for other in missing}
        arrays = {"others": np.array(list(scores), dtype="S"), "scores": np.array(list(scores.values()))}
        store.put("matches", entry_key, arrays)
    return {other: scores[other] for other in others}


def matcher(
    name: str,
    kind: Kind,
    key: str,
    extract: Extract,
    match: Match,
    points: MatchedPoints | None = None,
    threaded: bool = False,
) -> Model:
    """A model that scores a pair by `match`. `key` must cover `match` as well as `extract`.

    A pair is matched once, in the order of its digests, so its score is the same whichever picture is the query.
    `threaded` is for a `match` too small to use several cores by itself.
    """

    def compare_some(queries: Features, gallery: Features, columns: Columns) -> list[NDArray[Any]]:
        values = dict(zip([*queries.digests, *gallery.digests], [*queries.values, *gallery.values], strict=True))
        partners = distinct_pairs(queries, gallery, columns)
        label = f"{name}, matching"

        def scores_of(first: str) -> tuple[str, dict[str, float]]:
            return first, _stored_scores(key, first, partners[first], lambda other: match(values[first], values[other]))

        if threaded:
            with threadpool_limits(1, "blas"):
                scores = dict(in_parallel(scores_of, sorted(partners), label))
        else:
            scores = dict(map(scores_of, progress(sorted(partners), label)))
        digests = np.array(gallery.digests, dtype=object)
        return [
            np.array([scores[min(query, other)][max(query, other)] for other in digests[chosen]], np.float32)
            for query, chosen in zip(queries.digests, columns, strict=True)
        ]

    def compare(queries: Features, gallery: Features) -> LazyMatrix:
        every_column = np.arange(len(gallery.digests))
        table = np.array(compare_some(queries, gallery, [every_column] * len(queries.digests)))
        return LazyMatrix(table.shape, table.__getitem__)

    return Model(name, kind, "matches", key, extract, compare, compare_some, points)
