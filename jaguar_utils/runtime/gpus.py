"""Whether an NVIDIA card can run the installed torch, and if not, how to install a build that suits it."""

import os
import subprocess
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata

# PyTorch's builds, newest first: the oldest driver, and the range of compute capabilities, that each works with.
BUILDS = {"cu130": (580, 7.5, float("inf")), "cu126": (525, 5.0, 9.0)}
RESTART = "Check that `nvidia-smi` works, and restart the machine if its driver has just been updated."


@dataclass(frozen=True)
class Card:
    """What is not known is 0."""

    name: str = "an NVIDIA GPU"
    driver: int = 0
    capability: float = 0


@cache
def listed_cards() -> tuple[Card, ...]:
    """The cards that the driver lists, which a build of torch for CPUs cannot see."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        lines = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout.splitlines()
        rows = [line.rsplit(", ", 2) for line in lines]
        return tuple(Card(name, int(driver.split(".")[0]), float(capability)) for name, driver, capability in rows)
    return ()


def _install(build: str) -> str:
    pins = (f"{name}=={metadata.version(name).partition('+')[0]}+{build}" for name in ("torch", "torchvision"))
    return f"`python -m pip install {' '.join(pins)} --extra-index-url https://download.pytorch.org/whl/{build}`"


def _advice(card: Card, failed: str) -> str:
    fitting = [name for name, (_, low, high) in BUILDS.items() if not card.capability or low <= card.capability <= high]
    usable = [name for name in fitting if name != failed and (not card.driver or card.driver >= BUILDS[name][0])]
    if usable:
        return f"To install a build that suits it, run {_install(usable[0])}."
    if not fitting:
        return "No build of this version of torch supports so old a card."
    driver = min(BUILDS[name][0] for name in fitting)
    if card.driver >= driver:
        return RESTART
    return f"Update its driver to version {driver} or later."


def _has_kernels(capability: tuple[int, int], built_for: list[str]) -> bool:
    """Compiled code runs on later cards of its own generation, and PTX, listed as `compute`, on any later card."""
    codes = [(name.startswith("compute"), divmod(int(name.split("_")[1].rstrip("af")), 10)) for name in built_for]
    return not codes or any(code <= capability and (ptx or code[0] == capability[0]) for ptx, code in codes)


def why_unusable(index: int) -> str:
    """Why this CUDA device cannot run networks, with the fix. Empty if it can, or if there is no such card."""
    import torch

    with warnings.catch_warnings(record=True) as warned:  # torch only warns, and only once
        warnings.simplefilter("always")
        available, found = torch.cuda.is_available(), torch.cuda.device_count()
        capability = torch.cuda.get_device_capability(index) if available and index < found else None
    said = " ".join(word for warning in warned for word in str(warning.message).split())
    build = f"cu{(torch.version.cuda or '').replace('.', '')}"
    if capability and not torch.version.hip and not _has_kernels(capability, torch.cuda.get_arch_list()):
        driver = next((card.driver for card in listed_cards()), 0)
        card = Card(torch.cuda.get_device_name(index), driver, capability[0] + capability[1] / 10)
        cause = f"has no kernels for its compute capability, {card.capability}"
    elif available or os.environ.get("CUDA_VISIBLE_DEVICES", "0")[:1] in ("", "-"):
        return ""
    elif "CUDA initialization" in said and "too old" not in said:
        return f"torch cannot start CUDA ({said[:150]}). {RESTART}"
    elif listed_cards() or found or "too old" in said:
        card = (listed_cards() or (Card(),))[0]
        driver_named = f"its driver, version {card.driver}" if card.driver else "its driver, which may be too old"
        cause = f"cannot start with {driver_named}" if torch.version.cuda else "is a build for CPUs only"
    else:
        return ""
    return f"This machine has {card.name}, but torch {torch.__version__} {cause}. {_advice(card, build)}"
