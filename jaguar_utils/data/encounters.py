"""Infer encounters where a manifest names none: from dates, or else from perceptual hashes.

No model under test is used, since it could then decide which of its own matches count.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from dateutil import parser
from numpy.typing import NDArray
from PIL import ExifTags, Image

from jaguar_utils.data.manifest import Fault, Manifest
from jaguar_utils.runtime.errors import UserError, count

# Whatever a date leaves out comes from the default, and so differs between these two.
DEFAULTS = datetime(2000, 1, 1, 1), datetime(2004, 3, 3, 3)
DAY_AND_MONTH = re.compile(r"(?:[a-zA-Z]+\.?,? )?(\d{1,2})[./ -] ?(\d{1,2})[./ -] ?\d{2,4}\b")
SERIAL = re.compile(r"([34]\d{4}([.,]\d+)?)( \d\d?:.*)?")  # a spreadsheet's count of days, and perhaps a time
DAY_ZERO = datetime(1899, 12, 30)
FIX = "Write dates as 2024-06-01 10:46:59, or set `infer_encounters: false`."
FALSE_LINKS = 0.05  # the expected number of links that one photo makes by chance
MAX_SAMPLE = 2000  # photos, for the distances between different animals


@dataclass(frozen=True)
class Timestamp:
    """`timed` is false for a date that gives the day alone."""

    when: datetime
    timed: bool


def exif_date(photo: Path) -> str:
    """When the shutter opened, or "". EXIF's plain DateTime is not used: it says when the file was last edited."""
    try:
        with Image.open(photo) as image:
            # The PNG reader's own method would decode the whole picture, in case the tags come after it.
            taken = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, "")
        return str(datetime.strptime(str(taken)[:19], "%Y:%m:%d %H:%M:%S"))
    except (OSError, SyntaxError, ValueError):
        return ""


def _timestamp(text: str, dayfirst: bool) -> Timestamp | None:
    """None for a date that does not name a day, such as `June 2024`."""
    if serial := SERIAL.fullmatch(text):
        when = DAY_ZERO + timedelta(seconds=round(86400 * float(serial[1].replace(",", "."))))
        text = str(when) if serial[2] else f"{when.date()}{serial[3] or ''}"
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", text)  # as in EXIF
    dayfirst &= bool(DAY_AND_MONTH.match(text))
    one, other = (parser.parse(text, default=default, dayfirst=dayfirst) for default in DEFAULTS)
    if one.date() != other.date():
        return None
    return Timestamp(one.astimezone(UTC).replace(tzinfo=None) if one.tzinfo else one, one.hour == other.hour)


def date_faults(table: pd.DataFrame) -> list[Fault]:
    faults = []
    for row, text in zip(table["row"], table["date"], strict=True):
        try:
            _timestamp(text or "2000", dayfirst=False)
        except (ValueError, OverflowError):
            faults.append(Fault(row, f"date is {text!r}, which cannot be read. {FIX}"))
    return faults


def parse_dates(manifest: Manifest, table: pd.DataFrame) -> list[list[Timestamp | None]]:
    """Parse dates that have no fault. There are two lists if either the day or the month may come first."""
    numbers = {row.row: found for row in table.itertuples() if (found := DAY_AND_MONTH.match(row.date))}
    day_first, month_first = ([row for row, found in numbers.items() if int(found[place]) > 12] for place in (1, 2))
    if day_first and month_first:
        clash = f"date has the month first, and {manifest.place(day_first[0])} the day. {FIX}"
        raise UserError(manifest.line(Fault(month_first[0], clash)))
    orders = [True] if day_first else [False] if month_first or not numbers else [False, True]
    return [[_timestamp(text, dayfirst) if text else None for text in table["date"]] for dayfirst in orders]


def _distances_between_animals(hashes: NDArray[np.bool_], codes: NDArray[np.intp]) -> NDArray[np.float64]:
    """The distances between the hashes of different animals, in ascending order."""
    from scipy.spatial.distance import pdist

    some = slice(None, None, -(-len(codes) // MAX_SAMPLE))
    return np.sort(pdist(hashes[some], "hamming")[pdist(codes[some, None], "hamming") > 0])


def _similar(hashes: NDArray[np.bool_], between: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of one animal's photos are closer than those of different animals get by chance.

    The more photos it has, the stricter the limit. Otherwise false links would chain all of them into one encounter.
    """
    from scipy.spatial.distance import pdist, squareform

    distances = squareform(pdist(hashes, "hamming"))
    place = int(FALSE_LINKS / max(1, len(hashes) - 1) * (len(between) + 1))
    return (distances == 0) | (distances < (between[place - 1] if place else 0))


def _links(times: list[Timestamp | None], similar: NDArray[Any], sites: NDArray[Any], minutes: int) -> NDArray[Any]:
    """Which pairs of photos are of one encounter: by time if both have a date, and otherwise by hash."""
    when = np.array([time and time.when for time in times], dtype="datetime64[s]")
    dated, timed = ~np.isnat(when), np.array([bool(time and time.timed) for time in times])
    days = when.astype("datetime64[D]")
    soon = np.abs(when[:, None] - when) <= np.timedelta64(minutes, "m")
    by_time = np.where(np.outer(timed, timed), soon, days[:, None] == days)
    apart = (sites[:, None] != sites) & np.outer(sites != "", sites != "")
    return np.where(np.outer(dated, dated), by_time, similar) & ~apart


def infer_encounters(
    manifest: Manifest, table: pd.DataFrame, hashes: NDArray[np.bool_], minutes: int
) -> tuple[list[str], str]:
    """An encounter for each row, and a note that says how they were found. Only photos of one animal are linked."""
    from scipy.sparse.csgraph import connected_components

    codes, sites = pd.factorize(table["identity"])[0], table["site"].to_numpy(dtype=object)
    between, readings = _distances_between_animals(hashes, codes), parse_dates(manifest, table)
    first = np.zeros((len(readings), len(table)), np.intp)  # the first photo of each photo's encounter
    for own in pd.Series(codes).groupby(codes).indices.values():
        similar = _similar(hashes[own], between)
        for found, times in zip(first, readings, strict=True):
            groups = connected_components(_links([times[i] for i in own], similar, sites[own], minutes))[1]
            found[own] = own[np.unique(groups, return_index=True)[1]][groups]
    if len(differ := np.flatnonzero(first[0] != first[-1])):
        row, text = table[["row", "date"]].iloc[differ[0]]
        why = "may have the day or the month first, and the two give different encounters"
        raise UserError(manifest.line(Fault(row, f"date is {text!r}, which {why}. Write it as YYYY-MM-DD.")))

    numbers, dated = pd.factorize(first[0])[0] + 1, sum(time is not None for time in readings[0])
    ways = {"their dates": dated, "perceptual hashes": len(table) - dated}
    source = " and ".join(way for way, photos in ways.items() if photos)
    dayless = int((table["date"] != "").sum()) - dated
    remarks = f" Not used, because they give no day: {count(dayless, 'date')}." if dayless else ""
    if two_ways := [text for text, *both in zip(table["date"], *readings, strict=True) if both[0] != both[-1]]:
        remarks += f" Dates such as {two_ways[0]!r} may have the day or the month first. Both give the same encounters."
    if numbers.max() == len(table):
        return [""] * len(table), f"No two photos seem to be of one encounter, judging by {source}.{remarks}"
    if dated < len(table):
        remarks += " A hash finds only near-duplicates, not whole encounters, so cross_encounter mAPs may be too high."
    note = f"Encounters are inferred from {source}: {count(len(table), 'photo')} fall into {numbers.max():,}.{remarks}"
    return [f"inferred-{number}" for number in numbers], note
