"""The content-keyed cache. A costly step's result is kept under a digest of everything that it depends on."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from jaguar_utils.runtime.files import replacing

FORMAT = 1
OPENCV = "opencv-python-headless"
Arrays = dict[str, NDArray[Any]]


def root() -> Path:
    """The store's folder: `JAGUAR_CACHE`, or else the user's cache."""
    return Path(os.environ.get("JAGUAR_CACHE") or user_cache_path("jaguar-utils"), f"v{FORMAT}").expanduser().absolute()


def digest(*parts: object) -> str:
    """Make a key from arrays, by their content, and from plain values, by their `repr`."""
    summary = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            summary.update(f"array {part.dtype} {part.shape}\0".encode())
            summary.update(np.ascontiguousarray(part).data)
        else:
            summary.update(f"{part!r}\0".encode())
    return summary.hexdigest()[:32]


@cache
def library_versions(libraries: tuple[str, ...]) -> list[str]:
    return [metadata.version(name) for name in libraries]


@dataclass(frozen=True)
class Step:
    """A computation whose results are stored. They are reused until `version`, or one of the `libraries`, changes.

    Raise `version` when you change what the step returns. `tests/golden` fails if you forget.
    """

    name: str
    version: int
    libraries: tuple[str, ...] = ()

    def key(self, *inputs: object) -> str:
        """The key of the step's result for these inputs, which are arrays or plain values."""
        return digest(self.name, self.version, library_versions(self.libraries), *inputs)


def location(step: str, key: str, suffix: str = ".npz") -> Path:
    return root() / f"{step}/{key[:2]}/{key}{suffix}"


def get(step: str, key: str) -> Arrays | None:
    """Read the stored arrays, if any. A damaged entry counts as absent, and so is computed again."""
    try:
        with location(step, key).open("rb") as file, np.load(file) as entry:
            return dict(entry)
    except SystemError:  # Python 3.11 can fail so when two threads parse a header at once
        return get(step, key)
    except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
        return None


def put(step: str, key: str, arrays: Arrays) -> None:
    with replacing(location(step, key)) as temporary:
        np.savez(temporary, allow_pickle=False, **arrays)


def fetch(step: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Read the stored arrays, or compute and store them if there are none."""
    arrays = get(step, key)
    if arrays is None:
        arrays = compute()
        put(step, key, arrays)
    return arrays


def get_text(step: str, key: str) -> str | None:
    """As `get`, for a short text, which is much quicker to read. The first line checks the rest."""
    try:
        check, _, text = location(step, key, ".txt").read_bytes().decode().partition("\n")
    except (FileNotFoundError, UnicodeError):
        return None
    return text if check == digest(text) else None


def fetch_text(step: str, key: str, compute: Callable[[], str]) -> str:
    if (text := get_text(step, key)) is None:
        text = compute()
        with replacing(location(step, key, ".txt")) as temporary:
            temporary.write_bytes(f"{digest(text)}\n{text}".encode())
    return text
