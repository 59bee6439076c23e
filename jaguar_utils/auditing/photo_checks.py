"""What a set of photos cannot measure, and what may be wrong with it.

To add a check, write a function that yields its issues, list it in `CHECKS`, and give each kind of issue a sentence in
`present/sentences/audit.yml`. `jaguar check`, the report and the chapters then all show it.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches

import numpy as np

from jaguar_utils.auditing.verdicts import MIN_IDENTITIES
from jaguar_utils.imaging import masks
from jaguar_utils.manifest.table import INFERRED
from jaguar_utils.measure.matrix import Matrix
from jaguar_utils.measure.protocols import GROUPED_BY, Protocol, group_labels, protocols, verdict_protocol
from jaguar_utils.measure.retrieval import chance_precision
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.inspection import NONE, SUPPLIED
from jaguar_utils.runtime.issues import Issue, note, warning

FEW_IDENTITIES = 10
NEARLY_THE_SAME = 0.8  # the share of two names that matches: one wrong letter in five
SERIOUS_FLAGS = (
    "nearly full",
    "probably inverted",
    masks.UNDETECTED,
    masks.UNSURE,
    masks.SEVERAL,
    masks.OFF_THE_BOX,
    masks.UNLIKE,
)


def _matchable(photos: Photos, exclude: Matrix) -> bool:
    return not np.isnan(chance_precision(photos.identities, exclude)).all()


def doubtful_masks(photos: Photos) -> Iterator[Issue]:
    """Masks that are missing, unchecked or probably wrong."""
    for source, rows in photos.table.groupby("mask_source")["row"]:
        if source == NONE:
            yield note("masks_missing", rows, segmenter=photos.study.segmenter)
        elif source and source not in SUPPLIED:
            yield note("masks_unchecked", rows, segmenter=source)
    for flag in SERIOUS_FLAGS:
        if len(flagged := photos.flagged(flag)):
            yield note("masks_flagged", flagged["row"], flag=flag, example=flagged["name"].iloc[0])


def mask_summary(photos: Photos) -> Iterator[Issue]:
    """The doubtful masks and the photos with no animal, in one warning to go with a verdict."""
    doubtful = photos.flagged(*SERIOUS_FLAGS)["row"]
    if len(doubtful) or photos.undetected:
        yield warning("mask_summary", doubtful, total=len(photos), undetected=len(photos.undetected))


def second_animals(photos: Photos) -> Iterator[Issue]:
    if len(crowded := photos.flagged(masks.SEVERAL)):
        yield note("second_animals", crowded["row"], total=len(photos))


def no_background(photos: Photos) -> Iterator[Issue]:
    if not photos.has_backgrounds:
        blank = photos.table.query("blank_background")["row"]
        yield note("no_background", blank, total=len(photos), kaggle=photos.manifest.kaggle)


def some_blank_backgrounds(photos: Photos) -> Iterator[Issue]:
    blank = photos.table.query("blank_background")["row"]
    if photos.has_backgrounds and len(blank):
        yield note("some_blank_backgrounds", blank)


def protocol_limits(photos: Photos) -> Iterator[Issue]:
    """Why each protocol is not available, or else which photos it cannot use."""
    table = photos.table
    available = protocols(table)
    for name in ("paper", *GROUPED_BY):
        column = GROUPED_BY.get(name)
        blank = int((group_labels(table, column) == "").sum()) if column else 0
        setting = name, photos.encounters_from
        if name not in available:
            yield note("no_protocol", setting=setting, column=column, blank=blank, total=len(table))
            continue
        queries = available[name].queries
        if len(queries) < len(table):
            rows = table["row"].drop(queries)
            yield note("no_match", rows, setting=setting, column=column, blank=blank, total=len(table))
        if crowded := available[name].crowded_queries:
            yield note("shared_groups", setting=setting, column=column, number=crowded, total=len(queries))


def few_animals(photos: Photos) -> Iterator[Issue]:
    for name, protocol in protocols(photos.table).items():
        animals = protocol.animals
        if animals < FEW_IDENTITIES:
            yield note("few_animals", setting=(name, photos.encounters_from), animals=animals)


def few_animals_once(photos: Photos) -> list[Issue]:
    """`few_animals`, as one note if every protocol matches as many."""
    numbers = {protocol.animals for protocol in protocols(photos.table).values()}
    if len(numbers) == 1 and min(numbers) < FEW_IDENTITIES:
        return [note("few_animals", setting=None, animals=min(numbers))]
    return list(few_animals(photos))


def no_flanks(photos: Photos, protocol: Protocol) -> Iterator[Issue]:
    sides = photos.table["side"]
    if not sides.any():
        yield note("no_sides", pending=photos.sides_pending)
        return
    setting = protocol.name, photos.encounters_from
    for flank, rule in {"same": protocol.same_flank, "cross": protocol.cross_flank}.items():
        if not _matchable(photos, rule(sides)):
            yield note("no_flank_match", setting=setting, flank=flank, column=GROUPED_BY.get(protocol.name))


def flank_limits(photos: Photos) -> Iterator[Issue]:
    """`no_flanks`. A stricter protocol's reasons are given only if it can measure less than `paper` can."""
    loosest, *stricter = (list(no_flanks(photos, protocol)) for protocol in protocols(photos.table).values())
    yield from loosest
    for issues in stricter:
        if len(issues) > len(loosest):
            yield from issues


def one_flank_each(photos: Photos) -> Iterator[Issue]:
    sided = photos.table[photos.table["side"] != ""]
    if sided["side"].nunique() == 2 and sided.groupby("identity")["side"].nunique().max() == 1:
        yield note("one_flank_each")


def doubtful_labels(photos: Photos, protocol: str) -> Iterator[Issue]:
    """The inferred labels on which the results under one protocol rest."""
    table = photos.table
    if protocol == "cross_encounter" and photos.encounters_from == "dates":
        yield note("encounters_from_dates")
    if protocol == "cross_encounter" and photos.encounters_from == "appearance":
        yield note("encounters_from_appearance")
    if photos.inferred_sides:
        yield note("results_use_inferred_sides", table["row"][table["side_source"] == INFERRED])


def misspelt_names(photos: Photos) -> Iterator[Issue]:
    """A name on one photo that is nearly another animal's. Names with different numbers are meant to differ."""
    sizes = photos.table["identity"].value_counts()
    for _, alike in sizes.groupby(lambda name: re.sub(r"\D", "", name)):
        for name in alike.index[alike == 1]:
            for usual in get_close_matches(name, alike.index[alike > 1].tolist(), n=1, cutoff=NEARLY_THE_SAME):
                rows = photos.table["row"][photos.table["identity"] == name]
                yield note("misspelt_name", rows, name=name, usual=usual, place=photos.manifest.place(rows.iloc[0]))


CHECKS = (
    misspelt_names,
    doubtful_masks,
    no_background,
    some_blank_backgrounds,
    protocol_limits,
    few_animals_once,
    flank_limits,
)


def check_photos(photos: Photos) -> list[Issue]:
    """All that was found in opening these photos, and what each of the `CHECKS` finds."""
    issues = [warning("simulated")] if photos.simulated else []
    issues += photos.issues
    for check in CHECKS:
        issues += check(photos)
    return issues


def measurable(photos: Photos) -> dict[str, str]:
    """Whether each diagnostic can be measured: `yes`, `no`, or `maybe` once labels are inferred."""
    available = protocols(photos.table)
    sides = photos.table["side"]
    unmasked = (photos.table["mask_source"] == NONE).any()
    encounters_pending = unmasked and photos.study.infer_encounters and not photos.encounters_from
    enough_animals = verdict_protocol(available).animals >= MIN_IDENTITIES

    def answer(can: bool, may: bool = False) -> str:
        return "yes" if can else "maybe" if may else "no"

    return {
        "bg_fg": answer(photos.has_backgrounds),
        "same_flank": answer(_matchable(photos, available["paper"].same_flank(sides)), photos.sides_pending),
        "cross_flank": answer(_matchable(photos, available["paper"].cross_flank(sides)), photos.sides_pending),
        "cross_encounter": answer("cross_encounter" in available, encounters_pending),
        "cross_site": answer("cross_site" in available),
        "verdict": answer(photos.has_backgrounds and enough_animals),
    }
