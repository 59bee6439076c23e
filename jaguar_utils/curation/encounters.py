"""Infer encounters where a manifest leaves them blank: from dates, or else from how the photos look.

No model under test is used, since it could then decide which of its own matches count.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation import look_alikes
from jaguar_utils.curation.appearance import Appearance
from jaguar_utils.curation.look_alikes import Links
from jaguar_utils.curation.visits import Visits, find_visits
from jaguar_utils.manifest.dates import Dates, Timestamp
from jaguar_utils.manifest.table import BY_DATE, INFERRED, LINKED, Manifest
from jaguar_utils.measure import groups
from jaguar_utils.measure.groups import Pairs, Rows
from jaguar_utils.measure.matrix import row_blocks
from jaguar_utils.measure.protocols import label_codes
from jaguar_utils.runtime.issues import Issue, fault, note, of_kind

FACING_MINUTES = 1

Times = Mapping[int, Timestamp | None]  # by the manifest's `row`


def _different_sites(table: pd.DataFrame) -> Links:
    sites = label_codes(table["site"])
    return lambda some, others: (sites[some, None] != sites[others]) & np.outer(sites[some] >= 0, sites[others] >= 0)


def _time_links(table: pd.DataFrame, times: Times, minutes: int) -> Links:
    """Photos that are at most this many minutes apart, or from one day if either has no time.

    Two sites are two encounters, unless a clock shows that they saw the animal at once, as facing cameras do.
    """
    apart = _different_sites(table)
    moments = np.array([times[row] for row in table["row"]], dtype="datetime64[s]")
    days = moments.astype("datetime64[D]")
    timed = np.array([isinstance(times[row], datetime) for row in table["row"]])

    def links(some: Rows, others: Rows) -> NDArray[np.bool_]:
        limit = np.where(apart(some, others), min(minutes, FACING_MINUTES), minutes).astype("timedelta64[m]")
        soon = np.abs(moments[some, None] - moments[others]) <= limit
        same_day = (days[some, None] == days[others]) & ~apart(some, others)
        return np.where(np.outer(timed[some], timed[others]), soon, same_day)

    return links


def _encounters(table: pd.DataFrame, links: Links) -> Rows:
    """Group the photos that a chain of links joins. Only photos of one animal are linked."""

    def pairs_among(rows: Rows) -> Pairs:
        for block in row_blocks(len(rows), len(rows)):
            first, second = np.nonzero(links(rows[block], rows))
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


def unsettled(table: pd.DataFrame) -> pd.Series:
    """Which photos' encounters are still to be inferred."""
    return table["encounter_source"].isin(["", LINKED])


def _linked(table: pd.DataFrame, times: Times) -> Rows:
    """Group the photos that a name or a program's event links. Cameras reuse both, so days apart they link nothing."""
    labels = table["encounter"].where(unsettled(table), "")
    days = pd.Series(np.array([times[row] for row in table["row"]], dtype="datetime64[D]"), table.index)
    span = days.groupby(labels).transform("max") - days.groupby(labels).transform("min")
    reused = (labels != "") & (span > pd.Timedelta(days=1))
    return groups.by_label(labels.mask(reused, labels + " " + days.map(str)))


def _unless_barred(table: pd.DataFrame, grouping: Rows, barred: Links) -> Rows:
    return _encounters(table, lambda some, others: (grouping[some, None] == grouping[others]) & ~barred(some, others))


def _look_alikes(table: pd.DataFrame, looks: Appearance, barred: Links) -> tuple[Rows, Rows]:
    """Group the photos that look alike in any way, and those that a camera's frame numbers join."""
    identities = table["identity"]
    by_hash = look_alikes.hash_links(identities, looks.frame_hash)
    clusters = runs = np.arange(len(table))
    if looks.masked:
        colours = look_alikes.Colours(identities, looks)
        clusters = look_alikes.colour_clusters(identities, colours, barred)
        runs = look_alikes.frame_runs(identities, table["path"], colours)
        runs = _unless_barred(table, runs, barred)
    hashed = _encounters(table, lambda some, others: by_hash(some, others) & ~barred(some, others))
    return groups.merged(_unless_barred(table, clusters, barred), runs, hashed), runs


def _names(table: pd.DataFrame, grouping: Rows, dated: NDArray[np.bool_]) -> pd.Series:
    """A settled encounter keeps its name, and lends it to the photos that join it."""
    settled = table["encounter"].mask(unsettled(table))
    all_dated = pd.Series(dated).groupby(grouping).transform("all")
    # Numbered from the last name in use, since an audit's own list of photos may come back with some cells emptied.
    taken = settled.str.extract(r"^inferred-\D*(\d{1,9})$")[0].fillna("0").astype(int).max()
    numbers = pd.Series(pd.factorize(grouping)[0] + 1 + taken).astype(str)
    new = all_dated.map({True: BY_DATE, False: "inferred-"}) + numbers
    return settled.fillna(settled.groupby(grouping).transform("first")).fillna(new)


def infer_encounters(
    table: pd.DataFrame, dates: Dates, looks: Appearance, minutes: int
) -> tuple[pd.DataFrame, list[Issue]]:
    """The table with an encounter for each photo, and notes that say how they were found.

    Photos without dates that look alike may be a visit or a camera. Where `find_visits` can tell, `inferred_camera`
    stands in for a missing site. Where it cannot, they are one encounter, and `inferred_visit` is the other reading.
    """
    table = table.assign(date=table["row"].map(dates.texts), inferred_visit="")
    times = dates.readings[0]
    dated = np.array([times[row] is not None for row in table["row"]])
    blank = unsettled(table)
    guessed = (blank & ~dated).to_numpy()
    by_time = _time_links(table, times, minutes)
    apart = _different_sites(table)

    def barred(some: Rows, others: Rows) -> NDArray[np.bool_]:
        timed_apart = np.outer(dated[some], dated[others]) & ~by_time(some, others)
        return apart(some, others) | timed_apart | ~(guessed[some, None] | guessed[others])

    encounters = groups.merged(_encounters(table, by_time), _linked(table, times))
    issues = []
    if guessed.any():
        alike, runs = _look_alikes(table, looks, barred)
        visits = find_visits(table["identity"], alike, looks) if looks.masked else Visits(alike)
        by_visit = groups.merged(encounters, runs, _unless_barred(table, visits.grouping, barred))
        encounters = groups.merged(encounters, alike) if visits.cameras is None else by_visit
        if visits.cameras is not None and not table["site"].any() and guessed.mean() > 0.5:
            table["inferred_camera"] = (pd.factorize(visits.cameras)[0] + 1).astype(str)
            issues.append(note("cameras_inferred"))
        if (by_visit != encounters).any():
            table["inferred_visit"] = _names(table, by_visit, dated)

    names = _names(table, encounters, dated)
    found = note(
        "encounters_inferred",
        table["row"][guessed],
        total=int(blank.sum()),
        encounters=names[blank].nunique(),
        masked=looks.masked,
    )
    if names.is_unique and blank.all() and not dated.any():  # nothing shows that bursts could have been found
        return table, [found]
    source = table["encounter_source"].mask(blank, INFERRED)
    return table.assign(encounter=names, encounter_source=source), [found, *issues]
