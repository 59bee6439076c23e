"""Find which regions of a photo a match depends on: hide each in turn, and see how far the score falls."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.variants import variants
from jaguar_utils.models.base import Model
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures


@dataclass(frozen=True)
class Occlusion:
    """`falls` is (h, w): each region's fall in score, spread evenly over its pixels. A rise counts as no fall.

    `regions_on_animal` is the animal's share of the regions. It exceeds `area`, as the mask's edge divides squares.
    """

    frame: Frame
    score: float
    falls: NDArray[np.float64]
    regions_on_animal: float

    @property
    def on_animal(self) -> float:
        """The share of all the falls that lies on the animal. NaN if nothing lowers the score."""
        return float(self.falls[self.frame.mask].sum() / self.falls.sum()) if self.falls.any() else np.nan

    @property
    def area(self) -> float:
        """The share of the photo that the animal covers."""
        return float(self.frame.mask.mean())


def occlusion_map(model: Model, photos: Photos, query: int, match: int, cells: int = 8) -> Occlusion:
    """Hide each region of a photo in turn, and measure how far its score with another photo falls.

    Parameters:
        model, photos: The model, and the photos.
        query, match: The numbers of the photo whose regions are painted in its mean colour, and of the other photo.
        cells: The grid's size. The mask divides any square that it crosses, so a region is all animal or all scene.
    Returns:
        The query's `frame`, its `score`, the `falls` (h, w), their share `on_animal`, and the animal's `area`.
    Example:
        >>> occlusion_map(model, photos, 0, 1, cells=4).area
        0.25
    """
    frame = photos.frame(query)
    height, width = frame.mask.shape
    row, column = np.indices(frame.mask.shape)
    square = row * cells // height * cells + column * cells // width
    # A region's code is odd on the animal, and even off it.
    codes, regions, areas = np.unique(2 * square + frame.mask, return_inverse=True, return_counts=True)
    colour = frame.rgb.mean(axis=(0, 1)).astype(np.uint8)

    def hidden(region: int) -> Frame:
        return Frame(np.where((regions == region)[..., None], colour, frame.rgb), frame.mask)

    shown = variants(photos.study)["full"]
    # One picture more than there are regions, in which nothing is hidden.
    copies = photos.take([query] * (len(areas) + 1))
    queries = model.embed(Pictures(copies, shown, hidden, lambda region: ("occlusion", cells, region)))
    gallery = model.embed(Pictures(photos.take([match]), shown))
    scores = np.asarray(model.score(queries, gallery), float).ravel()
    falls = (scores[-1] - scores[:-1]).clip(min=0) / areas
    return Occlusion(frame, float(scores[-1]), falls[regions], float(np.mean(codes % 2)))
