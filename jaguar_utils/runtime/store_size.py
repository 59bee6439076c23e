"""Measure the store, and remove what has not been used lately."""

import re
import shutil
import time
from collections import defaultdict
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


def entries() -> list[Entry]:
    grouped, found = defaultdict(list), []
    for path in store.root().glob("*/[0-9a-f][0-9a-f]/*"):
        if named := ENTRY.fullmatch(path.name):
            grouped[path.parts[-3], named[1]].append(path)
    for (step, _), paths in sorted(grouped.items()):
        try:
            states = [
                file.lstat() for path in paths for file in ([*path.rglob("*")] if path.is_dir() else []) or [path]
            ]
        except FileNotFoundError:  # another run has just renamed it
            continue
        found.append(Entry(step, paths, sum(s.st_size for s in states), max(s.st_mtime for s in states)))
    return found


def in_units(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def describe(found: list[Entry], days: int) -> str:
    """A table of each step's entries, the largest step first."""
    steps = defaultdict(list)
    for entry in found:
        steps[entry.step].append(entry)
    largest_first = sorted(steps.items(), key=lambda step: -sum(entry.size for entry in step[1]))
    lines = [f"{'step':<14}{'entries':>10}{'size':>12}{f'unused for {days} days':>22}"]
    for step, own in [*largest_first, ("total", found)]:
        size, unused = sum(entry.size for entry in own), sum(entry.size for entry in own if entry.unused_for(days))
        lines.append(f"{step:<14}{len(own):>10,}{in_units(size):>12}{in_units(unused):>22}")
    return "\n".join(lines)
