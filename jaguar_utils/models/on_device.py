"""Cosines that are multiplied and sorted on a GPU."""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from jaguar_utils.measure.cosine import Directions
from jaguar_utils.measure.matrix import LazyMatrix, Sorted


def cosines(queries: Directions, gallery: Directions, device: torch.device) -> LazyMatrix:
    """The gallery goes to the device when it is first needed, and the queries a block at a time."""

    @cache
    def resident() -> list[torch.Tensor]:
        return [torch.from_numpy(array).to(device) for array in (gallery.unit, *gallery.repeats)]

    def block(rows: slice) -> torch.Tensor:
        unit, later, first = resident()
        found = (torch.from_numpy(queries.unit[rows]).to(unit) @ unit.T).float()
        found[:, later] = found[:, first]
        return found

    def sort(rows: slice, leaves: NDArray[np.bool_]) -> Sorted:
        found = block(rows)
        ordered = found.masked_fill(torch.from_numpy(leaves).to(device), torch.nan).sort(dim=1).values
        return found.cpu().numpy(), ordered.cpu().numpy()

    return LazyMatrix((len(queries.unit), len(gallery.unit)), lambda rows: block(rows).cpu().numpy(), sort)
