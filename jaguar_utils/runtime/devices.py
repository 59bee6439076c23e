"""Choose the CPU or a GPU, and keep one large network in its memory at a time."""

import gc
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from jaguar_utils.runtime.errors import UserError

_loaded: dict[Hashable, Any] = {}
_lock = threading.RLock()


def pick_device(name: str) -> Any:
    """Return a `torch.device`. `auto` is CUDA where there is one. A missing GPU is an error, not a slow run."""
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda":
        if (device.index or 0) >= (found := torch.cuda.device_count()):
            raise UserError(f"device is {name!r}, but torch sees {found} CUDA devices. Use cpu or auto.")
        # Convolutions would keep 10 bits, and the store does not tell a GPU's results apart.
        torch.backends.cudnn.allow_tf32 = False
    return device


def free_memory() -> None:
    """Free the memory of the network that ran last."""
    with _lock:
        if _loaded:
            _loaded.clear()
            gc.collect()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()


@contextmanager
def keep_loaded(key: Hashable, build: Callable[[], Any]) -> Iterator[Any]:
    """Yield the network under `key`, built first if another one ran last. Threads take turns with it."""
    with _lock:
        if key not in _loaded:
            free_memory()
            _loaded[key] = build()
        yield _loaded[key]
