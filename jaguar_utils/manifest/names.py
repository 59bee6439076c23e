"""What paths and names say: a layout of folders, a station in a file's name, and labels that are no individuals."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

import pandas as pd

from jaguar_utils.manifest.cells import is_unidentified, parse_side
from jaguar_utils.runtime.errors import UserError, first_few

# Some text, and then anything that starts like a date. camtrapR writes Station__Camera__2024-06-01__10-46-59(1).JPG.
STATION_IN_NAME = re.compile(r"(.+?)(?:__.+?)?[ _-]+(?:199\d|20\d\d)[-_.]?[01]\d[-_.]?[0-3]\d(?!\d{7}).*")
CAMERA_PREFIX = re.compile(r"(img|dsc[a-z]?|pxl|vid|mov|pict?|photo|image|frame|screenshot|whatsapp.*)[ _-]*\d*")
PLACES = "places or cameras"
NOT_INDIVIDUALS = {
    PLACES: r"(station|stn|site|cam(era)?|trap|ct|card|sd|loc(ation)?|plot|grid)[ _-]*[a-z]?\d+[a-z]?"
    r"|\d{3}[a-z_][a-z\d_]{4}",
    "dates": r"(19|20)\d\d[-_./]\d\d([-_./]\d\d)?|\d\d[-_./]\d\d[-_./](19|20)\d\d",
    "classes": r"(fe)?males?|(sub)?adults?|juveniles?|cubs?|true|false|yes|no"
    r"|day|night|empty|blank|person|human|vehicle",
}
MOST = 2 / 3
FIRST_ANIMAL, LAST_ANIMAL = "n01314388", "n02665250"  # among WordNet's synsets


@cache
def _layout_pattern(layout: str) -> re.Pattern[str]:
    """`{name}` and `*` stand for part of one name, and `**` for any folders. A last part with `*` may be the file."""
    layout = layout.replace("\\", "/").strip("/")
    pattern = re.escape(layout).replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*?")
    pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+?)", pattern)
    may_be_the_file = re.search(r"[*.]", layout.rpartition("/")[2])
    end = r"(?:/.+|\.\w+|)" if may_be_the_file else "/.+"
    return re.compile(rf"(?:\./)?{pattern}{end}", re.IGNORECASE)


def in_layout(layout: str | None, path: str) -> dict[str, str]:
    """What the layout reads from this path. It is empty if the path does not fit."""
    match = layout and _layout_pattern(layout).fullmatch(path.replace("\\", "/"))
    return match.groupdict() if match else {}


def names_the_animal(layout: str | None) -> bool:
    return "{identity}" in (layout or "")


def station_in(path: str) -> str:
    match = STATION_IN_NAME.fullmatch(PurePosixPath(path).stem)
    station = match[1] if match else ""
    return "" if CAMERA_PREFIX.fullmatch(station.casefold()) or parse_side(station) else station


def stations_in_names(paths: pd.Series, identities: pd.Series) -> pd.Series | str:
    """Each photo's station, if nearly all the names start with one, and else "". A station sees several animals."""
    stations = paths.map(station_in).astype("str")
    known = stations != ""
    sees_several = (identities[known].groupby(stations).nunique() > 1).any()
    named_after_animal = sum(
        identity.casefold() in station.casefold() for identity, station in zip(identities, stations, strict=True)
    )
    half = len(paths) / 2
    likely = sees_several and known.mean() >= 0.9 and 1 < stations.nunique() <= half and named_after_animal < half
    return stations if likely else ""


@cache
def _animal_words() -> set[str]:
    """WordNet's common and Latin names of animals, from the list that timm ships. Importing timm would take seconds."""
    file = Path(getattr(find_spec("timm"), "origin", "")).with_name("data") / "_info/imagenet_synset_to_lemma.txt"
    words = set()
    for line in file.read_text("utf-8").splitlines():
        synset, names = line.split("\t")
        if FIRST_ANIMAL <= synset <= LAST_ANIMAL:
            words.update(names.casefold().split(", "))
    return words


def _is_species(name: str) -> bool:
    """As `nyala`, `Eurasian lynx` or `Panthera onca`."""
    words = re.split(r"[\s_]+", name.casefold())
    return all(map(str.isalpha, words)) and bool({" ".join(words), words[-1]} & _animal_words())


def why_not_individuals(labels: Iterable[str]) -> str:
    """What most of these labels seem to be, if not the names of individuals."""
    names = [name for name in set(labels) if not is_unidentified(name)]
    if len(names) < 2:
        return ""
    for kind, pattern in NOT_INDIVIDUALS.items():
        if sum(bool(re.fullmatch(pattern, name, re.IGNORECASE)) for name in names) >= MOST * len(names):
            return kind
    return "species" if sum(map(_is_species, names)) >= MOST * len(names) else ""


def require_individuals(file: Path, title: str, labels: Collection[str]) -> None:
    """A column that was only guessed to hold the identity must hold something that can be one."""
    if kind := why_not_individuals(labels):
        raise UserError(
            f"{file}: the values of `{title}` ({first_few(sorted(set(labels) - {''}), 3)}) look like {kind}, and not "
            "like individuals. Say which one names the animal with --columns identity=NAME. If it is this one, add "
            f"--columns identity={title}."
        )
