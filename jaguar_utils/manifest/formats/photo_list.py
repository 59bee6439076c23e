"""A list with no header and a photo and its animal on each line, as ATRW and many re-identification sets have."""

import csv
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.cells import PICTURES
from jaguar_utils.manifest.columns import standard_columns
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.runtime.files import check_count, read_text
from jaguar_utils.study.reading import ReadSettings


def convert(file: Path, settings: ReadSettings) -> Manifest | None:
    """The photo may come before or after. If there are more columns, `--columns` names them: `column_1` and so on."""
    if file.suffix.casefold() not in (".csv", ".tsv", ".txt"):
        return None
    lines = {row: line.strip() for row, line in enumerate(read_text(file).splitlines(), start=1) if line.strip()}
    first = next(iter(lines.values()), "")
    separator = next((mark for mark in "\t;,|" if mark in first), " ")
    if not any(cell.strip('" ').casefold().endswith(PICTURES) for cell in first.split(separator)):
        return None
    check_count(file, len(lines), "rows")
    # Line by line, so that a quotation mark that is never closed does not swallow the lines after it.
    rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines.values()]
    table = pd.DataFrame(rows, dtype="str").set_axis(list(lines)).fillna("").map(str.strip)
    titles = [
        "path" if cell.casefold().endswith(PICTURES) else "name" if table.shape[1] == 2 else f"column_{number}"
        for number, cell in enumerate(table.iloc[0], start=1)
    ]
    return standard_columns(Manifest(file, table.set_axis(titles, axis=1)), settings, users_header=False)
