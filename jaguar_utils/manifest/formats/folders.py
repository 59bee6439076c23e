"""Read a folder of photos as a manifest: by a layout, by the photos' tags, or with one subfolder for each animal."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

from PIL import Image

from jaguar_utils.manifest.cells import PICTURES, is_unidentified, parse_side
from jaguar_utils.manifest.file_search import NOT_PHOTOS, OUTPUT_MARKERS, walk
from jaguar_utils.manifest.formats.spreadsheet import WORKBOOKS
from jaguar_utils.manifest.names import in_layout, why_not_individuals
from jaguar_utils.manifest.table import AS_IT_IS, Manifest, from_rows
from jaguar_utils.runtime.errors import UserError, count, first_few
from jaguar_utils.runtime.files import MAX_PHOTOS, check_count
from jaguar_utils.study.settings import ReadSettings

SPLITS = {"train", "test", "val", "validation"}
NOT_ANIMALS = {*SPLITS, "images", "photos", "masks", "plates", "dcim", "left", "right"}
# The names of folders in which one animal's photos may be sorted.
SORTING = re.compile(
    r"(trip|visit|day|night|session|enc(ounter)?|e|event|burst|clip|video|seq(uence)?|survey|season|card|cam(era)?"
    r"|station|site|raw|jpe?g|originals?|crop(s|ped)?|images?|photos?|best|others?|new|old|train|test|val|dcim)?"
    r"[\d _.-]*|\d{3}\w{5}",
    re.IGNORECASE,
)
TAG = re.compile(r"<rdf:li[^>]*>(?:[^<]*[|/])?(?:individuals?|identity|id)[|/](?:[^<]*[|/])?([^<|/]+)<", re.IGNORECASE)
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


def _ignored_notes(files: list[PurePosixPath]) -> Iterator[str]:
    markers = [path for path in files if path.name in OUTPUT_MARKERS and len(path.parts) > 1]
    others = [path for path in files if not (path.name in OUTPUT_MARKERS and len(path.parts) > 1)]
    if kinds := first_few(f"{number:,} {kind}" for kind, number in Counter(map(_kind, others)).most_common()):
        yield f"Ignored, because they are not photos in a format that is read: {count(len(others), 'file')} ({kinds})."
    if markers:
        yield f"The folders of these files hold results and not photos, so they are ignored: {first_few(markers)}."
    if tables := [path for path in others if len(path.parts) == 1 and _kind(path) in TABLES]:
        yield f"Not read: {first_few(tables)}. To use a table, give it in place of the folder."


def _tagged(photo: Path) -> set[str]:
    """The individuals among a photo's digiKam or Lightroom keywords, such as Individual|Luna."""
    try:
        with Image.open(photo) as image:
            xmp = image.info.get("xmp") or b""
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return set()
    return {html.unescape(name).strip() for name in TAG.findall(xmp.decode(errors="replace"))}


def _from_tags(folder: Path, photos: list[PurePosixPath]) -> tuple[list[str], list[str]] | None:
    """Each photo's identity, and notes. None if the photos have no such tags, or their folders say the same."""
    sample = {path: _tagged(folder / path) for path in photos[:: -(-len(photos) // TAG_SAMPLE)]}
    agree = [path.parts[0].casefold() in map(str.casefold, names) for path, names in sample.items() if names]
    if 2 * sum(agree) >= len(agree):
        return None
    tags = [_tagged(folder / path) for path in photos]
    notes = ["The identities are the photos' keywords under `Individual`."]
    if several := sum(len(names) > 1 for names in tags):
        notes.append(f"Taken to have no identity, because they are tagged with several: {count(several, 'photo')}.")
    return [min(names) if len(names) == 1 else "" for names in tags], notes


def _why_not_animals(photos: list[PurePosixPath], animals: list[str]) -> tuple[str, str]:
    """Why the first subfolders may not be animals, and what they would be in a layout."""
    if odd := [name for name in animals if name.casefold() in NOT_ANIMALS]:
        return f"its subfolder {odd[0]!r} is probably not an animal", "{split}" if odd[0].casefold() in SPLITS else "*"
    listed = f"its subfolders ({first_few(animals, 3)})"
    if kind := why_not_individuals(animals):
        return f"{listed} look like {kind}, and not like individuals", "{site}" if "places" in kind else "*"
    if 2 * sum(
        bool(re.match(rf"{re.escape(path.parts[0])}__.*\d{{4}}-\d\d-\d\d__", path.name)) for path in photos
    ) > len(photos):
        return f"{listed} are stations, judging by the names that camtrapR has given the photos", "{site}"
    parents = defaultdict(set)
    for top, name in {path.parts[:2] for path in photos if len(path.parts) > 2}:
        if parse_side(name) is None and not SORTING.fullmatch(name) and not is_unidentified(name):
            parents[name].add(top)
    if shared := sorted(name for name, tops in parents.items() if len(tops) > 1):
        return f"several of {listed} have a folder called {shared[0]!r}, so either may be the animals", "{site}"
    return "", ""


def read_folders(folder: Path, split: str | None = None, how: ReadSettings = AS_IT_IS) -> Manifest:
    """By default the first subfolder names the animal. A deeper one called `left` or `R` gives the side."""
    if (folder / "_config.yml").exists():
        raise UserError(f"{folder}: is a book, not a folder of photos. Give its study: {folder / 'study.yml'}.")
    if (folder / "_hsdb").is_dir():
        raise UserError(f"{folder}: {HOTSPOTTER}")
    files = [*map(PurePosixPath, islice(walk(folder), MAX_PHOTOS + 1))]
    check_count(folder, len(files), "files")
    photos, notes = [*filter(_is_photo, files)], [*_ignored_notes([path for path in files if not _is_photo(path)])]
    if garbled := [shown for path in photos if (shown := str(path).encode(errors="replace").decode()) != str(path)]:
        raise UserError(f"{folder}: some names are in an old encoding: {first_few(garbled)}. Rename them.")
    identities, laid_out = (
        [path.parts[0] if len(path.parts) > 1 else "" for path in photos],
        "{identity}" in (how.layout or ""),
    )
    animals = sorted({name for name in identities if not is_unidentified(name)})
    if laid_out and photos:
        identities = [""] * len(photos)
    elif photos and (tags := _from_tags(folder, photos)):
        identities, notes = tags[0], [*tags[1], *notes]
    elif not any(identities):
        raise UserError(" ".join([f"{folder}: holds no manifest.csv, and no subfolder with photos. {FIX}", *notes]))
    elif how.layout:
        raise UserError(
            f"{folder}: the layout {how.layout!r} does not say where the animal is. Add {{identity}} to it."
        )
    elif (doubt := _why_not_animals(photos, animals))[0]:
        deeper = f'If the animals are one level further down, add --layout "{doubt[1]}/{{identity}}".'
        fix = deeper if any(len(path.parts) > 2 for path in photos) else FIX
        sure = 'If these are the animals, add --layout "{identity}".'
        raise UserError(" ".join([f"{folder}: {doubt[0]}. {fix} {sure}", *notes]))
    else:
        notes.insert(0, f"Each subfolder is read as one animal: {first_few(animals, 5)}.")
    placed = {path: in_layout(how.layout or "", str(path)) for path in photos}
    used = [path for path in photos if placed[path] or not laid_out]
    if masks := [path for path in used if NOT_PHOTOS & {*map(str.casefold, path.parts[:-1])}]:
        fix = "Move the masks elsewhere and name their folder with --masks, or give a manifest."
        raise UserError(f"{folder}: {masks[0]} would be read as a photo. {fix}")
    # An animal or a station may be called L.
    free = ([part for part in path.parts[1:-1] if part not in placed[path].values()] for path in photos)
    sides = [next(filter(parse_side, parts), "") for parts in free]
    rows = [(row, [*cells]) for row, cells in enumerate(zip(map(str, photos), identities, sides, strict=True), start=1)]
    origin = Manifest(folder, root=folder, places={row: cells[0] for row, cells in rows})
    found = from_rows(origin, ["path", "identity", "side"], rows, split, how, list_columns=False)
    return replace(found, notes=(*notes, *found.notes))
