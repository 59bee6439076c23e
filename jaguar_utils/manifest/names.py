"""What paths say: a layout of folders, a station and a time in a file's name, and which files are copies of one."""

import re
from collections.abc import Iterator
from functools import cache
from operator import contains
from pathlib import PurePosixPath

import pandas as pd

from jaguar_utils.manifest.identities import PLACES, TWO_GROUPS, why_not_individuals
from jaguar_utils.runtime.errors import UserError

# Anything that starts like a date. camtrapR writes Station__Camera__2024-06-01__10-46-59(1).JPG.
A_DAY = r"(?<!\d)(?:199\d|20\d\d)(?:[01]\d[0-3]\d(?!\d{7})|[-_.][01]?\d[-_.][0-3]?\d)"
A_DATE = rf"{A_DAY}[^a-z]*(?:T\d[^a-z]*)?"
STATION = r"(station|stn|site|trap|loc(ation)?)[ _-]?([a-z]?\d+[a-z]?|[a-z])"
NAMES_NOTHING = (
    r"(img|dsc[a-z]?|pxl|vid|mov|pict?|photo|image|frame|screenshot|whatsapp.*)[ _-]*\d*"
    r"|(left|right)[ _-]?(flank|side)?|l|r"
)
# The words by which one animal's photos may be sorted.
SORTING = re.compile(
    r"(trip|visit|day|night|session|enc(ounter)?|e|event|burst|clip|video|seq(uence)?|survey|season|card|cam(era)?"
    r"|station|site|raw|jpe?g|originals?|crop(s|ped)?|images?|photos?|best|others?|new|old|train|test|val|dcim)?"
    r"[\d _.-]*|\d{3}\w{5}",
    re.IGNORECASE,
)
# What a program adds to the name of a photo that it has changed. Roboflow writes IMG_0001_JPG.rf.HASH.jpg.
CHANGE = r"(?:aug(?:ment\w*)?|flip\w*|(?:mirror|crop|edit)(?:p?ed)?|rot(?:at\w*)?|copy)(?![a-z])"
CHANGED = rf"\.rf\..*|(?<=\d{{3}})(?:[._](?:jpe?g|png)\b|[ ._-]+(?:jpe?g_|png_|{CHANGE}))[^/]*$"
# Beside a year, it is the month.
AUGUST = r"(?<=(?:19|20)\d\d[ ._-])aug(?=[ ._-]?\d\d)|aug(?=[ ._-]?(?:\d\d?[ ._,-]+)?(?:19|20)\d\d)"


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


def settled_layout(layout: str | None, paths: pd.Series) -> str | None:
    """`{identity}_*` may mean a folder's name or a file's. The one that gives several animals is taken."""
    if not layout or not re.search(r"\{identity\}[^/]*\*[^/]*$|\*[^/]*\{identity\}[^/]*$", layout):
        return layout
    in_names = f"**/{layout}.*"
    labels = {form: [in_layout(form, path).get("identity", "") for path in paths] for form in (in_names, layout)}
    several = [form for form in labels if len(set(labels[form]) - {""}) > 1]
    likely = [form for form in several if not why_not_individuals(labels[form])] or several or [layout]
    if labels[likely[0]] != labels[likely[-1]]:
        raise UserError(
            f"The layout {layout!r} fits both folders and files, as in {paths.iloc[0]}. If the file's name gives the "
            f'animal, add --layout "{in_names}". If the folder\'s does, add --layout "{layout}/*".'
        )
    return likely[-1]


def stems(paths: pd.Series) -> pd.Series:
    return paths.map(lambda path: PurePosixPath(path).stem).astype("str")


def _possible_stations(paths: pd.Series, identities: pd.Series) -> Iterator[pd.Series]:
    """The parts of names with a date: any that is called a station, the text before the date, and then other words.

    Such a word must be shown to be a place: an animal's photos of one day share it, unlike `head` or `edited`.
    """
    names = stems(paths)
    days = identities + names.str.extract(f"({A_DAY})")[0]
    names = names.str.replace(A_DATE, "__", n=1, case=False, regex=True).mask(days.isna(), "")
    yield names.str.extract(f"(?<![a-z])({STATION})(?![a-z])", flags=re.IGNORECASE)[0]
    yield names.str.split("__").str[0]
    for _, words in names.str.strip(" _-").str.split("_+", expand=True).items():
        shared = words.groupby(days).transform("nunique")[days.duplicated()] == 1
        wordy = words.str.contains(r"^\D.{2}", na=False) & ~words.str.fullmatch(SORTING, na=False)
        kind = why_not_individuals(words.dropna())
        if shared.mean() > 0.9 and wordy.mean() > 0.5 and kind in ("", PLACES, TWO_GROUPS):
            yield words


def stations_in_names(paths: pd.Series, identities: pd.Series) -> pd.Series | str:
    """Each photo's station, if nearly all the names hold one, and else "". A station sees several animals."""
    for part in _possible_stations(paths, identities):
        stations = part.fillna("").str.strip(" _-").replace(f"(?i)^({NAMES_NOTHING})$", "", regex=True)
        known = stations != ""
        if known.mean() < 0.9 or stations.nunique() < 2:
            continue
        sees_several = (identities[known].groupby(stations).nunique() > 1).any()
        named_after_animal = sum(map(contains, stations.str.casefold(), identities.str.casefold()))
        shared = sees_several and stations.nunique() <= 0.8 * len(paths) and named_after_animal < len(paths) / 2
        if shared or stations[known].str.fullmatch(STATION, case=False).all():
            return stations
    return ""


def _ends_with(name: str, identity: str) -> bool:
    """`lynx_007` ends with the identity 7, and `IMG_0017` does not."""
    return name.endswith(identity) and not name.removesuffix(identity).rstrip("0")[-1:].isdigit()


def copies_by_name(paths: pd.Series, identities: pd.Series) -> pd.Series:
    """A name that the changed copies of one photo share, such as IMG_0001 and IMG_0001_dark. Other photos get ""."""
    names = paths.str.replace(r"\.\w+$", "", regex=True)
    names = names.str.replace(re.compile(AUGUST, re.IGNORECASE), "08", regex=True)
    originals = names.str.replace(CHANGED, "", case=False, regex=True)
    shortened = originals.str.replace(r"(?<=\d{3})[ ._-][^/]*?[a-z)]\d*$", "", case=False, regex=True)
    originals = shortened.where(shortened.isin(names), originals)
    # A name that ends with the animal's own is that of all its photos.
    own = pd.Series(map(_ends_with, originals, identities), paths.index, bool)
    groups = paths.groupby([identities, originals.mask(own, names)])
    return ("copies-" + groups.ngroup().astype("str")).where(groups.transform("nunique") > 1, "")
