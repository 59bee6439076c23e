"""Write photos as a manifest that any command takes, with paths relative to it."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.cells import box_text, parse_box
from jaguar_utils.manifest.columns import COLUMNS, SOURCES
from jaguar_utils.manifest.dates import date_faults, fill_dates, parse_dates
from jaguar_utils.manifest.table import GIVEN, INFERRED
from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime.errors import UserError


def standard_dates(photos: Photos) -> pd.Series:
    """Each photo's date as YYYY-MM-DD, with any time. It is an error if they cannot all be read in only one way."""
    table = fill_dates(photos.table, [source.photo for source in photos.sources])[0]
    if faults := date_faults(table):
        raise UserError(photos.manifest.describe(faults))
    first, *other = parse_dates(photos.manifest, table)
    if other and other[0] != first:
        raise UserError(f"{photos.manifest.file}: its dates may have the day or the month first. Write YYYY-MM-DD.")
    return pd.Series(
        [str(time.when if time.timed else time.when.date()) if time else "" for time in first], dtype="str"
    )


def portable(photos: Photos, table: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """These rows, in the file's order, without the columns that say nothing."""
    table = photos.as_manifest(table, folder).sort_values("row")
    table["bbox"] = [box and box_text(parse_box(box)) for box in table["bbox"]]
    sources = [source for name, source in SOURCES.items() if ((table[source] == GIVEN) != (table[name] != "")).any()]
    first = ["path", "identity", "split", *(["fold"] if "fold" in table else [])]
    table = table[[*first, *(name for name in COLUMNS if name not in first), *sources]]
    return table.loc[:, (table != "").any()]


def as_read(photos: Photos, folder: Path) -> pd.DataFrame:
    """What `jaguar check` read. Encounters that it inferred are left out, since masks may yet improve them."""
    table = photos.table.copy()
    if not photos.manifest.table["encounter"].any():
        table.loc[table["encounter_source"] == INFERRED, ["encounter", "encounter_source"]] = ""
    with suppress(UserError):  # they are then kept as they were written
        table["date"] = standard_dates(photos).where(lambda dates: dates != "", table["date"])
    return portable(photos, table, folder)
