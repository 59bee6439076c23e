"""What a command prints and writes. A place is checked before the work starts, and no user's file is replaced."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.errors import UserError, raise_any
from jaguar_utils.runtime.files import check_writable, write_together


def make_folder(path: Path) -> Path:
    check_writable(path, "Choose another.")
    path.mkdir(parents=True, exist_ok=True)
    return path


def make_empty_folder(path: Path) -> None:
    if any(make_folder(path).iterdir()):
        raise UserError(f"{path}: is not empty, and its files could be overwritten. Name a new folder.")


@contextmanager
def new_folder(path: Path, resume: bool = False) -> Iterator[None]:
    """Make an empty folder, and remove it again if it is new and the command fails before writing anything.

    With `resume`, it holds what the same command left unfinished.
    """
    made = not path.exists()
    try:
        if not resume:
            make_empty_folder(path)
        yield
    finally:
        if made and path.is_dir() and not any(path.iterdir()):
            path.rmdir()


def check_manifest_path(out: Path) -> None:
    if out.is_dir() or out.suffix.lower() != ".csv":
        raise UserError(f"{out}: --out must name a file that ends in .csv.")
    check_writable(out.parent)


def check_figure_path(out: Path) -> None:
    """An earlier figure may be replaced, but never a photo."""
    from PIL import Image

    from jaguar_utils.present.style import SOFTWARE

    if out.is_dir() or out.suffix.lower() != ".png":
        raise UserError(f"{out}: --out must name a file that ends in .png.")
    check_writable(out.parent)
    if not out.exists():
        return
    with suppress(OSError), Image.open(out) as image:
        if image.info.get("Software") == SOFTWARE:
            return
    raise UserError(f"{out}: exists already, and would be lost. Delete it, or name another file with --out.")


def write_manifest(table: Any, out: Path) -> None:
    if out.exists() and out.read_bytes() != to_csv(table).encode():
        raise UserError(f"{out}: exists already, and would be lost. Delete it, or name another file with --out.")
    write_together({out: to_csv(table)})
    print(f"Wrote {out}. Its paths are relative to its own folder.")


def print_notes(notes: Iterable[object], skipped: Iterable[object] = ()) -> None:
    for text in notes:
        print(f"- {text}", flush=True)
    for text in skipped:
        print(f"- Skipped {text}", flush=True)


def print_rehearsal(study: Any, book: bool, controls: bool) -> None:
    from jaguar_utils.book.rehearsal import rehearse

    text, problems = rehearse(study, book, controls)
    print(text, flush=True)
    raise_any(problems)
