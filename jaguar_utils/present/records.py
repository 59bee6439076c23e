"""Read the records: what the chapters gave on real animals. The guide's page on them gives their format."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from jaguar_utils.measure.statistics import Measurement
from jaguar_utils.runtime.csv_text import unescape
from jaguar_utils.runtime.errors import UserError, choices
from jaguar_utils.runtime.files import SHIPPED
from jaguar_utils.study.settings import Study

FORMAT = 2
RESULTS = SHIPPED / "results"
ABOUT = "about.json"
AUDIT_CHAPTER = "verdict"
AUDIT_TABLES = ("diagnostics", "identities", "comparisons")  # of that chapter. They keep the audit's file names
VERDICTS = {1: "verdicts.csv", 2: "diagnostics.csv"}  # by format


def table_file(chapter: str, table: str) -> str:
    return f"{table}.csv" if chapter == AUDIT_CHAPTER and table in AUDIT_TABLES else f"{chapter}.{table}.csv"


def parse_table(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""], converters={"identity": unescape})


def read_about(folder: Path) -> dict[str, Any]:
    about = json.loads((folder / ABOUT).read_bytes())
    if (version := about["format_version"]) not in VERDICTS:
        raise UserError(f"{folder / ABOUT}: has format {version}, and this release reads {FORMAT}. Try upgrading.")
    return about


def _folders() -> list[Path]:
    return sorted(file.parent for file in RESULTS.glob(f"*/{ABOUT}"))


@dataclass(frozen=True)
class Record:
    """The `tables` that one chapter gave under a real study, by name, and the `command` that makes them again."""

    study: str
    chapter: str
    about: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    command: str

    @property
    def label(self) -> str:
        return f"Recorded on real {self.study}, not on the paper's jaguars"

    @property
    def credited_label(self) -> str:
        return f"{self.label}.\nPhotos: {self.about['credit']}"

    def only(self, model: str) -> Self:
        """The record of one model, which takes less time to make again."""
        tables = {name: table[table["model"] == model] for name, table in self.tables.items() if "model" in table}
        return replace(self, tables=tables, command=f"{self.command} -p models {model}")


def _read_record(folder: Path, chapter: str) -> Record | None:
    about = read_about(folder)
    if not (run := about.get("chapters", {}).get(chapter)):
        return None
    tables = {name: parse_table((folder / table_file(chapter, name)).read_text("utf-8")) for name in run["tables"]}
    return Record(folder.name, chapter, about, tables, run["command"])


def records(chapter: str) -> list[Record]:
    """Read what a chapter gave under each real study. The records come with the package, and hold no photos.

    Parameters:
        chapter: The notebook's name.
    Returns:
        For each study that has recorded it: the `study`, the chapter's `tables` by name, and the `command` that makes
        them again. `only(model)` keeps one model's rows. Give a record to `Page` to mark what is drawn from it.
    Example:
        >>> [(record.study, len(record.tables["protocols"])) for record in records("data")]
        [('tigers', 3), ('nyala', 2)]
    """
    folders = reversed(_folders())  # the tigers first, since only they have cameras
    return [record for folder in folders if (record := _read_record(folder, chapter))]


def record_of(study: Study, chapter: str) -> Record | None:
    """The chapter's record under this study. Other photos that go by the same name have none."""
    for record in records(chapter):
        if record.study == study.name and record.about["data"] == str(study.data):
            return record
    return None


@dataclass(frozen=True)
class Records:
    """`about` has a row for each record, `verdicts` for each of its models and protocols, and `identities` for each of
    their animals. All three name the record as `experiment`, its `animals`, and its `seed`.
    """

    about: pd.DataFrame
    verdicts: pd.DataFrame
    identities: pd.DataFrame
    label: ClassVar[str] = "Recorded on real animals, not on the paper's jaguars"

    @property
    def credited_label(self) -> str:
        return f"{self.label}.\nPhotos: {'; '.join(self.about['credit'].unique())}"

    def runs(self, animals: str, model: str, *expressions: str, protocol: str = "cross_encounter") -> list[Measurement]:
        """For each seed, the value of one expression for each identity, or of two to divide: for `mean_over_seeds`."""
        rows = self.identities.query("animals == @animals and model == @model and protocol == @protocol")
        if rows.empty:
            known = choices(model, self.verdicts.query("animals == @animals")["model"].unique())
            raise UserError(f"There is no record of {model!r} on {animals!r} under the protocol {protocol!r}. {known}")
        measurements: list[Measurement] = []
        for _, run in rows.set_index("identity").groupby("seed"):
            values = pd.concat([run.eval(text) for text in expressions], axis=1).dropna()
            first = values.iloc[:, 0]
            measurements.append(first if len(expressions) == 1 else (first, values.iloc[:, 1]))
        return measurements


def recorded_results() -> Records:
    """Read the recorded audits of the frozen models, with each animal's values, for an analysis of your own.

    Returns:
        `Records`: the tables `about`, `verdicts` and `identities`, and `runs(animals, model, *expressions)`. That gives
        what `mean_over_seeds` takes: the mean of one expression in the columns of `identities`, or the ratio of two.
    Example:
        >>> runs = recorded_results().runs("tigers", "sift", "ap_inpainted", "ap_foreground")
        >>> mean_over_seeds(runs).value < 1  # its BG/FG
        True
    """
    experiments = []
    verdicts: list[pd.DataFrame] = []
    identities: list[pd.DataFrame] = []
    for folder in _folders():
        about = read_about(folder)
        about["experiment"] = folder.name
        if about["format_version"] > 1 and AUDIT_CHAPTER not in about["chapters"]:
            continue
        labels = {name: about[name] for name in ("experiment", "animals", "seed")}
        experiments.append(about)
        for tables, name in ((verdicts, VERDICTS[about["format_version"]]), (identities, "identities.csv")):
            tables.append(parse_table((folder / name).read_text("utf-8")).copy().assign(**labels))
    return Records(
        about=pd.DataFrame(experiments),
        verdicts=pd.concat(verdicts, ignore_index=True),
        identities=pd.concat(identities, ignore_index=True),
    )
