"""Read a checkpoint that a training script saved, and sort its tensors into a network and what is left over."""

import argparse
import pickle
import re
import zipfile
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from jaguar_utils.runtime.errors import UserError, count, first_few, one_line

Weights = dict[str, Tensor]
SAVE_AGAIN = "Save it with `torch.save(model.state_dict(), FILE)`, or give a function as model.py:embed."
TRAINING_STATE = re.compile("optim|sched|scaler|^amp|rng|random|callbacks|loops|hyper_?param|hparams|config|^cfg|^args")
RUNS_CODE = re.compile(r"(os|posix|nt|sys|subprocess)\.|builtins\.(exec|eval|compile|open|__import__)$")


class _NotLoaded(list[Any]):
    """Takes the place of any Python object in a checkpoint, such as Lightning's hyperparameters. It runs nothing."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


class _PlainDict:
    """The same for a subclass of dict, since torch fills only its own kinds."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def _unpickle(file: Path) -> Any:
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(file) if zipfile.is_zipfile(file) else []
    if dangerous := [name for name in foreign if RUNS_CODE.match(name)]:
        raise ValueError(f"loading it would run {dangerous[0]}")
    # A class's name need not say that it is a dictionary. If the names mislead, all but NumPy's are tried as one.
    for dictionaries in ("(?i).*dict$", "(?!numpy)"):
        stand_ins = [(_PlainDict if re.match(dictionaries, name) else _NotLoaded, name) for name in foreign]
        # timm's training script saves a Namespace, and an old file cannot be searched for one.
        allowed: Any = [*stand_ins] if stand_ins else [argparse.Namespace]
        with suppress(pickle.UnpicklingError), torch.serialization.safe_globals(allowed):
            return torch.load(file, map_location="cpu", weights_only=True)
    raise ValueError("it is damaged, or holds more than tensors and plain values")  # torch would advise unsafe loading


def _tensors(saved: Mapping[Any, Any]) -> Weights:
    """Nested dictionaries as one, with dotted names. A tensor beside them, such as the best score, is no weight."""
    inner = {name: part for name, part in saved.items() if isinstance(part, Mapping)}
    parts = {name: _tensors(part) for name, part in inner.items() if not TRAINING_STATE.search(str(name).lower())}
    nested = {f"{name}.{key}": tensor for name, part in parts.items() for key, tensor in part.items()}
    loose = {str(name): value for name, value in saved.items() if isinstance(value, Tensor)}
    return nested | {name: value for name, value in loose.items() if not nested or "." in name or value.ndim > 1}


def read_tensors(file: Path) -> Weights:
    """Every weight in the file. No code in it is run."""
    try:
        saved = load_file(file) if file.suffix.lower() == ".safetensors" else _unpickle(file)
    except Exception as error:  # a damaged file can raise anything
        raise UserError(
            f"{file}: cannot be read as weights ({one_line(error).removeprefix('ValueError: ')}). {SAVE_AGAIN}"
        ) from error
    if not isinstance(saved, Mapping) or not (found := _tensors(saved)):
        raise UserError(
            f"{file}: holds no state dict. A whole saved model could run code, so is not loaded. {SAVE_AGAIN}"
        )
    return found


def _prefixes(weights: Weights, names: Iterable[str]) -> Counter[str]:
    """How many of these names follow each prefix in the file."""
    wanted = set(names)
    cuts = ((key, place) for key in weights for place in (0, *(dot.end() for dot in re.finditer(r"\.", key))))
    return Counter(key[:place] for key, place in cuts if key[place:] in wanted)


def find_network(
    weights: Weights, spellings: list[dict[str, str]], asked: str | None, file: Path
) -> tuple[str, dict[str, str]]:
    """The network's prefix in the file, and the one of its `spellings` (a file's names for its own) that fits."""
    found = [(n, prefix, names) for names in spellings for prefix, n in _prefixes(weights, names.values()).items()]
    wanted = f"{asked.strip('.')}.".lstrip(".") if asked is not None else None
    exact = [one for one in found if one[1] == wanted and one[0] == len(one[2])]
    chosen = exact or [one for one in found if wanted is None or f".{wanted}" in f".{one[1]}"]
    if found and not chosen:
        raise UserError(f"{file}: no network is under `{asked}`. Try prefix={max(found, key=lambda f: f[0])[1]}")
    most, prefix, names = max(chosen, key=lambda one: one[0], default=(0, "", spellings[0]))
    copies = {other: theirs for n, other, theirs in found if n == most == len(names) and other != prefix}
    spare = list[str]()
    for other, theirs in copies.items():  # such as a moving average, which has its own copy of any other layers too
        root, our_root = _own_part(other, prefix), _own_part(prefix, other)
        twins = (
            {}
            if prefix.startswith(root)
            else {k: our_root + k.removeprefix(root) for k in weights if k.startswith(root)}
        )
        twins |= {other + theirs[name]: prefix + names[name] for name in names}
        same = all(ours in weights and torch.equal(weights[key], weights[ours]) for key, ours in twins.items())
        if not same and any(other == one[1] for one in chosen):
            options = " or ".join(f"`:prefix={one.rstrip('.')}`" for one in (prefix, *copies))
            raise UserError(f"{file}: holds {1 + len(copies)} networks with different weights. Add {options}.")
        spare += twins
    for key in spare:
        weights.pop(key, None)
    return prefix, names


def _own_part(prefix: str, other: str) -> str:
    """The prefix without the ending that the other has too: `teacher.`, for `teacher.net.` beside `student.net.`."""
    parts, others = prefix.split(".")[:-1], other.split(".")[:-1]
    while len(parts) > 1 and parts[-1:] == others[-1:]:
        parts, others = parts[:-1], others[:-1]
    return "".join(f"{part}." for part in parts)


def take_network(weights: Weights, own: Weights, prefix: str, names: dict[str, str], what: str) -> Weights:
    """Move the network's tensors out of `weights`. All must be there, in the right shapes."""
    fix = "Name the architecture that was trained, or give a function as model.py:embed."
    if missing := [theirs for theirs in names.values() if prefix + theirs not in weights]:
        lacks = f"it lacks {len(missing):,} of that network's {count(len(names), 'tensor')}, such as {missing[0]}"
        fix = "If it averages its patches, add `:pool=avg`." if f"{prefix}fc_norm.weight" in weights else fix
        raise UserError(f"{what}: {lacks}. Its own start with {first_few(weights, 2)}. {fix}")
    taken = {ours: weights.pop(prefix + theirs) for ours, theirs in names.items()}
    for name, tensor in taken.items():
        if tensor.shape != own[name].shape:
            shapes = f"{name} has the shape {tuple(tensor.shape)} in the file, and needs {tuple(own[name].shape)}"
            fix = "Give the size that it was trained at, as in `:size=384`." if re.search("pos", name) else fix
            raise UserError(f"{what}: {shapes}. {fix}")
        if not tensor.isfinite().all():
            raise UserError(f"{what}: {name} holds NaN or infinity, so training had failed. Use an earlier checkpoint.")
    return taken


def layers(weights: Weights, prefix: str) -> dict[str, Weights]:
    """Group tensors by layer. A name loses what it shares with the network's `prefix`, if it then stays unique."""
    found: dict[str, Weights] = defaultdict(dict)
    short = {}
    for key, tensor in weights.items():
        wrappers = prefix
        while not key.startswith(wrappers):
            wrappers = re.sub(r"[^.]*\.$", "", wrappers)
        layer, _, part = key.rpartition(".") if "." in key.removeprefix(wrappers) else (key, "", "weight")
        found[layer][part], short[layer] = tensor, layer.removeprefix(wrappers)
    taken = Counter(short.values())
    return {short[layer] if taken[short[layer]] == 1 else layer: tensors for layer, tensors in found.items()}
