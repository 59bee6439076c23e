"""What every model has in common, and the loop that embeds pictures through the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaguar_utils import store
from jaguar_utils.data.frames import Picture
from jaguar_utils.errors import UserError
from jaguar_utils.imaging.variants import Pictures
from jaguar_utils.measure.matrix import LazyMatrix
from jaguar_utils.progress import in_parallel, progress

BATCH = 16
Kind = Literal["pretrained", "untrained", "hand-made", "supplied"]
BASELINES = ("untrained", "hand-made")


@dataclass(frozen=True)
class Features:
    """What a model made of each picture: a vector, or a matcher's keypoints. `digests` name the pictures."""

    digests: Sequence[str]
    values: Sequence[NDArray[Any]]


@dataclass(frozen=True)
class Model:
    """Anything that scores pictures against each other. Higher is closer.

    `key` covers all that the features depend on besides the picture. A model with no key is never stored.
    A model that pays for each pair has `compare_some`, which scores each query against only the columns listed for it.
    `seen` holds the SHA-256 of each photo that it is known to have been trained or chosen on, and
    `equalised` says whether those were, if that is known.
    """

    name: str
    kind: Kind
    unit: Literal["cosine", "distance", "matches", "reranked", "fused"]
    key: str | None
    extract: Callable[[list[Picture]], Sequence[NDArray[Any]]]
    compare: Callable[[Features, Features], LazyMatrix]
    compare_some: Callable[[Features, Features, Sequence[NDArray[np.intp]]], list[NDArray[Any]]] | None = None
    seen: frozenset[str] = frozenset()
    equalised: bool | None = None

    @property
    def baseline(self) -> bool:
        return self.kind in BASELINES

    def embed(self, pictures: Pictures) -> Features:
        """The features of every picture. Each batch is stored as it ends, so an interrupted run loses one at most."""
        index_of = {digest: index for index, digest in enumerate(pictures.digests)}
        found = {}
        for digest in index_of if self.key else ():
            if entry := store.get("features", store.digest(self.key, digest)):
                found[digest] = entry["features"]
        missing = [digest for digest in index_of if digest not in found]
        for start in progress(range(0, len(missing), BATCH), self.name, unit="batch"):
            batch = missing[start : start + BATCH]
            shown = in_parallel(pictures.__getitem__, [index_of[digest] for digest in batch], "Making variants")
            for digest, value in zip(batch, self.extract(shown), strict=True):
                found[digest] = value
                if self.key:
                    store.put("features", store.digest(self.key, digest), {"features": value})
        return Features(pictures.digests, [found[digest] for digest in pictures.digests])

    def score(self, queries: Features, gallery: Features) -> LazyMatrix:
        """Scores of shape (queries, gallery), computed a block of rows at a time."""
        return self.compare(queries, gallery)


def refuse_constant(model: Model, features: Sequence[Features]) -> None:
    """Such a model ties every pair. Its table would be chance throughout, and would pass for a result."""
    values = [value for variant in features for value in variant.values]
    if (
        model.kind == "supplied"
        and model.unit == "cosine"
        and all(
            value.shape == values[0].shape and np.abs(value - values[0]).max() <= 1e-6 * np.abs(values[0]).max()
            for value in values
        )
    ):
        mend = "Check that its weights are loaded, and that it scales the pixels as it did in training."
        raise UserError(
            f"The model {model.name!r} gives the same vector for every picture: its output never changes. {mend}"
        )


def _unit_vectors(features: Features, name: str) -> NDArray[np.float64]:
    if len({value.shape for value in features.values}) > 1:
        raise UserError(f"The model {name!r} gave vectors of different lengths. Each must be as long as the others.")
    vectors = np.array(features.values, dtype=np.float64)
    length = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, length, out=vectors, where=length > 0)


def cosines(queries: Features, gallery: Features, name: str) -> LazyMatrix:
    left = _unit_vectors(queries, name)
    right = left if gallery is queries else _unit_vectors(gallery, name)
    # A matrix product rounds differently at different places in it. Working in double precision and rounding
    # afterwards keeps equal vectors exactly tied.
    return LazyMatrix((len(left), len(right)), lambda rows: (left[rows] @ right.T).astype(np.float32))


def embedder(name: str, kind: Kind, key: str | None, embed: Callable[[list[Picture]], ArrayLike]) -> Model:
    """A model that gives one vector a picture, scored by cosine. A vector of zeros scores 0 with everything."""

    def extract(batch: list[Picture]) -> list[NDArray[Any]]:
        answer = embed(batch)
        try:
            vectors = np.array(answer, dtype=np.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"The model {name!r} must return an array of numbers on the CPU: {error}") from error
        if vectors.ndim != 2 or len(vectors) != len(batch) or not vectors.size:
            shapes = f"shape {vectors.shape} for {len(batch)} pictures. It must return ({len(batch)}, d)"
            raise UserError(f"The model {name!r} returned {shapes}: one vector a picture.")
        if not np.isfinite(vectors).all():
            raise UserError(f"The model {name!r} returned NaN or infinity. Check it on a picture that is mostly black.")
        return list(vectors)

    return Model(name, kind, "cosine", key, extract, partial(cosines, name=name))
