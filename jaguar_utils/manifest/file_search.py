"""Find the files that a table means, when it was typed on another computer."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, reduce
from itertools import islice
from pathlib import Path
from typing import Any

from jaguar_utils.manifest.inline_masks import is_inline_mask
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.runtime.errors import first_few
from jaguar_utils.runtime.files import MAX_PHOTOS, fold_case

# A folder that holds one of these was written by a `jaguar` command, so its pictures are results and not photos.
OUTPUT_MARKERS = {"masks.csv", "training.json", "diagnostics.csv", "export.json", "_config.yml"}
NOT_PHOTOS = {"mask", "masks", "plates"}  # folders of pictures that look like photos by their names


def walk(folder: Path) -> Iterator[str]:
    """List each file's relative path, in order, or only the marker for a folder of results.

    Links are followed, unless they lead back up.
    """
    for place, folders, files in os.walk(folder, followlinks=True, onerror=_raise_unless_hidden):
        here = Path(place)
        markers = OUTPUT_MARKERS & {*files} if here != folder else set()
        above = {parent.resolve() for parent in (here, *here.parents)}
        below = [name for name in folders if (here / name).resolve() not in above and not _is_software(here / name)]
        folders[:] = [] if markers else sorted(below)
        yield from ((here / name).relative_to(folder).as_posix() for name in sorted(markers or files))


def _raise_unless_hidden(error: OSError) -> None:
    if not Path(error.filename).name.startswith((".", "$", "System Volume")):  # a card's .Trashes is closed to everyone
        raise error


def _is_software(folder: Path) -> bool:
    return folder.name == ".git" or os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110, which never raises


class SuffixIndex:
    """Some paths, looked up by how they end."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.named: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self.named[self.parts(path)[-1]].append(path)

    @staticmethod
    def parts(path: str) -> list[str]:
        return [part for part in fold_case(path).replace("\\", "/").split("/") if part != "."] or [""]

    def nearest(self, path: str) -> list[str]:
        """The paths with the longest common ending. The file's name must match, and its folder if both have one."""
        wanted, shared = self.parts(path)[::-1], {}
        for known in self.named.get(wanted[0], ()):
            same = [ours == theirs for ours, theirs in zip(self.parts(known)[::-1], wanted, strict=False)]
            if all(same[:2]):
                shared[known] = [*same, False].index(False)
        longest = max(shared.values(), default=0)
        return [known for known, length in shared.items() if length == longest]


def _match_case(manifest: Manifest) -> Manifest:
    """`luna/img_1.jpg` opens `Luna/IMG_1.JPG` on Windows and macOS, so it does here too."""

    @cache
    def listing(folder: Path) -> dict[str, list[str]]:
        names = defaultdict(list)
        for entry in folder.iterdir() if folder.is_dir() else ():
            names[fold_case(entry.name)].append(entry.name)
        return names

    def spelled(path: str) -> str:
        if not path or is_inline_mask(path) or os.path.exists(manifest.locate(path)):  # noqa: PTH110
            return path
        found = Path()
        try:
            for part in Path(path).parts:
                same = listing(manifest.locate(str(found))).get(fold_case(part), [])
                found /= same[0] if len(same) == 1 else part
            return found.as_posix() if manifest.locate(str(found)).exists() else path
        except (OSError, ValueError):
            return path

    table = manifest.table
    return replace(manifest, table=table.assign(**{c: table[c].map(spelled) for c in ("path", "mask", "plate")}))


def _candidates(files: SuffixIndex, row: Any, column: str, animals: set[str]) -> list[str]:
    """The files that a row's path may mean. One in another animal's folder, or among the masks, is not its photo."""
    own, typed = fold_case(row.identity), files.parts(getattr(row, column))
    forbidden = (animals - {own} | (NOT_PHOTOS if column == "path" else set())) - {*typed}
    found = [path for path in files.nearest(getattr(row, column)) if not forbidden & {*files.parts(path)[:-1]}]
    found = [path for path in found if column == "path" or path != row.path]
    return [path for path in found if own in files.parts(path)[:-1]] or found


def _search_by_name(manifest: Manifest, column: str) -> Manifest:
    """A table may give bare names, or another computer's folders. A name that fits several files is not guessed."""
    table, unclear = manifest.table.copy(), dict(manifest.unclear)
    rows = table[(table[column] != "") & ~table[column].map(is_inline_mask).astype(bool)]
    if rows.empty or any(os.path.exists(manifest.locate(path)) for path in rows[column]):  # noqa: PTH110
        return manifest
    try:
        files, animals = SuffixIndex(islice(walk(manifest.locate("")), MAX_PHOTOS)), {*table["identity"].map(fold_case)}
    except OSError:
        return manifest
    notes = []
    for row in rows.itertuples():
        typed, found = getattr(row, column), _candidates(files, row, column, animals)
        if len(found) == 1:
            table.at[row.Index, column] = found[0]
            notes.append(f"No {column} exists as written, so the files were found by name: {typed} is {found[0]}.")
        elif found:
            fit = f"fits several files, such as {found[0]} and {found[1]}"
            unclear[row.row, column] = f"{column} {typed!r} {fit}. Write its folder too."
        elif near := files.named.get(files.parts(typed)[-1]):
            others = f"There is {first_few(near, 3)}, but not in the folder of {row.identity!r} or the one written"
            unclear[row.row, column] = f"{column} {typed!r} cannot be read. {others}. Write its whole path."
    return replace(manifest, table=table, unclear=unclear, notes=(*manifest.notes, *notes[:1]))


def resolve_paths(manifest: Manifest) -> Manifest:
    """Replace each path by that of the file that it means. `name` stays as it was typed."""
    found = reduce(_search_by_name, ("path", "mask", "plate"), _match_case(manifest))
    return replace(found, unlabelled=manifest.unlabelled and resolve_paths(manifest.unlabelled))
