"""Find the files that a table means, when it was typed on another computer."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice, takewhile
from pathlib import Path

from jaguar_utils.bounds import MOST_PHOTOS
from jaguar_utils.data.manifest import Fault, Manifest
from jaguar_utils.data.shapes import is_shape
from jaguar_utils.text import folded

# A folder that holds one of these was written by a command of ours, and its pictures are no animal's photos.
OURS = {"masks.csv", "training.json", "diagnostics.csv", "_config.yml"}


def walk(folder: Path) -> Iterator[str]:
    """The relative path of each file, in order. Links are followed, unless they lead back up."""
    for place, folders, files in os.walk(folder, followlinks=True, onerror=_raise):
        here = Path(place)
        ours = here != folder and bool(OURS & {*files})
        above = {parent.resolve() for parent in (here, *here.parents)}
        onwards = [
            name for name in folders if (here / name).resolve() not in above and not _is_environment(here / name)
        ]
        folders[:] = [] if ours else sorted(onwards)
        yield from () if ours else ((here / name).relative_to(folder).as_posix() for name in sorted(files))


def _raise(error: OSError) -> None:
    if not Path(error.filename).name.startswith("."):  # a card's .Trashes is closed to everyone
        raise error


def _is_environment(folder: Path) -> bool:
    return folder.name == ".git" or os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110, which never raises


class Endings:
    """Some paths, looked up by how they end."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.named: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self.named[self.parts(path)[-1]].append(path)

    @staticmethod
    def parts(path: str) -> list[str]:
        return folded(path).replace("\\", "/").split("/")

    def nearest(self, path: str) -> list[str]:
        """Those that share the longest end with it: at least the file's name."""
        wanted = self.parts(path)[::-1]
        shared = {
            known: len(
                [*takewhile(lambda pair: pair[0] == pair[1], zip(self.parts(known)[::-1], wanted, strict=False))]
            )
            for known in self.named.get(wanted[0], ())
        }
        longest = max(shared.values(), default=0)
        return [known for known, length in shared.items() if length == longest]


def _respelled(manifest: Manifest) -> Manifest:
    """`luna/img_1.jpg` opens `Luna/IMG_1.JPG` on Windows and macOS, so it does here too."""

    @cache
    def listing(folder: Path) -> dict[str, list[str]]:
        names = defaultdict(list)
        for entry in folder.iterdir() if folder.is_dir() else ():
            names[folded(entry.name)].append(entry.name)
        return names

    def spelled(path: str) -> str:
        if not path or is_shape(path) or os.path.exists(manifest.locate(path)):  # noqa: PTH110
            return path
        found = Path()
        try:
            for part in Path(path).parts:
                same = listing(manifest.locate(str(found))).get(folded(part), [])
                found /= same[0] if len(same) == 1 else part
            return found.as_posix() if manifest.locate(str(found)).exists() else path
        except (OSError, ValueError):
            return path

    table = manifest.table
    return replace(manifest, table=table.assign(**{c: table[c].map(spelled) for c in ("path", "mask", "plate")}))


def _searched(manifest: Manifest) -> Manifest:
    """A table may give bare names, or another computer's folders. A name that fits several files is not guessed."""
    folder, table, faults = manifest.locate(""), manifest.table.copy(), []
    try:
        files = Endings(islice(walk(folder), MOST_PHOTOS))
    except OSError:
        return manifest
    for row in manifest.table.itertuples():
        found = files.nearest(row.path)
        found = [path for path in found if folded(row.identity) in files.parts(path)[:-1]] or found
        if len(found) == 1:
            table.at[row.Index, "path"] = found[0]
        elif found:
            fit = f"fits several files, such as {found[0]} and {found[1]}"
            faults.append(Fault(row.row, f"path {row.path!r} {fit}. Write its folder too."))
            table = table.drop(index=row.Index)
    moved = table[table["path"] != table["name"]].head(1)
    notes = [
        f"No path is there as written, so the photos were found by name: {row.name} is {row.path}."
        for row in moved.itertuples()
    ]
    table = table.reset_index(drop=True)
    return replace(manifest, table=table, faults=(*manifest.faults, *faults), notes=(*manifest.notes, *notes))


def relocated(manifest: Manifest) -> Manifest:
    """The manifest with its paths as the files are really called. `name` stays as it was typed."""
    found = _respelled(manifest)
    if not any(os.path.exists(found.locate(path)) for path in found.table["path"]):  # noqa: PTH110
        found = _searched(found)
    return replace(found, unlabelled=manifest.unlabelled and relocated(manifest.unlabelled))
