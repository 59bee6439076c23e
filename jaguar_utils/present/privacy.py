"""Keep the folders of the user's machine out of pages that may be shared."""

import os
import re
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import markupsafe
from jinja2.utils import htmlsafe_json_dumps

from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime import store
from jaguar_utils.runtime.files import SHIPPED, project
from jaguar_utils.runtime.model_names import with_paths


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def private_folders(photos: Photos, *others: str | Path) -> list[str]:
    """The folders of this machine that a page may name, the longest first. `others` are more files or models."""
    paths = [re.sub(r"^\w\w+:", "", text) for text in _strings(photos.study.model_dump(mode="json"))]  # no scheme

    def seen(path: str) -> str:
        paths.append(path)
        return path

    for name in (*photos.study.models, *map(str, others)):
        with_paths(seen(name), seen)
    folders = {Path(name).parent for name in (*paths, str(photos.manifest.file)) if Path(name).is_absolute()}
    if absolute := [Path(name).parent for name in photos.table["name"] if Path(name).is_absolute()]:
        # Only what they share, so that photos of one name in different folders stay apart.
        for anchor in {folder.anchor for folder in absolute}:
            folders.add(Path(os.path.commonpath([folder for folder in absolute if folder.anchor == anchor])))
    folders |= {project(), SHIPPED, store.root(), Path.home(), photos.manifest.locate("").absolute()}
    return sorted((str(folder) for folder in folders if folder.name), key=len, reverse=True)


def without_folders(value: Any, folders: Iterable[str]) -> Any:
    """Remove these folders from the paths in a text, or in every text of a notebook. Pictures are left as they are."""
    ways = str, escape, markupsafe.escape, lambda folder: htmlsafe_json_dumps(folder)[1:-1]
    forms = dict.fromkeys(str(way(folder)) for folder in folders for way in ways)
    pattern = re.compile(rf"(?<![\w./+])(?:{'|'.join(map(re.escape, forms))})(?:/|\\\\?)")

    def cleaned(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: inner if name == "image/png" else cleaned(inner) for name, inner in part.items()}
        if isinstance(part, list):
            return [*map(cleaned, part)]
        return pattern.sub("", part) if isinstance(part, str) else part

    return cleaned(value)
