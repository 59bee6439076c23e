"""Every way in which a date is read: from a cell, from several cells, from EXIF and from a file's name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import PurePosixPath

import pandas as pd
from dateutil import parser

from jaguar_utils.manifest.cells import BLANK
from jaguar_utils.manifest.headers import read_header
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import Issue, fault, note

# Whatever a date leaves out comes from the default, and so differs between these two.
DEFAULTS = datetime(2000, 1, 1, 1), datetime(2004, 3, 3, 3)
DAY_ZERO = datetime(1899, 12, 30)  # of a spreadsheet's count of days
SERIAL = re.compile(r"(?P<days>[34]\d{4}(?P<share>[.,]\d+)?)(?P<time> \d\d?:.*)?")  # that count, and perhaps a time
CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?|(?P<share>0([.,]\d+)?)", re.IGNORECASE)
LIKE_A_DATE = re.compile(r".*\d[-/.:]\w+[-/.:]\d.*|[34]\d{4}([.,]\d+)?|.*\b[A-Za-z]{3,9}\.? (\d\d?,? )?(19|20)\d\d\b.*")
# A day, and a time as a file's name must write it. dateutil would take the hyphens for a time zone.
WITHOUT_COLONS = re.compile(r"(\d+[-/.]\w+?[-/.]\d+)[ T_]+(\d\d?(?:[-.]\d\d){1,2})( ?[ap]m)?", re.IGNORECASE)
DAY_AND_MONTH = re.compile(r"(?:[a-zA-Z]+\.?,? )?(\d{1,2})[./ -] ?(\d{1,2})[./ -] ?\d{2,4}\b")
# The year comes first, so that day and month cannot be confused. WhatsApp's day is when the photo was sent, and the
# time that Agouti puts before a camera's own name is that of the upload.
IN_A_NAME = re.compile(
    r"(?<![a-z\d])(?!\d{14}-[a-z_]{3,}\d{4})(?P<year>199\d|20\d\d)"
    r"([-_.]?)(?P<month>[01]\d|(?<=\D)\d)\2(?P<day>[0-3]\d|(?<=\D)\d)"
    r"(?:[ _T-]{0,2}(?P<hour>\d\d|(?<=\D)\d(?=[-_.:]\d\d?[-_.:]\d))([-_.:]?)(?P<minute>\d\d|(?<=\D)\d(?=\6\d))"
    r"(?:\6(?P<second>\d\d|(?<=\D)\d)(?:\d{3})?)?(?P<half> ?[ap]m)?)?"
    r"(?![a-z\d]|-WA| at )",
    re.IGNORECASE,
)
PAUSE = timedelta(minutes=10)  # that ends an upload or an export

Timestamp = datetime | date  # a plain date if the time is not known


@dataclass(frozen=True)
class Dates:
    """Each photo's date as text, and what that means, both by the photo's `row`.

    There are two `readings` if nothing tells whether the day or the month comes first.
    """

    texts: dict[int, str]
    readings: list[dict[int, Timestamp | None]]
    issues: list[Issue]


def _after_day_zero(days: str) -> datetime:
    return DAY_ZERO + timedelta(seconds=round(86400 * float(days.replace(",", "."))))


def join_date(parts: Sequence[str]) -> str:
    """One date from a day and a time, or from a year, a month, a day and the parts of a time."""
    if parts[0].casefold() in BLANK:
        return ""
    day, time = parts if len(parts) == 2 else ("-".join(parts[:3]), ":".join(parts[3:]))
    without_midnight = re.sub(r"[ T]0?0:00(:00)?$", "", day)  # as a spreadsheet may save a day
    if not without_midnight or time.casefold() in BLANK or re.search(r"[ T]\d\d?:\d\d", without_midnight):
        return day
    clock = CLOCK.fullmatch(time)
    if clock and clock["share"]:  # a spreadsheet may leave a time as a share of a day
        time = str(_after_day_zero(time).time())
    return f"{without_midnight} {time}"


def parse_date(text: str, dayfirst: bool = False) -> Timestamp | None:
    """None for a date that names no day, such as `June 2024`. Text that is no date raises a `ValueError`."""
    if not text:
        return None
    if serial := SERIAL.fullmatch(text):
        when = _after_day_zero(serial["days"])
        text = str(when) if serial["share"] else f"{when.date()}{serial['time'] or ''}"
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", text)  # as in EXIF
    if parts := WITHOUT_COLONS.fullmatch(text):
        text = f"{parts[1]} {re.sub('[-.]', ':', parts[2])}{parts[3] or ''}"
    dayfirst &= bool(DAY_AND_MONTH.match(text))
    when, check = (parser.parse(text, default=default, dayfirst=dayfirst) for default in DEFAULTS)
    if when.date() != check.date():
        return None
    if when.hour != check.hour:
        return when.date()
    return when.astimezone(UTC).replace(tzinfo=None) if when.tzinfo else when


def iso_moments(texts: Iterable[str]) -> pd.Series:
    """Many timestamps that a program wrote in ISO 8601, as UTC. Any other text gives NaT."""
    return pd.to_datetime(pd.Series(texts, dtype="str"), format="ISO8601", utc=True, errors="coerce")


def is_a_programs_clock(texts: Iterable[str], identities: Iterable[str]) -> bool:
    """Whether these are the times of an upload or an export: most animals pass without a pause, and never return."""
    table = pd.DataFrame({"when": iso_moments(texts), "identity": list(identities)}).dropna().sort_values("when")
    runs = (table["when"].diff() > PAUSE).cumsum()
    animals = table["identity"].groupby(runs).transform("nunique")
    days = table["when"].dt.date.groupby(table["identity"]).transform("nunique")
    return bool(((animals > max(table["identity"].nunique() / 2, 1)) & (days == 1)).mean() > 0.5)


def _date_in_name(path: str, with_time: bool) -> str:
    match = IN_A_NAME.search(PurePosixPath(path).stem)
    if not match:
        return ""
    parts = match.groupdict("")
    text = "{year}-{month:0>2}-{day:0>2}".format(**parts)
    try:
        date.fromisoformat(text)  # dateutil would take the 13th month for a day
        if with_time and parts["hour"]:
            text += " {hour}:{minute:0>2}:{second:0>2}{half}".format(**parts)
        return str(parse_date(text))
    except ValueError:
        return ""


def dates_in_names(paths: Sequence[str]) -> list[str]:
    """The date in each file's name, or ""."""
    days = [_date_in_name(path, with_time=False) for path in paths]
    dates = [_date_in_name(path, with_time=True) for path in paths]
    if dates.count("") > days.count(""):  # if one of the times is impossible, they are all frame numbers
        dates = days
    if len(set(dates) - {""}) < 2:  # a date that all the names share is that of the export
        return [""] * len(paths)
    return dates


def _fill_dates(manifest: Manifest) -> tuple[dict[int, str], list[Issue]]:
    """Take each missing date from EXIF, or else from the file's name."""
    table = manifest.table
    texts = {}
    filled_from = {"EXIF": [], "their file names": list[int]()}
    in_names = dates_in_names(table["path"].tolist())
    times = [text if " " in text else "" for text in in_names]
    uploaded = is_a_programs_clock(times, table["identity"])
    for photo, in_name in zip(table.itertuples(), in_names, strict=True):
        texts[photo.row] = photo.date
        if photo.date:
            continue
        header = read_header(manifest.locate(photo.path))
        if header and header.taken:
            texts[photo.row] = str(header.taken)
            filled_from["EXIF"].append(photo.row)
        elif in_name and not uploaded:
            texts[photo.row] = in_name
            filled_from["their file names"].append(photo.row)
    issues = [note("dates_filled", rows, source=source) for source, rows in filled_from.items() if rows]
    if uploaded and not all(texts.values()):
        issues.append(note("upload_times"))
    return texts, issues


def read_dates(manifest: Manifest) -> Dates:
    """When each photo was taken. A date that cannot be read is a fault, and counts as missing."""
    texts, issues = _fill_dates(manifest)
    times: dict[int, Timestamp | None] = dict.fromkeys(texts)
    day_first = []
    month_first = []
    numeric = []
    for row, text in texts.items():
        try:
            times[row] = parse_date(text)
        except (ValueError, OverflowError):
            issues.append(fault("unreadable_date", [row], text=text))
            continue
        if numbers := DAY_AND_MONTH.match(text):
            numeric.append(row)
            if int(numbers[1]) > 12:
                day_first.append(row)
            elif int(numbers[2]) > 12:
                month_first.append(row)
    if day_first and month_first:
        issues.append(
            fault(
                "mixed_date_orders", month_first=manifest.place(month_first[0]), day_first=manifest.place(day_first[0])
            )
        )
    if month_first:
        return Dates(texts, [times], issues)
    with_day_first = times | {row: parse_date(texts[row], dayfirst=True) for row in numeric}
    settled = day_first or with_day_first == times
    return Dates(texts, [with_day_first] if settled else [times, with_day_first], issues)


def standard_dates(manifest: Manifest) -> dict[int, str]:
    """Each row's date as YYYY-MM-DD, with any time. It is an error if they cannot all be read in only one way."""
    dates = read_dates(manifest)
    manifest.with_issues(dates.issues).raise_faults()
    if len(dates.readings) > 1:
        raise UserError(f"{manifest.file}: its dates may have the day or the month first. Write YYYY-MM-DD.")
    return {row: str(time or "") for row, time in dates.readings[0].items()}
