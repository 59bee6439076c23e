"""Fold a network's batch norms into its convolutions, which spares a pass over every map of features."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from jaguar_utils.models.loaders import Encoder


def _pairs(module: nn.Module, run: Callable[[], Tensor]) -> tuple[list[tuple[str, str]], Tensor]:
    """The names of each convolution and of the batch norm that is given its output; and what `run` returns."""
    last: dict[str, Any] = {}
    pairs, hooks = [], []

    def watch(name: str) -> Callable[[nn.Module, Any, Tensor], None]:
        def seen(layer: nn.Module, inputs: Any, output: Tensor) -> None:
            if isinstance(layer, nn.Conv2d):
                last.update(name=name, output=output)
            elif inputs[0] is last.get("output"):
                pairs.append((last["name"], name))

        return seen

    # Not their subclasses, which do more: timm's hold an activation, or standardise their weights.
    for name, layer in module.named_modules():
        if type(layer) is nn.Conv2d or (type(layer) is nn.BatchNorm2d and layer.track_running_stats):
            hooks.append(layer.register_forward_hook(watch(name)))
    answer = run()
    for hook in hooks:
        hook.remove()
    return pairs, answer


@torch.no_grad()
def fold_norms(encoder: Encoder) -> None:
    """In place, for scoring only. It is undone if the answer changes, as when a convolution feeds a shortcut too."""
    module = encoder.module
    if not any(type(layer) is nn.BatchNorm2d for layer in module.modules()):
        return
    probe = torch.randint(256, (1, 3, *encoder.shape), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    pairs, before = _pairs(module, lambda: encoder.forward(probe))
    original = {name: module.get_submodule(name) for pair in pairs for name in pair}
    for convolution, norm in pairs:
        module.set_submodule(convolution, fuse_conv_bn_eval(original[convolution], original[norm]))
        module.set_submodule(norm, nn.Identity())
    if not (encoder.forward(probe) - before).norm() <= 1e-4 * before.norm():
        for name, layer in original.items():
            module.set_submodule(name, layer)
