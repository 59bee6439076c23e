"""How a user writes a model: `[LABEL=]NAME`, where NAME may be `FILE[:TARGET][:OPTION=VALUE]...`."""
# A name need not be a valid path. pathlib raises on some such names, and os.path never does.
# ruff: noqa: PTH110, PTH111, PTH112, PTH113

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os.path import exists, expanduser, isdir, isfile
from pathlib import Path

JOIN_SCHEMES = ("shortlist", "fusion")
CODE = "py"
VECTORS = "npy"
SUFFIXES = (".pth.tar", ".pth", ".pt", ".ckpt", ".safetensors", ".bin", ".py", ".npy")
MAX_PATH_PARTS = 100


@dataclass(frozen=True)
class ModelFile:
    """`target` is the architecture that weights fit, or the function in a Python file."""

    path: Path
    suffix: str
    target: str
    options: tuple[tuple[str, str], ...]


def _file_in(name: str, folder: Path) -> str:
    """The start of the name that is a file's path, if any: one with a known suffix, or any real file before a colon."""
    if name.startswith(("hf:", "timm:", "open_clip:")):
        return ""
    for end in re.finditer(":|$", name):
        path = name[: end.start()]
        if path.lower().endswith(SUFFIXES) or (end[0] and isfile(folder / expanduser(path))):
            return path
    return ""


def model_file(name: str, folder: Path = Path()) -> ModelFile | None:
    """The parts of a name that means a file of weights, code or vectors. A folder may be called `best.pt` too."""
    written = _file_in(name, folder)
    path = Path(expanduser(written))
    if isdir(path):  # as is the path of no file
        return None
    target = []
    options = []
    for part in name[len(written) + 1 :].split(":"):
        option, is_option, value = part.partition("=")
        if is_option:
            options.append((option.strip().lower(), value.strip()))
        else:
            target.append(part.strip())
    return ModelFile(path, path.suffix[1:].lower(), ":".join(target), tuple(options))


def split_label(entry: str, folder: Path = Path()) -> tuple[str, str]:
    """The label, or "", and the name. Lightning calls its files `epoch=9.ckpt`, so a path that exists has no label."""
    label, _, name = map(str.strip, entry.partition("="))
    file = model_file(entry, folder)
    path = file.path if file else expanduser(entry)
    if not name or ":" in label or exists(folder / path):
        return "", entry
    return label, name


def model_label(entry: str) -> str:
    """What the results call this model."""
    label, name = split_label(entry)
    return label or name


def with_paths(entry: str, change: Callable[[str], str], folder: Path = Path()) -> str:
    """Apply `change` to any file or folder that a model names, which is relative to `folder`."""
    label, name = split_label(entry.strip(), folder)
    scheme, _, rest = name.partition(":")
    path = name.replace("\\", "/")
    if scheme in JOIN_SCHEMES and "+" in rest:
        first, _, second = rest.rpartition("+")
        name = f"{scheme}:{with_paths(first, change, folder)}+{second}"
    elif file := _file_in(path, folder):
        name = change(file) + name[len(file) :]
    elif "/" in path and isdir(folder / path):
        name = change(path)
    return f"{label}={name}" if label else name


def _with_short_path(name: str, parts: int) -> str:
    """Cut an absolute path in the name to its last `parts`."""
    match = re.fullmatch(r"((?:shortlist:|fusion:)?)((?:/|[A-Za-z]:[/\\]).*?)(:\w+=.*|)", name)
    if not match:
        return name
    scheme, path, options = match.groups()
    return scheme + "/".join(re.split(r"[/\\]+", path.rstrip("/\\"))[1:][-parts:]) + options


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Each name with an absolute path in it cut to its last parts, as few as keep the names apart."""
    whole = {name: name for name in names}
    for parts in range(1, MAX_PATH_PARTS):
        short = {name: _with_short_path(name, parts) for name in whole}
        if len(set(short.values())) == len(whole):
            return short
    return whole
