"""A chapter's recomputed tables beside its record, and when two values are a match."""

from collections.abc import Mapping

import pandas as pd

from jaguar_utils.auditing.diagnostics import CONTROL_COLUMNS
from jaguar_utils.present.records import AUDIT_CHAPTER, Record, record_of
from jaguar_utils.study.settings import Study

COLUMNS = ["quantity", "model", "recorded", "recomputed", "status"]
# Masks differ by a few pixels between processors, and trained weights by more.
TOLERANCE = 0.01
TRAINED_TOLERANCE = 0.05
TRAINING_CHAPTERS = ("mitigation", "rare_animals")
# One animal's value, or a whole number that is an estimate, can move with a few pixels. Their means are compared.
TABLE_NOT_COMPARED = "identities"
NOT_COMPARED = ["animals_needed", "kind", "notes", "format_version"]


def tolerance_of(chapter: str) -> float:
    return TRAINED_TOLERANCE if chapter in TRAINING_CHAPTERS else TOLERANCE


def _is_match(recorded: object, recomputed: object, tolerance: float) -> bool:
    """Words and whole numbers must be equal. For a value over 1, the tolerance is a share of it."""
    old, new = pd.to_numeric([recorded, recomputed], errors="coerce")
    if pd.isna(old) or (old % 1 == 0 and new % 1 == 0):
        return recorded == recomputed
    return bool(round(abs(new - old), 9) <= tolerance * max(1, abs(old)))


def _row_names(table: pd.DataFrame) -> list[str]:
    """As many of the first columns as it takes to tell the rows apart."""
    columns = list(table)
    unique = (columns[:number] for number in range(1, len(columns)) if not table.duplicated(columns[:number]).any())
    return next(unique, columns)


def _side_by_side(name: str, recorded: pd.DataFrame, recomputed: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A row for each cell that either table fills."""
    cells = {}
    for side, table in {"recorded": recorded, "recomputed": recomputed}.items():
        values = table.astype(dict.fromkeys(keys, str)).set_index(keys).astype(object)
        cells[side] = values.rename_axis(columns="column").stack().rename(side).reset_index()
    both = cells["recorded"].merge(cells["recomputed"], how="outer").dropna(subset=list(cells), how="all")
    places = [", ".join([name, *row]) for row in both[[key for key in keys if key != "model"]].to_numpy(str)]
    return both.assign(quantity=both["column"] + " (" + pd.Series(places, both.index, str) + ")")


def _of_both_runs(cells: pd.DataFrame, keys: list[str], written: pd.Series, asked: list[str]) -> pd.DataFrame:
    """The cells of the models that were `written` again. An empty table should have had those that were `asked` for."""
    without_seed = cells["model"].str.replace(r",.*", "", regex=True)
    cells = cells[cells["model"].isin(written) if len(written) else without_seed.isin(asked)]
    # A model that is named by itself also gets the controls, whose rows or columns it may lack in the record.
    has_row = cells.groupby(keys)["recorded"].transform("count") > 0
    is_control = cells["recorded"].isna() & cells["column"].isin(CONTROL_COLUMNS)
    return cells[has_row & ~is_control]


def compare(record: Record, tables: Mapping[str, pd.DataFrame], study: Study) -> pd.DataFrame:
    """The rows of `recorded.csv`. If other models or methods were run, only those in both are compared, one by one.

    A value that the record's `diagnostics.csv` also holds is compared there too.
    """
    run = record.about["chapters"][record.chapter]
    if record.chapter in TRAINING_CHAPTERS:
        asked = list(study.methods)
        same_models = run["methods"] == study.methods
    else:
        asked = list(study.models)
        same_models = run["models"] == asked
    audit = record_of(study, AUDIT_CHAPTER) if record.chapter != AUDIT_CHAPTER else None
    parts = []
    for name, whole in record.tables.items():
        if name == TABLE_NOT_COMPARED or not (same_models or "model" in whole):
            continue
        recorded = whole.drop(columns=NOT_COMPARED, errors="ignore")
        keys = _row_names(recorded)
        recomputed = tables.get(name, recorded.head(0)).reindex(columns=recorded.columns)
        cells = _side_by_side(name, recorded, recomputed, keys)
        parts.append(cells if same_models else _of_both_runs(cells, keys, recomputed["model"], asked))
        if audit and keys == ["model", "protocol"]:
            audited = audit.tables["diagnostics"].filter(list(recorded)).merge(recomputed[keys])
            parts.append(_side_by_side("diagnostics", audited, recomputed[list(audited)].merge(audited[keys]), keys))
    table = pd.concat([pd.DataFrame(columns=COLUMNS), *parts], ignore_index=True)[COLUMNS].drop_duplicates(COLUMNS[:2])
    tolerance = tolerance_of(record.chapter)
    matches = (_is_match(row.recorded, row.recomputed, tolerance) for row in table.itertuples())
    return table.assign(status=["match" if match else "miss" for match in matches])
