"""Collect every fault in a set of photos. Then report them all in one error, or skip them if the study says so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import pandas as pd

from jaguar_utils.manifest.table import Fault, Manifest
from jaguar_utils.photos.source import InspectedPhoto, PhotoSource, inspect_rows
from jaguar_utils.runtime.errors import UserError, count, first_few
from jaguar_utils.study.settings import FrameSettings

UNDETECTED_NOTE = "Left out, because no animal was found"
OR_SKIP = "To go on without those photos, add --skip-bad (in a study or in Python, `skip_bad`)."


def why_too_few(manifest: Manifest) -> str:
    """The end of a sentence that says why no photo could be retrieved; empty if some could."""
    animals = manifest.table["identity"]
    found = f"{count(len(animals), 'labelled photo')} of {count(animals.nunique(), 'identity', 'identities')}"
    fix = "Retrieval needs at least two identities, and two photos of one of them."
    return f"has {found}. {fix}" if animals.nunique() < 2 or animals.is_unique else ""


def undetected_notes(undetected: Sequence[tuple[str, PhotoSource]]) -> list[str]:
    which = f"{count(len(undetected), 'photo')} ({first_few((name for name, _ in undetected), 5)})"
    fix = "To bring one back, give its `bbox` or paint its mask. --keep-undetected masks the middle of each."
    return [f"{UNDETECTED_NOTE}: {which}. {fix}"] if undetected else []


@dataclass(frozen=True)
class Validation:
    """`manifest` and `found` hold the rows of `given` that have no fault so far, and are not among the `undetected`."""

    given: Manifest
    manifest: Manifest
    found: list[InspectedPhoto]
    faults: tuple[Fault, ...] = ()
    undetected: tuple[tuple[str, PhotoSource], ...] = ()

    @classmethod
    def of(cls, manifest: Manifest, settings: FrameSettings) -> "Validation":
        if manifest.labels_only:
            fix = "They belong in train/train, in train, or beside it."
            raise UserError(f"{manifest.file}: none of the photos that it names is there. {fix}")
        results = inspect_rows(manifest, settings)
        readable = manifest.take([isinstance(result, InspectedPhoto) for result in results])
        read = cls(manifest, readable, [r for r in results if isinstance(r, InspectedPhoto)])
        return read.without([*manifest.faults, *(r for r in results if isinstance(r, Fault)), *read._contradictions()])

    def _take(self, kept: pd.Series) -> "Validation":
        return replace(self, manifest=self.manifest.take(kept), found=[*compress(self.found, kept)])

    def without(self, faults: Sequence[Fault]) -> "Validation":
        kept = ~self.manifest.table["row"].isin([row for fault in faults for row in (fault.row, fault.other_row)])
        return replace(self._take(kept), faults=(*self.faults, *faults))

    def usable(self) -> "Validation":
        """Leave out the photos with no animal, and as faulty those whose mask leaves too little animal or scene."""
        table, gone = self.manifest.table, pd.Series([photo.undetected for photo in self.found], dtype=bool)
        faults = [Fault(row, one.unusable) for row, one in zip(table["row"], self.found, strict=True) if one.unusable]
        undetected = compress(zip(table["name"], (photo.source for photo in self.found), strict=True), gone)
        given = self.given.take(~self.given.table["row"].isin(table["row"][gone]))
        return replace(self._take(~gone), given=given, undetected=(*self.undetected, *undetected)).without(faults)

    def _copies(self) -> pd.DataFrame:
        """The rows whose frame is another row's too, in the file's order."""
        table = self.manifest.table.assign(key=[photo.source.key for photo in self.found]).sort_values("row")
        return table[table["key"].duplicated(keep=False)]

    def _contradictions(self) -> Iterator[Fault]:
        or_boxes = "" if self.manifest.file.is_dir() else " If it shows both, give each a bbox."
        for _, copies in self._copies().groupby("key"):
            first, *rest = copies.itertuples()
            for row in rest if copies["identity"].nunique() > 1 else ():
                other = next(copy for copy in (first, *rest) if copy.identity != row.identity)
                same = f"the photo and mask are those of {self.manifest.place(other.row)}"
                differ = f"the identity is {row.identity!r} here and {other.identity!r} there"
                yield Fault(row.row, f"{same}, but {differ}. Leave the wrong one out.{or_boxes}", other.row)

    def raise_faults(self, skip_bad: bool, problems: Sequence[str] = (), measured: bool = False) -> None:
        """Raise one error for all. Skipping cannot fix `problems`, or too few photos if they are to be `measured`."""
        counted = self.manifest if skip_bad else self.given
        # Rows that could not even be parsed are not in the table, and may make up the number.
        if measured and (why := why_too_few(counted)) and (skip_bad or len(counted.table) or not self.faults):
            after = "without the faulty photos, it " if skip_bad and self.faults else ""
            problems = [*problems, " ".join([f"{counted.file}: {after}{why}", *undetected_notes(self.undetected)])]
        if problems or (self.faults and not skip_bad):
            lines = [*map(self.given.line, sorted(self.faults)), *problems]
            total = f"{count(len(lines), 'fault')} to fix."
            raise UserError("\n".join([*lines, total if problems else f"{total} {OR_SKIP}"]))

    @property
    def remaining(self) -> Manifest:
        """The manifest of the rows with no fault. Its `skipped` says why each other row was left out."""
        why = {f.other_row: f"contradicts {self.given.place(f.row)}." for f in self.faults if f.other_row}
        why |= {fault.row: fault.message for fault in self.faults}
        skipped = tuple(f"{self.given.place(row)}: {why[row]}" for row in sorted(why))
        return replace(self.manifest, faults=(), skipped=(*self.given.skipped, *skipped))
