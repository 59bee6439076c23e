"""How a user writes a model: `[LABEL=]NAME`, where NAME may be `FILE[:TARGET][:OPTION=VALUE]...`."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath

JOIN_SCHEMES = ("shortlist", "fusion")
CODE, VECTORS = "py", "npy"
FILE = re.compile(
    rf"(?!hf:|timm:|open_clip:)(.+?\.(pth\.tar|pth|pt|ckpt|safetensors|bin|{CODE}|{VECTORS}))(?::(.*))?", re.IGNORECASE
)


@dataclass(frozen=True)
class ModelFile:
    """`target` is the architecture that weights fit, or the function in a Python file."""

    path: Path
    suffix: str
    target: str
    options: tuple[tuple[str, str], ...]


def model_file(name: str) -> ModelFile | None:
    """The parts of a name that means a file of weights, code or vectors. A folder may be called `best.pt` too."""
    if not (found := FILE.fullmatch(name)) or os.path.isdir(path := os.path.expanduser(found[1])):  # noqa: PTH111, PTH112
        return None
    parts = [part.strip() for part in (found[3] or "").split(":")]
    options = [
        (key.strip().lower(), value.strip()) for key, is_option, value in (p.partition("=") for p in parts) if is_option
    ]
    return ModelFile(Path(path), found[2].lower(), ":".join(part for part in parts if "=" not in part), tuple(options))


def split_label(entry: str, folder: Path = Path()) -> tuple[str, str]:
    """The label, or "", and the name. Lightning calls its files `epoch=9.ckpt`, so a path that exists has no label."""
    label, _, name = (part.strip() for part in entry.partition("="))
    path = file.path if (file := model_file(entry)) else os.path.expanduser(entry)  # noqa: PTH111
    plain = not name or ":" in label or os.path.exists(folder / path)  # noqa: PTH110, which never raises
    return ("", entry) if plain else (label, name)


def model_label(entry: str) -> str:
    """What the results call this model."""
    return next(filter(None, split_label(entry)))


def with_paths(entry: str, change: Callable[[str], str], folder: Path = Path()) -> str:
    """Apply `change` to any file or folder that a model names, which is relative to `folder`."""
    label, name = split_label(entry := entry.strip(), folder)
    scheme, _, rest = name.partition(":")
    if scheme in JOIN_SCHEMES and "+" in rest:
        first, _, second = rest.rpartition("+")
        name = f"{scheme}:{with_paths(first, change, folder)}+{second}"
    elif found := FILE.fullmatch(name):
        name = change(found[1].replace("\\", "/")) + name[found.end(1) :]
    elif "/" in (path := name.replace("\\", "/")) and os.path.isdir(folder / path):  # noqa: PTH112
        name = change(path)
    return f"{label}={name}" if label else name


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Each name with an absolute path in it cut to its last parts, as few as keep the names apart."""

    def cut(name: str, parts: int) -> str:
        found = re.fullmatch(r"((?:shortlist:|fusion:)?)((?:/|[A-Za-z]:[/\\]).*?)(:\w+=.*|)", name)
        return (
            found[1] + "/".join(PurePath(found[2].replace("\\", "/")).parts[1:][-parts:]) + found[3] if found else name
        )

    listed = list(dict.fromkeys(names))
    for parts in range(1, 2 + max((len(re.findall(r"[/\\]", name)) for name in listed), default=0)):
        if len({*(short := {name: cut(name, parts) for name in listed}).values()}) == len(listed):
            return short
    return dict(zip(listed, listed, strict=True))
