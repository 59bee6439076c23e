"""Infer encounters where a manifest names none: from dates, or else from how the photos look.

No model under test is used, since it could then decide which of its own matches count.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation import groups, look_alikes
from jaguar_utils.curation.appearance import Appearance
from jaguar_utils.curation.groups import Pairs, Rows
from jaguar_utils.curation.look_alikes import Links
from jaguar_utils.manifest.dates import Dates, Timestamp
from jaguar_utils.manifest.table import BY_DATE, INFERRED, Manifest
from jaguar_utils.measure.matrix import row_blocks
from jaguar_utils.measure.protocols import label_codes
from jaguar_utils.runtime.issues import Issue, fault, note, of_kind

Times = Mapping[int, Timestamp | None]  # by the manifest's `row`


def _different_sites(table: pd.DataFrame) -> Links:
    sites = label_codes(table["site"])
    return lambda some, others: (sites[some, None] != sites[others]) & np.outer(sites[some] >= 0, sites[others] >= 0)


def _time_links(table: pd.DataFrame, times: Times, minutes: int) -> Links:
    """Photos that are at most this many minutes apart, or from one day if either has no time."""
    moments = np.array([times[row] for row in table["row"]], dtype="datetime64[s]")
    days = moments.astype("datetime64[D]")
    timed = np.array([isinstance(times[row], datetime) for row in table["row"]])

    def links(some: Rows, others: Rows) -> NDArray[np.bool_]:
        soon = np.abs(moments[some, None] - moments[others]) <= np.timedelta64(minutes, "m")
        return np.where(np.outer(timed[some], timed[others]), soon, days[some, None] == days[others])

    return links


def _encounters(table: pd.DataFrame, links: Links) -> Rows:
    """Group the photos that a chain of links joins. Only photos of one animal, and not of two sites, are linked."""
    apart = _different_sites(table)

    def pairs_among(rows: Rows) -> Pairs:
        for block in row_blocks(len(rows), len(rows)):
            first, second = np.nonzero(links(rows[block], rows) & ~apart(rows[block], rows))
            yield block.start + first, second

    return groups.within_animals(table["identity"], pairs_among)


def check_dates(manifest: Manifest, dates: Dates, minutes: int) -> Iterator[Issue]:
    """It is a fault if the encounters depend on whether the day or the month comes first."""
    table = manifest.table
    times = dates.readings[0]
    if len(dates.readings) > 1:
        one, other = (_encounters(table, _time_links(table, reading, minutes)) for reading in dates.readings)
        if rows := table["row"][one != other].tolist():
            yield fault("date_order_matters", place=manifest.place(rows[0]), text=dates.texts[rows[0]])
        else:
            rows = [row for row in times if times[row] != dates.readings[1][row]]
            yield note("date_order_unclear", rows, text=dates.texts[rows[0]])
    unreadable = {row for issue in of_kind(dates.issues, "unreadable_date") for row in issue.rows}
    if dayless := [row for row, text in dates.texts.items() if text and not times[row] and row not in unreadable]:
        yield note("dates_without_day", dayless)


def infer_encounters(table: pd.DataFrame, times: Times, looks: Appearance, minutes: int) -> tuple[pd.DataFrame, Issue]:
    """The table with an encounter for each photo, and a note that says how they were found."""
    identities = table["identity"]
    dated = np.array([times[row] is not None for row in table["row"]])
    by_time = _time_links(table, times, minutes)
    apart = _different_sites(table)

    def barred(some: Rows, others: Rows) -> NDArray[np.bool_]:
        return apart(some, others) | (np.outer(dated[some], dated[others]) & ~by_time(some, others))

    evidence = ["their dates"] if dated.any() else []
    rules = [by_time]
    if not dated.all():
        if looks.masked:
            colours = look_alikes.Colours(identities, looks)
            clusters = look_alikes.colour_clusters(identities, colours, barred)
            runs = look_alikes.frame_runs(identities, table["path"], colours)
            rules.append(
                lambda some, others: (clusters[some, None] == clusters[others]) | (runs[some, None] == runs[others])
            )
            evidence += ["colours", "frame numbers"] if len(set(runs)) < len(table) else ["colours"]
        rules.append(look_alikes.hash_links(identities, looks.frame_hash))
        evidence.append("perceptual hashes")

    def links(some: Rows, others: Rows) -> NDArray[np.bool_]:
        return np.any([rule(some, others) for rule in rules], axis=0) & ~barred(some, others)

    numbers = pd.factorize(_encounters(table, links))[0] + 1
    issue = note(
        "encounters_inferred",
        table["row"][~dated],
        evidence=evidence,
        total=len(table),
        encounters=int(numbers.max()),
        masked=looks.masked,
    )
    if numbers.max() == len(table):
        return table, issue
    all_dated = pd.Series(dated).groupby(numbers).transform("all")
    names = [f"{BY_DATE if sure else 'inferred-'}{number}" for number, sure in zip(numbers, all_dated, strict=True)]
    return table.assign(encounter=names, encounter_source=INFERRED), issue
