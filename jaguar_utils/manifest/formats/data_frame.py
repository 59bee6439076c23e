"""A pandas DataFrame, or a data set of wildlife-datasets or wildlife-tools, which holds one."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaguar_utils.manifest.columns import ALIASES, heading, standard_columns
from jaguar_utils.manifest.formats.spreadsheet import cell_text
from jaguar_utils.manifest.table import REQUIRED, Manifest
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.files import check_count, write_together
from jaguar_utils.study.reading import ReadSettings

SUFFIX = ".dataframe"
NAME = Path("DataFrame")  # what messages call it


def _plain(value: Any) -> Any:
    """For JSON: NumPy's arrays and numbers, and the bytes of a run-length mask."""
    return value.decode("latin-1") if isinstance(value, bytes) else getattr(value, "tolist", value.__str__)()


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(value, default=_plain)
    return "" if pd.isna(value) else cell_text(value)


def save_data_frame(data: Any) -> Path:
    """Write the table into the store, so that a study can name it. Its paths are relative to the data set's `root`."""
    table = data
    root = None
    if not isinstance(data, pd.DataFrame):
        table = getattr(data, "df", None)
        if not isinstance(table, pd.DataFrame):
            table = getattr(data, "metadata", None)
        if not isinstance(table, pd.DataFrame):
            kinds = "a path, a study, a DataFrame or a data set of wildlife-datasets"
            raise UserError(f"data is a {type(data).__name__}, but it must be {kinds}.")
        root = getattr(data, "root", None)
        for name, attribute in (("path", "col_path"), ("identity", "col_label")):
            title = getattr(data, attribute, name)
            if title != name and title in table:
                table = table.drop(columns=name, errors="ignore").rename(columns={title: name})
    check_count(NAME, len(table), "rows")
    places = [f"index {label}" for label in table.index]
    if only_in_index := [name for name in table.index.names if name and name not in table]:
        table = table.reset_index(only_in_index)
    text = json.dumps(
        {
            "root": str(Path(root or ".").expanduser().absolute()),
            "header": [heading(str(title)) for title in table.columns],
            "places": places,
            "rows": [list(map(_text, row)) for row in table.itertuples(index=False)],
        }
    )
    file = store.location("data-frames", store.digest(text), SUFFIX)
    store.check()
    write_together({file: text})
    return file


def convert(file: Path, settings: ReadSettings) -> Manifest | None:
    if file.suffix != SUFFIX:
        return None
    saved = json.loads(file.read_bytes())
    for name in REQUIRED:
        if not {name, *ALIASES[name]} & set(saved["header"]):
            raise UserError(f"{NAME}: its columns are {first_few(saved['header'])}. Name one `{name}`.")
    places = dict(enumerate(saved["places"], start=1))
    table = pd.DataFrame(saved["rows"], list(places), saved["header"], dtype="str")
    filled = table[(table != "").any(axis=1)]
    return standard_columns(Manifest(NAME, filled, root=Path(saved["root"]), places=places), settings)
