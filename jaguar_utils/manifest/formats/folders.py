"""A folder of photos: by a layout, by the photos' keywords, or with one subfolder for each animal."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

import pandas as pd

from jaguar_utils.manifest.cells import PICTURES, SHAPE_FILES, is_unidentified, parse_side
from jaguar_utils.manifest.columns import heading, standard_columns
from jaguar_utils.manifest.file_search import NOT_PHOTOS, OUTPUT_MARKERS, as_text, walk
from jaguar_utils.manifest.formats.spreadsheet import WORKBOOKS
from jaguar_utils.manifest.identities import PLACES, TWO_GROUPS, why_not_individuals
from jaguar_utils.manifest.keywords import keyword_table
from jaguar_utils.manifest.names import A_DATE, NAMES_NOTHING, SORTING, in_layout, names_the_animal, stems
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.files import MAX_PHOTOS, check_count
from jaguar_utils.runtime.issues import Issue, in_words, note
from jaguar_utils.runtime.samples import evenly_spaced
from jaguar_utils.study.reading import ReadSettings

SPLITS = r"train|test|val|validation"
NOT_ANIMALS = re.compile(
    r"(.*[\W_])?(train(ing)?|test(ing)?|val(id|idation)?|quer(y|ies)|gallery|database|images|photos)([\W_].*)?"
    r"|masks|plates|dcim|left|right",
    re.IGNORECASE,
)
NO_NAME = rf".*\d.*|..?|{NAMES_NOTHING}"
TAG_SAMPLE = 200
IDENTITY_GROUP = r"individuals?|identity|id|(individual|animal)_?(id|name)s?"
NOT_FROM_KEYWORDS = r"^(?!(path|mask|plate|date|bbox|split|origin)$)"  # a group of this name means something else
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


def _in_names(paths: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """Each part of the files' names that may be an animal, and its flag. A later number is a frame's or a visit's."""
    names = stems(paths).str.replace(f"{A_DATE}.*", "", case=False, regex=True)
    for separator in "_- .":
        parts = names.str.split(separator, expand=True).fillna("")
        for number in parts.columns[:-1] if names.str.contains(separator, regex=False).all() else ():
            pattern = separator.join(["*"] * number + ["{identity}", "*"])
            if number == 0 or parts[number].str.contains(r"\D").all():
                yield f'--layout "**/{pattern}.*"', parts[number]


def _rivals(table: pd.DataFrame, folders: pd.Series) -> dict[str, pd.Series]:
    """Keywords and parts of names that group the photos as animals would, by the flag that reads each."""
    groups = {f"--columns identity={title}": table[title] for title in table.columns.drop("path")}
    places = table["path"].str.rpartition("/")[0]
    for flag, labels in _in_names(table["path"]):
        repeated = labels.groupby(places).nunique().sum() <= 0.8 * len(labels)
        if repeated and labels.nunique() > folders.nunique():
            groups[flag] = labels
    return {
        flag: labels
        for flag, labels in groups.items()
        if (labels != "").mean() > 0.5
        and labels.nunique() > 1
        and (labels != folders).mean() > 0.5
        and why_not_individuals(labels) in ("", TWO_GROUPS)
    }


def _why_not_animals(photos: list[PurePosixPath], animals: list[str]) -> tuple[str, str] | None:
    """Why the first subfolders may not be animals, and what they would be in a layout."""
    for name in filter(NOT_ANIMALS.fullmatch, animals):
        return f"its subfolder {name!r} is probably not an animal", "{split}" if re.fullmatch(
            SPLITS, name.casefold()
        ) else "*"
    subfolders = f"its subfolders ({first_few(animals, 3)})"
    kind = why_not_individuals(animals)
    unlike = f"{subfolders} look like {kind}, and not like individuals"
    if kind not in ("", TWO_GROUPS):
        return unlike, "{site}" if kind == PLACES else "*"
    by_camtrapr = [re.match(rf"{re.escape(path.parts[0])}__.*\d{{4}}-\d\d-\d\d__", path.name) for path in photos]
    if 2 * sum(map(bool, by_camtrapr)) > len(photos):
        return f"{subfolders} are stations, judging by the names that camtrapR has given the photos", "{site}"
    inner_folders = Counter(name for _, name in {path.parts[:2] for path in photos if len(path.parts) > 2})
    for name, parents in sorted(inner_folders.items()):
        if parents > 1 and parse_side(name) is None and not SORTING.fullmatch(name) and not is_unidentified(name):
            return f"several of {subfolders} have a folder called {name!r}, so either may be the animals", "{site}"
    return (unlike, "*") if kind else None


def _require_animals(photos: list[PurePosixPath], table: pd.DataFrame, folders: pd.Series, animals: list[str]) -> None:
    """Stop unless the first subfolders are surely the animals. The likeliest flag comes first."""
    rivals = _rivals(table, folders)
    why, level = _why_not_animals(photos, animals) or ("", "*")
    if not animals:
        why = "holds no manifest.csv, and no subfolder with photos"
    fixes = []
    for flag, labels in sorted(rivals.items(), key=lambda rival: (rival[1].nunique() < 3, (rival[1] == "").sum())):
        # In an animal's folder, names hold a station before a date, and visits or years such as e1 and 2016.
        dated = stems(table["path"]).str.contains(A_DATE).all()
        usual = "layout" in flag and (dated or labels.str.fullmatch(NO_NAME, case=False).mean() > 0.5)
        scattered = (folders.groupby(labels).transform("nunique") > 1).mean() > 1 / 3
        if not why and scattered and not usual and labels.nunique() > 2:
            why = f"its subfolders ({first_few(animals, 3)}) may not be the animals"
        fixes.append(f"If the animals are {first_few(sorted(set(labels) - {''}), 3)}, add {flag}.")
    if inner := {path.parts[1] for path in photos if len(path.parts) > 2 and not parse_side(path.parts[1])}:
        deeper = f'If the animals are one level further down, add --layout "{level}/{{identity}}".'
        fixes.insert(len(fixes) if why_not_individuals(inner) else 0, deeper)
    if why:
        these = 'If the subfolders are the animals, add --layout "{identity}".' if animals else ""
        raise UserError(" ".join([f"{why}.", *(fixes or [FIX]), these]))


def _identities(photos: list[PurePosixPath], table: pd.DataFrame, layout: str | None) -> tuple[pd.Series, Issue]:
    """Each photo's animal, from its keywords or its first subfolder. Doubtful folders are an error."""
    folders = pd.Series([path.parts[0] if len(path.parts) > 1 else "" for path in photos], dtype="str")
    for title in table.filter(regex=f"^({IDENTITY_GROUP})$"):
        tags = table[title]
        if (tags.str.casefold() != folders.str.casefold())[tags != ""].mean() > 0.5:
            return tags, note("identities_from_tags", title=title)
    if layout:
        raise UserError(f"the layout {layout!r} does not say where the animal is. Add {{identity}} to it.")
    animals = sorted({name for name in folders if not is_unidentified(name)})
    _require_animals(photos, table, folders, animals)
    return folders, note("identities_from_folders", animals=animals)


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
    issues = list(_ignored_files([path for path in files if not _is_photo(path)]))

    if not photos:
        raise UserError(
            " ".join([f"{folder}: holds no manifest.csv, and no subfolder with photos. {FIX}", *in_words(issues)])
        )
    located = [folder / path for path in photos]
    animals_group = re.escape(heading(settings.columns.get("identity", ""))) or IDENTITY_GROUP
    table, parents = keyword_table(evenly_spaced(located, TAG_SAMPLE), animals_group)
    if table.size:
        table, parents = keyword_table(located, animals_group)
    table = table.filter(regex=NOT_FROM_KEYWORDS).reindex(range(len(paths)))
    table["path"] = paths

    laid_out = names_the_animal(settings.layout)
    if not laid_out and "identity" not in settings.columns:
        try:
            table["identity"], issue = _identities(photos, table, settings.layout)
        except UserError as error:  # the files that were ignored may explain it
            raise UserError(" ".join([f"{folder}: {error}", *in_words(issues)])) from None
        issues.insert(0, issue)
    if laid_out or any(issue.kind == "identities_from_folders" for issue in issues):
        parents = frozenset()
    sides = []
    for path in photos:
        placed = in_layout(settings.layout, str(path))
        if (placed or not laid_out) and NOT_PHOTOS.intersection(map(str.casefold, path.parts[:-1])):
            fix = "Move the masks elsewhere and name their folder with --masks, or give a manifest."
            raise UserError(f"{folder}: {path} would be read as a photo. {fix}")
        # An animal or a station may be called L.
        sides.append(next((part for part in path.parts[1:-1] if part not in placed.values() and parse_side(part)), ""))
    if any(sides):
        table["side"] = sides
    outlines = {path.with_suffix(""): str(path) for path in files if path.suffix in SHAPE_FILES}
    table["sidecar"] = [outlines.get(path.with_suffix(""), "") for path in photos]
    raw = Manifest(folder, table, tuple(issues), root=folder, places=dict(enumerate(paths)), parent_labels=parents)
    return standard_columns(raw, settings, users_header=False)
