"""A study's photos: their labels, and their frames, each decoded once and then kept in the store."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.data.auto_masks import listed_detections, segment_missing, segment_photo
from jaguar_utils.data.corrections import PhotoIndex, apply_corrections
from jaguar_utils.data.encounters import date_faults, exif_date, infer_encounters
from jaguar_utils.data.frame_stats import banner_notes, blank_backgrounds
from jaguar_utils.data.manifest import Manifest
from jaguar_utils.data.photo_source import InspectedPhoto, PhotoSource
from jaguar_utils.data.readers import read_data
from jaguar_utils.data.readers.kaggle import fetch_competition
from jaguar_utils.data.simulator import simulate
from jaguar_utils.data.validation import Validation, why_too_few
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.segment import Segmenter
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.parallel import in_sequence
from jaguar_utils.study import Study

# Above this share of blank backgrounds, a background mAP would describe the blanking and not the scenery.
MAX_BLANK = 0.1


@dataclass(frozen=True)
class Photos:
    """A study's photos. `table` has one row for each, and `frame(i)` is the picture and mask of row i.

    The table's columns are the manifest's, and `name`, `mask_source`, `flags` and `blank_background`.
    """

    study: Study
    manifest: Manifest
    table: pd.DataFrame
    sources: tuple[PhotoSource, ...]
    notes: tuple[str, ...]
    inferred_encounters: bool = False
    has_banner: bool = False

    def __len__(self) -> int:
        return len(self.table)

    @property
    def identities(self) -> NDArray[np.object_]:
        return self.table["identity"].to_numpy(dtype=object)

    @property
    def simulated(self) -> bool:
        return bool((self.table["origin"].str.casefold() == "simulated").any())

    @property
    def label(self) -> str:
        """How pages and figures name the study."""
        caveats = {
            "simulated photos": self.simulated,
            "labels only": not self.has_pixels,
            "inferred encounters": self.inferred_encounters,
            f"{count(len(self.manifest.skipped), 'faulty photo')} skipped": bool(self.manifest.skipped),
            "equalised": self.study.equalise,
            "local checkpoints": bool(self.study.checkpoints),
        }
        listed = ", ".join(caveat for caveat, holds in caveats.items() if holds)
        return f"Study: {self.study.name} ({listed})" if listed else f"Study: {self.study.name}"

    @property
    def has_pixels(self) -> bool:
        return not self.manifest.labels_only

    @property
    def has_backgrounds(self) -> bool:
        return bool(self.table["blank_background"].mean() <= MAX_BLANK)

    @property
    def has_plates(self) -> bool:
        return bool((self.table["plate"] != "").all())

    @property
    def key(self) -> str:
        """Changes when any photo, mask, plate or label does."""
        keys = [(source.key, source.plate and source.plate.key) for source in self.sources]
        return store.digest(self.table.to_csv(), keys, self.notes)

    @property
    def plates(self) -> "Photos":
        """The same rows and masks, showing the clean plates: each scene without its animal."""
        if not self.has_plates:
            raise UserError(f"{self.manifest.file}: not every row names a clean plate in the `plate` column.")
        return replace(self, sources=tuple(source.plate for source in self.sources if source.plate))

    def frame(self, index: int) -> Frame:
        """The photo in this row, with its mask."""
        return self.sources[index].frame()

    def find(self, name: str) -> int:
        """The row of the photo whose path is `name`, or ends with it."""
        return PhotoIndex(self.table).find(name, repr(name), f"Give a name such as {self.table['name'][0]}.")[0]

    def take(self, rows: ArrayLike) -> "Photos":
        """Some of these photos, by their rows or by a boolean for each."""
        chosen = np.arange(len(self))[np.asarray(rows)]
        sources = tuple(self.sources[row] for row in chosen)
        return replace(self, table=self.table.iloc[chosen].reset_index(drop=True), sources=sources)

    def segmented(self, segmenter: Segmenter, rows: list[int]) -> dict[int, Frame]:
        """These rows' frames, with the segmenter's masks in place of their own."""

        def frame(source: PhotoSource) -> Frame:
            return segment_photo(source, segmenter, source.box).frame()

        sources = [self.sources[row] for row in rows]
        frames = cluster.map_items(frame, sources, "Segmenting", self.study.scheduler, in_sequence)
        return dict(zip(rows, frames, strict=True))


def _build(study: Study, manifest: Manifest, table: pd.DataFrame, found: list[InspectedPhoto], *notes: str) -> Photos:
    table = table.assign(
        mask_source=[photo.mask_source for photo in found],
        flags=[photo.flags for photo in found],
        blank_background=blank_backgrounds([photo.flat_colour for photo in found]),
    )
    banners = banner_notes([photo.whole.banners for photo in found if not photo.source.cropped])
    notes = (*manifest.notes, *notes)
    if cropped := sum(photo.source.cropped for photo in found):
        notes += (f"Cropped to a small mask and the scene near it: {count(cropped, 'photo')}.",)
    notes += tuple(banners)
    if manifest.skipped:
        notes += (f"Skipped as faulty, as was asked: {count(len(manifest.skipped), 'photo')}.",)
    return Photos(study, manifest, table, tuple(photo.source for photo in found), notes, has_banner=bool(banners))


def _with_encounters(checked: Validation, study: Study) -> tuple[pd.DataFrame, list[str]]:
    """The table with inferred encounters. A photo that the manifest does not date is dated by its EXIF."""
    table, hashes = checked.manifest.table, np.array([photo.whole.hash for photo in checked.found])
    exif = ["" if date else exif_date(p.source.photo) for date, p in zip(table["date"], checked.found, strict=True)]
    table = table.assign(date=table["date"] + pd.Series(exif, index=table.index, dtype="str"))
    names, note = infer_encounters(checked.manifest, table, hashes, study.encounter_minutes)
    notes = [f"The dates of {count(sum(map(bool, exif)), 'photo')} come from EXIF."] if any(exif) else []
    return table.assign(encounter=names), [*notes, note]


def read_photos(study: Study, manifest: Manifest, segment: bool = True) -> Photos:
    """Read and check the labelled photos. One error lists every fault. With `segment`, missing masks are made."""
    inferring = study.infer_encounters and (manifest.table["encounter"] == "").all()
    checked = Validation.of(manifest, study).without(date_faults(manifest.table) if inferring else []).usable()
    problems, table, notes = [], checked.manifest.table, list[str]()
    try:
        table, notes = _with_encounters(checked, study) if inferring and len(table) else (table, [])
    except UserError as error:
        problems.append(str(error))
    checked.raise_faults(study.skip_bad, problems, measured=True)
    notes += listed_detections(checked.found, study)[1]
    if segment:
        checked = replace(checked, found=segment_missing(checked.found, study)).usable()
        checked.raise_faults(study.skip_bad, measured=True)
        table = table[table["row"].isin(checked.manifest.table["row"])].reset_index(drop=True)
    photos = _build(study, checked.remaining, table, checked.found, *checked.repeat_notes(), *notes)
    return replace(photos, inferred_encounters=bool(inferring and table["encounter"].any()))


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
    return _read_unmeasured(study, [manifest], segment)


def study_manifest(study: Study) -> Manifest:
    """Read the study's manifest and apply its corrections. The photos are downloaded or simulated if necessary."""
    data = fetch_competition(study.competition) if study.competition else study.data
    read = partial(read_data, search=not study.simulation)  # the simulator's photos are not drawn yet
    manifest = read(data, study.split)
    if study.exclude or study.masks:
        whole = read(data, None) if study.split else manifest
        manifest = apply_corrections(manifest, whole, study.exclude, study.masks)
    return simulate(manifest, study.simulation, study.seed) if study.simulation else manifest


def open_photos(study: Study, *, labels_suffice: bool = False) -> Photos:
    """Read and check a study's labelled photos, making any masks that are missing. One error lists every fault.

    Parameters:
        study: From `load_study`.
        labels_suffice: Whether Kaggle's list of labels may be opened without its photos, only to count them.
    Returns:
        `Photos`, with `identities`, `frame(i)` and `notes`. Their `table` has the manifest's columns, and `name`,
        `mask_source`, `flags` and `blank_background`.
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
    table = manifest.table.assign(mask_source="", flags="", blank_background=False)
    note = "The folder holds the labels and none of their photos, so the photos can only be counted."
    return Photos(study, manifest, table, (), (note, *manifest.notes))


def open_masks(study: Study) -> Photos:
    """Read every photo whose mask may need correcting, even if it has no identity or its mask is empty or full.

    Parameters:
        study: From `load_study`.
    Returns:
        `Photos`, as from `open_photos`. The table's `flags` says what looks wrong in each mask.
    Example:
        >>> open_masks(study).table["mask_source"].value_counts().to_dict()
        {'file': 32}
    """
    manifest = study_manifest(study)
    photos = _read_unmeasured(study, manifest.parts, segment=True)
    if not len(photos):
        raise UserError(f"{manifest.file}: has no photo with an identity or a split. Fill in one of the two.")
    return photos
