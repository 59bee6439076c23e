"""The files that a run leaves in a folder, which may also hold the user's own.

A run lists what it writes, and the next one replaces all of that. A listed file that has been edited is first put into
`earlier/`. A file that no run listed is never touched.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.files import check_writable, write_together
from jaguar_utils.runtime.issues import Issue, note

LINE = re.compile(r"(?m)^(\w+)  ((?:\w+/)?[^/\\\n]+)$")  # a digest, and a file in the folder or just below it
UNKNOWN = "unknown"  # in place of a digest
Listing = set[tuple[str, str]]  # digests and names


def _entry(name: str, content: bytes) -> tuple[str, str]:
    """Line endings do not count, since git may change them."""
    return hashlib.sha256(content.replace(b"\r", b"")).hexdigest(), name


def _as_text(listing: Listing) -> str:
    return "".join(f"{digest}  {name}\n" for digest, name in sorted(listing))


@dataclass(frozen=True)
class Results:
    """The results of `run` in `folder`. If their list is missing, the files in `presumed` count as edited ones."""

    folder: Path
    run: str
    presumed: Collection[str] = ()

    @property
    def list_file(self) -> Path:
        return self.folder / f".{self.run}-files"

    @property
    def listing(self) -> Listing:
        if self.list_file.exists():
            return set(LINE.findall(self.list_file.read_text("utf-8")))
        return {(UNKNOWN, name) for name in self.presumed}

    @property
    def present(self) -> set[str]:
        """The listed files that are still there."""
        return {name for _, name in self.listing if (self.folder / name).is_file()}

    def is_users(self, name: str) -> bool:
        """Whether this file is known to be the user's work: no run listed it, or it has been edited since."""
        return self.listing.isdisjoint([_entry(name, (self.folder / name).read_bytes()), (UNKNOWN, name)])

    def check(self, names: Iterable[str]) -> None:
        """Refuse a folder that cannot be written to, or in which something of the user's has one of these names."""
        check_writable(self.folder)
        if theirs := sorted(name for name in set(names) - self.present if (self.folder / name).exists()):
            problem = f"holds files that no earlier run wrote, and that would be lost: {first_few(theirs)}"
            raise UserError(f"{self.folder}: {problem}. Move them, or choose another --out.")

    def replace(self, files: Mapping[str, bytes], staying: Collection[str] = ()) -> list[Issue]:
        """Put these files in the place of the earlier run's, but for those that are `staying` as the user's."""
        self.check(files)
        listing = {_entry(name, content) for name, content in files.items()}
        both = self.listing | listing
        earlier = {name: (self.folder / name).read_bytes() for name in self.present.difference(staying)}
        edited = sorted(name for name, content in earlier.items() if _entry(name, content) not in both)
        places = (self.folder / f"earlier/{self.run}-{number}" for number in count(1))
        aside = next(place for place in places if not place.exists())

        # In this order, a run that is killed has lost nothing, and the next one knows every file that it left.
        copies = {aside / name: earlier[name] for name in edited}
        written = {self.folder / name: content for name, content in files.items()}
        write_together({**copies, self.list_file: _as_text(both), **written})
        for name in earlier.keys() - files.keys():
            (self.folder / name).unlink()
        write_together({self.list_file: _as_text(listing)})
        return [note("files_set_aside", names=edited, folder=aside)] if edited else []
