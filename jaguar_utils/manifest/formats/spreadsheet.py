"""Read a manifest from a CSV file or a workbook, as people really save them."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from jaguar_utils.manifest.columns import ALIASES, REQUIRED, Rows, heading
from jaguar_utils.manifest.formats import wildbook
from jaguar_utils.manifest.table import AS_IT_IS, Manifest, from_rows
from jaguar_utils.runtime.csv_text import unescape
from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.files import MAX_PHOTOS, MAX_TABLE_BYTES, check_count, check_size, read_text
from jaguar_utils.study.settings import ReadSettings

NAMES = ("manifest.csv", "manifest.tsv", "manifest.xlsx")
SEPARATORS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
TITLE_ROWS = 50  # how far down the header may be
Wanted = Mapping[str, Collection[str]]  # the required columns, each with its aliases

csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))  # a cell may hold a whole mask


def _find_table(
    file: Path, lines: Iterator[list[str]], wanted: Wanted, most: int | None = None
) -> tuple[list[str], Rows] | None:
    rows = enumerate(([unescape(cell.strip()) for cell in cells] for cells in lines), start=1)
    for _, titles in islice(rows, TITLE_ROWS):
        header = [*map(heading, titles)]
        if all({name, *others} & {*header} for name, others in wanted.items()):
            filled = (row for row in rows if any(row[1]) and header != [*map(heading, row[1])])
            found = list(islice(filled, (most or MAX_PHOTOS) + 1))
            check_count(file, len(found), "rows", most)
            return header, found
    return None


def cell_text(value: Any) -> str:
    """A spreadsheet holds 7 as 7.0, and a day as its midnight."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


def _sheet_lines(sheet: Any) -> Iterator[list[str]]:
    """A cell that is merged down several rows counts for each of them."""
    cells = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for line in cells[top + 1 : bottom + 1]:
            line[left : left + 1] = cells[top][left : left + 1]
    return ([*map(cell_text, line)] for line in cells)


def _from_workbook(file: Path, wanted: Wanted, most: int | None) -> tuple[list[str], Rows] | str:
    """The header and rows, or the first line of the first sheet if there is no header."""
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                check_size(file, MAX_TABLE_BYTES, sum(part.file_size for part in archive.infolist()))
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {name: book.get_sheet_by_name(name) for name in shown}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{file}: cannot be read as a workbook ({error}). Save it again, as xlsx or CSV.") from None
    tables = {name: _find_table(file, _sheet_lines(sheet), wanted, most) for name, sheet in sheets.items()}
    found = {name: table for name, table in tables.items() if table}
    filled = [name for name, table in found.items() if table[1]]
    if len(filled) > 1:
        fix = "Put all the rows on one sheet, or hide the others."
        raise UserError(f"{file}: the sheets {filled[0]!r} and {filled[1]!r} both list photos. {fix}")
    if found:
        return found[next(iter(filled or found))]
    return next((", ".join(line) for sheet in sheets.values() for line in _sheet_lines(sheet) if any(line)), "")


def _from_text(file: Path, wanted: Wanted, most: int | None) -> tuple[list[str], Rows] | str:
    """The header and rows, or the first line if there is no header."""
    text = read_text(file)
    try:
        for separator in SEPARATORS:
            lines = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
            if table := _find_table(file, lines, wanted, most):
                return table
    except csv.Error as error:
        raise UserError(f"{file}: is not a CSV file ({error}). Save the table as CSV.") from None
    return next((line for line in text.splitlines() if line.strip()), "")


def read_rows(
    file: Path, required: Collection[str], aliases: Wanted | None = None, most: int | None = None
) -> tuple[list[str], Rows]:
    """The header and the rows under it. The header is the first row that names the columns, or their aliases."""
    wanted = {name: (aliases or {}).get(name, ()) for name in required}
    read = _from_workbook if file.suffix.casefold() in WORKBOOKS else _from_text
    if not isinstance(found := read(file, wanted, most), str):
        return found
    for name, others in wanted.items():
        if not isinstance(partial := read(file, {name: others}, most), str) and len(partial[0]) > 1:
            missing = [other for other in wanted if other != name]
            fix = f", or say which it is with --columns {missing[0]}=NAME" if aliases else ""
            listed = " and ".join(f"`{other}`" for other in missing)
            raise UserError(
                f"{file}: the header is {first_few(filter(None, partial[0]), 30)}. Name a column {listed}{fix}."
            )
    start = f"It starts with {found[:80]!r}. " if found and found[:80].expandtabs().isprintable() else ""
    columns = " and ".join(f"`{name}`" for name in required)
    fix = ", or name its own columns with --columns path=NAME,identity=NAME" if aliases else ""
    raise UserError(f"{file}: no row names the columns {columns}. {start}Save it as CSV or xlsx with that header{fix}.")


def manifest_in(folder: Path) -> Path | None:
    files = {file.name.casefold(): file for file in folder.iterdir()}
    return next((files[name] for name in NAMES if name in files), None)


def read_manifest(data: Path, split: str | None = None, how: ReadSettings = AS_IT_IS) -> Manifest:
    """Read a manifest, or the one in a folder. Wildbook's import sheet is one too."""
    file = manifest_in(data) or data / NAMES[0] if data.is_dir() else data
    others = {"path": [*ALIASES["path"], wildbook.PHOTO], "identity": [*ALIASES["identity"], *wildbook.IDENTITIES]}
    for name in how.columns.keys() & others.keys():
        others[name] += map(heading, [how.columns[name], *how.columns[name].split("+")])
    header, rows = read_rows(file, ["path"] if "{identity}" in (how.layout or "") else REQUIRED, others)
    if wildbook.PHOTO not in header:
        return from_rows(Manifest(file), header, rows, split, how, list_columns=True)
    header, rows, places = wildbook.by_photo(header, rows)
    found = from_rows(Manifest(file, places=places), header, rows, split, how, list_columns=False)
    return replace(found, notes=("It is read as Wildbook's import sheet, with a row for each encounter.", *found.notes))
