"""Errors that are shown as a message, not as a traceback."""

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

KEPT = "What was done so far is kept, and the same command goes on from there."


class UserError(ValueError):
    """A mistake in the input. The message names the place and the mend."""


class ChapterError(RuntimeError):
    """A notebook's cell failed."""


def choices(typed: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, and the whole list."""
    names = list(known)
    near = get_close_matches(typed.casefold(), names, n=1)
    return (f"Did you mean {near[0]!r}? " if near else "") + f"Choose from: {', '.join(names)}."


def one_line(error: BaseException, width: int = 200) -> str:
    """Another library's error, as the cause within a message."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:width]


@contextmanager
def exit_with_message() -> Iterator[None]:
    """Exit with status 2 for a mistake in the input or a file that cannot be used, and 1 for a failed cell."""
    try:
        yield
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        print(f"\nStopped. {KEPT}", file=sys.stderr)
        raise SystemExit(130) from None
    except (UserError, ChapterError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        print(f"{error}\nMake room, or move the store with JAGUAR_CACHE. {KEPT}" if full else error, file=sys.stderr)
        raise SystemExit(1 if isinstance(error, ChapterError) else 2) from None
