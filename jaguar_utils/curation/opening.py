"""`open_photos`: read a study's photos, and run each step of curation on them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaguar_utils.curation.appearance import describe_frames
from jaguar_utils.curation.copies import mark_copies
from jaguar_utils.curation.encounters import infer_encounters, read_times
from jaguar_utils.curation.flanks import infer_sides
from jaguar_utils.curation.mask_check import check_masks
from jaguar_utils.datasets.locating import study_manifest
from jaguar_utils.manifest.dates import Timestamp, date_faults, fill_dates
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.photos.auto_masks import listed_detections, segment_missing
from jaguar_utils.photos.banners import banner_notes, banners_by_camera
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.frame_stats import blank_backgrounds
from jaguar_utils.photos.source import InspectedPhoto
from jaguar_utils.photos.validation import Validation, undetected_notes, why_too_few
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.study.settings import Study


def _build(study: Study, manifest: Manifest, table: pd.DataFrame, found: list[InspectedPhoto], *notes: str) -> Photos:
    table = table.assign(
        **{name: "" for name in ("side_flag", "copy_of") if name not in table},
        mask_source=[photo.mask_source for photo in found],
        flags=[photo.flags for photo in found],
        mask_agreement=np.nan,
        blank_background=blank_backgrounds([photo.flat_colour for photo in found]),
    )
    whole = [photo.source.uncropped or photo.source for photo in found]
    seen = [photo.whole.banners for photo in found]
    left = banners_by_camera([one.photo for one in whole], seen, lambda index: whole[index].frame().rgb)
    banners, on_banners = banner_notes(left, [one.banner for one in whole], study.auto_banners)
    notes = (*manifest.notes, *notes)
    if cropped := sum(photo.source.cropped for photo in found):
        notes += (f"Cropped to a small mask and the scene near it: {count(cropped, 'photo')}.",)
    notes += tuple(on_banners)
    if manifest.skipped:
        notes += (f"Skipped as faulty, as was asked: {count(len(manifest.skipped), 'photo')}.",)
    return Photos(
        study, manifest, table, tuple(photo.source for photo in found), notes, bool(banners), banners=(*banners,)
    )


def _with_masks_checked(photos: Photos) -> Photos:
    """The simulator's masks are exact."""
    if photos.study.simulation or not photos.study.check_masks:
        return photos
    table, notes = check_masks(photos.table, photos.sources, photos.study)
    return replace(photos, table=table, notes=(*photos.notes, *notes))


def read_photos(study: Study, manifest: Manifest, segment: bool = True) -> Photos:
    """Read and check the labelled photos, and infer missing labels. One error lists every fault.

    Without `segment`, no network runs: no mask is made, and no side is inferred.
    """
    inferring = study.infer_encounters and (manifest.table["encounter"] == "").all()
    checked = Validation.of(manifest, study).without(date_faults(manifest.table) if inferring else []).usable()
    problems, table, notes = [], checked.manifest.table, list[str]()
    times: dict[int, Timestamp | None] = {}
    if inferring:
        table, notes = fill_dates(table, [photo.source.photo for photo in checked.found])
        try:
            times, remarks = read_times(checked.manifest, table, study.encounter_minutes)
            notes += remarks
        except UserError as error:
            problems.append(str(error))
    checked.raise_faults(study.skip_bad, problems, measured=True)
    notes += listed_detections(checked.found, study)[1]
    if segment:
        checked = replace(checked, found=segment_missing(checked.found, study)).usable()
        checked.raise_faults(study.skip_bad, measured=True)
        table = table[table["row"].isin(checked.manifest.table["row"])].reset_index(drop=True)

    looks = describe_frames(checked.found, study.scheduler)
    if inferring:
        table, note = infer_encounters(table, [times[row] for row in table["row"]], looks, study.encounter_minutes)
        notes.append(note)
    table, on_copies = mark_copies(table, looks, checked.manifest)
    # The simulator's sides need no check.
    if segment and study.infer_sides and not (study.simulation and table["side_source"].all()):
        table, on_sides = infer_sides(table, [photo.source for photo in checked.found], study)
        notes += on_sides
    notes = [*undetected_notes(checked.undetected), *on_copies, *notes]
    photos = replace(_build(study, checked.remaining, table, checked.found, *notes), undetected=checked.undetected)
    photos = _with_masks_checked(photos) if segment else photos
    return replace(photos, sides_pending=study.infer_sides and not segment and not table["side_source"].all())


def _read_unmeasured(study: Study, parts: list[Manifest], segment: bool) -> Photos:
    """Read photos that give no mAP, so that an empty or full mask is only flagged, and is not a fault."""
    checked = [Validation.of(part, study) for part in parts]
    for part in checked:
        part.raise_faults(study.skip_bad)
    found = [photo for part in checked for photo in part.found]
    table = pd.concat([part.manifest.table for part in checked], ignore_index=True)
    manifest = replace(checked[0].remaining, skipped=tuple(why for part in checked for why in part.remaining.skipped))
    return _build(study, manifest, table, segment_missing(found, study) if segment else found)


def read_unlabelled(study: Study, manifest: Manifest, segment: bool = True) -> Photos:
    """Read photos that have no identity, such as those of a submission."""
    return _read_unmeasured(study.replace(keep_undetected=True), [manifest], segment)


def open_photos(study: Study, *, labels_suffice: bool = False) -> Photos:
    """Read and check a study's labelled photos, making missing masks and inferring missing sides and encounters.

    Parameters:
        study: From `load_study`.
        labels_suffice: Whether Kaggle's list of labels may be opened without its photos, only to count them.
    Returns:
        `Photos`, with `identities`, `frame(i)` and `notes`. Their `table` has the manifest's columns, and `name`,
        `mask_source`, `flags`, `mask_agreement`, `blank_background`, `side_source`, `encounter_source`, `side_flag`
        and `copy_of`.
    Example:
        >>> open_photos(study).table["identity"].value_counts().to_dict()
        {'cat0': 8, 'cat1': 8, 'cat2': 8, 'cat3': 8}
    """
    manifest = study_manifest(study)
    if not (labels_suffice and manifest.labels_only):
        return read_photos(study, manifest)
    if manifest.faults:
        raise UserError(manifest.describe(list(manifest.faults)))
    if why := why_too_few(manifest):
        raise UserError(f"{manifest.file}: {why}")
    table = manifest.table.assign(mask_source="", flags="", blank_background=False, side_flag="", copy_of="")
    note = "The folder holds the labels and none of their photos, so the photos can only be counted."
    return Photos(study, manifest, table, (), (note, *manifest.notes))


def open_masks(study: Study) -> Photos:
    """Read every photo whose mask may need correcting, even if it has no identity or its mask is empty or full.

    Parameters:
        study: From `load_study`. If it scores only the split `test`, any photos that it trains on are read too.
    Returns:
        `Photos`, as from `open_photos`. The table's `flags` says what looks wrong in each mask.
    Example:
        >>> open_masks(study).table["mask_source"].value_counts().to_dict()
        {'file': 32}
    """
    manifest = study_manifest(study, with_training_side=bool(study.methods))
    photos = _read_unmeasured(study, manifest.parts, segment=True)
    if not len(photos):
        raise UserError(f"{manifest.file}: has no photo with an identity or a split. Fill in one of the two.")
    return _with_masks_checked(photos)
