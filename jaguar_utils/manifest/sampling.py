"""Choose a few photos of each animal, by their labels and a seed alone."""

import hashlib
from collections import Counter
from dataclasses import replace

import pandas as pd

from jaguar_utils.manifest.dates import read_dates
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.runtime.issues import note

SPREAD_OVER = ["encounter", "day", "site", "side"]  # most important first


def _days(manifest: Manifest) -> pd.Series:
    """The day of each photo that has no encounter, or "". Encounters are inferred only after the choice."""
    times = read_dates(manifest.take(manifest.table["encounter"] == "")).readings[0]
    return manifest.table["row"].map(lambda row: str(times.get(row) or "")[:10])


def _spread(photos: pd.DataFrame, most: int) -> list[int]:
    """The rows to keep of one animal's photos, which come in a random order.

    Each is the first of those from the encounter that has been used least, then from the day, and so on.
    """
    waiting = {row: list(labels.items()) for row, labels in photos[SPREAD_OVER].to_dict("index").items()}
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
    table = manifest.table.assign(day=_days(manifest))
    lots = table["name"].map(lambda name: hashlib.sha256(f"{seed} {name}".encode()).hexdigest())
    shuffled = table.loc[lots.sort_values(kind="stable").index]
    chosen = [row for _, photos in shuffled.groupby(["split", "identity"]) for row in _spread(photos, most)]
    if len(chosen) == len(table):
        return manifest
    spread = [column for column in SPREAD_OVER if table.groupby("identity")[column].nunique().max() > 1]
    issue = note("photos_chosen", most=most, spread=spread, used=len(chosen), total=len(table))
    available = table["identity"].value_counts().to_dict()
    return replace(manifest, photos_available=available).take(table.index.isin(chosen)).with_issues([issue])
