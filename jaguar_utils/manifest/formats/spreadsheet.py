"""A CSV file or a workbook, as people really save them."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from jaguar_utils.manifest.columns import ALIASES, heading, standard_columns
from jaguar_utils.manifest.formats import wildbook
from jaguar_utils.manifest.names import names_the_animal
from jaguar_utils.manifest.table import REQUIRED, Manifest
from jaguar_utils.runtime.csv_text import unescape
from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.files import MAX_PHOTOS, MAX_TABLE_BYTES, check_count, check_size, read_text
from jaguar_utils.runtime.issues import fault
from jaguar_utils.study.reading import ReadSettings

NAMES = ("manifest.csv", "manifest.tsv", "manifest.xlsx")
SEPARATORS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
LIKELY_TITLES = {"path": "file|im(a?g|age)|photo|foto|pic|bild", "identity": r"indiv|name|label|(?<![a-z])id|id$"}
TITLE_ROWS = 50  # how far down the header may be

Lines = Iterator[tuple[int, list[str]]]  # each line's number, as a spreadsheet shows it, and its cells
Wanted = Mapping[str, Collection[str]]  # the required columns, each with its aliases

csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))  # a cell may hold a whole mask


def cell_text(value: Any) -> str:
    """A spreadsheet holds 7 as 7.0, and a day as its midnight."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return str(value).strip()


def _numbered(rows: Iterable[list[Any]]) -> Lines:
    return enumerate(([unescape(cell_text(cell)) for cell in row] for row in rows), start=1)


def _sheet_lines(sheet: Any) -> Lines:
    """A cell that is merged down several rows counts for each of them."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return _numbered(rows)


def _visible_sheets(file: Path) -> dict[str, Lines]:
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                check_size(file, MAX_TABLE_BYTES, sum(part.file_size for part in archive.infolist()))
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            return {name: _sheet_lines(book.get_sheet_by_name(name)) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{file}: cannot be read as a workbook ({error}). Save it again, as xlsx or CSV.") from None


def _unpacked(file: Path) -> str:
    """Trapper and R pack a package's tables, which are UTF-8."""
    with gzip.open(file, "rt", encoding="utf-8-sig", errors="replace") as stream:
        text = stream.read(MAX_TABLE_BYTES + 1)
    check_size(file, MAX_TABLE_BYTES, len(text))
    return text


def _readings(file: Path) -> Iterator[tuple[str, Lines]]:
    """A workbook's sheets by name, or a text split at each separator in turn. Lines are parsed only when needed."""
    if file.suffix.casefold() in WORKBOOKS:
        yield from _visible_sheets(file).items()
        return
    text = _unpacked(file) if file.suffix == ".gz" else read_text(file)
    for separator in SEPARATORS:
        yield "", _numbered(csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True))


def _missing(titles: list[str], wanted: Wanted) -> list[str]:
    header = set(map(heading, titles))
    return [name for name, aliases in wanted.items() if header.isdisjoint([name, *aliases])]


def _table_under(titles: list[str], lines: Lines, file: Path, most: int | None) -> pd.DataFrame:
    """The lines that are left, but for empty ones and repeats of the header. Surplus cells get no title."""
    header = list(map(heading, titles))
    filled = ((row, cells) for row, cells in lines if any(cells) and header != list(map(heading, cells)))
    rows = dict(islice(filled, (most or MAX_PHOTOS) + 1))
    check_count(file, len(rows), "rows", most)
    width = max(map(len, [header, *rows.values()]))
    padded = [cells + [""] * (width - len(cells)) for cells in rows.values()]
    table = pd.DataFrame(padded, index=list(rows), columns=header + [""] * (width - len(header)), dtype="str")
    table.attrs["titles"] = len(header)
    return table


def _likely_columns(titles: list[str], missing: list[str]) -> str:
    """What to give to `--columns`. A title that suggests a photo is not offered as the identity."""
    left = list(map(heading, titles))
    pairs = []
    for name, words in LIKELY_TITLES.items():
        likely = [title for title in left if re.search(words, title)]
        left = [title for title in left if title not in likely]
        if name in missing:
            pairs.append(f"{name}={likely[0] if len(likely) == 1 else 'NAME'}")
    return ",".join(pairs)


def _no_header(file: Path, lines: list[list[str]], wanted: Wanted) -> UserError:
    """Say what the likeliest of a file's first lines lacks. Only a table with aliases can have `--columns`."""
    flexible = any(wanted.values())
    for titles in lines:
        missing = _missing(titles, wanted)
        if len(titles) > 1 and len(missing) < len(wanted):
            header = first_few(filter(None, map(heading, titles)), 30)
            fix = f", or say which it is with --columns {_likely_columns(titles, missing)}" if flexible else ""
            return UserError(f"{file}: the header is {header}. Name a column `{'` and `'.join(missing)}`{fix}.")
    first = next((", ".join(cells)[:80] for cells in lines if any(cells)), "")
    start = f"It starts with {first!r}. " if first and first.expandtabs().isprintable() else ""
    likely = _likely_columns(next((cells for cells in lines if sum(map(bool, cells)) > 1), []), list(wanted))
    fix = f", or name its own columns with --columns {likely}" if flexible else ""
    columns = "` and `".join(wanted)
    return UserError(
        f"{file}: no row names the columns `{columns}`. {start}Save it as CSV or xlsx with that header{fix}."
    )


def read_table(
    file: Path, required: Collection[str], aliases: Wanted | None = None, most: int | None = None
) -> pd.DataFrame:
    """The cells as text, indexed by row number. The header is the first row that names the required columns."""
    wanted = {name: (aliases or {}).get(name, ()) for name in required}
    tables = {}
    first_lines = []
    try:
        for sheet, lines in _readings(file):
            for _, titles in islice(lines, TITLE_ROWS):
                first_lines.append(titles)
                if sheet not in tables and not _missing(titles, wanted):
                    tables[sheet] = _table_under(titles, lines, file, most)
    except (csv.Error, EOFError, gzip.BadGzipFile) as error:
        raise UserError(f"{file}: is not a CSV file ({error}). Save the table as CSV.") from None
    if not tables:
        raise _no_header(file, first_lines, wanted)
    filled = [sheet for sheet, table in tables.items() if len(table)]
    if len(filled) > 1:
        fix = "Put all the rows on one sheet, or hide the others."
        raise UserError(f"{file}: the sheets {filled[0]!r} and {filled[1]!r} both list photos. {fix}")
    return tables[next(iter(filled or tables))]


def without_ragged_rows(file: Path, table: pd.DataFrame) -> Manifest:
    """A row of `read_table` with more cells than the header is a fault, since its cells may have shifted."""
    titles = table.attrs.pop("titles")
    too_long = (table.iloc[:, titles:] != "").any(axis=1)
    faults = tuple(fault("too_many_cells", [row], columns=titles) for row in table.index[too_long])
    return Manifest(file, table[~too_long], faults)


def manifest_in(folder: Path) -> Path | None:
    files = {file.name.casefold(): file for file in folder.iterdir()} if folder.is_dir() else {}
    return next((files[name] for name in NAMES if name in files), None)


def convert(file: Path, settings: ReadSettings) -> Manifest:
    """Wildbook's import sheet is read too."""
    aliases = {"path": [*ALIASES["path"], wildbook.PHOTO], "identity": [*ALIASES["identity"], *wildbook.IDENTITIES]}
    for name in settings.columns.keys() & aliases.keys():
        typed = settings.columns[name]
        aliases[name] += map(heading, [typed, *typed.split("+")])
    table = read_table(file, ["path"] if names_the_animal(settings.layout) else REQUIRED, aliases)
    sheet = without_ragged_rows(file, table)
    if wildbook.PHOTO in table:
        return standard_columns(wildbook.by_photo(sheet), settings, users_header=False)
    return standard_columns(sheet, settings)
