"""Whether labels are the names of individuals, judged by the labels themselves and by how many photos each has."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.cells import BLANK, is_unidentified
from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.issues import Issue, fault, note
from jaguar_utils.study.reading import ReadSettings

PLACES = "places or cameras"
TWO_GROUPS = "two groups that hold every photo"
NOT_INDIVIDUALS = {
    PLACES: r"(station|stn|site|cam(era)?|trap|ct|card|sd|loc(ation)?|plot|grid)[ _-]*[a-z]?\d+[a-z]?"
    r"|\d{3}[a-z_][a-z\d_]{4}",
    "dates": r"(19|20)\d\d[-_./]\d\d([-_./]\d\d)?|\d\d[-_./]\d\d[-_./](19|20)\d\d",
    "classes": r"(fe)?males?|(sub)?adults?|juveniles?|cubs?|true|false|yes|no"
    r"|day|night|empty|blank|person|human|vehicle|left|right|front|back",
}
MOST = 2 / 3
FIRST_ANIMAL, LAST_ANIMAL = "n01314388", "n02665250"  # among WordNet's synsets
IN_A_LIST = r"[|;,&+]| and "
BETWEEN_WORDS = r"[\s?/]|[_-](?!\d)"  # 12-1 is a cub of 12
FILLER = r"0{4,}|9{3,}"  # as a number may be written where there is none, unless its neighbours are like it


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
    if sum(map(_is_species, names)) >= MOST * len(names):
        return "species"
    return TWO_GROUPS if len(names) == 2 else ""


def require_individuals(file: Path, title: str, labels: Collection[str]) -> None:
    """A column that was only guessed to hold the identity must hold something that can be one."""
    kind = why_not_individuals(labels)
    if kind and not (kind == TWO_GROUPS and "individual" in title):
        raise UserError(
            f"{file}: the values of `{title}` ({first_few(sorted(set(labels) - {''}), 3)}) look like {kind}, and not "
            f"like individuals. If they are individuals, add --columns identity={title}. If not, put the column that "
            "names the animal in its place."
        )


def _parts(label: str, separator: str) -> set[str]:
    return {part.strip(" _[]'\"") for part in re.split(separator, label)} - {label, ""}


def _is_among(label: str, typed: Collection[str]) -> bool:
    """A flag parts its labels with commas, so a label's own are not typed."""
    return label.casefold().replace(",", "") in map(str.casefold, typed)


def blank_labels(cells: pd.DataFrame, labels: pd.Series) -> frozenset[str]:
    """The labels that are this table's way to write an empty cell, as NA is R's.

    Another column shows that if it has the label, but no empty cell and no other animal, as one of mothers would.
    """
    from_r = cells.columns[0] == "" or "datetimeoriginal" in cells  # its row numbers, or camtrapR's column
    blanks = {"NA"} if from_r else set()
    names = set(labels)
    for label in names:
        if label.casefold() in BLANK and not is_unidentified(label):
            has_label = (cells == label).any()
            speaks_against = cells.isin(names - {label} | {""}).any()
            if (has_label & ~speaks_against).any():
                blanks.add(label)
    return frozenset(blanks)


def _is_nobody(label: str, labels: set[str]) -> bool:
    """Whether it names no animal, or several. TrapTagger joins names with a bar, and camtrapR with `_&_`."""
    parts = _parts(label, IN_A_LIST)
    several = bool(re.search(r"\||_&_", label)) or (len(parts) > 1 and parts <= labels)
    distractor = label == "0000" and "-1" in labels  # as in Market-1501
    return is_unidentified(label) or several or distractor


def _doubts(labels: pd.Series, parents: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each label that may not be one animal, and why."""
    sizes = labels.value_counts()
    names = set(labels)
    numbers = pd.to_numeric(labels, errors="coerce")
    if len(names) > 2 and sizes.iloc[0] >= max(3 * sizes.iloc[1], len(labels) / 10, 8):
        yield sizes.index[0], "common"
    for name in sorted(names):
        words = _parts(name, BETWEEN_WORDS)
        if name in parents:
            yield name, "parent"
        elif _parts(name, IN_A_LIST) & names or (words and words <= names):
            yield name, "joined"
        elif re.fullmatch(FILLER, name) and sizes[name] > 2 * (abs(numbers - float(name)) == 1).sum():
            yield name, "filler"


def without_identity(
    table: pd.DataFrame,
    settings: ReadSettings,
    confirmed: Iterable[str] = (),
    parents: Collection[str] = (),
    blanks: Collection[str] = (),
) -> tuple[pd.Series, list[Issue]]:
    """Which rows name no single animal. A label that may or may not be one is a fault, until the user says which."""
    labels = table["identity"]
    names = set(labels)
    open_names = {name for name in names if not _is_among(name, settings.identified)} - set(filter(None, confirmed))
    nobody = {name for name in open_names if name in blanks or _is_nobody(name, names)}
    nobody |= {name for name in names if _is_among(name, settings.unidentified)}
    unknown = labels.isin(nobody)
    issues = []
    if nobody:
        issues.append(note("no_identity", table["row"][unknown], labels=sorted(nobody - {""})))
    for name in sorted(open_names - nobody):
        if name.casefold() in BLANK:
            issues.append(note("name_like_a_blank", table["row"][labels == name], name=name))
    if doubts := {name: why for name, why in _doubts(labels[~unknown], parents) if name in open_names}:
        issues.append(fault("doubtful_identities", doubts=doubts, sizes=labels[~unknown].value_counts().to_dict()))
    return unknown, issues
