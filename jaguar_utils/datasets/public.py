"""`data: public:NAME`: from a public set's own labels to a manifest."""

from dataclasses import replace

from jaguar_utils.datasets.atrw import ATRW
from jaguar_utils.datasets.fetching import fetch_files
from jaguar_utils.datasets.nyala import NYALA
from jaguar_utils.manifest.table import Manifest, from_rows
from jaguar_utils.runtime.errors import choices, count, raise_any
from jaguar_utils.runtime.files import data_folder, file_digest

PUBLIC_SETS = {"atrw": ATRW, "nyala": NYALA}  # by the names of their folders


def missing_public_set(name: str) -> list[str]:
    return [] if name in PUBLIC_SETS else [f"There is no public set {name!r}. {choices(name, PUBLIC_SETS)}"]


def read_public_set(name: str, split: str | None) -> Manifest:
    """The set's labelled photos, downloaded if necessary. Their names and order do not depend on where they lie."""
    raise_any(missing_public_set(name))
    source, folder = PUBLIC_SETS[name], data_folder() / name
    files = fetch_files(source, folder)
    labels = source.labels(files).sort_values("path")
    copies = labels["path"].map(lambda path: file_digest(files[path])).duplicated()
    rows = list(enumerate(labels[~copies].to_numpy().tolist(), start=1))
    places = dict(enumerate(labels["path"][~copies], start=1))
    manifest = from_rows(Manifest(folder, root=folder, places=places), [*labels], rows, split, list_columns=False)
    paths = manifest.table["name"].map(lambda path: files[path].relative_to(folder).as_posix())
    notes = [*source.notes]
    if copies.any():
        notes.append(f"Left out as exact copies of other photos in the source: {count(int(copies.sum()), 'file')}.")
    return replace(manifest, table=manifest.table.assign(path=paths), notes=(*notes, *manifest.notes))
