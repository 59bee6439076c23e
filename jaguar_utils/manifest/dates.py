"""When each photo was taken: from the manifest, EXIF or the file's name."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath

import pandas as pd
from dateutil import parser
from PIL import ExifTags, Image

from jaguar_utils.manifest.table import Fault, Manifest
from jaguar_utils.runtime.errors import UserError, count

# Whatever a date leaves out comes from the default, and so differs between these two.
DEFAULTS = datetime(2000, 1, 1, 1), datetime(2004, 3, 3, 3)
DAY_AND_MONTH = re.compile(r"(?:[a-zA-Z]+\.?,? )?(\d{1,2})[./ -] ?(\d{1,2})[./ -] ?\d{2,4}\b")
SERIAL = re.compile(r"([34]\d{4}([.,]\d+)?)( \d\d?:.*)?")  # a spreadsheet's count of days, and perhaps a time
RECONYX = b"\x01\xf1"  # starts the maker note of a HyperFire, whose older models give the time nowhere else
DAY_ZERO = datetime(1899, 12, 30)
FIX = "Write dates as 2024-06-01 10:46:59, or set `infer_encounters: false`."
# A year, month and day, and perhaps a time to the minute, second or millisecond. WhatsApp's day is when it was sent.
IN_A_NAME = re.compile(
    r"(?<![a-z\d])(199\d|20\d\d)([-_.]?)(\d\d)\2(\d\d)"
    r"(?:[ _T-]{0,2}(\d\d)([-_.:]?)(\d\d)(?:\6(\d\d)(?:\d{3})?)?( ?[ap]m)?)?(?![a-z\d]|-WA| at )",
    re.IGNORECASE,
)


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
            tags = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
        note, taken = tags.get(ExifTags.Base.MakerNote), tags.get(ExifTags.Base.DateTimeOriginal, "")
        if not taken and isinstance(note, bytes) and note.startswith(RECONYX):
            second, minute, hour, month, day, year = struct.unpack_from("<6H", note, 22)
            return str(datetime(year, month, day, hour, minute, second))
        return str(datetime.strptime(str(taken)[:19], "%Y:%m:%d %H:%M:%S"))
    except (OSError, SyntaxError, ValueError, struct.error):
        return ""


def dates_in_names(paths: Sequence[str]) -> list[str]:
    """The date in each file's name, or "". The year must come first, so that day and month cannot be confused."""

    def read(found: re.Match[str] | None, timed: bool) -> str:
        if not found:
            return ""
        day, time = "-".join(found.group(1, 3, 4)), f"{found[5]}:{found[7]}:{found[8] or '00'}{found[9] or ''}"
        try:
            when = datetime.combine(datetime.fromisoformat(day), parser.parse(time if timed else "0:00").time())
        except ValueError:
            return ""
        return str(when if timed else when.date())

    matches = [IN_A_NAME.search(PurePosixPath(path).stem) for path in paths]
    days, dates = [read(one, False) for one in matches], [read(one, bool(one and one[5])) for one in matches]
    # If one of the times is impossible, they are frame numbers. A date that all the names share is that of the export.
    dates = days if any(day and not date for day, date in zip(days, dates, strict=True)) else dates
    return dates if len(set(dates) - {""}) > 1 else [""] * len(dates)


def fill_dates(table: pd.DataFrame, photos: Sequence[Path]) -> tuple[pd.DataFrame, list[str]]:
    """Take each missing date from EXIF, or else from the file's name. The notes say for how many photos."""
    dates, notes = table["date"].tolist(), []
    named = dates_in_names(table["path"].tolist())
    sources = {"EXIF": lambda index: exif_date(photos[index]), "their file names": lambda index: named[index]}
    for source, read in sources.items():
        found = {index: date for index in range(len(dates)) if not dates[index] and (date := read(index))}
        dates = [found.get(index, date) for index, date in enumerate(dates)]
        notes += [f"The dates of {count(len(found), 'photo')} come from {source}."] if found else []
    return table.assign(date=pd.Series(dates, table.index, "str")), notes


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
