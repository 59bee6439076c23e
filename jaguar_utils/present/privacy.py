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
    """Every text in nested dictionaries and lists."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from _strings(part)
    elif isinstance(value, str):
        yield value


def private_folders(photos: Photos, *others: str | Path) -> list[str]:
    """The folders of this machine that a page may name, the longest first. `others` are more files or models."""
    settings = _strings(photos.study.model_dump(mode="json"))
    paths = [re.sub(r"^\w\w+:", "", text) for text in settings]  # without a scheme such as `diffusers:`
    paths.append(str(photos.manifest.file))

    def remember(path: str) -> str:
        paths.append(path)
        return path

    for name in (*photos.study.models, *map(str, others)):
        remember(name)
        with_paths(name, remember)
    folders = {path.parent for path in map(Path, paths) if path.is_absolute()}
    # Of the photos' folders, only what those on one drive share, so that photos of one name stay apart.
    photo_folders = [path.parent for path in map(Path, photos.table["name"]) if path.is_absolute()]
    for drive in {folder.anchor for folder in photo_folders}:
        folders.add(Path(os.path.commonpath([folder for folder in photo_folders if folder.anchor == drive])))
    folders |= {project(), SHIPPED, store.root(), Path.home(), photos.manifest.locate("").absolute()}
    return sorted((str(folder) for folder in folders if folder.name), key=len, reverse=True)


def without_folders(value: Any, folders: Iterable[str]) -> Any:
    """Remove these folders from the paths in a text, or in every text of a notebook. Pictures are left as they are."""
    forms = []
    for folder in folders:  # as plain text, as HTML from either escaper, and as JSON inside a script
        forms += [folder, escape(folder), str(markupsafe.escape(folder)), str(htmlsafe_json_dumps(folder))[1:-1]]
    pattern = re.compile(rf"(?<![\w./+])(?:{'|'.join(map(re.escape, forms))})(?:/|\\\\?)")

    def cleaned(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: inner if name == "image/png" else cleaned(inner) for name, inner in part.items()}
        if isinstance(part, list):
            return list(map(cleaned, part))
        return pattern.sub("", part) if isinstance(part, str) else part

    return cleaned(value)
