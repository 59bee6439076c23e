"""A data set on the Hugging Face hub, `hf:OWNER/NAME[/CONFIG]`: unpack its photos into the store, with a manifest."""

import io
import re
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from jaguar_utils.manifest.columns import ALIASES
from jaguar_utils.runtime import store
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.errors import UserError, missing_libraries, one_line, raise_any
from jaguar_utils.runtime.files import check_count, write_together
from jaguar_utils.runtime.parallel import progress

IDENTITY_COLUMNS = ("identity", "label", "ground_truth", *ALIASES["identity"])
PHOTO_COLUMNS, MASK_COLUMNS = ("image", "photo"), ("mask", *ALIASES["mask"])
LABELS = ("side", *ALIASES["side"], "encounter", "site", "date", "split")
BY_HAND = "Save its photos as files, and list them in a manifest."


def missing_dataset(name: str) -> list[str]:
    """What a download needs and does not have, checked without the network."""
    if len(parts := name.split("/")) not in (2, 3) or not all(parts):
        return [f"hf:{name} is not the name of a data set. Write hf:OWNER/NAME, or hf:OWNER/NAME/CONFIG."]
    return missing_libraries("datasets", extra="datasets")


def _load(name: str) -> Any:
    import datasets

    owner, repository, *config = name.split("/")
    try:
        return datasets.load_dataset(f"{owner}/{repository}", *config)
    except Exception as error:  # the library raises its own errors, the hub client's, and Arrow's
        fix = "Check its name and the connection. If it is gated, accept its terms on the hub and run `hf auth login`."
        raise UserError(f"The data set hf:{name} cannot be fetched ({one_line(error, 300)}). {fix}") from error


def _columns(name: str, features: dict[str, Any]) -> dict[str, str]:
    """The data set's column for each of the manifest's. If two could be the photo or identity, it is an error."""
    import datasets

    pictures = [column for column, kind in features.items() if isinstance(kind, datasets.Image)]
    masks = [column for column in pictures if column.casefold() in MASK_COLUMNS]
    photos = [c for c in pictures if c.casefold() in PHOTO_COLUMNS] or [c for c in pictures if c not in masks]
    identities = [column for column in features if column.casefold() in IDENTITY_COLUMNS]
    identities = [column for column in identities if column.casefold() == "identity"] or identities
    for what, columns in {"photo": photos, "identity": identities}.items():
        if len(columns) != 1:
            problem = f"any of {', '.join(columns)} may hold the {what}" if columns else f"no column holds the {what}"
            raise UserError(f"hf:{name}: {problem}. Its columns are {', '.join(features)}. {BY_HAND}")
    if not re.match("(large_)?string|u?int", getattr(features[identities[0]], "dtype", "")):  # a class label is an int
        problem = f"its column {identities[0]} holds lists or decimal numbers, which cannot safely name an animal"
        raise UserError(f"hf:{name}: {problem}. {BY_HAND}")
    labels = {column.casefold(): column for column in features if column.casefold() in LABELS}
    return {"path": photos[0], "identity": identities[0]} | ({"mask": masks[0]} if masks else {}) | labels


def _write_picture(cell: dict[str, Any] | None, folder: Path, stem: str) -> str:
    """Write a picture's bytes as they are, since decoding could lose its EXIF or the colours under its alpha."""
    from datasets.utils.file_utils import xopen

    if cell is None:
        return ""
    if not (data := cell["bytes"]):
        try:
            with xopen(cell["path"], "rb") as file:  # which may be inside an archive
                data = file.read()
        except OSError as error:
            raise UserError(f"The data set's photo {cell['path']} cannot be read ({one_line(error)}).") from error
    try:
        suffix = (Image.open(io.BytesIO(data)).format or "png").lower().replace("mpo", "jpeg")
    except OSError:
        suffix = "png"  # the check of the photos then names it as unreadable
    write_together({folder / f"{stem}.{suffix}": data})
    return f"{stem}.{suffix}"


def _rows(name: str, split: str, part: Any, folder: Path) -> list[dict[str, Any]]:
    import datasets

    columns = _columns(name, dict(part.features))
    rows = []
    pictures = {ours: theirs for ours, theirs in columns.items() if ours in ("path", "mask")}
    for column in pictures.values():
        part = part.cast_column(column, datasets.Image(decode=False))
    for number, cells in enumerate(progress(part, f"Unpacking {split}")):
        # Other columns stay empty, and the manifest's reader then lists them as not read.
        row = {f"{column} (on the hub)": "" for column in part.features if column not in columns.values()}
        row["split"] = split
        for ours, theirs in columns.items():
            value = cells[theirs]
            kind = part.features[theirs]
            if ours in pictures:
                subfolder = f"{split}/masks" if ours == "mask" else split
                value = _write_picture(value, folder, f"{subfolder}/{number:06}")
            elif value == -1:  # the hub's mark for a row with no label
                value = None
            elif isinstance(kind, datasets.ClassLabel) and value is not None:
                value = kind.int2str(value)
            row[ours] = "" if value is None else str(value)
        rows.append(row)
    return rows


def fetch_dataset(name: str) -> Path:
    """The manifest of the data set's photos. Once it is in the store, the network is not asked again."""
    key = store.digest(name)
    manifest = store.location("datasets", key, "") / "manifest.csv"
    if store.get_text("datasets", key) != store.folder_digest(manifest.parent):
        raise_any(missing_dataset(name))
        parts = _load(name)
        check_count(Path(f"hf:{name}"), sum(map(len, parts.values())), "rows")
        rows = [row for split, part in parts.items() for row in _rows(name, str(split), part, manifest.parent)]
        write_together({manifest: to_csv(pd.DataFrame(rows))})
        store.put_text("datasets", key, store.folder_digest(manifest.parent))
    return manifest
