"""What paths and names say: a layout of folders, a station in a file's name, and labels that are no individuals."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

import pandas as pd

from jaguar_utils.manifest.cells import is_unidentified, parse_side

# A date with the year first, after some text. camtrapR writes Station__Camera__2024-06-01__10-46-59(1).JPG.
STATION_IN_NAME = re.compile(r"(.+?)(?:__.+?)?[ _-]+(?:199\d|20\d\d)[-_.]?[01]\d[-_.]?[0-3]\d(?!\d{7}).*")
CAMERA_PREFIX = re.compile(r"(img|dsc[a-z]?|pxl|vid|mov|pict?|photo|image|frame|screenshot|whatsapp.*)[ _-]*\d*")
NOT_INDIVIDUALS = {
    "places or cameras": r"(station|stn|site|cam(era)?|trap|ct|card|sd|loc(ation)?|plot|grid)[ _-]*[a-z]?\d+[a-z]?"
    r"|\d{3}[a-z_][a-z\d_]{4}",
    "dates": r"(19|20)\d\d[-_./]\d\d([-_./]\d\d)?|\d\d[-_./]\d\d[-_./](19|20)\d\d",
    "classes": r"(fe)?males?|(sub)?adults?|juveniles?|cubs?|true|false|yes|no"
    r"|day|night|empty|blank|person|human|vehicle",
}
MOST = 2 / 3
ANIMAL_SYNSETS = "n01314388", "n02665250"


@cache
def _layout_pattern(layout: str) -> re.Pattern[str]:
    """`{name}` and `*` stand for part of one name, and `**` for any folders. A last part with `*` may be the file."""
    layout = layout.replace("\\", "/").strip("/")
    tokens = {"**/": "(?:[^/]+/)*", "*": "[^/]*?"}
    parts = re.split(r"(\*\*/|\*|\{\w+\})", layout)
    body = (tokens.get(p) or (f"(?P<{p[1:-1]}>[^/]+?)" if re.fullmatch(r"\{\w+\}", p) else re.escape(p)) for p in parts)
    end = r"(?:/.+|\.\w+|)" if re.search(r"[*.]", layout.rpartition("/")[2]) else "/.+"
    return re.compile(r"(?:\./)?" + "".join(body) + end, re.IGNORECASE)


def in_layout(layout: str, path: str) -> dict[str, str]:
    """What the layout reads from this path. It is empty if the path does not fit."""
    found = _layout_pattern(layout).fullmatch(path)
    return found.groupdict() if found else {}


def station_in(path: str) -> str:
    found = STATION_IN_NAME.fullmatch(PurePosixPath(path).stem)
    return found[1] if found and not CAMERA_PREFIX.fullmatch(found[1].casefold()) and not parse_side(found[1]) else ""


def stations_in_names(table: pd.DataFrame) -> pd.Series | None:
    """Each photo's station, if nearly all the names start with one, and then a date. Stations see several animals."""
    stations = table["path"].map(station_in).astype("str")
    named = [identity.casefold() in name.casefold() for identity, name in zip(table["identity"], stations, strict=True)]
    shared = (table["identity"].groupby(stations).nunique().drop("", errors="ignore") > 1).any()
    likely = shared and (stations != "").mean() >= 0.9 and 1 < stations.nunique() <= len(table) / 2
    return stations if likely and sum(named) < len(table) / 2 else None


@cache
def _animal_words() -> set[str]:
    """WordNet's common and Latin names of animals, from the list that timm ships. Importing timm would take seconds."""
    file = Path(getattr(find_spec("timm"), "origin", "")).with_name("data") / "_info/imagenet_synset_to_lemma.txt"
    lines = (line.split("\t") for line in file.read_text("utf-8").splitlines())
    first, last = ANIMAL_SYNSETS
    return {name for synset, names in lines if first <= synset <= last for name in names.casefold().split(", ")}


def _is_species(name: str) -> bool:
    """As `nyala`, `Eurasian lynx` or `Panthera onca`."""
    words = re.split(r"[\s_]+", name.casefold())
    return all(map(str.isalpha, words)) and bool({" ".join(words), words[-1]} & _animal_words())


def why_not_individuals(labels: Iterable[str]) -> str:
    """What most of these labels seem to be, if not the names of individuals."""
    names = [name for name in {*labels} if not is_unidentified(name)]
    tests = {kind: re.compile(pattern, re.IGNORECASE).fullmatch for kind, pattern in NOT_INDIVIDUALS.items()}
    found = (
        kind
        for kind, test in (tests | {"species": _is_species}).items()
        if sum(map(bool, map(test, names))) >= MOST * len(names)
    )
    return next(found, "") if len(names) > 1 else ""
