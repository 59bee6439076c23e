"""Measure the store, and remove what has not been used lately."""

import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jaguar_utils.runtime import store

ENTRY = re.compile(r"([0-9a-f]{32})(\.\w+)*")  # a key, and any suffixes


@dataclass(frozen=True)
class Entry:
    """The files that are named after one key of one step."""

    step: str
    paths: list[Path]
    size: int
    last_used: float

    def unused_for(self, days: float) -> bool:
        return time.time() - self.last_used >= days * store.DAY

    def remove(self) -> int:
        """Remove those files that the store is known to have written, and return their size."""
        files = [file for path in self.paths for file in store.own_files(path)]
        size = sum(file.lstat().st_size for file in files)
        for file in files:
            file.unlink()
        return size


def entries() -> list[Entry]:
    paths_by_key = defaultdict(list)
    for path in store.root().glob("*/[0-9a-f][0-9a-f]/*"):
        if match := ENTRY.fullmatch(path.name):
            paths_by_key[path.parts[-3], match[1]].append(path)
    measured = []
    for (step, _), paths in sorted(paths_by_key.items()):
        with suppress(FileNotFoundError, ValueError):  # another run has just removed it, or it is an empty folder
            statuses = [file.stat() for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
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
