"""Group photos into encounters where a manifest names none: by time, or else by perceptual hash.

No model under test has a say, since it would then choose its own exam.
"""

from typing import Any

import imagehash
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from jaguar_utils.data import dates
from jaguar_utils.data.dates import Moment
from jaguar_utils.data.frames import Picture
from jaguar_utils.data.manifest import Fault, Manifest
from jaguar_utils.errors import UserError
from jaguar_utils.text import count

HASH_SIDE = 16
FALSE_LINKS = 0.05  # the links that a photo may be expected to make by luck
MOST_STRANGERS = 2000


def perceptual_hash(picture: Picture) -> NDArray[np.bool_]:
    """256 bits that describe a picture's coarse layout. Near-duplicates differ in few, and strangers in about half."""
    return imagehash.phash(Image.fromarray(picture), HASH_SIDE).hash.ravel()


def _stranger_distances(hashes: NDArray[np.bool_], codes: NDArray[np.intp]) -> NDArray[np.float64]:
    """How far apart the hashes of different animals lie, ascending."""
    from scipy.spatial.distance import pdist

    some = slice(None, None, -(-len(codes) // MOST_STRANGERS))
    return np.sort(pdist(hashes[some], "hamming")[pdist(codes[some, None], "hamming") > 0])


def _look_alike(hashes: NDArray[np.bool_], strangers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of one animal's photos are closer than strangers get by luck.

    The more photos it has, the stricter the limit. Otherwise stray links would chain all of them into one encounter.
    """
    from scipy.spatial.distance import pdist, squareform

    distances = squareform(pdist(hashes, "hamming"))
    place = int(FALSE_LINKS / max(1, len(hashes) - 1) * (len(strangers) + 1))
    return (distances == 0) | (distances < (strangers[place - 1] if place else 0))


def _links(moments: list[Moment | None], alike: NDArray[np.bool_], sites: NDArray[Any], minutes: int) -> NDArray[Any]:
    when = np.array([moment and moment.when for moment in moments], dtype="datetime64[s]")
    dated, timed = ~np.isnat(when), np.array([bool(moment and moment.timed) for moment in moments])
    days = when.astype("datetime64[D]")
    soon = np.abs(when[:, None] - when) <= np.timedelta64(minutes, "m")
    by_time = np.where(np.outer(timed, timed), soon, days[:, None] == days)
    apart = (sites[:, None] != sites) & np.outer(sites != "", sites != "")
    return np.where(np.outer(dated, dated), by_time, alike) & ~apart


def infer(manifest: Manifest, table: pd.DataFrame, hashes: NDArray[np.bool_], minutes: int) -> tuple[list[str], str]:
    """An encounter for each row, and a note that says how they were found. Only photos of one animal are linked."""
    from scipy.sparse.csgraph import connected_components

    codes, sites = pd.factorize(table["identity"])[0], table["site"].to_numpy(dtype=object)
    strangers, readings = _stranger_distances(hashes, codes), dates.readings(manifest, table)
    first = np.zeros((len(readings), len(table)), np.intp)  # the first photo of each photo's encounter
    for own in pd.Series(codes).groupby(codes).indices.values():
        alike = _look_alike(hashes[own], strangers)
        for found, moments in zip(first, readings, strict=True):
            groups = connected_components(_links([moments[i] for i in own], alike, sites[own], minutes))[1]
            found[own] = own[np.unique(groups, return_index=True)[1]][groups]
    if len(differ := np.flatnonzero(first[0] != first[-1])):
        row, text = table[["row", "date"]].iloc[differ[0]]
        why = "may have the day or the month first, and the two give different encounters"
        raise UserError(manifest.line(Fault(row, f"date is {text!r}, which {why}. Write it as YYYY-MM-DD.")))

    numbers, dated = pd.factorize(first[0])[0] + 1, sum(moment is not None for moment in readings[0])
    ways = {"their dates": dated, "perceptual hashes": len(table) - dated}
    source = " and ".join(way for way, photos in ways.items() if photos)
    vague = int((table["date"] != "").sum()) - dated
    unused = f" Not used, for naming no day: {count(vague, 'date')}." * bool(vague)
    if two_ways := [text for text, *both in zip(table["date"], *readings, strict=True) if both[0] != both[-1]]:
        unused += f" Dates such as {two_ways[0]!r} may have the day or the month first. Both give the same encounters."
    if numbers.max() == len(table):
        return [""] * len(table), f"No two photos seem to be of one encounter, going by {source}.{unused}"
    note = f"Encounters are inferred from {source}: {count(len(table), 'photo')} fall into {numbers.max():,}.{unused}"
    missed = " A hash finds near-duplicates and misses the rest of an encounter, so cross_encounter may still flatter."
    return [f"inferred-{number}" for number in numbers], note + missed * (dated < len(table))
