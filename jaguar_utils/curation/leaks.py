"""Find what joins photos across a split: an encounter, a file, or a near-duplicate."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.measure.hashes import close_pairs
from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime.errors import count, first_few

MAX_BITS = 32  # of the 256 in a frame's hash. Unrelated photos differ in about 128
Pairs = NDArray[np.intp]  # (n, 2), rows of the photos


def _near_duplicates(photos: Photos) -> Iterator[Pairs]:
    """Frames that are nearly the same. A fixed camera repeats its scene, so they must show one animal or be copies."""
    hashes = np.array([(source.uncropped or source).stats(photos.study.dilation).hash for source in photos.sources])
    for own in photos.table.groupby("identity").indices.values():
        yield from (own[np.column_stack(pair)] for pair in close_pairs(hashes[own], MAX_BITS))


def pairs_sharing(labels: pd.Series) -> Pairs:
    """Each photo with the first that has its label. A blank label joins nothing."""
    rows = pd.Series(np.arange(len(labels)))
    first = rows.groupby(labels.to_numpy()).transform("first")
    return np.column_stack([first, rows])[(labels.to_numpy() != "") & (first != rows)]


def duplicate_pairs(photos: Photos) -> Pairs:
    """Pairs of photos that are one file, copies, or nearly the same frame."""
    table, files = photos.table, pd.Series([source.photo_digest for source in photos.sources])
    originals = table["copy_of"].where(table["copy_of"] != "", table["name"])
    pairs = np.concatenate([pairs_sharing(files), pairs_sharing(originals), *_near_duplicates(photos)])
    return np.unique(pairs, axis=0)


def encounter_leaks(table: pd.DataFrame, parts: pd.Series) -> list[str]:
    """A sentence for each kind of encounter that is in more than one of the `parts`. A blank part is not used."""
    used = table.assign(part=parts.to_numpy()).query("part != '' and encounter != ''")
    shared = used[used.groupby("encounter")["part"].transform("nunique") > 1]
    same_animal = shared.groupby(["encounter", "identity"])["part"].nunique().groupby("encounter").max() > 1
    kinds = (
        ([*same_animal.index[same_animal]], "the same animal, which a model can then match by its background"),
        ([*same_animal.index[~same_animal]], "different animals in one scene, which training then has seen"),
    )
    return [
        f"The split is leaky: its parts share {count(len(names), 'encounter')} with {what} ({first_few(names, 3)})."
        for names, what in kinds
        if names
    ]


def split_leaks(photos: Photos, parts: pd.Series) -> list[str]:
    """The same, with duplicates."""
    pairs, names = duplicate_pairs(photos), photos.table["name"].to_numpy()
    first, second = parts.to_numpy()[pairs].T
    across = names[pairs[(first != second) & (first != "") & (second != "")]]
    leaks = encounter_leaks(photos.table, parts)
    if len(across):
        listed = first_few((f"{a} and {b}" for a, b in across), 3)
        leaks.append(f"The split is leaky: it divides {count(len(across), 'pair')} of near-duplicates ({listed}).")
    return leaks


def check_split(photos: Photos) -> tuple[list[str], bool]:
    """Notes on the split that the manifest gives, if it gives one, and whether it leaks."""
    table = photos.table
    if len(sizes := table["split"][table["split"] != ""].value_counts(sort=False)) < 2:
        return [], False
    notes = [f"Photos in each part of the split: {first_few(f'{size:,} in {part}' for part, size in sizes.items())}."]
    leaks = split_leaks(photos, table["split"])
    notes += leaks or ["No encounter and no near-duplicate photo is in two of its parts."]
    if unknown := int((table["encounter"] == "").sum()):
        notes.append(f"The encounter of {count(unknown, 'photo')} is not known, so a burst may be in two parts unseen.")
    return notes, bool(leaks)
