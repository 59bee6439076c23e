"""Where a step's features come from: a backbone that is being tuned, or a frozen one's stored features."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from jaguar_utils.imaging.frames import Picture, resize_to
from jaguar_utils.models.architectures import Encoder, blank_picture, block_names, in_order_of_use, truncate
from jaguar_utils.models.base import BATCH, Model
from jaguar_utils.runtime import store
from jaguar_utils.runtime.parallel import in_parallel, progress
from jaguar_utils.study.training import Training
from jaguar_utils.train.training_set import Rows
from jaguar_utils.train.views import Views

Flips = NDArray[np.bool_]


def _tuned_parts(encoder: Encoder, training: Training) -> list[nn.Module]:
    """What is tuned. For `last`: the last `blocks` blocks, by default half, and every module after them."""
    if training.tune == "all":
        return [encoder.module]
    modules = in_order_of_use(encoder)
    blocks = block_names(modules)
    if not blocks:
        raise ValueError("it has no numbered blocks")
    tuned_blocks = blocks[-training.blocks :] if training.blocks else blocks[len(blocks) // 2 :]
    return list(modules.values())[list(modules).index(tuned_blocks[0]) :]


class TunedBackbone:
    """Runs the backbone at every step. Its tuned batch norms follow the batch. Dropout stays off.

    `tuned` holds the parameters and buffers that training changes. The backbone ends at `last_block`, if that is set.
    It computes in `dtype`. Weights, head and loss stay in single precision or better.
    """

    def __init__(
        self, encoder: Encoder, training: Training, views: Views, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.last_block = None
        if training.depth:
            blocks = block_names(in_order_of_use(encoder))
            if training.depth > len(blocks):
                raise ValueError(f"`depth` is {training.depth}, and it has {len(blocks)} blocks")
            self.last_block = blocks[training.depth - 1]
            encoder = truncate(encoder, self.last_block)
        self.encoder = encoder
        self.views = views
        self.device = device
        self.dtype = dtype

        network = encoder.module.requires_grad_(False)
        for part in _tuned_parts(encoder, training):
            part.requires_grad_(True)
        # What no picture reaches, such as CLIP's text half, is neither tuned nor saved.
        probe = encoder.forward(blank_picture(encoder))
        probe.sum().backward()
        self.width = probe.shape[1]
        self.tuned = {name: weight for name, weight in network.named_parameters() if weight.grad is not None}
        network.zero_grad()

        self.norms = nn.ModuleList()
        for name, layer in network.named_modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm) and f"{name}.weight" in self.tuned:
                self.norms.append(layer)
                self.tuned.update(layer.named_buffers(name))

    def _features(self, pictures: list[Picture]) -> Tensor:
        return self.encoder.forward(torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2))

    def batch(self, rows: Rows, flips: Flips, mirrors: int, rng: np.random.Generator) -> tuple[Tensor, list[float]]:
        """Features of a view of each row, then of the first `mirrors` views' mirror images; and each view's solidity.

        Under `torch.no_grad`, nothing is learned from them.
        """
        rngs = rng.spawn(len(rows))
        views = in_parallel(lambda place: self.views.training(rows[place], rngs[place]), range(len(rows)), "")
        pictures = [np.fliplr(picture) if flip else picture for (picture, _), flip in zip(views, flips, strict=True)]
        pictures += map(np.fliplr, pictures[:mirrors])
        self.norms.train(torch.is_grad_enabled())
        half = self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype if half else None, enabled=half):
            return self._features(pictures).float(), [solidity for _, solidity in views]

    @torch.no_grad()
    def validation(self, rows: Rows, disturbed: bool) -> NDArray[np.float32]:
        def view(row: int) -> Picture:
            return resize_to(self.views.validation(row, disturbed), self.encoder.shape, self.encoder.resizing)

        self.norms.eval()
        features = []
        for start in range(0, len(rows), BATCH):
            pictures = in_parallel(view, rows[start : start + BATCH].tolist(), "Validating")
            features.append(self._features(pictures).cpu())
        return torch.cat(features).numpy()


class FrozenBackbone:
    """A frozen backbone sees each training photo plain and in `copies` augmented views, once for all runs.

    `key` covers the photos and all that their views depend on.
    """

    last_block = None
    dtype = torch.float32

    def __init__(self, backbone: Model, views: Views, copies: int, key: str) -> None:
        self.backbone = backbone
        self.views = views
        self.copies = copies
        self.key = key
        self.tuned: dict[str, Tensor] = {}
        self._tables: dict[object, store.Arrays] = {}
        self.width = self._training_table(0, False)["features"].shape[1]

    def _table(self, name: object, rows: list[int], view: Callable[[int], tuple[Picture, float]]) -> store.Arrays:
        """The `features` and `solidity` of a view of each row: from memory, from the store, or else computed."""

        def compute() -> store.Arrays:
            features: list[NDArray[np.float32]] = []
            solidities = []
            size = self.backbone.batching().size
            for start in progress(range(0, len(rows), size), self.backbone.name, unit="batch"):
                views = in_parallel(view, rows[start : start + size], "Making views")
                features += self.backbone.extract([np.ascontiguousarray(picture) for picture, _ in views])
                solidities += [solidity for _, solidity in views]
            return {"features": np.array(features), "solidity": np.array(solidities)}

        if name not in self._tables:
            self._tables[name] = store.fetch("views", store.digest(self.key, self.backbone.key, name, rows), compute)
        return self._tables[name]

    def _training_table(self, copy: int, flip: bool) -> store.Arrays:
        def view(row: int) -> tuple[Picture, float]:
            picture, solidity = self.views.training(row, np.random.default_rng([copy, row]), augment=copy > 0)
            return np.fliplr(picture) if flip else picture, solidity

        return self._table((copy, flip), self.views.training_rows, view)

    def batch(self, rows: Rows, flips: Flips, mirrors: int, rng: np.random.Generator) -> tuple[Tensor, list[float]]:
        """As `TunedBackbone.batch`, but each view is one of the stored ones."""
        copies = rng.integers(self.copies + 1, size=len(rows)).tolist()
        places = np.searchsorted(self.views.training_rows, rows)
        wanted = list(zip(copies, flips.tolist(), places, strict=True))
        mirrored = [(copy, not flip, place) for copy, flip, place in wanted[:mirrors]]
        features = [self._training_table(copy, flip)["features"][place] for copy, flip, place in wanted + mirrored]
        solidities = [self._training_table(copy, flip)["solidity"][place] for copy, flip, place in wanted]
        return torch.from_numpy(np.stack(features)), solidities

    def validation(self, rows: Rows, disturbed: bool) -> NDArray[np.float32]:
        name = f"validation {disturbed}"
        return self._table(name, rows.tolist(), lambda row: (self.views.validation(row, disturbed), 0))["features"]


FeatureSource = TunedBackbone | FrozenBackbone
