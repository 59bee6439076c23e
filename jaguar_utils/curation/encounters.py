"""Infer encounters where a manifest names none: from dates, or else from colours, hashes and frame numbers.

No model under test is used, since it could then decide which of its own matches count.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation.appearance import Appearance
from jaguar_utils.manifest.dates import Timestamp, parse_dates
from jaguar_utils.manifest.table import BY_DATE, INFERRED, Fault, Manifest
from jaguar_utils.measure.hashes import bits_apart
from jaguar_utils.measure.matrix import row_blocks
from jaguar_utils.measure.protocols import label_codes
from jaguar_utils.runtime.errors import UserError, count

FALSE_LINKS = 0.01  # the expected number of links that one photo's hash makes by chance
# Quantiles of the likeness of different animals' photos. One encounter exceeds the first in coat and scene together,
# and the second in its scene alone, since an animal keeps its coat. Consecutive frames need only the second.
ALIKE, SIMILAR = 0.99, 0.95
MIN_PAIRS = 20  # of different animals' photos, to find those quantiles
MAX_SAMPLE = 2000  # photos, for the likeness of different animals
MAX_CLUSTERED = 2000  # photos of one animal at a time
MAX_FRAME_GAP = 3
LEVEL = 0.01  # of significance, for using colours or frame numbers at all
ROUNDING = 1e-3  # of histograms in half precision
NEVER = -1e9  # a margin that no average can make up for
Rows = NDArray[np.intp]
Times = Sequence[Timestamp | None]
Links = Callable[[Rows, Rows], NDArray[np.bool_]]  # which of some photos are linked with which of some others


def _animals(table: pd.DataFrame) -> list[Rows]:
    return list(table.groupby("identity", sort=False).indices.values())


def _different_sites(table: pd.DataFrame) -> Links:
    sites = label_codes(table["site"])
    return lambda some, others: (sites[some, None] != sites[others]) & np.outer(sites[some] >= 0, sites[others] >= 0)


def _first_linked(table: pd.DataFrame, links: Links) -> Rows:
    """The first photo in each photo's chain of links. Only photos of one animal, and not of two sites, are linked."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, apart = np.arange(len(table)), _different_sites(table)
    for own in _animals(table):
        groups = np.arange(len(own))
        for block in row_blocks(len(own), len(own)):
            a, b = np.nonzero(links(own[block], own) & ~apart(own[block], own) & (groups[block, None] != groups))
            graph = coo_array((np.ones(len(a), bool), (groups[block][a], groups[b])), shape=(len(own), len(own)))
            groups = connected_components(graph, directed=False)[1][groups]
        first[own] = pd.Series(own).groupby(groups).transform("min")
    return first


def _time_links(times: Times, minutes: int) -> Links:
    when = np.array([time and time.when for time in times], dtype="datetime64[s]")
    days, timed = when.astype("datetime64[D]"), np.array([bool(time and time.timed) for time in times])

    def links(some: Rows, others: Rows) -> NDArray[np.bool_]:
        soon = np.abs(when[some, None] - when[others]) <= np.timedelta64(minutes, "m")
        return np.where(np.outer(timed[some], timed[others]), soon, days[some, None] == days[others])

    return links


def read_times(manifest: Manifest, table: pd.DataFrame, minutes: int) -> tuple[dict[int, Timestamp | None], list[str]]:
    """Each row's time, and notes. It is an error if the encounters depend on whether the day or the month is first."""
    readings, notes = parse_dates(manifest, table), []
    if two_ways := [text for text, *both in zip(table["date"], *readings, strict=True) if both[0] != both[-1]]:
        one, other = (_first_linked(table, _time_links(times, minutes)) for times in readings)
        if len(differ := np.flatnonzero(one != other)):
            row, text = table[["row", "date"]].iloc[differ[0]]
            why = "may have the day or the month first, and the two give different encounters"
            raise UserError(manifest.line(Fault(row, f"date is {text!r}, which {why}. Write it as YYYY-MM-DD.")))
        notes.append(
            f"Dates such as {two_ways[0]!r} may have the day or the month first. Both give the same encounters."
        )
    if dayless := int((table["date"] != "").sum()) - sum(map(bool, readings[0])):
        notes.append(f"Not used, because they give no day: {count(dayless, 'date')}.")
    return dict(zip(table["row"], readings[0], strict=True)), notes


def _sample(table: pd.DataFrame, rows: Rows) -> tuple[Rows, NDArray[np.bool_]]:
    """Some of these photos, and which pairs of them show different animals. Each pair counts once."""
    some = rows[:: -(-len(rows) // MAX_SAMPLE) or 1]
    codes = pd.factorize(table["identity"].to_numpy()[some])[0]
    return some, codes[:, None] < codes


def _hash_links(table: pd.DataFrame, hashes: NDArray[np.bool_]) -> Links:
    """The more photos an animal has, the stricter the limit. Otherwise false links would chain all of them."""
    sampled, strangers = _sample(table, np.arange(len(table)))
    between = np.sort(bits_apart(hashes[sampled], hashes[sampled])[strangers])

    def links(some: Rows, own: Rows) -> NDArray[np.bool_]:
        place = int(FALSE_LINKS / max(1, len(own) - 1) * (len(between) + 1))
        return bits_apart(hashes[some], hashes[own]) < max(1, between[place - 1] if place else 0)

    return links


@dataclass(frozen=True)
class Colours:
    """How alike photos are in colour, beside different animals' photos. Grey frames all look alike, so they have
    `limits` of their own, in the second row. The columns are coat and scene at `ALIKE` and `SIMILAR`, and the scene.
    """

    looks: Appearance
    limits: NDArray[np.float64]

    @classmethod
    def of(cls, table: pd.DataFrame, looks: Appearance) -> "Colours":
        found = cls(looks, np.full((2, 3), -NEVER))
        for grey in (False, True):
            some, strangers = _sample(table, np.flatnonzero(looks.grey == grey))
            if strangers.sum() >= MIN_PAIRS:
                both, scene = (values[strangers] for values in found.likeness(some, some))
                found.limits[int(grey)] = *np.quantile(both, [ALIKE, SIMILAR]), np.quantile(scene, SIMILAR)
        return found

    def likeness(self, some: Rows, others: Rows) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of coat and scene together, and of the scene alone."""
        parts = self.looks.coat, self.looks.scene
        coat, scene = (part[some].astype(np.float32) @ part[others].astype(np.float32).T for part in parts)
        return coat + scene, scene

    def margins(self, some: Rows, others: Rows, consecutive: bool = False) -> NDArray[Any]:
        """Positive for the pairs that look like one encounter."""
        (both, scene), grey = self.likeness(some, others), self.looks.grey
        limits = self.limits[grey[some].astype(int)]
        found, short = both - limits[:, [int(consecutive)]] - ROUNDING, scene - limits[:, [2]]
        found = np.where(short < -ROUNDING, np.minimum(found, short), found)  # blank backgrounds are all equal
        return np.where(grey[some, None] == grey[others], found, NEVER)


def _parts(table: pd.DataFrame, looks: Appearance) -> Iterator[Rows]:
    """Each animal's photos. Very many are cut into parts by the colours in which they differ most, to save memory."""
    for own in _animals(table):
        if len(own) > MAX_CLUSTERED:
            scenes = looks.scene[own].astype(np.float32)
            own = own[np.argsort(scenes @ np.linalg.eigh(np.cov(scenes.T, dtype=np.float32))[1][:, -1], kind="stable")]
        yield from (part for part in np.array_split(own, -(-len(own) // MAX_CLUSTERED)) if len(part) > 1)


def _colour_clusters(table: pd.DataFrame, colours: Colours, barred: Links) -> Rows:
    """Join groups of photos while their pairs look like one encounter on average, which one chance link cannot do."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.special import bdtrc

    first, pairs, alike = np.arange(len(table)), 0, 0
    for own in _parts(table, colours.looks):
        margins = np.where(barred(own, own), NEVER, colours.margins(own, own))[np.triu_indices(len(own), 1)]
        groups = fcluster(linkage(3 - margins, "average"), 3, "distance")
        first[own] = pd.Series(own).groupby(groups).transform("min")
        pairs, alike = pairs + int((margins > NEVER / 2).sum()), alike + int((margins > 0).sum())
    # In photos with no bursts, as many pairs look alike as do those of different animals.
    return first if alike and bdtrc(alike - 1, pairs, 1 - ALIKE) < LEVEL else np.arange(len(table))


def _frame_runs(table: pd.DataFrame, colours: Colours) -> Rows:
    """Join consecutive frame numbers whose colours are similar, if the numbers seem to be a camera's.

    Renamed files have numbers too. But then an animal's numbers have no gaps, or else neighbours look no more alike
    than its other photos.
    """
    from scipy.special import bdtrc

    names = table["path"].str.extract(r"(?P<series>.*?)(?P<number>\d{1,9})\)?\.\w+$").dropna()
    names = names.assign(identity=table["identity"], number=names["number"].astype(int)).sort_values(
        "number", kind="stable"
    )
    first, wins, trials = np.arange(len(table)), 0, 0
    for _, series in names.groupby(["identity", "series"]):
        own, runs = series.index.to_numpy(), (series["number"].diff() > MAX_FRAME_GAP).cumsum().to_numpy()
        for place in np.flatnonzero(np.diff(runs) == 0):
            photo, following = own[place], own[place + 1]
            distant = own[runs != runs[place]].take(place, mode="wrap") if runs[-1] else following
            near, far = colours.margins(np.array([photo]), np.array([following, distant]), consecutive=True)[0]
            wins, trials = wins + (near > far + ROUNDING), trials + (abs(near - far) > ROUNDING)
            first[following] = first[photo] if near > 0 else following
    return first if wins and bdtrc(wins - 1, trials, 0.5) < LEVEL else np.arange(len(table))


def _by_appearance(table: pd.DataFrame, looks: Appearance, barred: Links) -> tuple[Links, list[str]]:
    """The links for photos that have no date, and the kinds of evidence that were used."""
    by_hash, groups = _hash_links(table, looks.frame_hash), {}
    if looks.masked:
        colours = Colours.of(table, looks)
        groups = {"colours": _colour_clusters(table, colours, barred), "frame numbers": _frame_runs(table, colours)}

    def links(some: Rows, own: Rows) -> NDArray[np.bool_]:
        return np.any([by_hash(some, own), *(first[some, None] == first[own] for first in groups.values())], axis=0)

    return links, [way for way, first in groups.items() if way == "colours" or len(set(first)) < len(table)]


def infer_encounters(table: pd.DataFrame, times: Times, looks: Appearance, minutes: int) -> tuple[pd.DataFrame, str]:
    """The table with an encounter for each photo, and a note that says how they were found."""
    dated, by_time = np.array([time is not None for time in times]), _time_links(times, minutes)
    apart, undated, ways = _different_sites(table), int((~dated).sum()), ["their dates"] if dated.any() else []

    def barred(some: Rows, own: Rows) -> NDArray[np.bool_]:
        return apart(some, own) | (np.outer(dated[some], dated[own]) & ~by_time(some, own))

    alike, used = _by_appearance(table, looks, barred) if undated else (by_time, [])
    first = _first_linked(table, lambda some, own: (by_time(some, own) | alike(some, own)) & ~barred(some, own))
    *ways, last = [*ways, *used, "perceptual hashes"] if undated else ways
    source = f"{', '.join(ways)} and {last}" if ways else last
    later = " Once the photos have masks, their colours will be used too." if undated and not looks.masked else ""
    numbers = pd.factorize(first)[0] + 1
    if numbers.max() == len(table):
        return table, f"No two photos seem to be of one encounter, judging by {source}.{later}"
    note = f"Encounters are inferred from {source}: {count(len(table), 'photo')} fall into {numbers.max():,}.{later}"
    if undated:
        note += (
            f" That is a guess for the {count(undated, 'photo')} with no date. It often takes one long encounter for"
        )
        note += " several, which raises the mAP across encounters. Give a `date` or an `encounter` if you can."
    by_date = pd.Series(dated).groupby(numbers).transform("all")
    names = [f"{BY_DATE if sure else 'inferred-'}{number}" for number, sure in zip(numbers, by_date, strict=True)]
    return table.assign(encounter=names, encounter_source=INFERRED), note
