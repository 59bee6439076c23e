"""Wildbook's bulk import sheet, which has a row for each encounter."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd

from jaguar_utils.manifest.table import Manifest
from jaguar_utils.runtime.issues import note

PHOTO = "encounter.mediaasset0"
IDENTITIES = ("markedindividual.individualid", "encounter.individualid", "markedindividual.name0.value")
OCCURRENCES = ("occurrence.occurrenceid", "encounter.occurrenceid", "sighting.sightingid", "encounter.sightingid")


def _date(cells: dict[str, str]) -> str:
    milliseconds = cells.get("encounter.dateinmilliseconds", "")
    if milliseconds.isdigit():
        return f"{datetime.fromtimestamp(int(milliseconds) / 1000, UTC):%Y-%m-%d %H:%M:%S}"
    year, month, day, hour, minutes = (
        cells.get(f"encounter.{unit}", "") for unit in ("year", "month", "day", "hour", "minutes")
    )
    time = f" {hour:0>2}:{minutes:0>2}:00" if hour.isdigit() else ""
    return f"{year}-{month:0>2}-{day:0>2}{time}" if year and month and day else ""


def _first_filled(cells: dict[str, str], titles: tuple[str, ...]) -> str:
    return next(filter(None, map(cells.get, titles)), "")


def by_photo(sheet: Manifest) -> Manifest:
    """A row for each photo. It keeps the sheet's own cells, which `--columns` may name."""
    rows: dict[int, dict[str, str]] = {}
    places = {}
    sheet_rows = max((issue.rows[0] for issue in sheet.faults), default=0)
    for row, values in sheet.table.iterrows():
        cells = values.to_dict()
        labels = {
            "identity": _first_filled(cells, IDENTITIES),
            "encounter": _first_filled(cells, OCCURRENCES) or f"row {row}",
            "site": cells.get("encounter.locationid", ""),
            "date": _date(cells),
        }
        for title, path in cells.items():
            if path and re.fullmatch(r"encounter\.mediaasset\d+", title):
                number = sheet_rows + len(rows) + 1  # after the numbers that the sheet's faults use
                rows[number] = cells | labels | {"path": path}
                places[number] = f"row {row}, photo {path}"
    return replace(sheet, table=pd.DataFrame.from_dict(rows, "index"), places=places).with_issues(
        [note("read_as_wildbook")]
    )
