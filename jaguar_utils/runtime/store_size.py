"""Measure the store, and remove what has not been used lately."""

import re
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jaguar_utils.runtime import store

# A key, or the name of a temporary file that a killed run left. Nothing else in the folder is the store's.
ENTRY = re.compile(r"(\.?[0-9a-f]{32})(\..*)?")


@dataclass(frozen=True)
class Entry:
    """The files that one step keeps under one key."""

    step: str
    paths: list[Path]
    size: int
    last_used: float

    def unused_for(self, days: float) -> bool:
        return time.time() - self.last_used >= days * store.DAY

    def remove(self) -> None:
        for path in self.paths:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def _files(paths: list[Path]) -> Iterator[Path]:
    """These paths, with each folder that is not empty replaced by what it holds."""
    for path in paths:
        yield from list(path.rglob("*")) or [path]


def entries() -> list[Entry]:
    paths_by_key = defaultdict(list)
    for path in store.root().glob("*/[0-9a-f][0-9a-f]/*"):
        if match := ENTRY.fullmatch(path.name):
            paths_by_key[path.parts[-3], match[1]].append(path)
    measured = []
    for (step, _), paths in sorted(paths_by_key.items()):
        with suppress(FileNotFoundError):  # another run has just renamed it
            statuses = [file.lstat() for file in _files(paths)]
            size = sum(status.st_size for status in statuses)
            last_used = max(status.st_mtime for status in statuses)
            measured.append(Entry(step, paths, size, last_used))
    return measured


def in_units(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def describe(stored: list[Entry], days: int) -> str:
    """A table of each step's entries, the largest step first."""
    sizes: Counter[str] = Counter()
    for entry in stored:
        sizes[entry.step] += entry.size
    lines = [f"{'step':<14}{'entries':>10}{'size':>12}{f'unused for {days} days':>22}"]
    for step, size in [*sizes.most_common(), ("total", sizes.total())]:
        counted = [entry for entry in stored if step in (entry.step, "total")]
        unused = sum(entry.size for entry in counted if entry.unused_for(days))
        lines.append(f"{step:<14}{len(counted):>10,}{in_units(size):>12}{in_units(unused):>22}")
    return "\n".join(lines)
