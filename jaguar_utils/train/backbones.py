"""Where a step's features come from: a backbone that is being tuned, or a frozen one's stored features."""

from collections.abc import Callable
from dataclasses import dataclass, field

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
from jaguar_utils.train.training_set import Rows, Views

Flips = NDArray[np.bool_]
# Validation is disturbed in the same way for every method and seed.
VALIDATION_SEED = 1 << 40


def _for_validation(views: Views, row: int, disturbed: bool) -> Picture:
    return views.disturbed(row, np.random.default_rng([VALIDATION_SEED, row])) if disturbed else views.plain(row)


def _pixels(pictures: list[Picture]) -> Tensor:
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)


def _tuned_parts(encoder: Encoder, training: Training) -> list[nn.Module]:
    """What is tuned. For `last`: the last `blocks` blocks, by default half, and every module after them."""
    if training.tune == "all":
        return [encoder.module]
    used = in_order_of_use(encoder)
    if not (blocks := block_names(used)):
        raise ValueError("it has no numbered blocks")
    first = blocks[-training.blocks :][0] if training.blocks else blocks[len(blocks) // 2]
    return list(used.values())[list(used).index(first) :]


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
        self.encoder, self.views, self.device, self.dtype = encoder, views, device, dtype
        whole = encoder.module.requires_grad_(False)
        parts = nn.ModuleList(_tuned_parts(encoder, training)).requires_grad_(True)
        # What no picture reaches, such as CLIP's text half, is neither tuned nor saved.
        probe = encoder.forward(blank_picture(encoder))
        probe.sum().backward()
        self.width = probe.shape[1]
        for weight in parts.parameters():
            weight.requires_grad_(weight.grad is not None).grad = None
        self.norms = nn.ModuleList(
            part
            for part in parts.modules()
            if isinstance(part, nn.modules.batchnorm._BatchNorm) and any(w.requires_grad for w in part.parameters())
        )
        statistics = set(map(id, self.norms.buffers()))
        self.tuned = {name: weight for name, weight in whole.named_parameters() if weight.requires_grad}
        self.tuned |= {name: buffer for name, buffer in whole.named_buffers() if id(buffer) in statistics}

    def batch(self, rows: Rows, flips: Flips, mirrors: int, rng: np.random.Generator) -> tuple[Tensor, list[float]]:
        """Features of a view of each row, then of the first `mirrors` views' mirror images; and each view's solidity.

        Under `torch.no_grad`, nothing is learned from them.
        """
        drawn = in_parallel(lambda job: self.views.training(*job), [*zip(rows, rng.spawn(len(rows)), strict=True)], "")
        pictures = [picture[:, ::-1] if flip else picture for (picture, _), flip in zip(drawn, flips, strict=True)]
        pictures += [picture[:, ::-1] for picture in pictures[:mirrors]]
        self.norms.train(torch.is_grad_enabled())
        half = self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype if half else None, enabled=half):
            return self.encoder.forward(_pixels(pictures)).float(), [solidity for _, solidity in drawn]

    @torch.no_grad()
    def validation(self, rows: Rows, disturbed: bool) -> NDArray[np.float32]:
        self.norms.eval()
        features = []
        for start in range(0, len(rows), BATCH):
            some = rows[start : start + BATCH].tolist()
            pictures = in_parallel(lambda row: _for_validation(self.views, row, disturbed), some, "Validating")
            pictures = [resize_to(picture, self.encoder.shape, self.encoder.resizing) for picture in pictures]
            features.append(self.encoder.forward(_pixels(pictures)).cpu().numpy())
        return np.concatenate(features)


@dataclass
class FrozenBackbone:
    """A frozen backbone sees each training photo plain and in `copies` augmented views, once for all runs.

    `key` covers the photos and all that their views depend on.
    """

    backbone: Model
    views: Views
    copies: int
    key: str
    tuned: dict[str, Tensor] = field(default_factory=dict)
    last_block: str | None = None
    dtype: torch.dtype = torch.float32
    _tables: dict[object, store.Arrays] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self._view(self.views.training_rows[0], 0, False)[0])

    def _table(self, name: object, rows: list[int], draw: Callable[[int], tuple[Picture, float]]) -> store.Arrays:
        def compute() -> store.Arrays:
            features: list[NDArray[np.float32]] = []
            solidities: list[float] = []
            size = self.backbone.batching().size
            for start in progress(range(0, len(rows), size), self.backbone.name, unit="batch"):
                pictures, solidity = zip(*in_parallel(draw, rows[start : start + size], "Making views"), strict=True)
                features += self.backbone.extract([np.ascontiguousarray(picture) for picture in pictures])
                solidities += solidity
            return {"features": np.array(features), "solidity": np.array(solidities)}

        if name not in self._tables:
            self._tables[name] = store.fetch("views", store.digest(self.key, self.backbone.key, name, rows), compute)
        return self._tables[name]

    def _view(self, row: int, copy: int, flip: bool) -> tuple[NDArray[np.float32], float]:
        def draw(row: int) -> tuple[Picture, float]:
            picture, solidity = self.views.training(row, np.random.default_rng([copy, row]), augment=copy > 0)
            return picture[:, ::-1] if flip else picture, solidity

        table = self._table((copy, flip), self.views.training_rows, draw)
        place = np.searchsorted(self.views.training_rows, row)
        return table["features"][place], float(table["solidity"][place])

    def batch(self, rows: Rows, flips: Flips, mirrors: int, rng: np.random.Generator) -> tuple[Tensor, list[float]]:
        """As `TunedBackbone.batch`, but each view is one of the stored ones."""
        copies = rng.integers(self.copies + 1, size=len(rows))
        wanted = list(zip(rows.tolist(), copies.tolist(), flips.tolist(), strict=True))
        wanted += [(row, copy, not flip) for row, copy, flip in wanted[:mirrors]]
        features, solidity = zip(*(self._view(*view) for view in wanted), strict=True)
        return torch.from_numpy(np.stack(features)), list(solidity[: len(rows)])

    def validation(self, rows: Rows, disturbed: bool) -> NDArray[np.float32]:
        name = f"validation {disturbed}"
        table = self._table(name, rows.tolist(), lambda row: (_for_validation(self.views, row, disturbed), 0))
        return table["features"]


FeatureSource = TunedBackbone | FrozenBackbone
