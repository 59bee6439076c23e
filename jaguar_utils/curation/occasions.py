"""Join the photos of different animals that were together. Encounters are often made for one animal at a time."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd

from jaguar_utils.curation.duplicates import FRAME_BITS
from jaguar_utils.manifest.dates import read_dates
from jaguar_utils.manifest.table import GIVEN, Manifest
from jaguar_utils.measure import groups
from jaguar_utils.measure.groups import Rows
from jaguar_utils.measure.hashes import close_pairs
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.runtime.parallel import in_parallel


def _places_and_times(manifest: Manifest) -> pd.DataFrame:
    """Each photo's `site`, its `time` and `day` or else NaT, and whether it is `timed` to better than a day."""
    times = list(read_dates(manifest).readings[0].values())
    table = manifest.table.assign(
        time=np.array(times, "datetime64[s]"), timed=[isinstance(at, datetime) for at in times]
    )
    return table.assign(day=table["time"].dt.floor("D"))


def _by_time(table: pd.DataFrame, minutes: int) -> Rows:
    """Photos from one site that are at most this far apart, or from one day if any of them has no time.

    Where the site is not known, only a time of day is evidence, and it does not overrule a given encounter.
    """
    unplaced = table["timed"] & (table["encounter_source"] != GIVEN)
    dated = table[table["time"].notna() & ((table["site"] != "") | unplaced)].sort_values(["site", "time"])
    by_site = dated.groupby("site")
    soon = by_site["time"].diff() <= pd.Timedelta(minutes=minutes)
    same_day = (by_site["day"].shift() == dated["day"]) & ~dated.groupby(["site", "day"])["timed"].transform("all")
    later = np.flatnonzero(soon | same_day)
    return groups.by_links(len(table), [(dated.index[later - 1], dated.index[later])])


def _by_frame(table: pd.DataFrame, photos: Photos) -> Rows:
    """Photos that are nearly the same frame, unless a date or a site tells them apart.

    If one animal has two given encounters among such photos, they show a fixed camera, and not an occasion.
    """

    def whole_hash(source: PhotoSource) -> tuple[bool, ...]:
        whole = replace(source, box=None) if source.boxed else source.uncropped or source
        return whole.stats(photos.study.dilation).hash

    sites = table["site"].to_numpy()
    times = table["time"].to_numpy()

    def unless_apart(first: Rows, second: Rows) -> tuple[Rows, Rows]:
        one_site = (sites[first] == sites[second]) | (sites[first] == "") | (sites[second] == "")
        apart = abs(times[first] - times[second]) > np.timedelta64(photos.study.encounter_minutes, "m")  # never for NaT
        together = one_site & ~apart
        return first[together], second[together]

    hashes = np.array(in_parallel(whole_hash, photos.sources, "Comparing frames"))
    alike = groups.by_links(len(table), (unless_apart(*pairs) for pairs in close_pairs(hashes, FRAME_BITS)))
    given = table["encounter"].where(table["encounter_source"] == GIVEN)
    fixed = (given.groupby([alike, table["identity"]]).transform("nunique") > 1).groupby(alike).transform("any")
    return np.where(fixed, table.index, alike)


def listed_occasions(manifest: Manifest, minutes: int) -> Rows:
    """Group the rows by their file, and by their site and time. No picture is decoded."""
    return groups.merged(groups.by_label(manifest.table["path"]), _by_time(_places_and_times(manifest), minutes))


def occasions(photos: Photos) -> Rows:
    """Group the photos that show one place at one time, whichever animals they are of."""
    table = _places_and_times(replace(photos.manifest, table=photos.table))
    return groups.merged(_by_time(table, photos.study.encounter_minutes), _by_frame(table, photos))
