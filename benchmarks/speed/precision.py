"""What mixed precision does to the results."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

from benchmarks.speed.harness import Bench
from jaguar_utils import audit

MODELS = ["resnet18", "resnet50", "dinov2-small"]
# What autocast lowers in these networks.
LOWERED = ("conv2d", "linear", "scaled_dot_product_attention")


def _as_on_a_gpu(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Half-precision inputs and outputs, summed in single precision. Most CPUs would take hours to do it natively."""
    import torch

    def rounded(value: Any) -> Any:
        return value.half().float() if torch.is_tensor(value) and value.is_floating_point() else value

    def lowered(*arguments: Any, **named: Any) -> Any:
        if not torch.is_autocast_enabled("cpu"):
            return operation(*arguments, **named)
        with torch.autocast("cpu", enabled=False):
            return operation(*map(rounded, arguments), **named).half()

    return lowered


def mixed(bench: Bench) -> None:
    """The most that `precision: mixed` moves each model's values. Without a GPU, its arithmetic is emulated."""
    import torch
    from torch.nn import functional

    with bench.folder() as folder, mock.patch.dict(os.environ, JAGUAR_CACHE=str(folder)), ExitStack() as patches:
        for name in () if torch.cuda.is_available() else LOWERED:
            patches.enter_context(mock.patch.object(functional, name, _as_on_a_gpu(getattr(functional, name))))
        full, half = (audit(bench.manifest, MODELS, precision=precision) for precision in ("full", "mixed"))
    groups = {"any mAP": "^map_.*(?<!_low)(?<!_high)$", "BG/FG": "^bg_fg$", "mirror_calibrated": "^mirror_calibrated$"}
    gaps = {
        name: (full.filter(regex=like) - half.filter(regex=like)).abs().max(axis=1) for name, like in groups.items()
    }
    print(full[["model"]].assign(**gaps).groupby("model").max().to_string(float_format="{:.5f}".format))
