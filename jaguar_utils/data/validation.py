"""Gather every fault in a set of photos, then refuse them all at once, or skip them if the study asks for that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from jaguar_utils.data.manifest import Fault, Manifest
from jaguar_utils.data.sources import InspectedPhoto, inspect_rows
from jaguar_utils.runtime.errors import UserError, count, first_few
from jaguar_utils.study import FrameSettings

OR_SKIP = "To go on without those photos, add --skip-bad (in a study or in Python, `skip_bad`)."


def why_too_few(manifest: Manifest) -> str:
    """The end of a sentence that says why no photo could be retrieved; empty if some could."""
    animals = manifest.table["identity"]
    found = f"{count(len(animals), 'labelled photo')} of {count(animals.nunique(), 'identity', 'identities')}"
    fix = "Retrieval needs at least two identities, and two photos of one of them."
    return f"has {found}. {fix}" * (animals.nunique() < 2 or animals.is_unique)


@dataclass(frozen=True)
class Validation:
    """`manifest` and `found` hold the rows of `given` that are sound so far."""

    given: Manifest
    manifest: Manifest
    found: list[InspectedPhoto]
    faults: tuple[Fault, ...] = ()

    @classmethod
    def of(cls, manifest: Manifest, settings: FrameSettings) -> "Validation":
        if manifest.labels_only:
            fix = "They belong in train/train, in train, or beside it."
            raise UserError(f"{manifest.file}: none of the photos that it names is there. {fix}")
        results = inspect_rows(manifest, settings)
        table = manifest.table.loc[[isinstance(result, InspectedPhoto) for result in results]].reset_index(drop=True)
        read = cls(manifest, replace(manifest, table=table), [r for r in results if isinstance(r, InspectedPhoto)])
        return read.without([*manifest.faults, *(r for r in results if isinstance(r, Fault)), *read._contradictions()])

    def without(self, faults: Sequence[Fault]) -> "Validation":
        table = self.manifest.table
        kept = ~table["row"].isin([row for fault in faults for row in (fault.row, fault.rival)])
        found = [photo for photo, keep in zip(self.found, kept, strict=True) if keep]
        manifest = replace(self.manifest, table=table[kept].reset_index(drop=True))
        return Validation(self.given, manifest, found, (*self.faults, *faults))

    def usable(self) -> "Validation":
        """Without the photos whose mask leaves no animal or no scene."""
        rows = zip(self.manifest.table["row"], self.found, strict=True)
        return self.without([Fault(row, photo.unusable) for row, photo in rows if photo.unusable])

    def _copies(self) -> pd.DataFrame:
        """The rows whose frame is another row's too, in the file's order."""
        table = self.manifest.table.assign(key=[photo.source.key for photo in self.found]).sort_values("row")
        return table[table["key"].duplicated(keep=False)]

    def _contradictions(self) -> list[Fault]:
        faults = []
        for _, copies in self._copies().groupby("key"):
            first, *rest = copies.itertuples()
            for row in rest if copies["identity"].nunique() > 1 else ():
                other = next(copy for copy in (first, *rest) if copy.identity != row.identity)
                message = (
                    f"the photo and mask are those of {self.manifest.place(other.row)}, but the identity is "
                    f"{row.identity!r} here and {other.identity!r} there. Leave the wrong one out."
                ) + " If it shows both, give each a bbox." * (not self.manifest.file.is_dir())
                faults.append(Fault(row.row, message, other.row))
        return faults

    def repeats(self) -> list[str]:
        """One photo twice under one identity is a free match, and worth a note."""
        copies = self._copies()
        again = first_few(map(self.manifest.place, copies["row"][copies["key"].duplicated()]))
        return [f"Repeats of an earlier photo, which match it for free and raise every mAP: {again}."] * bool(again)

    def refuse(self, skip_bad: bool, problems: Sequence[str] = (), measured: bool = False) -> None:
        """`problems` are faults that no skipping fixes. Photos that are to be `measured` must be enough."""
        enough = self.manifest if skip_bad else self.given
        # Rows that could not even be parsed are not in the table, and may make up the number.
        if measured and (why := why_too_few(enough)) and (skip_bad or len(enough.table) or not self.faults):
            after = "without the faulty photos, it " * (skip_bad and bool(self.faults))
            problems = [*problems, f"{enough.file}: {after}{why}"]
        if problems or (self.faults and not skip_bad):
            lines = [*map(self.given.line, sorted(self.faults)), *problems]
            ending = f"{count(len(lines), 'fault')} to fix." + f" {OR_SKIP}" * (not problems)
            raise UserError("\n".join([*lines, ending]))

    @property
    def remaining(self) -> Manifest:
        """The manifest of the sound rows, which says why each of the others was skipped."""
        why = {f.rival: f"contradicts {self.given.place(f.row)}." for f in self.faults if f.rival}
        why |= {fault.row: fault.message for fault in self.faults}
        skipped = tuple(f"{self.given.place(row)}: {why[row]}" for row in sorted(why))
        return replace(self.manifest, faults=(), skipped=(*self.given.skipped, *skipped))
