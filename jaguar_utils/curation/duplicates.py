"""Find photos that are there twice: as one file, as a copy, or as nearly the same frame."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation.appearance import Appearance
from jaguar_utils.manifest.table import GUESSES, Manifest
from jaguar_utils.measure import groups
from jaguar_utils.measure.groups import Rows
from jaguar_utils.measure.hashes import close_pairs
from jaguar_utils.measure.protocols import copy_labels
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.inspection import Inspected
from jaguar_utils.runtime.issues import Issue, fault, note

COPY_BITS = 16  # of the 512 in the frame's hash and the animal's. Saving as JPEG or resizing changes fewer
FRAME_BITS = 32  # of the 256 in a frame's hash. Unrelated photos differ in about 128
MIN_COLOUR = 0.6  # the likeness of two copies' coats, and of their scenes
SAME_VIEW = 0.997  # the correlation of two copies' thumbnails
VISIT = ["encounter", "encounter_source", "site", *GUESSES]


def contradictions(manifest: Manifest, inspected: Inspected) -> Iterator[Issue]:
    """A fault for each row that has the photo and the mask of another animal's row."""
    animals = dict(zip(manifest.table["row"], manifest.table["identity"], strict=True))
    by_frame = defaultdict(list)
    for row in sorted(inspected):
        by_frame[inspected[row].source.key].append(row)
    for rows in by_frame.values():
        for row in rows[1:]:
            other = next((other for other in rows if animals[other] != animals[row]), None)
            if other is not None:
                yield fault(
                    "one_photo_two_animals",
                    [row, other],
                    place=manifest.place(other),
                    here=animals[row],
                    there=animals[other],
                    has_boxes=not manifest.file.is_dir(),
                )


def _first_listed(table: pd.DataFrame, *keys: NDArray[np.generic]) -> Rows:
    """For each photo, the first in the manifest that has the same keys."""
    return table["row"].groupby(list(keys)).transform("idxmin").to_numpy()


def _near_copies(table: pd.DataFrame, looks: Appearance) -> Rows:
    """For each photo, an earlier one that is nearly the same, or else itself.

    Within one encounter, only a mirror image counts, since the frames of a burst can be as alike as copies.
    """
    rows = table["row"].to_numpy()
    visits = table.groupby(["identity", "encounter"]).ngroup().to_numpy()
    originals = np.full(len(table), len(table))
    # A hash does not see the small changes between two visits to a fixed camera, and these thumbnails do.
    views = np.vstack([looks.view, looks.view[:, :, ::-1]]).mean(axis=3, dtype=np.float32).reshape(2 * len(table), -1)
    views -= views.mean(axis=1, keepdims=True)
    views /= np.linalg.norm(views, axis=1, keepdims=True).clip(min=1)
    hashes = np.vstack([np.hstack([looks.frame_hash, looks.animal_hash]), looks.mirror_hashes])
    for pair in close_pairs(hashes, COPY_BITS):
        flipped, photos = np.divmod(pair, len(table))
        for copy, original in (photos, photos[::-1]):
            apart = (visits[original] != visits[copy]) | (flipped[0] != flipped[1])
            kept = (rows[original] < rows[copy]) & apart
            kept[kept] = np.vecdot(views[pair[0][kept]], views[pair[1][kept]]) > SAME_VIEW
            np.minimum.at(originals, copy[kept], original[kept])
    originals = np.where(originals < len(table), originals, table.index)
    # A hash is blind to colour, and the same for all plain pictures.
    likeness = [np.einsum("ij,ij->i", part, part[originals], dtype=np.float32) for part in (looks.coat, looks.scene)]
    return np.where(np.min(likeness, axis=0) > MIN_COLOUR, originals, table.index)


def mark_copies(table: pd.DataFrame, looks: Appearance, manifest: Manifest) -> tuple[pd.DataFrame, list[Issue]]:
    """Add the column `copy_of`, which keeps a copy from matching its original under any protocol.

    A copy cannot be from another encounter or site, so those that it links become one.
    """
    animals = table["identity"].to_numpy()
    rows = table["row"].to_numpy()
    # Two animals in one frame have the same pixels, but different masks.
    same_frame = _first_listed(table, looks.pixels, looks.masks)
    alike = np.where(animals[same_frame] != animals, same_frame, _near_copies(table, looks))
    two_animals = (looks.pixels[alike] == looks.pixels) & (looks.masks[alike] != looks.masks)
    alike = np.where(two_animals, table.index, alike)
    renamed = animals[alike] != animals
    copies = groups.merged(_first_listed(table, looks.pixels, animals), np.where(renamed, table.index, alike))
    originals = np.where(renamed, alike, _first_listed(table, copies))

    copied = originals != table.index
    encounters = (table["identity"] + "\n" + table["encounter"]).where(table["encounter"] != "", "")
    visits = groups.merged(copies, groups.by_label(encounters))
    joined = table[VISIT][np.isin(visits, visits[copied & ~renamed])].replace("", None)
    shared = table[VISIT].copy()
    shared.update(joined.groupby(visits[joined.index]).transform("first"))
    issues = []
    for found in (copied & ~renamed, renamed):
        if pairs := sorted(zip(rows[found], rows[originals[found]], strict=True)):
            places = [f"{manifest.place(copy)} (of {manifest.place(original)})" for copy, original in pairs]
            issues.append(note("copies", rows[found].tolist(), places=places, renamed=found is renamed))
    return table.assign(**shared, copy_of=np.where(copied, table["name"].to_numpy()[originals], "")), issues


def duplicate_groups(photos: Photos) -> Rows:
    """Group the photos that are one file, copies, or nearly the same frame.

    A fixed camera repeats its scene, so frames that are only nearly the same must show one animal.
    """
    table = photos.table
    hashes = np.array([(source.uncropped or source).stats(photos.study.dilation).hash for source in photos.sources])
    return groups.merged(
        groups.by_label([source.photo_digest for source in photos.sources]),
        groups.by_label(copy_labels(table)),
        groups.within_animals(table["identity"], lambda rows: close_pairs(hashes[rows], FRAME_BITS)),
    )
