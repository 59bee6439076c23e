"""Text in, text out."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from bs4 import UnicodeDammit

from jaguar_utils.bounds import MOST_TABLE_BYTES, refuse_large
from jaguar_utils.errors import UserError


def read_text(path: Path, most_bytes: int = MOST_TABLE_BYTES) -> str:
    """A file as editors and spreadsheets save it: UTF-8, anything with a byte-order mark, or Windows-1252."""
    try:
        refuse_large(path, most_bytes)
        return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def folded(name: str) -> str:
    """As Windows and macOS compare the names of files."""
    return unicodedata.normalize("NFC", name).casefold()


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 photo`, `1,895 photos`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first_few(items: Iterable[object], most: int = 10) -> str:
    """`a, b, c and 4 more`."""
    names = list(map(str, items))
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
