"""What every model has in common, and the loop that embeds pictures through the store."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.imaging.frames import Picture
from jaguar_utils.measure.matrix import LazyMatrix, Sorted, UnitVectors, cosines, is_large, sorted_block
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.devices import keep_loaded, pick_device
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import Issue
from jaguar_utils.runtime.parallel import in_parallel, prefetch, progress, progress_bar

BATCH = 16
TASK = 512  # the pictures that a worker is given at once: enough batches for one to overlap the next
MAX_BATCH_EFFECT = 0.05  # of `movement`. Mixed precision stays far under this
Kind = Literal["pretrained", "untrained", "hand-made", "supplied"]
BASELINES = ("untrained", "hand-made")
Feature = NDArray[Any]  # one picture's vector, or its keypoints
Extract = Callable[[list[Picture]], Sequence[Feature]]
# Between two pictures, a row for each matched point: x and y in the first, the same in the second, and its weight.
MatchedPoints = Callable[[Picture, Picture], NDArray[Any]]
Columns = Sequence[NDArray[np.intp]]  # for each query, the gallery's columns that it is scored against


@dataclass(frozen=True)
class Features:
    """A vector or a matcher's keypoints for each picture, named by `digests`. Many are ranked on `device`.

    `batch_effect` is how far a function's vectors moved from one batch to another, before that was prevented.
    """

    digests: Sequence[str]
    values: Sequence[Feature]
    device: str = "cpu"
    batch_effect: float = np.nan

    @cached_property
    def unit_vectors(self) -> UnitVectors:
        return UnitVectors.of(self.values)


@dataclass(frozen=True)
class Batching:
    """A model's batches have `size` pictures, each put through `prepare` while the batch before it runs.

    With `overlap`, a batch is also stored while the next one runs, so that a GPU never waits for the disk.
    """

    size: int = BATCH
    prepare: Callable[[Picture], Picture] = np.asarray
    overlap: bool = False


@dataclass(frozen=True)
class Model:
    """Anything that scores pictures against each other. Higher is closer.

    `key` covers all that the features depend on besides the picture. A model with no key is never stored.
    A matcher also has `compare_some`, which scores each query against only the columns that are listed for it,
    and `matched_points`, whose weights add up to a pair's score.
    `seen` holds the SHA-256 of each photo that it is known to have been trained or chosen on, and
    `equalised` says whether those photos were equalised, if that is known.
    `issues` are notes on what was assumed in loading it, and warnings that its figures may be wrong.
    """

    name: str
    kind: Kind
    unit: Literal["cosine", "distance", "matches", "reranked", "fused"]
    key: str | None
    extract: Extract
    compare: Callable[[Features, Features], LazyMatrix]
    compare_some: Callable[[Features, Features, Columns], list[NDArray[Any]]] | None = None
    matched_points: MatchedPoints | None = None
    seen: frozenset[str] = frozenset()
    equalised: bool | None = None
    batching: Callable[[], Batching] = Batching
    issues: tuple[Issue, ...] = ()

    @property
    def baseline(self) -> bool:
        """Whether it is hand-made or untrained."""
        return self.kind in BASELINES

    def can_embed(self, pictures: Pictures) -> bool:
        """Whether it has, or can compute, features for all of these. Only exported vectors may lack some."""
        return True

    def embed(self, pictures: Pictures) -> Features:
        """Compute every picture's features. Each batch is stored as it ends, so an interruption loses one at most."""
        study = pictures.photos.study
        features = self._read_stored(pictures.digests)
        # Rows are sorted by identity. Batched in that order, a model that mixes a batch's pictures would be told it.
        missing = sorted(set(pictures.digests).difference(features))
        compute = partial(self._compute, pictures)
        # A model with no key is the user's own function, which stays in the user's process.
        if study.scheduler and self.key:
            computed = cluster.map_chunks(compute, missing, self.name, study.scheduler, TASK)
        else:
            computed = compute(missing)
        features.update(zip(missing, computed, strict=True))
        return Features(pictures.digests, [features[digest] for digest in pictures.digests], study.own_device)

    def _read_stored(self, digests: Sequence[str]) -> dict[str, Feature]:
        features = {}
        if self.key:
            for digest in progress(digests, "Reading the store"):
                if entry := store.get("features", store.digest(self.key, digest)):
                    features[digest] = entry["features"]
        return features

    def _compute(self, pictures: Pictures, digests: Sequence[str]) -> list[Feature]:
        """Compute and store these pictures' features. A worker that died may have stored some already."""
        features = self._read_stored(digests)
        missing = [digest for digest in digests if digest not in features]
        batching = self.batching() if missing else Batching()  # asking for it builds the network
        batches = [missing[start : start + batching.size] for start in range(0, len(missing), batching.size)]
        row_of = {digest: row for row, digest in enumerate(pictures.digests)}

        def prepare(digest: str) -> Picture:
            return batching.prepare(pictures[row_of[digest]])

        inputs = (in_parallel(prepare, batch, "Making variants") for batch in batches)
        if self.key:  # nothing runs beside a user's function, which may change the working folder
            inputs = prefetch(inputs)
        outputs = (self.extract(batch) for batch in inputs)
        if batching.overlap:
            outputs = prefetch(outputs)
        with closing(inputs), closing(outputs), progress_bar(self.name, len(missing), 0, "picture") as bar:
            for batch, values in zip(batches, outputs, strict=True):
                for digest, value in zip(batch, values, strict=True):
                    features[digest] = value
                    if self.key:
                        store.put("features", store.digest(self.key, digest), {"features": value})
                bar.update(len(batch))
        return [features[digest] for digest in digests]

    def score(self, queries: Features, gallery: Features) -> LazyMatrix:
        """Scores of shape (queries, gallery), computed a block of rows at a time."""
        return self.compare(queries, gallery)


def movement(first: Any, second: Any, everything: UnitVectors) -> float:
    """The mean distance between two vectors of one picture, as a share of that between any two of `everything`."""
    moved = np.linalg.norm(UnitVectors.of(first).unit - UnitVectors.of(second).unit, axis=1).mean()
    return float(moved / max(np.sqrt(2 * everything.unit.var(axis=0).sum()), 1e-5))


def compare_by_cosine(queries: Features, gallery: Features, name: str) -> LazyMatrix:
    if len({value.shape for value in (*queries.values, *gallery.values)}) > 1:
        raise UserError(f"The model {name!r} gave vectors of different lengths. Each must be as long as the others.")
    if is_large(gallery.values) and gallery.device != "cpu":
        device = pick_device(gallery.device)
        if device.type == "cuda":
            return gpu_cosines(queries.unit_vectors, gallery.unit_vectors, device)
    return cosines(queries.unit_vectors, gallery.unit_vectors)


def embedding_model(
    name: str,
    kind: Kind,
    key: str | None,
    embed: Callable[[list[Picture]], ArrayLike],
    batching: Callable[[], Batching] = Batching,
) -> Model:
    """A model that gives one vector a picture, scored by cosine. A vector of zeros scores 0 with everything."""

    def extract(batch: list[Picture]) -> list[Feature]:
        answer = embed(batch)
        try:
            vectors = np.array(answer, np.float32, ndmin=2 if len(batch) == 1 else 0)  # a function may squeeze
        except (TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"The model {name!r} must return an array of numbers on the CPU: {error}") from error
        if vectors.ndim != 2 or len(vectors) != len(batch) or not vectors.size:
            raise UserError(
                f"The model {name!r} returned shape {vectors.shape} for {len(batch)} pictures. "
                f"It must return ({len(batch)}, d): one vector a picture."
            )
        if not np.isfinite(vectors).all():
            raise UserError(
                f"The model {name!r} returned NaN or infinity. "
                "Check it on a picture that is mostly black, and divide by no spread over a batch."
            )
        return list(vectors)

    return Model(name, kind, "cosine", key, extract, partial(compare_by_cosine, name=name), batching=batching)


def gpu_cosines(queries: UnitVectors, gallery: UnitVectors, device: Any) -> LazyMatrix:
    """Compute cosines on a GPU, where the gallery replaces any network. What does not fit is done on the CPU."""
    import torch

    on_cpu = cosines(queries, gallery)

    def upload() -> list[torch.Tensor]:
        return [torch.from_numpy(array).to(device) for array in (gallery.unit, *gallery.repeats)]

    def product(rows: slice) -> torch.Tensor:
        with keep_loaded((gallery, device), upload) as (unit, later, first):
            scores = (torch.from_numpy(queries.unit[rows]).to(unit) @ unit.T).float()
            scores[:, later] = scores[:, first]
        return scores

    def block(rows: slice) -> NDArray[np.float32]:
        try:
            return product(rows).cpu().numpy()
        except torch.OutOfMemoryError:
            return on_cpu[rows]

    def sort(rows: slice, exclude: NDArray[np.bool_]) -> Sorted:
        try:
            scores = product(rows)
            ordered = scores.masked_fill(torch.from_numpy(exclude).to(device), torch.nan).sort(dim=1).values
            return scores.cpu().numpy(), ordered.cpu().numpy()
        except torch.OutOfMemoryError:
            return sorted_block(on_cpu, rows, exclude)

    return LazyMatrix(on_cpu.shape, block, sort)
