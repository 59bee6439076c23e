"""Find the book's files, and read and write files safely: size limits, text encodings and atomic writes."""

import hashlib
import os
import time
import unicodedata
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from pathlib import Path

from bs4 import UnicodeDammit
from platformdirs import user_data_path

from jaguar_utils.runtime.errors import UserError, retrying

PACKAGE = Path(__file__).parent.parent
SHIPPED = PACKAGE / "_project" if (PACKAGE / "_project").is_dir() else PACKAGE.parent
# Each limit is far above what people bring, and is checked before the costly step.
MAX_PHOTOS = 250_000  # or rows
MAX_PIXELS = 150_000_000
MAX_TABLE_BYTES = 500_000_000
MAX_STUDY_BYTES = 10_000_000
LOCK_WAITS = (0.02, 0.1, 0.4, 1, 2)  # seconds


def project() -> Path:
    """The book that the working folder is in, so that edited chapters count, or else the one that was shipped."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if all((folder / name).exists() for name in ("_config.yml", "notebooks", "book/_toc.yml")):
            return folder
    return SHIPPED


def data_folder() -> Path:
    """Where the public sets are kept: `JAGUAR_DATA`, or else the user's folder for programs' data."""
    return Path(os.environ.get("JAGUAR_DATA") or user_data_path("jaguar-utils")).expanduser().absolute()


def demo_rows() -> Path:
    file = project() / "data_manifest.csv"
    return file if file.exists() else SHIPPED / file.name


def check_size(file: Path, most: int, size: int | None = None) -> None:
    """Refuse a file of more than `most` bytes. For a compressed file, give its unpacked `size`."""
    size = size or file.stat().st_size
    if size > most:
        raise UserError(f"{file}: holds {size / 1e6:,.0f} MB, and the limit is {most / 1e6:,.0f}. Check the path.")


def check_count(file: Path, number: int, what: str, most: int | None = None) -> None:
    most = most or MAX_PHOTOS
    if number > most:
        raise UserError(f"{file}: has more than {most:,} {what}, which is the limit. Divide it into several sets.")


def read_text(path: Path, most_bytes: int = MAX_TABLE_BYTES) -> str:
    """Read a file as editors and spreadsheets save it: UTF-8, anything with a byte-order mark, or Windows-1252."""
    try:
        check_size(path, most_bytes)
        return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def fold_case(name: str) -> str:
    """Normalise a file name, so that it compares as it does on Windows and macOS."""
    return unicodedata.normalize("NFC", name).casefold()


def relative_path(path: Path, folder: Path) -> str:
    """The way from `folder` to `path`, with forward slashes. On another drive there is none, so the path is whole."""
    path = path.parent.resolve() / path.name
    folder = folder.resolve()
    return Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()


def file_state(path: Path) -> tuple[int, ...] | None:
    """What any change to the file changes. None if the last one was so recent that another could have the same time."""
    status = path.stat()
    tick = 0.02 if status.st_ctime_ns % 10**9 else 2  # some file systems count whole seconds, or pairs of them
    state = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return state if abs(time.time() - status.st_ctime) > tick else None


@lru_cache(maxsize=2**16)
def _sha256(path: Path, state: object) -> str:
    """`state` only keys the cache."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digest(path: Path) -> str:
    """The file's SHA-256. A process reads it again only if it has changed."""
    return _sha256(path.absolute(), file_state(path) or object())  # a new object is in no cache


def check_writable(folder: Path, fix: str = "Choose another folder with --out.") -> None:
    """Refuse a folder that cannot be written to, or cannot be made. Nothing is left behind."""
    try:
        nearest = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
        trial = nearest / f".{uuid.uuid4().hex}"
        trial.touch()  # on Windows, tempfile answers a refusal by trying two billion other names
        trial.unlink()
    except OSError as error:
        raise UserError(f"{folder}: cannot be used as a folder to write in ({error.strerror}). {fix}") from error


@cache
def package_digest() -> str:
    """Hash this package's code, templates and tables. Nothing in the store depends on it."""
    digest = hashlib.sha256()
    for file in sorted(PACKAGE.rglob("*")):
        in_book = file.is_relative_to(PACKAGE / "_project")  # only a wheel has that folder
        if file.suffix in (".py", ".html", ".js", ".csv", ".yml", ".md", ".txt") and not in_book:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}{path.suffix}")


def move(source: Path, target: Path) -> None:
    """Rename, in place of any file there. Windows refuses for as long as a virus scanner has either of them open."""
    retrying(lambda: source.replace(target), lambda error: isinstance(error, PermissionError), LOCK_WAITS)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that becomes `path` once it is whole, so that a crash or a second writer leaves no half."""
    temporary = _beside(path)
    try:
        yield temporary
        move(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _put_back(path: Path, earlier: bytes | None) -> None:
    if earlier is None:
        path.unlink()
    else:
        with replacing(path) as temporary:
            temporary.write_bytes(earlier)


def write_together(texts: Mapping[Path, str | bytes]) -> None:
    """Write all of these files or none, even if the disk fills or one is locked."""
    temporaries = {path: _beside(path) for path in texts}
    with ExitStack() as undo:
        for path, text in texts.items():
            undo.callback(temporaries[path].unlink, missing_ok=True)
            temporaries[path].write_bytes(text.encode() if isinstance(text, str) else text)
        for path, temporary in temporaries.items():
            earlier = path.read_bytes() if path.is_file() else None
            move(temporary, path)
            undo.callback(_put_back, path, earlier)
        undo.pop_all()
