"""What this machine has: a device, optional libraries, and room for one large network at a time."""

import gc
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from jaguar_utils.errors import UserError

_resident: dict[Hashable, Any] = {}
_turn = threading.RLock()


def pick_device(name: str) -> Any:
    """A `torch.device`. `auto` is CUDA where there is one. A GPU that is not there is an error, not a slow run."""
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"device is {name!r}, but torch sees {torch.cuda.device_count()} CUDA devices. Use cpu or auto."
        )
    if device.type == "cuda":  # convolutions would keep 10 bits, and the store does not tell a GPU's results apart
        torch.backends.cudnn.allow_tf32 = False
    return device


def missing_libraries(*modules: str, extra: str = "paper") -> list[str]:
    """A sentence that names those of an extra's modules that are not installed, if any."""
    absent = [module for module in modules if find_spec(module) is None]
    mend = f"In the project's folder, run `pip install --constraint constraints.txt '.[{extra}]'`."
    return [f"Not installed: {', '.join(absent)}. {mend}"] if absent else []


def vacate() -> None:
    """Free the memory of the network that ran last."""
    with _turn:
        if _resident:
            _resident.clear()
            gc.collect()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()


@contextmanager
def resident(key: Hashable, build: Callable[[], Any]) -> Iterator[Any]:
    """The network under `key`, built if another one ran last. Threads take turns with it."""
    with _turn:
        if key not in _resident:
            vacate()
            _resident[key] = build()
        yield _resident[key]
