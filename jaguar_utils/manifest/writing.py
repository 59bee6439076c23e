"""Write rows as a manifest that any command takes."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.cells import box_text, parse_box
from jaguar_utils.manifest.file_search import as_text
from jaguar_utils.manifest.identities import without_identity
from jaguar_utils.manifest.inline_masks import names_a_file
from jaguar_utils.manifest.table import COLUMNS, CONFIRMED, FILE_COLUMNS, GIVEN, GUESSES, SOURCES, Manifest
from jaguar_utils.runtime.files import relative_path
from jaguar_utils.study.reading import ReadSettings

FIRST = ("path", "identity", "split", "fold")


def manifest_rows(manifest: Manifest, folder: Path | None, columns: Sequence[str] = ()) -> pd.DataFrame:
    """The rows in their file's order, with paths that are relative to `folder`, or absolute if there is none.

    Unless `columns` are named, they are those that say something.
    """
    table = manifest.table.sort_values("row")
    table["mask"] = table["replacement"].where(table["replacement"] != "", table["mask"])
    for column in FILE_COLUMNS:
        named = names_a_file(table[column])
        files = [manifest.locate(path).absolute() for path in table[column][named]]
        table.loc[named, column] = [as_text(relative_path(file, folder) if folder else file) for file in files]
    if without_identity(table, ReadSettings())[1]:  # so that whoever reads these rows is not asked again
        table[CONFIRMED] = table["identity"]
    if columns:
        return table.filter([*columns, CONFIRMED])
    table["bbox"] = [box and box_text(parse_box(box), decimals=8) for box in table["bbox"]]
    # A label counts as given unless its source says otherwise.
    sources = [source for name, source in SOURCES.items() if ((table[source] == GIVEN) != (table[name] != "")).any()]
    names = dict.fromkeys([*FIRST, *COLUMNS, *sources, *GUESSES, CONFIRMED])
    return table[[name for name in names if name in table and table[name].any()]]
