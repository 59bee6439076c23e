"""Wildbook's sheets for import and export. A row's photos are of one encounter, and other rows' may be too."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd

from jaguar_utils.manifest.cells import parse_side
from jaguar_utils.manifest.table import LINKED, Manifest
from jaguar_utils.runtime.issues import note

PHOTO = "encounter.mediaasset0"
IDENTITIES = ("markedindividual.individualid", "encounter.individualid", "markedindividual.name0.value", "name0.value")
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


def _side(cells: dict[str, str], number: str) -> str:
    """From the annotation's viewpoint, or from the photo's keywords, which underscores part."""
    about = (
        rf"annotation{number}\.viewpoint|encounter\.keyword{number}"
        rf"|encounter\.mediaasset{number}\.(keywords|.*(view|side|flank).*)"
    )
    words = [word for title, cell in cells.items() if re.fullmatch(about, title) for word in re.split("[_,;]", cell)]
    sides = set(filter(None, map(parse_side, words)))
    return sides.pop() if len(sides) == 1 else ""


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
            "encounter_source": LINKED,
            "site": cells.get("encounter.locationid", ""),
            "date": _date(cells),
        }
        for title, path in cells.items():
            if path and (asset := re.fullmatch(r"encounter\.mediaasset(\d+)", title)):
                number = sheet_rows + len(rows) + 1  # after the numbers that the sheet's faults use
                own = {
                    "path": path,
                    "side": _side(cells, asset[1]),
                    "bbox": cells.get(f"annotation{asset[1]}.bbox", ""),
                }
                rows[number] = cells | labels | own
                places[number] = f"row {row}, photo {path}"
    return replace(sheet, table=pd.DataFrame.from_dict(rows, "index"), places=places).with_issues(
        [note("read_as_wildbook")]
    )
