"""Run a network as fast as its device allows."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from jaguar_utils.data.frames import Picture
from jaguar_utils.errors import UserError
from jaguar_utils.imaging.resize import squash
from jaguar_utils.models.base import BATCH, Pace
from jaguar_utils.models.folding import fold_norms
from jaguar_utils.models.loaders import Encoder
from jaguar_utils.progress import announce

CORE_BATCH = 4  # the pictures that one core takes at a time
GPU_BATCH = 128


@cache
def _streams(process: int, cores: int) -> ThreadPoolExecutor:
    """Threads in which torch uses one core each.

    Cores that share a layer wait for each other at its end, and round in a way that depends on how many they are.
    """
    started = threading.Barrier(cores)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would undo the next line
        torch.set_num_threads(1)
        started.wait()

    pool = ThreadPoolExecutor(cores)
    list(pool.map(start, range(cores)))
    torch.set_num_threads(cores)  # which is also what threads that start later are given
    return pool


def _fitted(picture: Picture, shape: tuple[int, ...]) -> Picture:
    return picture if picture.shape[:2] == shape else squash(picture, *shape)


@dataclass
class Network:
    """Pictures of any size to one vector each. `half` is mixed precision, and `most` the batch that fits a GPU."""

    encoder: Encoder
    half: bool = False
    most: int = GPU_BATCH

    def for_scoring(self, precision: str) -> "Network":
        """It cannot be trained afterwards."""
        fold_norms(self.encoder)
        return Network(self.encoder, half=precision == "mixed")

    @property
    def device(self) -> torch.device:
        return next(self.encoder.module.parameters()).device

    @property
    def pace(self) -> Pace:
        fit = partial(_fitted, shape=self.encoder.shape)
        if self.device.type == "cuda":
            return Pace(GPU_BATCH, fit, overlap=True)
        return Pace(max(BATCH, CORE_BATCH * torch.get_num_threads()), fit)

    def __call__(self, batch: list[Picture]) -> NDArray[np.float32]:
        if self.device.type == "cuda":
            return self.within_memory(batch).numpy()
        parts = [batch[start : start + CORE_BATCH] for start in range(0, len(batch), CORE_BATCH)]
        return torch.cat(list(_streams(os.getpid(), torch.get_num_threads()).map(self._vectors, parts))).numpy()

    def within_memory(self, batch: list[Picture]) -> Tensor:
        """The batch is halved until it fits, and stays so."""
        while True:
            try:
                return torch.cat([self._vectors(batch[at : at + self.most]) for at in range(0, len(batch), self.most)])
            except torch.OutOfMemoryError as error:
                if not (smaller := min(self.most, len(batch)) // 2):
                    mend = "Stop whatever else is using it, or use `device: cpu`."
                    raise UserError(f"The GPU has too little free memory for even one picture. {mend}") from error
            self.most = smaller
            torch.cuda.empty_cache()  # only here, where the error no longer holds on to the failed pass
            announce(f"The GPU ran out of memory. Going on with batches of {self.most}.")

    @torch.inference_mode()
    def _vectors(self, batch: list[Picture]) -> Tensor:
        device, shape = self.device, self.encoder.shape
        staged = torch.empty((len(batch), *shape, 3), dtype=torch.uint8, pin_memory=device.type == "cuda")
        np.stack([_fitted(picture, shape) for picture in batch], out=staged.numpy())
        pixels = staged.to(device, non_blocking=True).permute(0, 3, 1, 2)
        with torch.autocast(device.type, torch.float16, enabled=self.half):
            vectors = self.encoder.forward(pixels).float()
        if self.half and (overflowed := ~vectors.isfinite().all(dim=1)).any():
            vectors[overflowed] = self.encoder.forward(pixels[overflowed]).float()
        return vectors.cpu()
