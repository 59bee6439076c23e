"""Choose a few photos of each animal, by their labels and a seed alone."""

import hashlib
from collections import Counter
from dataclasses import replace

import pandas as pd

from jaguar_utils.data.manifest import Manifest
from jaguar_utils.runtime.errors import count

SPREAD_OVER = ("encounter", "site", "side")  # the most important first


def _spread(photos: pd.DataFrame, most: int) -> list[int]:
    """The rows to keep of one animal's photos, which come in a random order.

    Each is the first of those from the encounter that has been used least, then from the site, then of the flank.
    """
    waiting = {row: [(name, photos.at[row, name]) for name in SPREAD_OVER] for row in photos.index}
    used = Counter[tuple[str, str]]()
    chosen: list[int] = []
    while waiting and len(chosen) < most:
        row = min(waiting, key=lambda row: [used[label] for label in waiting[row]])
        used.update(waiting.pop(row))
        chosen.append(row)
    return chosen


def choose_photos(manifest: Manifest, most: int, seed: int) -> Manifest:
    """Keep at most `most` photos of each animal in each split, spread over its encounters, sites and flanks.

    The random order comes from a hash of each photo's name, so it is the same on any machine and with any version of
    NumPy. A larger `most` only adds photos.
    """
    table = manifest.table
    lots = table["name"].map(lambda name: hashlib.sha256(f"{seed} {name}".encode()).hexdigest())
    shuffled = table.loc[lots.sort_values(kind="stable").index]
    chosen = [row for _, photos in shuffled.groupby(["split", "identity"]) for row in _spread(photos, most)]
    if len(chosen) == len(table):
        return manifest
    note = (
        f"At most {most:,} photos of each animal are used, spread over its encounters, sites and flanks: "
        f"{len(chosen):,} of {count(len(table), 'photo')}."
    )
    available = table["identity"].value_counts().to_dict()
    return replace(manifest.take(table.index.isin(chosen)), notes=(*manifest.notes, note), photos_available=available)
