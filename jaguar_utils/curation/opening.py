"""`open_photos`: read a study's photos, and run each step of curation on them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaguar_utils.curation.appearance import describe_frames
from jaguar_utils.curation.duplicates import contradictions, mark_copies
from jaguar_utils.curation.encounters import check_dates, infer_encounters, unsettled
from jaguar_utils.curation.flanks import infer_sides
from jaguar_utils.curation.mask_check import check_masks
from jaguar_utils.curation.second_look import make_masks
from jaguar_utils.manifest.corrections import PhotoIndex
from jaguar_utils.manifest.dates import read_dates
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.photos.auto_masks import listed_detections
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.frame_stats import blank_backgrounds
from jaguar_utils.photos.inspection import InspectedPhoto, inspect_rows
from jaguar_utils.photos.locating import study_manifest, with_scored_split
from jaguar_utils.photos.validation import measurable_rows, too_few, without_faults
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.runtime.samples import evenly_spaced
from jaguar_utils.study.settings import Study

BANNER_SAMPLE = 40  # photos of the whole set, and of each site of a pair
NO_FINDINGS = {
    "side_flag": "",
    "copy_of": "",
    "mask_agreement": np.nan,
}  # the columns that curation fills in


def _collect(study: Study, manifest: Manifest, inspected: list[InspectedPhoto]) -> Photos:
    """The manifest's rows with their frames, before any curation."""
    table = manifest.table.assign(
        mask_source=[photo.mask_source for photo in inspected],
        flags=[photo.flags for photo in inspected],
        blank_background=blank_backgrounds([photo.stats.flat_colour for photo in inspected]),
        **NO_FINDINGS,
    )
    sources = tuple(photo.source for photo in inspected)
    issues = list(manifest.issues)
    if cropped := [row for row, source in zip(table["row"], sources, strict=True) if source.cropped]:
        issues.append(note("cropped_to_animal", cropped))
    if manifest.skipped:
        issues.append(note("photos_skipped", number=len(manifest.skipped)))
    return Photos(study, manifest, table, sources, tuple(issues))


def _curated(photos: Photos, table: pd.DataFrame, issues: list[Issue]) -> Photos:
    return replace(photos, table=table, issues=(*photos.issues, *issues))


def _with_masks_checked(photos: Photos) -> Photos:
    """The simulator's masks are exact."""
    if photos.study.simulation or not photos.study.check_masks:
        return photos
    return _curated(photos, *check_masks(photos.table, photos.sources, photos.study))


def read_photos(study: Study, manifest: Manifest, segment: bool = True) -> Photos:
    """Read and check the labelled photos, and infer missing labels. One error lists every fault.

    Without `segment`, no network runs: no mask is made, and no side is inferred.
    """
    names = dict(zip(manifest.table["row"], manifest.table["name"], strict=True))
    inspected, issues = inspect_rows(manifest, study)
    manifest = manifest.with_issues([*issues, *contradictions(manifest, inspected)])
    dates = None
    if study.infer_encounters and unsettled(manifest.table).any():
        sound = manifest.without_rows(manifest.faults)
        dates = read_dates(sound)
        manifest = manifest.with_issues([*dates.issues, *check_dates(sound, dates, study.encounter_minutes)])
    manifest = measurable_rows(manifest, inspected, study.skip_bad)

    usable = {row: inspected[row] for row in manifest.table["row"]}
    detections, issues = listed_detections(usable, study.detections)
    if segment:
        inspected |= make_masks(usable, detections, study)
        manifest = measurable_rows(manifest, inspected, study.skip_bad)
    undetected = {row: (names[row], photo.source) for row, photo in inspected.items() if photo.undetected}
    if undetected:
        issues.append(note("undetected", undetected, names=[names[row] for row in undetected]))

    kept = [inspected[row] for row in manifest.table["row"]]
    photos = replace(_collect(study, manifest, kept), undetected=tuple(undetected.values()))
    looks = describe_frames(kept, study.scheduler)
    photos = _curated(photos, photos.table, issues)
    if dates:
        photos = _curated(photos, *infer_encounters(photos.table, dates, looks, study.encounter_minutes))
    photos = _curated(photos, *mark_copies(photos.table, looks, manifest))
    all_sided = photos.table["side_source"].all()
    if not segment:
        return replace(photos, sides_pending=study.infer_sides and not all_sided)
    if study.infer_sides and not (study.simulation and all_sided):  # the simulator's sides need no check
        photos = _curated(photos, *infer_sides(photos.table, photos.sources, study))
    return _with_masks_checked(photos)


def _read_unmeasured(study: Study, parts: list[Manifest], segment: bool) -> Photos:
    """Read photos that give no mAP, so that an empty or full mask is only flagged, and is not a fault."""
    checked = []
    kept = []
    for part in parts:
        inspected, issues = inspect_rows(part, study)
        checked.append(without_faults(part.with_issues([*issues, *contradictions(part, inspected)]), study.skip_bad))
        kept += [inspected[row] for row in checked[-1].table["row"]]
    if segment:
        by_index = dict(enumerate(kept))  # two files can have the same rows
        kept = list(make_masks(by_index, listed_detections(by_index, study.detections)[0], study).values())
    table = pd.concat([part.table for part in checked], ignore_index=True)
    skipped = tuple(issue for part in checked for issue in part.skipped)
    return _collect(study, replace(checked[0], table=table, skipped=skipped), kept)


def read_unlabelled(study: Study, manifest: Manifest, segment: bool = True) -> Photos:
    """Read photos that have no identity, such as those of a submission."""
    return _read_unmeasured(study.replace(keep_undetected=True), [manifest], segment)


def open_pair(study: Study, first: str, second: str) -> Photos:
    """Read two photos by name, from any split. Only their own masks are made, so they get no second look."""
    manifest = study_manifest(study.replace(split=None, photos_per_animal=None, exclude=()))
    parts = [manifest] if manifest.kaggle else manifest.parts  # Kaggle's second file numbers its rows anew
    table = pd.concat([part.table for part in parts], ignore_index=True)
    table = table.iloc[[PhotoIndex(table).find_one(name) for name in (first, second)]].reset_index(drop=True)
    if table["row"].duplicated().any():
        raise UserError(f"{first!r} and {second!r} are the same photo. Name two different ones.")
    # A banner is found from many photos of one camera, so some others are decoded too.
    everyone = manifest.table
    groups = [everyone, *(everyone[everyone["site"] == site] for site in set(table["site"]))]
    others = pd.concat(evenly_spaced(group, BANNER_SAMPLE) for group in groups)
    inspected, issues = inspect_rows(replace(manifest, table=pd.concat([table, others]).drop_duplicates("row")), study)
    rows = table["row"].tolist()
    pair = replace(manifest, table=table, issues=tuple(issue for issue in issues if set(issue.rows) & set(rows)))
    pair.raise_faults()
    wanted = {row: inspected[row] for row in rows}
    masked = make_masks(wanted, listed_detections(wanted, study.detections)[0], study.replace(keep_undetected=True))
    return _collect(study, pair, [masked[row] for row in rows])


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
    study = with_scored_split(study)
    manifest = study_manifest(study)
    if not (labels_suffice and manifest.labels_only):
        return read_photos(study, manifest)
    manifest.with_issues(filter(None, [too_few(manifest.table["identity"])])).raise_faults()
    table = manifest.table.assign(mask_source="", flags="", blank_background=False, **NO_FINDINGS)
    return Photos(study, manifest, table, (), (note("labels_only"), *manifest.issues))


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
