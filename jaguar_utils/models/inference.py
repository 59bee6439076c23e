"""Run a network as fast as its device allows. This imports torch, so import it only when the store lacks a result."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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


def _conv_norm_pairs(module: nn.Module, run: Callable[[], Tensor]) -> tuple[list[tuple[str, str]], Tensor]:
    """The names of each convolution and of the batch norm that is given its output; and what `run` returns."""
    last: dict[str, Any] = {}
    pairs = []

    def watch(name: str, layer: nn.Module, inputs: Any, output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            last.update(name=name, output=output)
        elif inputs[0] is last.get("output"):
            pairs.append((last["name"], name))

    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            # Not their subclasses, which do more: timm's hold an activation, or standardise their weights.
            if type(layer) is nn.Conv2d or (type(layer) is nn.BatchNorm2d and layer.track_running_stats):
                hooks.enter_context(layer.register_forward_hook(partial(watch, name)))
        return pairs, run()


@torch.no_grad()
def fuse_batch_norms(encoder: Encoder) -> None:
    """Merge batch norms into convolutions. Undone if the output changes, as when a convolution feeds a shortcut."""
    module = encoder.module
    if not any(type(layer) is nn.BatchNorm2d for layer in module.modules()):
        return
    probe = torch.randint(256, (1, 3, *encoder.shape), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    pairs, before = _conv_norm_pairs(module, lambda: encoder.forward(probe))
    original = {name: module.get_submodule(name) for pair in pairs for name in pair}
    for convolution, norm in pairs:
        module.set_submodule(convolution, fuse_conv_bn_eval(original[convolution], original[norm]))
        module.set_submodule(norm, nn.Identity())
    if not (encoder.forward(probe) - before).norm() <= 1e-4 * before.norm():
        for name, layer in original.items():
            module.set_submodule(name, layer)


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
            size = self.batch_size
            try:
                return torch.cat([self._vectors(batch[start : start + size]) for start in range(0, len(batch), size)])
            except torch.OutOfMemoryError as error:
                if not (smaller := min(size, len(batch)) // 2):
                    fix = "Stop whatever else is using it, or use `device: cpu`."
                    raise UserError(f"The GPU has too little free memory for even one picture. {fix}") from error
            self.batch_size = smaller
            torch.cuda.empty_cache()  # only here, where the error no longer holds on to the failed pass
            announce(f"The GPU ran out of memory. Going on with batches of {self.batch_size}.")

    @torch.inference_mode()
    def _vectors(self, batch: list[Picture]) -> Tensor:
        device, shape = self.device, self.encoder.shape
        staged = torch.empty((len(batch), *shape, 3), dtype=torch.uint8, pin_memory=device.type == "cuda")
        np.stack([resize_to(picture, shape, self.encoder.resizing) for picture in batch], out=staged.numpy())
        pixels = staged.to(device, non_blocking=True).permute(0, 3, 1, 2)
        with torch.autocast(device.type, torch.float16, enabled=self.half):
            vectors = self.encoder.forward(pixels).float()
        if self.half and (overflowed := ~vectors.isfinite().all(dim=1)).any():
            vectors[overflowed] = self.encoder.forward(pixels[overflowed]).float()
        return vectors.cpu()


def load_network(name: str, checkpoint: Checkpoint, device_name: str) -> Network:
    """Build the checkpoint's network, check that it runs, and apply whatever fine-tuning changed."""
    device = pick_device(device_name)
    probe = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    try:
        with torch.random.fork_rng(devices=[]):  # building draws random weights, which would move the caller's seed on
            if isinstance(checkpoint, WeightFile):
                network = Network(weight_files.build(checkpoint, device)[0])
            else:
                network = Network(LOADERS[checkpoint.recipe.loader](checkpoint, device))
        first, second = network([probe, probe])
        if np.linalg.norm(first - second) > 0.01 * np.linalg.norm(first):
            raise ValueError("it gives two different answers for one picture")
    except UserError:
        raise
    except Exception as error:  # a library can raise anything for files that are not one of its image encoders
        cause = f"{checkpoint.recipe.library} ({one_line(error)})"
        raise UserError(f"The model {name!r} cannot be run by {cause}. Check {checkpoint.folder}.") from error
    weights = network.encoder.module.state_dict()
    for key, value in checkpoint.tuned.items():
        if key not in weights or weights[key].shape != value.shape:
            fix = "Copy the whole folder again, or install the versions in its training.json."
            raise UserError(f"The model {name!r} holds weights that do not fit its backbone: {key}. {fix}")
        weights[key].copy_(torch.tensor(value))
    shape = checkpoint.size or network.encoder.shape
    encoder = replace(network.encoder, shape=shape, resizing=checkpoint.recipe.resizing)
    return Network(truncate(encoder, checkpoint.last_block) if checkpoint.last_block else encoder)
