"""Errors that are shown as a message and not as a traceback, and help with wording them."""

import errno
import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")
WORK_IS_KEPT = "The work done so far is kept. Run the same command to continue."
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
SYSTEM_ERRORS = {
    **dict.fromkeys(DISK_FULL, "Make room on the disk, or move the store with JAGUAR_CACHE."),
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS), "Check its permissions, and close any program that has it open."
    ),
}
# Only Python has a class for it on every device. torch and OpenCV say it in words, as does a chapter's failed cell.
OUT_OF_MEMORY = re.compile(r"MemoryError|(out of|allocate|enough|insufficient) memory|bad.alloc|ALLOC_FAILED", re.I)
FREE_MEMORY = (
    "The memory ran out. Close other programs, and run the same command: the work done so far is kept. If it runs out "
    "again, choose a smaller model, or lower `frame_size`, `photos_per_animal` or the training's `batch` in a study "
    "file. If it was the GPU's memory, add `--device cpu`. A function of your own can take its frames one at a time."
)


class UserError(ValueError):
    """A mistake in the input. The message names the place and the fix."""


class UnknownModelError(UserError):
    """A model name that is not known. No study may go on without that model, since the name is probably mistyped."""


class ChapterError(RuntimeError):
    """A notebook's cell failed."""


def raise_any(problems: Sequence[str]) -> None:
    """If there are problems, raise one error that lists them all."""
    if problems:
        raise UserError("\n".join(problems))


def problems_of(action: Callable[[], object]) -> list[str]:
    """The message of the `UserError` that `action` raises, if it raises one."""
    try:
        action()
    except UserError as error:
        return [str(error)]
    return []


def choices(typed: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, and the whole list."""
    names = list(known)
    near = get_close_matches(typed.casefold(), names, n=1)
    return (f"Did you mean {near[0]!r}? " if near else "") + f"Choose from: {', '.join(names)}."


def one_line(error: BaseException, width: int = 200) -> str:
    """Shorten another library's error to one line, to quote it in a message."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:width]


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, the one that it was raised from, and so on."""
    while error:
        yield error
        error = error.__cause__


def retrying(action: Callable[[], Result], may_pass: Callable[[Exception], bool], waits: Iterable[float]) -> Result:
    """Do the action. After an error that `may_pass`, wait each of these numbers of seconds and do it again."""
    for seconds in waits:
        try:
            return action()
        except Exception as error:
            if not may_pass(error):
                raise
        time.sleep(seconds)
    return action()


@contextmanager
def exit_with_message() -> Iterator[None]:
    """Exit with status 2 for a mistake in the input or a lack of room, and 1 for a failed cell."""
    try:
        yield
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        print(f"\nStopped. {WORK_IS_KEPT}", file=sys.stderr)
        raise SystemExit(130) from None
    except Exception as error:
        *_, first = causes(error)  # those that follow it may blame a file or a model
        if OUT_OF_MEMORY.search(f"{type(first)} {first}"):
            message = f"{one_line(first, 1000)}\n{FREE_MEMORY}"
        elif isinstance(error, UserError | ChapterError | OSError):
            advice = SYSTEM_ERRORS.get(getattr(error, "errno", 0))
            message = f"{error}\n{advice} {WORK_IS_KEPT}" if advice else str(error)
        else:
            raise
        print(message, file=sys.stderr)
        raise SystemExit(1 if isinstance(error, ChapterError) else 2) from None


def count(number: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun: `1 photo`, `1,895 photos`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first_few(items: Iterable[object], most: int = 10) -> str:
    """List the first items and count the rest: `a, b, c and 4 more`."""
    names = list(map(str, items))
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def listed(items: Iterable[str]) -> str:
    """`a`, `a and b`, or `a, b and c`."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def _install_advice(extra: str) -> str:
    """A clone stays editable. Elsewhere the libraries are named, since this package is not on PyPI."""
    if (Path(__file__).parents[2] / "constraints.txt").is_file():
        return f'In the clone, run `pip install --constraint constraints.txt --editable ".[{extra}]"`.'
    needs = [need.partition(";")[0] for need in metadata.requires("jaguar-utils") or () if f"'{extra}'" in need]
    return f"Run `pip install {' '.join(map(json.dumps, needs))}`."


def missing_libraries(*modules: str, extra: str = "paper") -> list[str]:
    """A sentence that names those of an extra's modules that are not installed, if any."""
    absent = [module for module in modules if find_spec(module) is None]
    return [f"Not installed: {', '.join(absent)}. {_install_advice(extra)}"] if absent else []
