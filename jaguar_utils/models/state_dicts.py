"""Read a checkpoint that a training script saved, and sort its tensors into a network and what is left over."""

import pickle
import re
import warnings
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch._weights_only_unpickler import get_globals_in_pkl

from jaguar_utils.runtime.errors import UserError, count, first_few, one_line

Weights = dict[str, Tensor]
Spelling = dict[str, str]  # from a network's own name for each weight to a file's name for it
SAVE_AGAIN = "Save it with `torch.save(model.state_dict(), FILE)`, or give a function as model.py:embed."
TRAINING_STATE = re.compile(
    "(?i)optim|sched|scaler|^amp|rng|random|callbacks|loops|hyper_?param|hparams|config|^cfg|^args"
)
RUNS_CODE = re.compile(r"(os|posix|nt|sys|subprocess)\.|builtins\.(exec|eval|compile|open|__import__)$")


class MisfitError(ValueError):
    """The weights do not fit the network. The message is to follow "FILE does not fit ARCHITECTURE:"."""


class _NotLoaded(list[Any]):
    """Takes the place of any Python object in a checkpoint, such as Lightning's hyperparameters. It runs nothing."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


class _PlainDict:
    """The same for a subclass of dict, since torch fills only its own kinds."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def _foreign_names(file: Path) -> list[str]:
    """The classes and functions that a pickle refers to. They are only listed, and never imported."""
    with file.open("rb") as stream:
        if not stream.peek().startswith(b"PK"):  # before torch 1.6, the content followed three small pickles
            return [name for _ in range(4) for name in get_globals_in_pkl(stream)]
    return torch.serialization.get_unsafe_globals_in_checkpoint(file)


def _unpickle(file: Path) -> Any:
    foreign = _foreign_names(file)
    if dangerous := [name for name in foreign if RUNS_CODE.match(name)]:
        raise ValueError(f"loading it would run {dangerous[0]}")
    # A class's name need not say that it is a dictionary. If the names mislead, all but NumPy's are tried as one.
    for dictionaries in ("(?i).*dict$", "(?!numpy)"):
        stand_ins: list[Any] = [(_PlainDict if re.match(dictionaries, name) else _NotLoaded, name) for name in foreign]
        # Only as latin1 can Python 2's bytes be read. torch warns that it ignores the encoding, and uses it.
        quietly = warnings.catch_warnings(action="ignore")
        with suppress(pickle.UnpicklingError), torch.serialization.safe_globals(stand_ins), quietly:
            return torch.load(file, map_location="cpu", weights_only=True, encoding="latin1")
    raise ValueError("it is damaged, or holds more than tensors and plain values")  # torch would advise unsafe loading


def _tensors(saved: Mapping[Any, Any]) -> Weights:
    """Nested dictionaries as one, with dotted names. A tensor beside them, such as the best score, is no weight."""
    nested: Weights = {}
    for name, part in saved.items():
        if isinstance(part, Mapping) and not TRAINING_STATE.search(str(name)):
            nested |= {f"{name}.{key}": tensor for key, tensor in _tensors(part).items()}
    loose = {str(name): value for name, value in saved.items() if isinstance(value, Tensor)}
    return nested | {name: value for name, value in loose.items() if not nested or "." in name or value.ndim > 1}


def _colours_beside(saved: Mapping[Any, Any]) -> Weights:
    """The three colours' `mean` and `std`, if a checkpoint keeps both beside its weights."""
    with suppress(KeyError, TypeError, ValueError, RuntimeError):
        return {name: torch.as_tensor(saved[name]).reshape(3) for name in ("mean", "std")}
    return {}


def read_tensors(file: Path) -> Weights:
    """Every weight in the file. No code in it is run."""
    try:
        with file.open("rb") as stream:
            is_safetensors = stream.read(9).endswith(b"{")  # its header's length, then the header as JSON
        saved = load_file(file) if is_safetensors else _unpickle(file)
    except Exception as error:  # a damaged file can raise anything
        raise UserError(
            f"{file}: cannot be read as weights ({one_line(error).removeprefix('ValueError: ')}). {SAVE_AGAIN}"
        ) from error
    weights = _tensors(saved) if isinstance(saved, Mapping) else {}
    if not weights:
        raise UserError(
            f"{file}: holds no state dict. A whole saved model could run code, so is not loaded. {SAVE_AGAIN}"
        )
    return weights | _colours_beside(saved)


def take(weights: Weights, prefix: str) -> Weights:
    """Move the weights of one part out of the whole, and drop that prefix from their names."""
    return {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(prefix)}


class Place(NamedTuple):
    """Where a file may hold a network: under `prefix`, it has `matches` of the names in `spelling`."""

    prefix: str
    spelling: Spelling
    matches: int

    @property
    def is_whole(self) -> bool:
        return self.matches == len(self.spelling)


def _places(weights: Weights, spellings: list[Spelling]) -> list[Place]:
    """Every place that holds some of the network, the fullest first."""
    cuts = [(key, dot.end()) for key in weights for dot in re.finditer(r"^|\.", key)]
    places = []
    for spelling in spellings:
        names = set(spelling.values())
        prefixes = Counter(key[:cut] for key, cut in cuts if key[cut:] in names)
        places += [Place(prefix, spelling, matches) for prefix, matches in prefixes.items()]
    return sorted(places, key=lambda place: -place.matches) or [Place("", spellings[0], 0)]


def _twins(weights: Weights, copy: Place, chosen: Place) -> dict[str, str]:
    """From each key of a second copy to the chosen network's. A moving average has its own neck and head too."""
    # Each root is the prefix without the ending that both have: `teacher.`, for `teacher.net.` beside `student.net.`.
    root = copy.prefix
    chosen_root = chosen.prefix
    while (ending := re.search(r"(?<=\.)[^.]*\.$", root)) and f".{chosen_root}".endswith(f".{ending[0]}"):
        root = root.removesuffix(ending[0])
        chosen_root = chosen_root.removesuffix(ending[0])
    twins = {}
    if not chosen.prefix.startswith(root):
        twins = {key: chosen_root + key.removeprefix(root) for key in weights if key.startswith(root)}
    return twins | {copy.prefix + copy.spelling[name]: chosen.prefix + chosen.spelling[name] for name in copy.spelling}


def choose_network(weights: Weights, spellings: list[Spelling], asked: str | None) -> Place:
    """Find the network in the file, under the prefix that was `asked` for if any. Remove its other copies."""
    places = _places(weights, spellings)
    allowed = places
    if asked is not None:
        wanted = f"{asked.strip('.')}.".lstrip(".")
        exact = [place for place in places if place.prefix == wanted and place.is_whole]
        allowed = exact or [place for place in places if f".{wanted}" in f".{place.prefix}"]
    if not allowed:
        raise MisfitError(f"no network is under `{asked}`. Try prefix={places[0].prefix}")
    chosen = allowed[0]
    whole = {place.prefix: place for place in places if place.is_whole}
    spare: list[str] = []
    for copy in whole.values():
        if copy.prefix != chosen.prefix:
            twins = _twins(weights, copy, chosen)
            same = all(twin in weights and weights[key].equal(weights[twin]) for key, twin in twins.items())
            if not same and copy in allowed:
                options = " or ".join(f"`:prefix={prefix.rstrip('.')}`" for prefix in whole)
                raise MisfitError(f"it holds {len(whole)} networks with different weights. Add {options}.")
            spare += twins
    for key in spare:
        weights.pop(key, None)
    return chosen


def take_network(weights: Weights, own: Weights, place: Place) -> Weights:
    """Move the network's tensors out of `weights`. All must be there, in the shapes of the network's `own`."""
    fix = "Name the architecture that was trained, or give a function as model.py:embed."
    if missing := [name for name in place.spelling.values() if place.prefix + name not in weights]:
        if f"{place.prefix}fc_norm.weight" in weights:
            fix = "If it averages its patches, add `:pool=avg`."
        raise MisfitError(
            f"it lacks {len(missing):,} of that network's {count(len(place.spelling), 'tensor')}, "
            f"such as {missing[0]}. Its own start with {first_few(weights, 2)}. {fix}"
        )
    taken = {name: weights.pop(place.prefix + in_file) for name, in_file in place.spelling.items()}
    for name, tensor in taken.items():
        if tensor.shape != own[name].shape:
            if "pos" in name:
                fix = "Give the size that it was trained at, as in `:size=384`. If that fails, use model.py:embed."
            raise MisfitError(
                f"{name} has the shape {tuple(tensor.shape)} in the file, and needs {tuple(own[name].shape)}. {fix}"
            )
        if not tensor.isfinite().all():
            raise MisfitError(f"{name} holds NaN or infinity, so training had failed. Use an earlier checkpoint.")
    return taken


def group_by_layer(weights: Weights, prefix: str) -> dict[str, Weights]:
    """Group tensors by layer. A name loses what it shares with the network's `prefix`, if it then stays unique."""
    layers: dict[str, Weights] = defaultdict(dict)
    short = {}
    for key, tensor in weights.items():
        shared = prefix
        while not key.startswith(shared):
            shared = re.sub(r"[^.]*\.$", "", shared)
        layer, _, part = key.rpartition(".")
        if "." not in key.removeprefix(shared):  # a parameter that is in no layer counts as one
            layer = key
            part = "weight"
        layers[layer][part] = tensor
        short[layer] = layer.removeprefix(shared)
    uses = Counter(short.values())
    return {short[layer] if uses[short[layer]] == 1 else layer: tensors for layer, tensors in layers.items()}
