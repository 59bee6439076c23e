"""Decode and check the photo and the mask of each row of a manifest."""

from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from jaguar_utils.imaging.banners import without_banner
from jaguar_utils.imaging.masks import UNDETECTED, UNLIKE
from jaguar_utils.imaging.segment import SEGMENTERS
from jaguar_utils.manifest.cells import parse_box
from jaguar_utils.manifest.corrections import listed_masks
from jaguar_utils.manifest.inline_masks import inline_mask_file, is_inline_mask
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.photos.banners import banner_issues, banners_by_camera
from jaguar_utils.photos.frame_stats import FrameStats
from jaguar_utils.photos.source import PhotoSource, Shares, checked_digest
from jaguar_utils.runtime import cluster
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.issues import Issue, fault
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.study.settings import AUTO, FrameSettings, Study

# Where a mask came from. For one that a segmenter made, it is the segmenter's name.
FILE, ALPHA, REPLACED, NONE = "file", "alpha", "replaced", "none"
SUPPLIED = (FILE, ALPHA, REPLACED)


@dataclass(frozen=True)
class InspectedPhoto:
    """A source, and the `stats` of its frame.

    `whole` describes the frame before any crop to the animal, so that bursts do not depend on the masks.
    A photo is `undetected` if it came with no mask, and the one that it now has is empty.
    """

    source: PhotoSource
    mask_source: str
    whole: FrameStats
    stats: FrameStats
    flags: str = ""
    undetected: bool = False


Inspected = dict[int, InspectedPhoto]  # by the manifest's `row`


def _source_of(manifest: Manifest, photo: Any, mask: str, size: int) -> PhotoSource:
    """The source of one row of the manifest, with this cell as its mask."""

    def located(column: str, path: str) -> tuple[Path, str]:
        if (photo.row, column) in manifest.unclear and path != photo.replacement:
            raise UserError(manifest.unclear[photo.row, column])
        return manifest.locate(path), checked_digest(manifest.locate(path), f"{column} {path!r}")

    box = parse_box(photo.bbox) if photo.bbox else None
    source = PhotoSource(*located("path", photo.path), box, size, boxed=bool(box))
    stated = manifest.sizes.get(photo.row)
    if stated and (box or mask or photo.keypoints) and stated != source.size_of_photo():
        sizes = "was annotated at {} x {}, but is {} x {} when upright".format(*stated, *source.size_of_photo())
        raise UserError(f"{source.photo.name} {sizes}, so its box and mask do not fit. Use the annotated photo.")
    if is_inline_mask(mask):
        source = source.with_mask(inline_mask_file(mask, *source.size_of_photo()))
    elif mask:
        file, digest = located("mask", mask)
        source = replace(source, mask=file, mask_digest=digest)
    if any(photo.banner):
        uncut, rest = (without_banner(box, source.size_of_photo(), *cut) for cut in ((0, 0), photo.banner))
        if min(rest[2:]) < 2:
            raise UserError("bbox is entirely in the banner. Correct it, or reduce `banner_top` or `banner_bottom`.")
        if rest != uncut:
            source = replace(source, box=rest, banner=photo.banner)
    if not photo.plate:
        return source
    if not mask:
        raise UserError("a photo with a clean plate needs its mask as a file. Name one in the `mask` column.")
    file, digest = located("plate", photo.plate)
    return replace(source, plate=replace(source, photo=file, photo_digest=digest))


def _inspect_row(manifest: Manifest, photo: Any, settings: FrameSettings) -> InspectedPhoto:
    """The study's own mask counts as a replacement only if it differs, since a folder may hold every photo's."""
    mask_source = FILE if photo.mask else ALPHA
    source = _source_of(manifest, photo, photo.replacement or photo.mask, settings.frame_size)
    if not photo.replacement:
        return inspect(source, mask_source, settings, had_no_mask=False)
    try:
        given = _source_of(manifest, photo, photo.mask, settings.frame_size).frame()
    except UserError:  # a mask that cannot be read is a good one to replace
        return inspect(source, REPLACED, settings, had_no_mask=False)
    unchanged = given.masked and np.array_equal(given.mask, source.frame().mask)
    return inspect(source, mask_source if unchanged else REPLACED, settings, had_no_mask=not given.masked)


def inspect(source: PhotoSource, mask_source: str, settings: FrameSettings, had_no_mask: bool) -> InspectedPhoto:
    """Unless the study says otherwise, only a photo that came without a mask or a box is cropped to its animal."""
    whole = source.stats(settings.dilation)
    if not whole.masked:
        if settings.segmenter == "none":
            fix = "Name a second file under `mask`, use the PNG's alpha, or choose a segmenter."
            raise UserError(f"{source.photo.name} has no mask. {fix}")
        return InspectedPhoto(source, NONE, whole, whole)
    if had_no_mask and not whole.animal:
        return InspectedPhoto(source, mask_source, whole, whole, UNDETECTED, undetected=True)
    crop = had_no_mask if settings.crop_to_animal is None else settings.crop_to_animal
    if crop and not source.boxed:
        source = source.cropped_to_animal(whole)
    if source.plate:
        source.plate.stats(settings.dilation)  # so that one which cannot be read is a fault now
    stats = source.stats(settings.dilation) if source.cropped else whole
    return InspectedPhoto(source, mask_source, whole, stats, stats.flags)


def _as_written(photo: InspectedPhoto, listed: dict[str, str]) -> InspectedPhoto:
    """A segmenter's mask that is as `jaguar masks` wrote it is still the segmenter's, with the detector's flags.

    In a list with no digests, the six digits of the solidity show whether it was painted.
    """
    if "digest" in listed:
        untouched = listed["digest"] == photo.source.drawing()
    else:
        untouched = (listed["solidity"] or "nan") == f"{photo.stats.solidity:.6g}"
    if not (untouched and listed["mask_source"] in SEGMENTERS):
        return photo
    flags = listed["flags"].removeprefix(UNLIKE).removeprefix(", ")  # that one is judged again
    return replace(photo, mask_source=listed["mask_source"], flags=flags)


def _inspect_each(manifest: Manifest, banners: dict[int, Shares], settings: Study) -> tuple[Inspected, list[Issue]]:
    """Inspect the rows in `banners`, without those shares of their photos."""
    records = manifest.table[manifest.table["row"].isin(banners)].to_dict("records")
    photos = [SimpleNamespace(**record, banner=banners[record["row"]]) for record in records]
    listed = listed_masks(settings.masks)

    def try_row(photo: Any) -> InspectedPhoto | Issue:
        try:
            result = _inspect_row(manifest, photo, settings)
            entry = photo.replacement and listed.get(Path(photo.replacement).with_suffix(""))
            return _as_written(result, entry) if entry else result
        except UserError as error:
            return fault("bad_file", [photo.row], why=str(error))

    inspected = {}
    faults = []
    recovered = 0
    for photo, result in zip(
        photos, cluster.map_items(try_row, photos, "Reading photos", settings.scheduler), strict=True
    ):
        # A file that only the workers cannot read is not a faulty photo, and must not be skipped as one.
        if settings.scheduler and isinstance(result, Issue):
            result = try_row(photo)
            recovered += isinstance(result, InspectedPhoto)
        if isinstance(result, Issue):
            faults.append(result)
        else:
            inspected[photo.row] = result
    if recovered:
        announce(f"The workers could not read {count(recovered, 'photo')}, so this machine did. Share their disk too.")
    return inspected, faults


def inspect_rows(manifest: Manifest, study: Study) -> tuple[Inspected, list[Issue]]:
    """Decode the photos that are not in the store. None is segmented, so faults come before that long step.

    That also shows their banners, so only a photo that is to lose one is decoded again.
    """
    if manifest.labels_only:
        fix = "They belong in train/train, in train, or beside it."
        raise UserError(f"{manifest.file}: none of the photos that it names is there. {fix}")
    asked = study.banner_top, study.banner_bottom

    def crop(found: Shares) -> Any:
        return tuple(seen if share == AUTO else share for share, seen in zip(asked, found, strict=True))

    inspected, faults = _inspect_each(manifest, dict.fromkeys(manifest.table["row"], crop((0, 0))), study)
    found = banners_by_camera({row: photo.source for row, photo in inspected.items()})
    # A photo stays as it is if the crop would take its whole box, which is a fault here, or its whole mask.
    cropped, _ = _inspect_each(manifest, {row: crop(shares) for row, shares in found.items()}, study)
    for row, photo in cropped.items():
        before = inspected[row]
        if photo.whole.animal or not before.whole.animal:
            inspected[row] = photo
            if photo.mask_source == REPLACED != before.mask_source:  # its solidity was listed with the banner in
                inspected[row] = replace(photo, mask_source=before.mask_source, flags=before.flags)
    sources = {row: photo.source for row, photo in inspected.items()}
    return inspected, [*faults, *banner_issues(sources, found, asked)]
