"""Choose the CPU or a GPU, and keep one large network in its memory at a time."""

import gc
import os
import shutil
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Annotated, Any, Literal

from jaguar_utils.runtime.errors import UserError, one_line, problems_of
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.runtime.settings import Keyword

Dtype = Annotated[Literal["auto", "float32", "bfloat16", "float16"], Keyword]
MIN_ROWS = 64  # with fewer, a convolution spends longer on rearranging its weights than it saves
_loaded: dict[Hashable, Any] = {}
_lock = threading.RLock()
_pool_lock = threading.Lock()
_announce_once = cache(announce)


def _require_kernels(index: int) -> None:
    """Compiled code runs on later cards of its own generation, and PTX, listed as `compute`, on any later card."""
    import torch

    capability = torch.cuda.get_device_capability(index)
    architectures = [] if torch.version.hip else torch.cuda.get_arch_list()
    for name in architectures:
        built_for = divmod(int(name.split("_")[1].rstrip("af")), 10)
        if built_for <= capability and (name.startswith("compute") or built_for[0] == capability[0]):
            return
    if architectures:
        raise RuntimeError("no kernels for compute capability {}.{}".format(*capability))


def why_unusable(index: int) -> str:
    """Why torch cannot run on this GPU, with the fix. Empty if it can, or if the machine has none.

    Nothing is run on the card, since that would take it from a chapter's kernel, or fail while it is busy.
    """
    import torch

    # A build of torch for CPUs counts no cards, so the driver's own tool is looked for too.
    has_driver = shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    if not (has_driver or torch.cuda.device_count()):
        return ""
    try:
        _require_kernels(index)
    except Exception as error:  # its class depends on whether the build, the driver or the card is at fault
        return (
            f"torch {torch.__version__} cannot use this machine's GPU ({one_line(error)}). Check that `nvidia-smi` "
            "works, and install a build of torch that suits the card and its driver: https://pytorch.org/get-started."
        )
    return ""


def pick_device(name: str) -> Any:
    """Return a `torch.device`. `auto` is CUDA where it works, and says why if a card does not.

    A GPU that was asked for and cannot run is an error, not a slow run.
    """
    import torch

    if name == "auto":
        if why := why_unusable(0):
            _announce_once(f"Running on the CPU. {why}")
        name = "cuda" if not why and torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise UserError("device is 'mps', which needs a Mac with Apple silicon and macOS 14 or later. Use cpu or auto.")
    if device.type == "cuda":
        index = device.index or 0
        cards = torch.cuda.device_count()
        why = why_unusable(index)
        if why or index >= cards:
            raise UserError(f"device is {name!r}, and torch sees {cards} CUDA devices. {why or 'Use cpu or auto.'}")
        # Convolutions would keep 10 bits, and the store does not tell a GPU's results apart.
        torch.backends.cudnn.allow_tf32 = False
    return device


def missing_device(name: str) -> list[str]:
    """Why a GPU that was asked for cannot run. Otherwise torch is not imported, which takes seconds."""
    return [] if name in ("auto", "cpu") else problems_of(lambda: pick_device(name))


def pick_dtype(asked: str, device: Any, float16_works: bool = True) -> Any:
    """`auto` is float32 off CUDA, and bfloat16 where this card has it. A T4 or V100 only emulates that, slowly."""
    import torch

    if asked != "auto":
        return getattr(torch, asked)
    if device.type != "cuda":
        return torch.float32
    if torch.version.hip or torch.cuda.get_device_capability(device)[0] >= 8:
        return torch.bfloat16
    return torch.float16 if float16_works else torch.float32


def _linear_as_convolution(weight: Any, bias: Any, inputs: Any) -> Any:
    import torch
    from torch.nn.functional import linear

    rows = inputs.reshape(1, -1, 1, inputs.shape[-1])
    if rows.shape[1] < MIN_ROWS or torch.is_autocast_enabled("cpu"):
        return linear(inputs, weight, bias)
    # On a single core, `conv2d` would give this to MKL after all.
    outputs = torch.mkldnn_convolution(
        rows.permute(0, 3, 1, 2),
        weight[..., None, None],
        bias,
        padding=(0, 0),
        stride=(1, 1),
        dilation=(1, 1),
        groups=1,
    )
    return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)


def for_inference(module: Any, device: Any) -> Any:
    """Move a network to the device. On an x86 CPU, its linear layers run as convolutions.

    torch gives those to oneDNN and not to MKL, which on AMD's processors takes over twice as long.
    """
    import torch

    module.to(device)
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if torch.device(device).type == "cpu" and has_onednn:
        for layer in module.modules():
            if type(layer) is torch.nn.Linear:
                layer.forward = partial(_linear_as_convolution, layer.weight, layer.bias)
    return module


@cache
def _single_core_pool(process: int, cores: int) -> ThreadPoolExecutor:
    """`process` only keys the cache: a forked process has none of its parent's threads."""
    import torch

    started = threading.Barrier(cores)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would undo the next line
        torch.set_num_threads(1)
        started.wait()

    pool = ThreadPoolExecutor(cores)
    list(pool.map(start, range(cores)))
    torch.set_num_threads(cores)  # which is also what threads that start later are given
    return pool


def single_core_threads() -> ThreadPoolExecutor:
    """Threads in which torch uses one core each.

    Cores that share a layer wait for each other at its end, which is very slow if another program has taken one of
    them. They also round in a way that depends on how many they are.
    """
    import torch

    with _pool_lock:
        return _single_core_pool(os.getpid(), torch.get_num_threads())


def free_memory() -> None:
    """Free the memory of the network that ran last."""
    with _lock:
        if not _loaded:
            return
        _loaded.clear()
        gc.collect()
        if torch := sys.modules.get("torch"):
            gpu = torch.mps if torch.backends.mps.is_available() else torch.cuda
            gpu.empty_cache()


@contextmanager
def keep_loaded(key: Hashable, build: Callable[[], Any]) -> Iterator[Any]:
    """Yield the network under `key`, built first if another one ran last. Threads take turns with it."""
    with _lock:
        if key not in _loaded:
            free_memory()
            _loaded[key] = build()
        yield _loaded[key]
