"""Turn Wildbook's bulk import sheet, which has a row for each encounter, into one with a row for each photo."""

import re
from datetime import UTC, datetime

from jaguar_utils.manifest.columns import Rows

PHOTO = "encounter.mediaasset0"
IDENTITIES = ("markedindividual.individualid", "encounter.individualid", "markedindividual.name0.value")
OCCURRENCES = ("occurrence.occurrenceid", "encounter.occurrenceid", "sighting.sightingid", "encounter.sightingid")
ADDED = ["path", "identity", "encounter", "site", "date"]


def _date(cells: dict[str, str]) -> str:
    if (stamp := cells.get("encounter.dateinmilliseconds", "")).isdigit():
        return f"{datetime.fromtimestamp(int(stamp) / 1000, UTC):%Y-%m-%d %H:%M:%S}"
    year, month, day, hour, minutes = (
        cells.get(f"encounter.{unit}", "") for unit in ("year", "month", "day", "hour", "minutes")
    )
    time = f" {hour:0>2}:{minutes:0>2}:00" if hour.isdigit() else ""
    return f"{year}-{month:0>2}-{day:0>2}{time}" if (year and month and day) else ""


def by_photo(header: list[str], rows: Rows) -> tuple[list[str], Rows, dict[int, str]]:
    """The new header and rows, which keep every cell, and what to call each row."""
    found, places = Rows(), {}
    for row, values in rows:
        cells = dict(zip(header, values, strict=False))
        identity, occurrence = (next(filter(None, map(cells.get, names)), "") for names in (IDENTITIES, OCCURRENCES))
        labels = [identity, occurrence or f"row {row}", cells.get("encounter.locationid", ""), _date(cells)]
        for title in (title for title in cells if re.fullmatch(r"encounter\.mediaasset\d+", title) and cells[title]):
            found.append((len(found) + 1, [cells[title], *labels, *values]))
            places[len(found)] = f"row {row}, photo {cells[title]}"
    return [*ADDED, *("" if title in ADDED else title for title in header)], found, places
