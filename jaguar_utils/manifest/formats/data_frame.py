"""A pandas DataFrame, or a data set of wildlife-datasets or wildlife-tools, which holds one."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaguar_utils.manifest.columns import ALIASES, REQUIRED, heading
from jaguar_utils.manifest.formats.spreadsheet import cell_text
from jaguar_utils.manifest.table import Manifest, from_rows
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.files import check_count, write_together
from jaguar_utils.study.settings import ReadSettings

SUFFIX = ".dataframe"
NAME = Path("DataFrame")  # what messages call it


def _plain(value: Any) -> Any:
    """For JSON: NumPy's arrays and numbers, and the bytes of a run-length mask."""
    return value.decode("latin-1") if isinstance(value, bytes) else getattr(value, "tolist", value.__str__)()


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(value, default=_plain)
    return "" if pd.isna(value) else cell_text(value).strip()


def save_data_frame(data: Any) -> Path:
    """Write the table into the store, so that a study can name it. Its paths are relative to the data set's `root`."""
    held = (data, getattr(data, "df", None), getattr(data, "metadata", None))
    if (table := next((one for one in held if isinstance(one, pd.DataFrame)), None)) is None:
        kinds = "a path, a study, a DataFrame or a data set of wildlife-datasets"
        raise UserError(f"data is a {type(data).__name__}, but it must be {kinds}.")
    owner = None if table is data else data  # a DataFrame's columns are attributes too
    chosen = {"path": getattr(owner, "col_path", "path"), "identity": getattr(owner, "col_label", "identity")}
    renamed = {theirs: ours for ours, theirs in chosen.items() if theirs != ours and theirs in table}
    table = table.drop(columns=[*renamed.values()], errors="ignore").rename(columns=renamed)
    check_count(NAME, len(table), "rows")
    places = [f"index {label}" for label in table.index]
    if unseen := [name for name in table.index.names if name and name not in table]:
        table = table.reset_index(unseen)
    saved = {
        "root": str(Path(getattr(owner, "root", None) or ".").expanduser().absolute()),
        "header": [heading(str(title).strip()) for title in table.columns],
        "places": places,
        "rows": [[*map(_text, row)] for row in table.itertuples(index=False)],
    }
    file = store.location("data-frames", store.digest(text := json.dumps(saved)), SUFFIX)
    store.check()
    write_together({file: text})
    return file


def read_data_frame(file: Path, split: str | None, how: ReadSettings) -> Manifest:
    saved = json.loads(file.read_bytes())
    if absent := [name for name in REQUIRED if not {name, *ALIASES[name]} & {*saved["header"]}]:
        raise UserError(f"{NAME}: its columns are {first_few(saved['header'])}. Name one `{absent[0]}`.")
    origin = Manifest(NAME, root=Path(saved["root"]), places=dict(enumerate(saved["places"], start=1)))
    rows = [(number, cells) for number, cells in enumerate(saved["rows"], start=1) if any(cells)]
    return from_rows(origin, saved["header"], rows, split, how, list_columns=True)
