"""What describes a public set, and how its files are recognised in any folder: by name, then by content."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.cells import PICTURES
from jaguar_utils.runtime.files import file_digest

Files = dict[str, Path]  # by their names in the source


@dataclass(frozen=True)
class Part:
    """One download of `size` bytes, from the first of `addresses` that works.

    It gives `count` files that we use, whose paths end with the regular expression `pattern`. `listed` narrows those
    down, given the files of the earlier parts. `digest` is their `content_digest`: an archive's own checksum would
    change when it is packed again, as GitHub's are.
    """

    description: str
    addresses: tuple[str, ...]
    size: int
    pattern: str
    count: int
    digest: str
    listed: Callable[[Files], Collection[str]] | None = None

    @property
    def file_name(self) -> str:
        return self.addresses[0].rpartition("/")[2]

    def copies(self, paths: Iterable[Path], earlier: Files) -> list[Files]:
        """This part's files among the paths, grouped by the folder that they are in."""
        listed = self.listed(earlier) if self.listed else None
        by_folder: dict[str, Files] = defaultdict(dict)
        for path in paths:
            if match := re.fullmatch(rf"(.*)/({self.pattern})", path.as_posix(), re.IGNORECASE):
                name = match[2].lower()
                if listed is None or name in listed:
                    by_folder[match[1]][name] = path
        return list(by_folder.values())

    def is_whole(self, files: Files) -> bool:
        return len(files) == self.count and content_digest(files) == self.digest


@dataclass(frozen=True)
class PublicSet:
    """`labels` turns the files of all the parts into a manifest's columns. Its `path` is a name among those files."""

    title: str
    credit: str
    licence: str
    parts: tuple[Part, ...]
    labels: Callable[[Files], pd.DataFrame]
    notes: tuple[str, ...]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


def content_digest(files: Files) -> str:
    """A digest of the files' names and content. White space in a file of labels is ignored, since git may change it."""
    summary = hashlib.sha256()
    for name, file in sorted(files.items()):
        content = file_digest(file).encode() if name.endswith(PICTURES) else b"".join(file.read_bytes().split())
        summary.update(name.encode() + content)
    return summary.hexdigest()[:32]
