"""When each photo was taken: from the manifest's dates however they are spelled, or from EXIF."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
from dateutil import parser
from PIL import ExifTags, Image

from jaguar_utils.data.manifest import Fault, Manifest
from jaguar_utils.errors import UserError

# Whatever a date leaves out comes from the default, and so differs between these two.
DEFAULTS = datetime(2000, 1, 1, 1), datetime(2004, 3, 3, 3)
DAY_AND_MONTH = re.compile(r"(?:[a-zA-Z]+\.?,? )?(\d{1,2})[./ -] ?(\d{1,2})[./ -] ?\d{2,4}\b")
SERIAL = re.compile(r"([34]\d{4}([.,]\d+)?)( \d\d?:.*)?")  # a spreadsheet's count of days, and perhaps a time
DAY_ZERO = datetime(1899, 12, 30)
MEND = "Write dates as 2024-06-01 10:46:59, or set `infer_encounters: false`."


@dataclass(frozen=True)
class Moment:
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


def _moment(text: str, dayfirst: bool) -> Moment | None:
    """None for a date that does not name a day, such as `June 2024`."""
    if serial := SERIAL.fullmatch(text):
        when = DAY_ZERO + timedelta(seconds=round(86400 * float(serial[1].replace(",", "."))))
        text = str(when) if serial[2] else f"{when.date()}{serial[3] or ''}"
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", text)  # as in EXIF
    dayfirst &= bool(DAY_AND_MONTH.match(text))
    one, other = (parser.parse(text, default=default, dayfirst=dayfirst) for default in DEFAULTS)
    if one.date() != other.date():
        return None
    return Moment(one.astimezone(UTC).replace(tzinfo=None) if one.tzinfo else one, one.hour == other.hour)


def date_faults(table: pd.DataFrame) -> list[Fault]:
    faults = []
    for row, text in zip(table["row"], table["date"], strict=True):
        try:
            _moment(text or "2000", dayfirst=False)
        except (ValueError, OverflowError):
            faults.append(Fault(row, f"date is {text!r}, which cannot be read. {MEND}"))
    return faults


def readings(manifest: Manifest, table: pd.DataFrame) -> list[list[Moment | None]]:
    """Dates that are free of faults, under each order of day and month that they allow: one list, or two."""
    numbers = {row.row: found for row in table.itertuples() if (found := DAY_AND_MONTH.match(row.date))}
    day_first, month_first = ([row for row, found in numbers.items() if int(found[place]) > 12] for place in (1, 2))
    if day_first and month_first:
        clash = f"date has the month first, and {manifest.place(day_first[0])} the day. {MEND}"
        raise UserError(manifest.line(Fault(month_first[0], clash)))
    orders = [True] if day_first else [False] if month_first or not numbers else [False, True]
    return [[_moment(text, dayfirst) if text else None for text in table["date"]] for dayfirst in orders]
