"""The repeated blocks of any library's network, and a network that ends at one of them."""

import threading
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from jaguar_utils.models.loaders import Encoder


def blank_picture(encoder: Encoder) -> Tensor:
    return torch.zeros(1, 3, *encoder.shape, dtype=torch.uint8)


def in_order_of_use(encoder: Encoder) -> dict[str, nn.Module]:
    """The modules that a picture passes through, by name."""
    used: dict[str, nn.Module] = {}
    hooks = [
        module.register_forward_pre_hook(lambda module, _, name=name: used.update({name: module}))
        for name, module in encoder.module.named_modules()
    ]
    with torch.no_grad():
        encoder.forward(blank_picture(encoder))
    for hook in hooks:
        hook.remove()
    return used


def block_names(used: dict[str, nn.Module]) -> list[str]:
    """Every library numbers the blocks that it repeats, as in `layer3.0` or `blocks.11`.

    A numbered module is a block if it has parts, unless it is a stage, which is one that holds such blocks.
    """
    numbered = [name for name, module in used.items() if name.rpartition(".")[2].isdigit() and list(module.children())]
    return [name for name in numbered if not any(other.startswith(f"{name}.") for other in numbered)]


class _Reached(Exception):
    """Carries a block's output out of a forward pass that has no other way to end early."""


def ending_at(encoder: Encoder, block: str) -> Encoder:
    """Gives the mean, over the picture, of that block's output. What comes after it is never run."""
    last = encoder.module.get_submodule(block)
    convolutional = any(isinstance(part, nn.Conv2d) for part in last.modules())
    caller = threading.local()  # several threads may run the network at once, so its hook stays in place

    def stop(module: nn.Module, inputs: Any, output: Any) -> None:
        if vars(caller).get("stops"):
            raise _Reached(output if isinstance(output, Tensor) else output[0])

    last.register_forward_hook(stop)

    def forward(pixels: Tensor) -> Tensor:
        caller.stops = True
        try:
            encoder.forward(pixels)
        except _Reached as reached:
            (output,) = reached.args
            # A transformer has its channels last, whether its tokens lie in a row or on a grid.
            channels_last = output.movedim(1, -1) if convolutional and output.ndim == 4 else output
            return channels_last.float().flatten(1, -2).mean(dim=1)
        finally:
            caller.stops = False
        raise ValueError(f"it never runs {block}")

    return replace(encoder, forward=forward)
