"""The manifest: the table of photos, with what was found in reading it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.issues import Issue, in_words

REQUIRED = ("path", "identity")
COLUMNS = (*REQUIRED, "mask", "plate", "side", "encounter", "site", "date", "bbox", "split", "origin", "keypoints")
FILE_COLUMNS = ("path", "mask", "plate")
SOURCES = {"side": "side_source", "encounter": "encounter_source"}  # for each label, the column that says one of:
GIVEN, INFERRED = "given", "inferred"
LINKED = "linked"  # only for `encounter`: these photos are of one encounter, and others may yet be found to join them
GUESSES = ("inferred_visit", "inferred_camera")  # for photos without dates: see `infer_encounters`
READ = (*COLUMNS, *GUESSES, *SOURCES.values())
BY_DATE = "inferred-by-date-"  # starts the name of an encounter whose photos are all dated, also in `photos.csv`
PARTS = {  # what each value of `split` means for training
    **dict.fromkeys(("train", "training", "database"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "query", "probe", "gallery"), "test"),
}
CONFIRMED = "confirmed_identity"  # a column of labels that are each one animal, however they look


def split_names(split: str) -> list[str]:
    """The setting `split` may name several, as in `query,gallery`."""
    return [name.strip() for name in split.casefold().split(",")]


@dataclass(frozen=True)
class Manifest:
    """The rows that were read from `file`.

    A converter fills `table` with the columns that its files have, as text, and indexes it by row number.

    After `validate`, the table has `row` and every name in `READ`, with "" for what is not given. It also has `name`,
    which is what a page calls the photo, and `replacement`, the study's own mask for it. It is sorted by identity and
    path, so that the order of the file's rows can change no result.
    """

    file: Path
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    issues: tuple[Issue, ...] = ()
    unlabelled: "Manifest | None" = None  # rows with a split and no identity, such as a competition's test photos
    excluded: tuple[str, ...] = ()  # the photos that the study excludes
    excluded_labelled: int = 0  # how many of those have an identity
    skipped: tuple[Issue, ...] = ()  # why each faulty photo was left out
    kaggle: bool = False
    labels_only: bool = False
    root: Path | None = None  # what paths are relative to, if not the file's folder
    places: Mapping[int, str] = field(default_factory=dict)  # what messages call each row, if not "row N"
    sizes: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # the size at which each row was annotated
    unclear: Mapping[tuple[int, str], Issue] = field(default_factory=dict)  # by row and column: why no file was chosen
    box_column: str = ""  # the one column that the boxes came from, if nothing says that they are not corners
    species_column: str = ""  # the column of species, if nothing says that it tells namesakes apart
    parent_labels: frozenset[str] = frozenset()  # identities that have other keywords under them, as a group has
    blank_labels: frozenset[str] = frozenset()  # identities that are the file's way to write an empty cell
    photos_available: Mapping[str, int] = field(default_factory=dict)  # of each animal, if only some were chosen

    @property
    def parts(self) -> list["Manifest"]:
        return [self, self.unlabelled] if self.unlabelled else [self]

    @property
    def faults(self) -> list[Issue]:
        return [issue for issue in self.issues if issue.severity == "fault"]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(in_words(self.issues))

    def locate(self, path: str) -> Path:
        return (self.root or self.file.parent) / path

    def place(self, row: int) -> str:
        return self.places.get(row, f"row {row}")

    def take(self, rows: Any) -> Self:
        """Keep the rows where `rows` is true."""
        return replace(self, table=self.table.loc[rows].reset_index(drop=True))

    def with_issues(self, issues: Iterable[Issue]) -> Self:
        return replace(self, issues=(*self.issues, *issues))

    def without_rows(self, issues: Iterable[Issue]) -> Self:
        """Leave out the rows that these issues are about."""
        return self.take(~self.table["row"].isin([row for issue in issues for row in issue.rows]))

    def raise_faults(self, advice: str = "") -> None:
        """If there are faults, raise one error that lists them all, by row."""
        lines = []
        for fault in sorted(self.faults, key=lambda fault: (not fault.rows, fault.rows)):
            where = f"{self.file}, {self.place(fault.rows[0])}" if fault.rows else self.file
            lines.append(f"{where}: {fault}")
        if lines:
            lines.append(f"{count(len(lines), 'fault')} to fix. {advice}".strip())
            raise UserError("\n".join(lines))
