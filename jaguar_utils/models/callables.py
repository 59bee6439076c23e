"""The user's own model, given in Python: a function, or a torch module."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaguar_utils.imaging.frames import Picture, resize
from jaguar_utils.models.base import Model, embedding_model
from jaguar_utils.models.checkpoints import IMAGENET
from jaguar_utils.runtime.errors import UserError, one_line

FrameFunction = Callable[[Picture], Any]
DEFAULT_SIZE = (224, 224)


def _is_torch(thing: Any, kind: Callable[[Any], type]) -> bool:
    """`isinstance` for a class of torch's, with no import: whoever holds a module or a tensor has imported it."""
    return "torch" in sys.modules and isinstance(thing, kind(sys.modules["torch"]))


def _to_array(answer: Any) -> Any:
    if isinstance(answer, Mapping):  # as transformers' networks answer. Their pooler may have random weights
        raise TypeError(f"it gives {', '.join(map(str, answer))}, and not one array. Name it as hf:NAME, or choose one")
    if not _is_torch(answer, lambda torch: torch.Tensor):
        return answer
    pooled = answer.flatten(1) if answer.shape[2:] == (1, 1) else answer
    return pooled.detach().float().cpu().numpy()


def _takes_frames(module: Any, size: int) -> bool:
    """Whether the module takes an array of frames, as a user's function does. Ordinary layers refuse an array."""
    try:
        return len(_evaluate(module, np.zeros((2, size, size, 3), np.uint8))) == 2
    except Exception:
        return False


def _evaluate(module: Any, given: Any) -> Any:
    """Run the module with dropout off and batch statistics untouched. Each layer's mode is restored afterwards."""
    import torch

    modes = {layer: layer.training for layer in module.modules() if hasattr(layer, "training")}
    try:
        with torch.no_grad():
            return _to_array((module.eval() if modes else module)(given))
    finally:
        for layer, training in modes.items():
            layer.training = training


def _wrap_module(name: str, module: Any) -> tuple[Callable[[list[Picture]], Any], str]:
    """A function of pictures, and a note on how they are prepared: as timm's config says, or else as for ImageNet."""
    import torch

    config = getattr(module, "pretrained_cfg", None) or {}
    height, width = config.get("input_size", DEFAULT_SIZE)[-2:]
    mean, std = config.get("mean", IMAGENET.mean), config.get("std", IMAGENET.std)
    like = next((weights for weights in module.parameters() if weights.is_floating_point()), torch.zeros(0))
    given = f"tensors (n, 3, {height}, {width}), scaled to 0 to 1 and normalised by mean {mean} and deviation {std}"
    fix = "If it expects something else, give a function that prepares the frames."

    def embed(batch: list[Picture]) -> Any:
        pixels = (np.stack([resize(picture, height, width) for picture in batch]) / 255 - mean) / std
        try:
            return _evaluate(module, torch.from_numpy(pixels).permute(0, 3, 1, 2).to(like).contiguous())
        except Exception as error:
            raise UserError(f"The model {name!r} failed on {given} ({one_line(error)}). {fix}") from error

    logits = " It still has its classifier, so its logits are scored." if getattr(module, "num_classes", 0) else ""
    return embed, f"{name} is a torch module, and was given {given}. {fix}{logits}"


def callable_model(name: str, embed: FrameFunction, frame_size: int) -> tuple[Model, list[str]]:
    """Make the model, and notes on what was assumed. A function is given frames, RGB uint8 (n, size, size, 3)."""
    is_module = _is_torch(embed, lambda torch: torch.nn.Module)
    if is_module and not _takes_frames(embed, frame_size):
        prepared, note = _wrap_module(name, embed)
        return embedding_model(name, "supplied", None, prepared), [note]

    def of_frames(batch: list[Picture]) -> Any:
        frames = np.stack([resize(picture, frame_size) for picture in batch])
        try:
            return _evaluate(embed, frames) if is_module else _to_array(embed(frames))
        except Exception as error:
            error.add_note(f"The model {name!r} raised this, given RGB uint8 frames of shape {frames.shape}.")
            raise

    return embedding_model(name, "supplied", None, of_frames), []
