"""Find photos that are listed twice, even if one was saved again. A copy is a free match."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation.appearance import Appearance
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.measure.hashes import close_pairs
from jaguar_utils.runtime.errors import count, first_few

MAX_BITS = 16  # of the 512 in the frame's hash and the animal's. Saving as JPEG or resizing changes fewer
MIN_COLOUR = 0.6  # the likeness of the coats, and of the scenes


def _first_alike(table: pd.DataFrame, *keys: NDArray[np.generic]) -> NDArray[np.intp]:
    """For each photo, the first in the manifest that has the same keys."""
    return table["row"].groupby(list(keys)).transform("idxmin").to_numpy()


def _near_copies(table: pd.DataFrame, looks: Appearance) -> NDArray[np.intp]:
    """For each photo, an earlier one that is nearly the same and yet of another animal or encounter, or else itself."""
    hashes, found = np.hstack([looks.frame_hash, looks.animal_hash]), np.full(len(table), len(table))
    rows, visits = table["row"].to_numpy(), table.groupby(["identity", "encounter"]).ngroup().to_numpy()
    for pair in close_pairs(hashes, MAX_BITS):
        for copy, original in (pair, pair[::-1]):
            kept = (rows[original] < rows[copy]) & (visits[original] != visits[copy])
            np.minimum.at(found, copy[kept], original[kept])
    found = np.where(found < len(table), found, np.arange(len(table)))
    # A hash is blind to colour, and the same for all plain pictures.
    shared = [np.einsum("ij,ij->i", part, part[found], dtype=np.float32) for part in (looks.coat, looks.scene)]
    return np.where(np.min(shared, axis=0) > MIN_COLOUR, found, np.arange(len(table)))


def mark_copies(table: pd.DataFrame, looks: Appearance, manifest: Manifest) -> tuple[pd.DataFrame, list[str]]:
    """Add the column `copy_of`. An exact copy cannot be from another encounter or site, so it gets its original's."""
    animals, photos, notes = table["identity"].to_numpy(), np.arange(len(table)), []

    def listed(copies: NDArray[np.bool_], originals: NDArray[np.intp]) -> str:
        pairs = sorted(zip(table["row"][copies], table["row"].to_numpy()[originals[copies]], strict=True))
        return first_few(f"{manifest.place(copy)} (of {manifest.place(original)})" for copy, original in pairs)

    first = _first_alike(table, looks.pixels, animals)
    if (exact := first != photos).any():
        notes.append(f"Copies of an earlier photo, which always match it and raise every mAP: {listed(exact, first)}.")
        visit, order = table[["encounter", "encounter_source", "site"]], np.argsort(table["row"])
        theirs = visit.replace("", None).iloc[order].groupby(first[order]).transform("first").fillna("").sort_index()
        if moved := int((theirs != visit).any(axis=1).sum()):
            notes[-1] += f" For {count(moved, 'copy', 'copies')}, the original's encounter and site are used instead."
        table = table.assign(**theirs)
    # Two animals in one frame have the same pixels, but different masks.
    same = _first_alike(table, looks.pixels, looks.masks)
    alike = np.where(animals[same] != animals, same, _near_copies(table, looks))
    near = ~exact & (alike != photos) & ((looks.pixels[alike] != looks.pixels) | (looks.masks[alike] == looks.masks))
    for differs, what in ((animals[alike] != animals, "identity"), (animals[alike] == animals, "encounter")):
        if (near & differs).any():
            found = listed(near & differs, alike)
            notes.append(f"Probably copies of a photo that has another {what}, so a label or date is wrong: {found}.")
    originals = table["name"].to_numpy()[np.where(exact, first, alike)]
    return table.assign(copy_of=np.where(exact | near, originals, "")), notes
