"""A folder of photos: by a layout, by the photos' keywords, or with one subfolder for each animal."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

import pandas as pd

from jaguar_utils.manifest.cells import PICTURES, is_unidentified, parse_side
from jaguar_utils.manifest.file_search import NOT_PHOTOS, OUTPUT_MARKERS, as_text, walk
from jaguar_utils.manifest.formats.spreadsheet import WORKBOOKS
from jaguar_utils.manifest.headers import read_header
from jaguar_utils.manifest.names import PLACES, in_layout, names_the_animal, why_not_individuals
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.files import MAX_PHOTOS, check_count
from jaguar_utils.runtime.issues import Issue, in_words, note
from jaguar_utils.runtime.samples import evenly_spaced
from jaguar_utils.study.reading import ReadSettings

SPLITS = {"train", "test", "val", "validation"}
NOT_ANIMALS = {*SPLITS, "images", "photos", "masks", "plates", "dcim", "left", "right"}
# The names of folders in which one animal's photos may be sorted.
SORTING = re.compile(
    r"(trip|visit|day|night|session|enc(ounter)?|e|event|burst|clip|video|seq(uence)?|survey|season|card|cam(era)?"
    r"|station|site|raw|jpe?g|originals?|crop(s|ped)?|images?|photos?|best|others?|new|old|train|test|val|dcim)?"
    r"[\d _.-]*|\d{3}\w{5}",
    re.IGNORECASE,
)
TAG_SAMPLE = 200
TABLES = (".csv", ".tsv", ".json", ".ods", *WORKBOOKS)
FIX = "Give the folder that holds one subfolder for each animal, or give a manifest."
HOTSPOTTER = (
    "is a HotSpotter database, which is not read. Make a manifest from _hsdb/chip_table.csv, with a row for each chip: "
    "`path` is images/ and the Image of its ImgID in image_table.csv, `identity` is the Name of its NameID in "
    "name_table.csv, and `bbox` and `theta` are its roi and theta."
)


def _is_photo(path: PurePosixPath) -> bool:
    hidden = any(part.startswith((".", "$RECYCLE", "@eaDir", "__MACOSX")) for part in path.parts)
    return path.suffix.casefold() in PICTURES and not hidden


def _kind(path: PurePosixPath) -> str:
    suffix = path.suffix.lower()
    return "hidden" if path.name.startswith(".") or suffix in PICTURES else suffix or "other"


def _ignored_files(files: list[PurePosixPath]) -> Iterator[Issue]:
    markers = [path for path in files if path.name in OUTPUT_MARKERS and len(path.parts) > 1]
    others = [path for path in files if path not in markers]
    if others:
        yield note("files_ignored", number=len(others), kinds=Counter(map(_kind, others)).most_common())
    if markers:
        yield note("results_ignored", markers=markers)
    if tables := [path for path in others if len(path.parts) == 1 and _kind(path) in TABLES]:
        yield note("tables_ignored", tables=tables)


def _tagged_individuals(photo: Path) -> set[str]:
    header = read_header(photo)
    return header.individuals if header else set()


def _tags_name_the_animals(folder: Path, photos: list[PurePosixPath]) -> bool:
    """Whether the photos have keywords for individuals, most of which differ from their folders' names."""
    agreements = []
    for path in evenly_spaced(photos, TAG_SAMPLE):
        if names := _tagged_individuals(folder / path):
            agreements.append(path.parts[0].casefold() in map(str.casefold, names))
    return 2 * sum(agreements) < len(agreements)


def _why_not_animals(photos: list[PurePosixPath], animals: list[str]) -> tuple[str, str] | None:
    """Why the first subfolders may not be animals, and what they would be in a layout."""
    for name in animals:
        if name.casefold() in NOT_ANIMALS:
            return f"its subfolder {name!r} is probably not an animal", "{split}" if name.casefold() in SPLITS else "*"
    subfolders = f"its subfolders ({first_few(animals, 3)})"
    if kind := why_not_individuals(animals):
        return f"{subfolders} look like {kind}, and not like individuals", "{site}" if kind == PLACES else "*"
    by_camtrapr = [re.match(rf"{re.escape(path.parts[0])}__.*\d{{4}}-\d\d-\d\d__", path.name) for path in photos]
    if 2 * sum(map(bool, by_camtrapr)) > len(photos):
        return f"{subfolders} are stations, judging by the names that camtrapR has given the photos", "{site}"
    inner_folders = Counter(name for _, name in {path.parts[:2] for path in photos if len(path.parts) > 2})
    for name, parents in sorted(inner_folders.items()):
        if parents > 1 and parse_side(name) is None and not SORTING.fullmatch(name) and not is_unidentified(name):
            return f"several of {subfolders} have a folder called {name!r}, so either may be the animals", "{site}"
    return None


def _identities(folder: Path, photos: list[PurePosixPath], layout: str | None) -> tuple[list[str], list[Issue]]:
    """Each photo's animal, from its keywords or its first subfolder. Doubtful folders are an error."""
    if _tags_name_the_animals(folder, photos):
        tags = [_tagged_individuals(folder / path) for path in photos]
        several = [row for row, names in enumerate(tags) if len(names) > 1]
        return [min(names) if len(names) == 1 else "" for names in tags], [note("identities_from_tags", several)]
    identities = [path.parts[0] if len(path.parts) > 1 else "" for path in photos]
    if not any(identities):
        raise UserError(f"holds no manifest.csv, and no subfolder with photos. {FIX}")
    if layout:
        raise UserError(f"the layout {layout!r} does not say where the animal is. Add {{identity}} to it.")
    animals = sorted({name for name in identities if not is_unidentified(name)})
    if doubt := _why_not_animals(photos, animals):
        why, level = doubt
        deeper = f'If the animals are one level further down, add --layout "{level}/{{identity}}".'
        fix = deeper if any(len(path.parts) > 2 for path in photos) else FIX
        raise UserError(f'{why}. {fix} If these are the animals, add --layout "{{identity}}".')
    return identities, [note("identities_from_folders", animals=animals)]


def convert(folder: Path, settings: ReadSettings) -> Manifest | None:
    """By default the first subfolder names the animal. A deeper one called `left` or `R` gives the side."""
    if not folder.is_dir():
        return None
    if (folder / "_config.yml").exists():
        raise UserError(f"{folder}: is a book, not a folder of photos. Give its study: {folder / 'study.yml'}.")
    if (folder / "_hsdb").is_dir():
        raise UserError(f"{folder}: {HOTSPOTTER}")
    files = list(map(PurePosixPath, islice(walk(folder), MAX_PHOTOS + 1)))
    check_count(folder, len(files), "files")
    photos = list(filter(_is_photo, files))
    paths = list(map(as_text, photos))
    ignored = list(_ignored_files([path for path in files if not _is_photo(path)]))

    laid_out = names_the_animal(settings.layout)
    try:
        identities, issues = (
            ([""] * len(photos), []) if laid_out and photos else _identities(folder, photos, settings.layout)
        )
    except UserError as error:  # the files that were ignored may explain it
        raise UserError(" ".join([f"{folder}: {error}", *in_words(ignored)])) from None
    sides = []
    for path in photos:
        placed = in_layout(settings.layout, str(path))
        if (placed or not laid_out) and NOT_PHOTOS.intersection(map(str.casefold, path.parts[:-1])):
            fix = "Move the masks elsewhere and name their folder with --masks, or give a manifest."
            raise UserError(f"{folder}: {path} would be read as a photo. {fix}")
        # An animal or a station may be called L.
        sides.append(next((part for part in path.parts[1:-1] if part not in placed.values() and parse_side(part)), ""))
    table = pd.DataFrame({"path": paths, "identity": identities, "side": sides})
    return Manifest(folder, table, (*issues, *ignored), root=folder, places=dict(enumerate(paths)))
