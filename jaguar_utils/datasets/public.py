"""`data: public:NAME`: from a public set's own labels to a manifest."""

from dataclasses import replace

from jaguar_utils.datasets.atrw import ATRW
from jaguar_utils.datasets.fetching import fetch_files
from jaguar_utils.datasets.nyala import NYALA
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.manifest.validation import validate
from jaguar_utils.runtime.errors import choices, raise_any
from jaguar_utils.runtime.files import data_folder, file_digest
from jaguar_utils.runtime.issues import note
from jaguar_utils.study.reading import ReadSettings

PUBLIC_SETS = {"atrw": ATRW, "nyala": NYALA}  # by the names of their folders


def missing_public_set(name: str) -> list[str]:
    return [] if name in PUBLIC_SETS else [f"There is no public set {name!r}. {choices(name, PUBLIC_SETS)}"]


def read_public_set(name: str, split: str | None) -> Manifest:
    """The set's labelled photos, downloaded if necessary. Their names and order do not depend on where they lie."""
    raise_any(missing_public_set(name))
    source = PUBLIC_SETS[name]
    folder = data_folder() / name
    files = fetch_files(source, folder)
    labels = source.labels(files).sort_values("path")
    copies = labels["path"].map(lambda path: file_digest(files[path])).duplicated()
    labels = labels[~copies].reset_index(drop=True)
    issues = [note("source_note", text=text) for text in source.notes]
    if copies.any():
        issues.append(note("source_copies", number=int(copies.sum())))
    raw = Manifest(folder, labels, tuple(issues), root=folder, places=dict(labels["path"]))
    manifest = validate(raw, split, ReadSettings())
    paths = manifest.table["name"].map(lambda path: files[path].relative_to(folder).as_posix())
    return replace(manifest, table=manifest.table.assign(path=paths))
