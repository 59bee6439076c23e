"""Cosines that are multiplied and sorted on a GPU."""

import numpy as np
import torch
from numpy.typing import NDArray

from jaguar_utils import machine
from jaguar_utils.measure import cosine
from jaguar_utils.measure.cosine import Directions
from jaguar_utils.measure.matrix import LazyMatrix, Sorted, sorted_block


def cosines(queries: Directions, gallery: Directions, device: torch.device) -> LazyMatrix:
    """One gallery is on the device at a time, in a network's place. What does not fit there is done on the CPU."""
    on_cpu = cosine.cosines(queries, gallery)

    def upload() -> list[torch.Tensor]:
        return [torch.from_numpy(array).to(device) for array in (gallery.unit, *gallery.repeats)]

    def product(rows: slice) -> torch.Tensor:
        with machine.resident((gallery, device), upload) as (unit, later, first):
            found = (torch.from_numpy(queries.unit[rows]).to(unit) @ unit.T).float()
            found[:, later] = found[:, first]
        return found

    def block(rows: slice) -> NDArray[np.float32]:
        try:
            return product(rows).cpu().numpy()
        except torch.OutOfMemoryError:
            return on_cpu[rows]

    def sort(rows: slice, leaves: NDArray[np.bool_]) -> Sorted:
        try:
            found = product(rows)
            ordered = found.masked_fill(torch.from_numpy(leaves).to(device), torch.nan).sort(dim=1).values
            return found.cpu().numpy(), ordered.cpu().numpy()
        except torch.OutOfMemoryError:
            return sorted_block(on_cpu, rows, leaves)

    return LazyMatrix(on_cpu.shape, block, sort)
