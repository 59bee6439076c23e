"""The content-keyed cache. A costly step's result is kept under a digest of everything that it depends on."""

import hashlib
import io
import os
import re
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from jaguar_utils.runtime.files import check_writable, file_digest, file_state, replacing

FORMAT = 1
DAY = 86_400  # seconds
OPENCV = "opencv-python-headless"
Arrays = dict[str, NDArray[Any]]


def root() -> Path:
    """The store's folder: `JAGUAR_CACHE`, or else the user's cache."""
    folder = os.environ.get("JAGUAR_CACHE") or user_cache_path("jaguar-utils")
    return Path(folder, f"v{FORMAT}").expanduser().absolute()


def check() -> None:
    check_writable(root(), "It is the store, which keeps the work done so far. Set JAGUAR_CACHE to another folder.")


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


def _read(file: Path) -> bytes:
    """An entry's bytes, or none. Its time of change becomes the day of its last use, which pruning goes by."""
    data = b""
    with suppress(OSError), file.open("rb") as stream:
        data = stream.read()
        if time.time() - os.fstat(stream.fileno()).st_mtime > DAY:
            os.utime(file)
    return data


def write_checked(file: Path, write: Callable[[Path], object]) -> None:
    """Let `write` make the file, and add a checksum. Those in an archive cover neither its index nor unread bytes."""
    with replacing(file) as temporary:
        write(temporary)
        with temporary.open("r+b") as stream:
            stream.write(zlib.crc32(stream.read()).to_bytes(4))


def _is_checked(data: bytes) -> bool:
    content = memoryview(data)[:-4]
    return bool(content) and zlib.crc32(content).to_bytes(4) == data[-4:]


def read_checked(file: Path) -> io.BytesIO | None:
    """What `write_checked` wrote. A damaged file counts as absent, and so is computed again."""
    data = _read(file)
    return io.BytesIO(data) if _is_checked(data) else None


def get(step: str, key: str, attempts: int = 10) -> Arrays | None:
    """Read the stored arrays, if any."""
    stream = read_checked(location(step, key))
    if not stream or not attempts:
        return None
    try:
        with np.load(stream) as entry:
            return dict(entry)
    except SystemError:  # Python 3.11 can fail so when two threads parse a header at once
        return get(step, key, attempts - 1)


def put(step: str, key: str, arrays: Arrays) -> None:
    write_checked(location(step, key), lambda file: np.savez(file, allow_pickle=False, **arrays))


def fetch(step: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Read the stored arrays, or compute and store them if there are none."""
    arrays = get(step, key)
    if arrays is None:
        arrays = compute()
        put(step, key, arrays)
    return arrays


def _checked_text(data: bytes) -> str | None:
    checksum, _, text = data.decode(errors="replace").partition("\n")
    return text if checksum == digest(text) else None


def get_text(step: str, key: str) -> str | None:
    """As `get`, for a short text, which is much quicker to read. The first line checks the rest."""
    return _checked_text(_read(location(step, key, ".txt")))


def put_text(step: str, key: str, text: str) -> None:
    with replacing(location(step, key, ".txt")) as temporary:
        temporary.write_bytes(f"{digest(text)}\n{text}".encode())


def fetch_text(step: str, key: str, compute: Callable[[], str]) -> str:
    text = get_text(step, key)
    if text is None:
        text = compute()
        put_text(step, key, text)
    return text


def fetch_file(step: str, key: str, suffix: str, write: Callable[[Path], object]) -> Path:
    """A file that other code opens by name, which `write` makes if it is absent or damaged. Its digest is beside it."""
    file = location(step, key, suffix)
    with suppress(OSError):
        if file_digest(file) == get_text(step, key + suffix):
            return file
    with replacing(file) as temporary:
        write(temporary)
        put_text(step, key + suffix, file_digest(temporary))
    return file


def unpacked_files(folder: Path) -> list[Path]:
    """What a data set's folder in the store has of its own: the manifest, and pictures that are named by a number."""
    return sorted(file for file in folder.rglob("*") if re.fullmatch(r"manifest\.csv|\d{6}\.\w+", file.name))


def folder_digest(folder: Path) -> str:
    return digest(list(map(file_digest, unpacked_files(folder))))


def own_files(path: Path) -> list[Path]:
    """The files at an entry's path whose content proves that the store wrote them. A name alone proves nothing."""
    beside = path.with_name(f"{path.name}.txt")
    recorded = beside.is_file() and _checked_text(beside.read_bytes())
    if path.is_dir():
        nested = [file for entry in path.glob("v*/*/*/*") for file in own_files(entry)]  # a rehearsal's store
        return unpacked_files(path) if recorded == folder_digest(path) else nested
    data = path.read_bytes()
    proofs = (
        recorded and recorded == file_digest(path),
        path.suffix == ".txt" and _checked_text(data) is not None,
        path.suffixes in ([".npz"], [".pt"]) and _is_checked(data),
        path.suffix == ".dataframe" and path.stem == digest(data.decode(errors="replace")),
    )
    return [path] if any(proofs) else []


def remembered_digest(file: Path) -> str:
    """`file_digest` for weights, which may be tens of gigabytes. They are read again only if the file has changed."""
    if (state := file_state(file)) is None:
        return file_digest(file)
    return fetch_text("weights", digest(str(file.resolve()), state), lambda: file_digest(file))
