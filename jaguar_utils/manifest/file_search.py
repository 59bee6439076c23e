"""Find the files that a table means, when it was typed on another computer."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.manifest.cells import PICTURES
from jaguar_utils.manifest.inline_masks import names_a_file
from jaguar_utils.manifest.table import FILE_COLUMNS, Manifest
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import MAX_PHOTOS, fold_case
from jaguar_utils.runtime.issues import fault, note

# A folder that holds one of these was written by a `jaguar` command, so its pictures are results and not photos.
OUTPUT_MARKERS = {"masks.csv", "training.json", "diagnostics.csv", "export.json", "_config.yml"}
NOT_PHOTOS = {"mask", "masks", "plates"}  # folders of pictures that look like photos by their names
UNIQUE_NAME = 17  # letters: cameras use their own names again and again, but those have 12

exists = os.path.exists  # unlike `Path.exists`, it does not raise for a name that the system refuses


def _raise_unless_hidden(error: OSError) -> None:
    if not Path(error.filename).name.startswith((".", "$", "System Volume")):  # a card's .Trashes is closed to everyone
        raise error


def _is_software(folder: Path) -> bool:
    return folder.name == ".git" or exists(folder / "pyvenv.cfg")


def walk(folder: Path) -> Iterator[str]:
    """List each file's relative path, in order, or only the marker for a folder of results.

    Links are followed, unless they lead back up.
    """
    for place, folders, files in os.walk(folder, followlinks=True, onerror=_raise_unless_hidden):
        here = Path(place)
        markers = OUTPUT_MARKERS.intersection(files) if here != folder else set()
        above = {parent.resolve() for parent in (here, *here.parents)}
        below = [name for name in folders if (here / name).resolve() not in above and not _is_software(here / name)]
        folders[:] = [] if markers else sorted(below)
        for name in sorted(markers or files):
            yield (here / name).relative_to(folder).as_posix()


def as_text(path: object) -> str:
    """A path that a table can hold. A name in an old encoding is no text to Python."""
    shown = str(path).encode(errors="replace").decode()
    if shown != str(path):
        raise UserError(f"{shown}: a name in this path is in an old encoding. Rename it.")
    return shown


def path_parts(path: str) -> list[str]:
    """A path's folders and name, as they compare on Windows and macOS."""
    return [part for part in fold_case(path).replace("\\", "/").split("/") if part != "."] or [""]


class SuffixIndex:
    """Some paths, looked up by how they end."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.by_name: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self.by_name[path_parts(path)[-1]].append(path)

    def nearest(self, path: str) -> list[str]:
        """The paths with the longest common ending. The file's name must match, and its folder if both have one."""
        wanted = path_parts(path)[::-1]
        by_length = defaultdict(list)
        for known in self.by_name[wanted[0]]:
            parts = path_parts(known)[::-1]
            shared = len(os.path.commonprefix([parts, wanted]))  # noqa: RUF071
            if shared >= min(2, len(parts), len(wanted)):
                by_length[shared].append(known)
        return by_length[max(by_length, default=0)]


def _match_case(manifest: Manifest, paths: pd.Series) -> pd.Series:
    """`luna/img_1.jpg` opens `Luna/IMG_1.JPG` on Windows and macOS, so it does here too."""

    @cache
    def names_in(folder: Path) -> dict[str, list[str]]:
        names = defaultdict(list)
        for entry in folder.iterdir():
            names[fold_case(entry.name)].append(entry.name)
        return names

    def as_on_disk(typed: str) -> str:
        if exists(manifest.locate(typed)):
            return typed
        path = Path()
        try:
            for part in Path(typed).parts:
                spellings = names_in(manifest.locate(str(path)))[fold_case(part)]
                path /= spellings[0] if len(spellings) == 1 else part
        except (OSError, ValueError):
            return typed
        return path.as_posix() if exists(manifest.locate(str(path))) else typed

    return paths.map(as_on_disk)


def _candidates(files: SuffixIndex, photo: Any, column: str, animals: set[str]) -> list[str]:
    """The files that a row's path may mean. One in another animal's folder, or among the masks, is not its photo.

    The suffix may be left off. The folder must fit too, unless the name is a long one or the file is in `images`.
    """
    typed = getattr(photo, column)
    animal = fold_case(photo.identity)
    forbidden = animals - {animal} | (NOT_PHOTOS if column == "path" else set())
    forbidden -= set(path_parts(typed))
    name = path_parts(typed)[-1]
    paths = [path for suffix in ("", *PICTURES) for path in files.nearest(typed + suffix)]
    paths = paths or [
        path for path in files.by_name[name] if len(name) >= UNIQUE_NAME or path_parts(path)[:-1] == ["images"]
    ]
    paths = [path for path in paths if forbidden.isdisjoint(path_parts(path)[:-1])]
    paths = [path for path in paths if column == "path" or path != photo.path]
    return [path for path in paths if animal in path_parts(path)[:-1]] or paths


def _resolve_column(manifest: Manifest, column: str) -> Manifest:
    """A table may give bare names, or another computer's folders. A name that fits several files is not guessed."""
    table = manifest.table.copy()
    named = names_a_file(table[column])
    table.loc[named, column] = _match_case(manifest, table[column][named])
    if not named.any() or any(exists(manifest.locate(path)) for path in table[column][named]):
        return replace(manifest, table=table)
    try:
        files = SuffixIndex(islice(walk(manifest.locate("")), MAX_PHOTOS))
    except OSError:
        return manifest
    animals = set(table["identity"].map(fold_case))
    unclear = dict(manifest.unclear)
    notes = []
    for photo in table[named].itertuples():
        typed = getattr(photo, column)
        paths = _candidates(files, photo, column, animals)
        if len(paths) == 1:
            table.at[photo.Index, column] = as_text(paths[0])
            notes.append(note("found_by_name", column=column, typed=typed, path=paths[0]))
        elif paths:
            unclear[photo.row, column] = fault("several_files", [photo.row], column=column, typed=typed, paths=paths)
        elif paths := files.by_name[path_parts(typed)[-1]]:
            unclear[photo.row, column] = fault(
                "file_elsewhere", [photo.row], column=column, typed=typed, paths=paths, animal=photo.identity
            )
    return replace(manifest, table=table, unclear=unclear).with_issues(notes[:1])


def resolve_paths(manifest: Manifest) -> Manifest:
    """Replace each path by that of the file that it means. `name` stays as it was typed."""
    for column in FILE_COLUMNS:
        manifest = _resolve_column(manifest, column)
    return replace(manifest, unlabelled=manifest.unlabelled and resolve_paths(manifest.unlabelled))
