"""Run a network as fast as its device allows. This imports torch, so import it only when the store lacks a result."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from jaguar_utils.imaging.frames import Picture, resize_to
from jaguar_utils.models import weight_files
from jaguar_utils.models.architectures import LOADERS, Encoder, truncate
from jaguar_utils.models.base import BATCH, Batching
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.models.options import WeightFile
from jaguar_utils.runtime.devices import for_inference, pick_device, single_core_threads
from jaguar_utils.runtime.errors import UserError, one_line
from jaguar_utils.runtime.parallel import announce

CORE_BATCH = 4  # the pictures that one core takes at a time
GPU_BATCH = 128


@torch.no_grad()
def fuse_batch_norms(encoder: Encoder) -> None:
    """Merge each batch norm into the convolution that is listed just before it.

    This is undone if the output changes, as when a convolution feeds a shortcut too.
    """
    original = dict(encoder.module.named_modules())
    fused = {}
    for (name, layer), (norm_name, norm) in pairwise(original.items()):
        # Not their subclasses, which do more: timm's hold an activation, or standardise their weights.
        is_pair = type(layer) is nn.Conv2d and type(norm) is nn.BatchNorm2d
        if is_pair and norm.track_running_stats and norm.num_features == layer.out_channels:
            fused[name] = fuse_conv_bn_eval(layer, norm)
            fused[norm_name] = nn.Identity()
    if not fused:
        return
    probe = torch.randint(256, (1, 3, *encoder.shape), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    before = encoder.forward(probe)
    for name in fused:
        encoder.module.set_submodule(name, fused[name])
    if not (encoder.forward(probe) - before).norm() <= 1e-4 * before.norm():
        for name in fused:
            encoder.module.set_submodule(name, original[name])


@dataclass
class Network:
    """Turns pictures of any size into vectors. `half` is mixed precision, and `batch_size` is what fits the GPU."""

    encoder: Encoder
    half: bool = False
    batch_size: int = GPU_BATCH

    def for_scoring(self, precision: str) -> "Network":
        """Make the network faster. It cannot be trained afterwards."""
        fuse_batch_norms(self.encoder)
        for_inference(self.encoder.module, self.device)
        return Network(self.encoder, half=precision == "mixed")

    @property
    def device(self) -> torch.device:
        return next(self.encoder.module.parameters()).device

    @property
    def batching(self) -> Batching:
        prepare = partial(resize_to, shape=self.encoder.shape, method=self.encoder.resizing)  # which holds no weights
        if self.device.type == "cuda":
            return Batching(GPU_BATCH, prepare, overlap=True)
        return Batching(max(BATCH, CORE_BATCH * torch.get_num_threads()), prepare)

    def __call__(self, batch: list[Picture]) -> NDArray[np.float32]:
        if self.device.type != "cpu":
            return self.within_memory(batch).numpy()
        parts = [batch[start : start + CORE_BATCH] for start in range(0, len(batch), CORE_BATCH)]
        return torch.cat(list(single_core_threads().map(self._vectors, parts))).numpy()

    def within_memory(self, batch: list[Picture]) -> Tensor:
        """Embed the pictures, halving `batch_size` until it fits in memory."""
        while True:
            size = min(self.batch_size, len(batch))
            try:
                return torch.cat([self._vectors(batch[start : start + size]) for start in range(0, len(batch), size)])
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
            self.batch_size = size // 2
            torch.cuda.empty_cache()  # only here, where the error no longer holds on to the failed pass
            announce(f"The GPU ran out of memory. Going on with batches of {self.batch_size}.")

    @torch.inference_mode()
    def _vectors(self, batch: list[Picture]) -> Tensor:
        pictures = [resize_to(picture, self.encoder.shape, self.encoder.resizing) for picture in batch]
        pixels = torch.from_numpy(np.array(pictures)).to(self.device).permute(0, 3, 1, 2)
        with torch.autocast(self.device.type, torch.float16, enabled=self.half):
            vectors = self.encoder.forward(pixels).float()
        overflowed = ~vectors.isfinite().all(dim=1)
        if self.half and overflowed.any():
            vectors[overflowed] = self.encoder.forward(pixels[overflowed]).float()
        return vectors.cpu()


def load_network(name: str, checkpoint: Checkpoint, device_name: str) -> Network:
    """Build the checkpoint's network, check that it runs, and apply whatever fine-tuning changed."""
    device = pick_device(device_name)
    probe = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    try:
        with torch.random.fork_rng(devices=[]):  # building draws random weights, which would move the caller's seed on
            if isinstance(checkpoint, WeightFile):
                encoder, _ = weight_files.build(name, checkpoint, device)
            else:
                encoder = LOADERS[checkpoint.recipe.loader](checkpoint, device)
        first, second = Network(encoder)([probe, probe])
        if np.linalg.norm(first - second) > 0.01 * np.linalg.norm(first):
            raise ValueError("it gives two different answers for one picture")
    except UserError:
        raise
    except Exception as error:  # a library can raise anything for files that are not one of its image encoders
        raise UserError(
            f"The model {name!r} cannot be run by {checkpoint.recipe.library} ({one_line(error)}). "
            f"Check {checkpoint.folder}."
        ) from error
    weights = encoder.module.state_dict()
    for key, value in checkpoint.tuned.items():
        if key not in weights or weights[key].shape != value.shape:
            raise UserError(
                f"The model {name!r} holds weights that do not fit its backbone: {key}. "
                "Copy the whole folder again, or install the versions in its training.json."
            )
        weights[key].copy_(torch.tensor(value))
    encoder = replace(encoder, shape=checkpoint.size or encoder.shape, resizing=checkpoint.recipe.resizing)
    if checkpoint.last_block:
        encoder = truncate(encoder, checkpoint.last_block)
    return Network(encoder)
