"""Report every fault in a set of photos in one error, or skip the faulty photos if the study says so."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from jaguar_utils.imaging.masks import MIN_PIXELS
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.photos.inspection import NONE, SUPPLIED, Inspected
from jaguar_utils.runtime import store
from jaguar_utils.runtime.issues import Issue, fault, note

OR_SKIP = "To go on without those photos, add --skip-bad (in a study or in Python, `skip_bad`)."


def too_few(identities: pd.Series) -> Issue | None:
    """A fault if no photo of these could be retrieved."""
    if identities.nunique() < 2 or identities.is_unique:
        return fault("too_few_photos", number=len(identities), animals=identities.nunique())
    return None


def _unusable_masks(inspected: Inspected) -> Iterator[Issue]:
    """A fault for each mask that leaves too little animal or scene to measure."""
    for row, photo in inspected.items():
        source = photo.source
        if photo.mask_source == NONE or photo.undetected or min(photo.stats.animal, photo.stats.scene) >= MIN_PIXELS:
            continue
        in_a_cell = source.mask and source.mask.is_relative_to(store.root() / "shapes")
        yield fault(
            "unusable_mask",
            [row],
            photo=source.photo.name,
            mask=source.mask and ("" if in_a_cell else source.mask.name),
            segmenter="" if photo.mask_source in SUPPLIED else photo.mask_source,
            animal=photo.stats.animal,
            full=photo.stats.animal >= MIN_PIXELS,
            boxed=source.boxed,
        )


def without_faults(manifest: Manifest, skip_bad: bool) -> Manifest:
    """Raise the manifest's faults, or else move them to `skipped`. One that names no row cannot be skipped."""
    faults = manifest.faults
    if not all(issue.rows for issue in faults):
        manifest.raise_faults()
    if not skip_bad:
        manifest.raise_faults(OR_SKIP)
    skipped = {issue.rows[0]: issue for issue in manifest.skipped}
    for issue in faults:
        row, *others = issue.rows
        skipped[row] = note("skipped", [row], place=manifest.place(row), why=issue)
        for other in others:
            why = note("contradicts", place=manifest.place(row))
            skipped.setdefault(other, note("skipped", [other], place=manifest.place(other), why=why))
    notes = tuple(issue for issue in manifest.issues if issue.severity != "fault")
    return replace(manifest.without_rows(faults), issues=notes, skipped=tuple(skipped[row] for row in sorted(skipped)))


def measurable_rows(manifest: Manifest, inspected: Inspected, skip_bad: bool) -> Manifest:
    """As `without_faults`, and without the photos that show no animal. Those that are left must allow retrieval."""
    present = {row: inspected[row] for row in manifest.table["row"] if row in inspected}
    undetected = manifest.table["row"].isin([row for row, photo in present.items() if photo.undetected])
    names = manifest.table["name"][undetected].tolist()
    manifest = manifest.take(~undetected).with_issues(_unusable_masks(present))
    counted = manifest.without_rows(manifest.faults) if skip_bad else manifest
    # Rows that could not even be parsed are not in the table, and may make up the number.
    unparsed = counted.table.empty and manifest.faults and not skip_bad
    if (shortage := too_few(counted.table["identity"])) and not unparsed:
        skipping = skip_bad and bool(manifest.faults or manifest.skipped)
        manifest = manifest.with_issues([fault("too_few_left", shortage=shortage, skipping=skipping, undetected=names)])
    return without_faults(manifest, skip_bad)
