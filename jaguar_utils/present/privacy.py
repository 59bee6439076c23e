"""What a page that may be shared calls things, so that it gives away no place: these are often poached species.

Sites, encounters and folders get numbers. So does a photo or a model, unless its own name plainly says nothing.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import count, takewhile
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from jaguar_utils.manifest.formats.spreadsheet import read_table
from jaguar_utils.manifest.inline_masks import names_a_file
from jaguar_utils.manifest.table import FILE_COLUMNS
from jaguar_utils.models.registry import MODELS
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.locating import read_rows
from jaguar_utils.runtime.csv_text import to_csv, unescape
from jaguar_utils.runtime.files import PACKAGE, SHIPPED, file_digest, project, write_together
from jaguar_utils.runtime.issues import Issue
from jaguar_utils.runtime.model_names import _file_in, model_file, split_label
from jaguar_utils.study.settings import Study, is_download

KEY = "page-names.csv"  # the private file that says what each number stands for
IN_A_BOOK = "JAGUAR_PAGE_NAMES"  # the variable that names that file while a book is built
HIDDEN = "…"
# What cameras and people call files that they do not name after anything. Any other word may be a place.
PLAIN = """img imag image images dsc dscf dscn pict pic photo photos pxl rcnx frame crop copy mask masks left right
leftphoto rightphoto train training test val fold split manifest data demo study book audit out output results my mine
own new old best last final model net weights trained checkpoint epoch step export embed"""
MAX_CODE = 1  # letter, as in `a03_v1.png`. Two may be a station, as in `CT9`
NUMBER = re.compile(r"\W*|.|\d{1,4}(\.\d{1,3})?")  # a label that says nothing, and that a result may equal
ABSOLUTE = re.compile(r"(?<![\w.:/<])(…|~|[A-Za-z]:|/[^\s/]+)[/\\][^\s'\"<]*")
START, END = r"(?<![^\W_])", r"(?![^\W_])"  # of a name in a text: next to no letter or digit


@dataclass(frozen=True)
class PageNames:
    """`shown` has what pages call each private name. If it is empty, nothing is hidden."""

    shown: dict[str, str]

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.shown))

    def _in_text(self, text: str) -> str:
        """The text's pieces are looked up, since there can be too many names to search for each."""
        lengths = range(1, 1 + min(len(text), self._longest))
        pieces = {text[edge.start() : edge.start() + length] for edge in re.finditer(START, text) for length in lengths}
        if names := sorted(self.shown.keys() & pieces, key=len, reverse=True):
            text = re.sub(f"{START}({'|'.join(map(re.escape, names))}){END}", lambda name: self.shown[name[0]], text)
        return ABSOLUTE.sub(HIDDEN, text)

    def hide(self, value: Any) -> Any:
        """A copy of a text, an issue, a table or a collection of those, as a page may show it."""
        match value:
            case _ if not self.shown:
                return value
            case str():
                return self.shown.get(value) or self._in_text(value)
            case PurePath():
                return self.shown.get(str(value), HIDDEN)
            case Issue():
                return replace(value, values=self.hide(value.values))
            case dict():
                return dict(map(self.hide, value.items()))
            case list() | tuple():
                return type(value)(map(self.hide, value))
            case pd.DataFrame():
                hidden = value.apply(lambda cells: cells.map(self.hide) if cells.dtype.kind == "O" else cells)
                return hidden.rename(columns=self.hide)
        return value

    def study_name(self, study: Study) -> str:
        return self.hide(f"Study: {study.name}").removeprefix("Study: ")

    def photos(self, photos: Photos) -> Photos:
        """The same photos, to hand to a page."""
        manifest = photos.manifest
        return replace(
            photos,
            study=photos.study.replace(name=self.study_name(photos.study)),
            manifest=replace(manifest, skipped=self.hide(manifest.skipped), places=self.hide(manifest.places)),
            table=photos.table.assign(**self.hide(photos.table[["name", "copy_of", "identity"]])),
            issues=self.hide(photos.issues),
            undetected=self.hide(photos.undetected),
        )

    @property
    def key(self) -> str:
        return to_csv(pd.DataFrame(self.shown.items(), columns=["name", "shown_as"]))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", text.casefold()))


def is_plain(path: str, more_words: Collection[str] = ()) -> bool:
    """Whether a path has only `PLAIN` words, these and short codes, and no decimal number, which may be a latitude."""
    stem = re.sub(r"\.[A-Za-z]\w*$", "", path)
    words = {word for word in _words(stem).difference(more_words) if len(word) > MAX_CODE}
    return words <= set(PLAIN.split()) and not re.search(r"\d[.,]\d", stem)


@cache
def _own_words() -> set[str]:
    """The pages' own words. A site that is called `other` says nothing, and hiding the word would spoil sentences."""
    files = *PACKAGE.glob("present/sentences/*"), *PACKAGE.glob("present/templates/*"), *SHIPPED.glob("*/*.ipynb")
    return {*PLAIN.split(), *(word for file in files for word in re.findall(r"\b[a-z]+\b", file.read_text("utf-8")))}


def _may_be_a_place(name: str) -> bool:
    return name not in _own_words() and not NUMBER.fullmatch(name)


def _numbered(kind: str, paths: Iterable[str], plain_end: Callable[[PurePath], str]) -> dict[str, str]:
    """What to call each path, however it is written: its plain end, or a number if it has none or shares it."""
    ends = {path: plain_end(PurePath(path)) for path in paths}
    uses = Counter(ends.values())
    shown: dict[str, str] = {}
    for number, (path, end) in enumerate(ends.items(), start=1):
        numbered = (
            f"{kind} #{number}/{end}" if end else f"{kind} #{number}{Path(path).suffix if model_file(path) else ''}"
        )
        spellings = [path, str(Path(path))] if end else [path, str(Path(path)), Path(path).name]
        shown |= dict.fromkeys(spellings, end if end and uses[end] == 1 else numbered)
    return shown


def local_weights(*entries: str | None) -> Iterator[str]:
    """The files and folders that these models, backbones or inpainters name."""
    for entry in filter(None, entries):
        written = split_label(entry)[1]
        name = re.sub(r"^\w\w+:|\+[\w-]+$", "", written)  # without a scheme, or a matcher
        if file := _file_in(name, Path()) or _file_in(written, Path()):
            yield file
        elif name.casefold() not in MODELS and Path(name).expanduser().is_dir():
            yield name


def page_names(study: Study, given: object = None, models: Iterable[str] = ()) -> PageNames:
    """Names for everything in the study's data, whether it is used or not, and for its models and these.

    `given` is the path that the study was made from, if that is known.
    """
    if study.show_places:
        return PageNames({})
    manifest = read_rows(study, None)
    table = pd.concat([part.table for part in manifest.parts])
    animals = set(table["identity"])
    sites = {*table["site"], *(site for issue in manifest.issues for site in issue.values.get("stations", ()))}
    folders = {folder for name in table["name"] for folder in PurePath(name).parent.parts}
    labels = sorted(filter(_may_be_a_place, sites.union(folders, table["encounter"], table["split"]) - animals))
    roots = manifest.file, manifest.locate(""), Path.cwd(), Path.home(), project(), SHIPPED
    shown = {str(root.absolute()): HIDDEN for root in roots if root.name}
    numbers = (f"#{number}" for number in count(1) if f"#{number}" not in animals)
    shown |= dict(zip(labels, numbers, strict=False))
    by_label = PageNames(shown.copy())
    shown |= {animal: by_label.hide(animal) for animal in sorted(animals)}  # so that the key has them whole
    in_identities = _words(" ".join(map(by_label.hide, animals)))
    harmless_folders = animals | {"left", "right"}

    def plain_end(path: PurePath) -> str:
        inner = takewhile(harmless_folders.__contains__, reversed(path.parent.parts))
        end = "/".join(reversed([path.name, *inner]))
        names_a_site = sites.intersection(re.findall(r"[^\W_]+", path.name)) or by_label.hide(end) != end
        return end if (path.suffix == ".py" or is_plain(path.name, in_identities)) and not names_a_site else ""

    files = [path for column in FILE_COLUMNS for path in table[column][names_a_file(table[column])]]
    files += map(str, filter(None, [study.detections, study.calibration, study.masks]))
    entries = *study.models, *models
    weights = local_weights(*entries, study.inpainter, study.training.backbone, study.leaky_backbone)
    shown |= _numbered("file", files, plain_end)
    shown |= _numbered("photo", table["name"], plain_end)
    given_labels = {
        *study.checkpoints,
        *(split_label(entry)[0] for entry in entries),
    }  # which the user chose for pages to show
    numbered = _numbered("model", [*weights, *map(str, study.checkpoints.values())], plain_end)
    shown |= {name: numbered[name] for name in numbered if name not in given_labels}

    # A study that has been given no name has that of its file, or of a folder.
    file_name = Path(given).stem if isinstance(given, str | Path) else study.name
    borrowed = study.name.endswith(f"/{study.data.name}") or study.name in (
        *study.data.resolve().parts,
        file_name,
        project().name,
    )
    if borrowed and not is_plain(study.name) and not is_download(study.data):
        shown[f"Study: {study.name}"] = "Study: unnamed"
    return PageNames({name: other for name, other in shown.items() if name != other and _may_be_a_place(name)})


@contextmanager
def hiding_in_chapters(names: PageNames, folder: Path) -> Iterator[None]:
    """Make `hide` use these names, here and in the kernels that are started meanwhile."""
    write_together({folder / KEY: names.key})
    os.environ[IN_A_BOOK] = str((folder / KEY).absolute())
    try:
        yield
    finally:
        del os.environ[IN_A_BOOK]


@cache
def _read_key(file: str, digest: str) -> PageNames:
    """`digest` only keys the cache."""
    return PageNames(dict(pd.read_csv(file, dtype=str, na_filter=False).map(unescape).to_numpy()))


def private_name(shown: str, data: Path, study: Study) -> str:
    """What a page's `photo #12` stands for, by the key beside the settings in `data`, or among the study's masks."""
    name, at, box = shown.partition("@")
    keys = [data.parent / KEY, *([study.masks / "masks.csv"] if study.masks else [])]
    for key in filter(Path.is_file, keys if "#" in name else []):
        table = read_table(key, ("name", "shown_as"))
        if spellings := table["name"][table["shown_as"] == name].tolist():
            return max(spellings, key=len) + at + box
    return shown


def hide(value: Any) -> Any:
    """As `PageNames.hide` while a book is built. A notebook that is run alone is private, and hides nothing."""
    file = os.environ.get(IN_A_BOOK)
    return _read_key(file, file_digest(Path(file))).hide(value) if file else value
