"""The content-keyed cache. A costly step's result is kept under a digest of everything that it depends on."""

import ast
import gc
import hashlib
import os
import threading
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

FORMAT = 1
Arrays = dict[str, NDArray[Any]]
_parsing = threading.Lock()


def root() -> Path:
    """The store's folder: `JAGUAR_CACHE`, or else the user's cache."""
    return Path(os.environ.get("JAGUAR_CACHE") or user_cache_path("jaguar-utils"), f"v{FORMAT}").expanduser().absolute()


def digest(*parts: object) -> str:
    """A key for arrays, by content, and for plain values, by `repr`."""
    summary = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            summary.update(f"array {part.dtype} {part.shape}\0".encode())
            summary.update(np.ascontiguousarray(part).data)
        else:
            summary.update(f"{part!r}\0".encode())
    return summary.hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Undocumented(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _parsed(file: Path) -> ast.Module:
    """Python 3.11 fails if another thread parses anything meanwhile, as np.load does. A collection would let one in."""
    with _parsing, ExitStack() as afterwards:
        if gc.isenabled():
            gc.disable()
            afterwards.callback(gc.enable)
        return ast.parse(file.read_bytes())


@cache
def code_digest(*sources: str, libraries: tuple[str, ...] = ()) -> str:
    """A key for the code of a step: its modules, as globs within this package, and its libraries' versions.

    Layout, comments and docstrings are not part of it.
    """
    files = [file for pattern in sources for file in sorted(Path(__file__).parent.glob(pattern))]
    if not files:
        raise FileNotFoundError(f"no source file matches {sources}")
    code = [ast.unparse(_Undocumented().visit(_parsed(file))) for file in files]
    return digest(*code, *map(metadata.version, libraries))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that becomes `path` once it is whole, so that a crash or a second writer leaves no half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_together(texts: Mapping[Path, str]) -> None:
    """No file is replaced until all are written, so that a full disk leaves the earlier set as it was."""
    with ExitStack() as pending:
        for path, text in texts.items():
            pending.enter_context(replacing(path)).write_text(text, encoding="utf-8")


def location(step: str, key: str, suffix: str = ".npz") -> Path:
    return root() / f"{step}/{key[:2]}/{key}{suffix}"


def get(step: str, key: str) -> Arrays | None:
    """The stored arrays. A damaged entry counts as absent, and so is computed again."""
    try:
        with location(step, key).open("rb") as file, np.load(file) as entry:
            return dict(entry)
    except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile, SystemError):  # see `_parsed` for the last
        return None


def put(step: str, key: str, arrays: Arrays) -> None:
    with replacing(location(step, key)) as temporary:
        np.savez(temporary, allow_pickle=False, **arrays)


def fetch(step: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The stored arrays, computed and stored first if need be."""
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
