"""Why did these two photos match? A matcher shows its matched points, and any other model an occlusion map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaguar_utils.auditing.occlusion import occlusion_map
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.variants import variants
from jaguar_utils.models.base import Model
from jaguar_utils.models.callables import FrameFunction, callable_model
from jaguar_utils.models.exported import ExportedModel
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime.errors import UserError

CELLS = 6  # across an occlusion map. Each costs a pass of the model


@dataclass(frozen=True)
class Explanation:
    """`photos` are the two. `maps` say, for each, how much of the `score` rests on each pixel.

    A matcher also has its `points`, as `MatchedPoints`.
    """

    model: Model
    photos: Photos
    score: float
    maps: list[NDArray[np.float64]]
    points: NDArray[Any] | None = None

    @property
    def frames(self) -> list[Frame]:
        return [self.photos.frame(0), self.photos.frame(1)]

    @property
    def from_animal(self) -> float:
        """The share of both maps that lies on the animals. NaN if they are empty."""
        total = sum(weights.sum() for weights in self.maps)
        on_animal = sum(weights[frame.mask].sum() for weights, frame in zip(self.maps, self.frames, strict=True))
        return float(on_animal / total) if total else np.nan

    @property
    def area(self) -> float:
        """The share of the photos that the animals cover, which is what a model that looked everywhere would give."""
        return float(np.mean([frame.mask.mean() for frame in self.frames]))


def nearest_pixels(frame: Frame, places: NDArray[Any]) -> NDArray[np.intp]:
    """The pixel (x, y) for each of these points, which decides whether it is on the animal."""
    return np.clip(places.round().astype(int), 0, np.array(frame.mask.shape[::-1]) - 1)


def _point_map(frame: Frame, places: NDArray[Any], weights: NDArray[Any]) -> NDArray[np.float64]:
    x, y = nearest_pixels(frame, places).T
    summed = np.zeros(frame.mask.shape)
    np.add.at(summed, (y, x), weights)
    return summed


def explain(
    model: Model | FrameFunction, photos: Photos, first: int | str, second: int | str, cells: int = CELLS
) -> Explanation:
    """Find what drove a model's score between two photos, and how much of that lies on the animals.

    Parameters:
        model: One of `load_models`, or a function or torch module, as `audit` takes.
        photos, first, second: The result of `open_photos`, and two of them, each by its row or its name.
        cells: The size of the grid for `occlusion_map`, which any model but a matcher gets.
    Returns:
        The pair's `score`, the share `from_animal`, the animals' share of the `area`, a map for each photo as `maps`,
        and a matcher's `points`. Draw it with `explanation_plot`.
    Example:
        >>> explain(lambda frames: frames[:, 0, :, 0] - 128.0, photos, "0-0-0.png", "0-0-1.png").from_animal  # top row
        0.0
    """
    if not isinstance(model, Model):
        model = callable_model(getattr(model, "__name__", type(model).__name__), model, photos.study.frame_size)
    if isinstance(model, ExportedModel):
        raise UserError(
            f"{model.file}: holds only vectors, and this needs to run the model. Give it as model.py:embed."
        )
    pair = photos.take([photos.find(photo) if isinstance(photo, str) else photo for photo in (first, second)])
    if not model.matched_points:
        there, back = (occlusion_map(model, pair, query, 1 - query, cells) for query in (0, 1))
        return Explanation(model, pair, there.score, [there.falls, back.falls])

    pictures = Pictures(pair, variants(pair.study)["full"])
    if pictures.digests[0] <= pictures.digests[1]:  # the order in which a matcher scores them
        points = model.matched_points(pictures[0], pictures[1])
    else:
        points = model.matched_points(pictures[1], pictures[0])[:, [2, 3, 0, 1, 4]]
    weights = points[:, 4]
    maps = [_point_map(pair.frame(0), points[:, :2], weights), _point_map(pair.frame(1), points[:, 2:4], weights)]
    return Explanation(model, pair, float(weights.sum()), maps, points)
