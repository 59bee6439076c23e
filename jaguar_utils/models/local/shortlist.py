"""Two stages: a global model picks each query's candidates, and a matcher is paid for those alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaguar_utils.imaging.variants import Pictures
from jaguar_utils.measure.matrix import LazyMatrix, blocks
from jaguar_utils.models.base import Features, Model

Scores = NDArray[np.float64]
# From global and local scores to the model's own. It must rise with each.
Join = Callable[[Scores, Scores], Scores]
TIE_BREAK = 1e-9


@dataclass(frozen=True)
class Described(Features):
    """The matcher's features, with the global model's. `photos` name the photo that each picture is a variant of."""

    overall: Features
    photos: NDArray[np.str_]


@dataclass(frozen=True)
class Shortlists:
    """For each query: the gallery's columns that were matched, and the two models' scores with them."""

    columns: list[NDArray[np.intp]]
    overall: list[NDArray[Any]]
    local: list[NDArray[Any]]


def candidates(scores: NDArray[Any], own: NDArray[np.bool_], places: int) -> NDArray[np.intp]:
    """The `places` best of one query's row, all that tie with the last of them, and the query's own photo.

    Its own photo leaves every ranking, so it takes no place. It is matched all the same, however low it scores, because
    that entry is read as the photo's score with itself or with its mirror image.
    """
    others = scores[~own]
    last = np.partition(others, -places)[-places] if len(others) > places else -np.inf
    return np.flatnonzero(own | (scores >= last))


def rerank(overall: Scores, local: Scores) -> Scores:
    """The local score. The global one is too small to show in a mean, and only orders what would otherwise be tied."""
    return local + TIE_BREAK * np.arctan(overall)


@dataclass(frozen=True)
class Stages:
    overall: Model
    local: Model
    places: int

    def embed(self, pictures: Pictures) -> Described:
        overall, local = self.overall.embed(pictures), self.local.embed(pictures)
        photos = np.array([source.key for source in pictures.photos.sources])
        return Described(local.digests, local.values, overall, photos)

    def shortlists(self, queries: Described, gallery: Described) -> Shortlists:
        assert self.local.compare_some, "the second stage must be a matcher"
        matrix = self.overall.score(queries.overall, gallery.overall)
        columns, overall = [], []
        for block in blocks(*matrix.shape):
            for photo, row in zip(queries.photos[block], matrix[block], strict=True):
                columns.append(candidates(row, gallery.photos == photo, self.places))
                overall.append(row[columns[-1]])
        return Shortlists(columns, overall, self.local.compare_some(queries, gallery, columns))

    def score(self, queries: Features, gallery: Features, join: Join) -> LazyMatrix:
        """A pair that was not matched counts as having no match, the least that a matcher gives.

        So it ranks below the shortlist, in the global order, and on the shortlist's scale. A large offset would rank
        alike, but would drag down the mean score of strangers, against which a mirror image is measured.
        """
        assert isinstance(queries, Described) and isinstance(gallery, Described), "use this model's own `embed`"
        matrix, found = self.overall.score(queries.overall, gallery.overall), self.shortlists(queries, gallery)

        def block(rows: slice) -> Scores:
            overall = matrix[rows].astype(np.float64)
            local = np.zeros_like(overall)
            for row, columns, scores in zip(local, found.columns[rows], found.local[rows], strict=True):
                row[columns] = scores
            return join(overall, local)

        return LazyMatrix(matrix.shape, block)
