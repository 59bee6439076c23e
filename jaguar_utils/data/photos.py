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
from jaguar_utils.data.readers import read_data
from jaguar_utils.data.readers.kaggle import fetch_competition
from jaguar_utils.data.simulator import simulate
from jaguar_utils.data.sources import InspectedPhoto, PhotoSource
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
    """`table` has one row a photo, and `frame(i)` is row i.

    Its columns are the manifest's, and `name`, `mask_source`, `flags` and `blank_background`.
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
        holding = ", ".join(caveat for caveat, holds in caveats.items() if holds)
        return f"Study: {self.study.name}" + f" ({holding})" * bool(holding)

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
        return self.sources[index].frame()

    def find(self, name: str) -> int:
        """The number of the photo with this path, or this end of one."""
        return PhotoIndex(self.table).find(name, repr(name), f"Give a name such as {self.table['name'][0]}.")[0]

    def take(self, rows: ArrayLike) -> "Photos":
        """Some of these photos, by their numbers or by a yes or no for each."""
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


def _photos(
    study: Study, manifest: Manifest, table: pd.DataFrame, found: list[InspectedPhoto], notes: list[str]
) -> Photos:
    table = table.assign(
        mask_source=[photo.mask_source for photo in found],
        flags=[photo.flags for photo in found],
        blank_background=blank_backgrounds([photo.flat_colour for photo in found]),
    )
    if cropped := sum(photo.source.cropped for photo in found):
        notes = [*notes, f"Cropped to a small mask and the scene near it: {count(cropped, 'photo')}."]
    banners = banner_notes([photo.whole.banners for photo in found if not photo.source.cropped])
    notes = [*manifest.notes, *notes, *banners]
    if manifest.skipped:
        notes.append(f"Skipped as faulty, as was asked: {count(len(manifest.skipped), 'photo')}.")
    return Photos(
        study, manifest, table, tuple(photo.source for photo in found), tuple(notes), has_banner=bool(banners)
    )


def _with_encounters(checked: Validation, study: Study) -> tuple[pd.DataFrame, list[str]]:
    """The table with inferred encounters. A photo that the manifest does not date is dated by its EXIF."""
    manifest, table = checked.manifest, checked.manifest.table
    stamps = ["" if date else exif_date(p.source.photo) for date, p in zip(table["date"], checked.found, strict=True)]
    table = table.assign(date=table["date"] + pd.Series(stamps, index=table.index, dtype="str"))
    names, note = infer_encounters(
        manifest, table, np.array([p.whole.hash for p in checked.found]), study.encounter_minutes
    )
    stamped = sum(map(bool, stamps))
    return table.assign(encounter=names), [f"The dates of {count(stamped, 'photo')} come from EXIF."] * bool(
        stamped
    ) + [note]


def read_photos(study: Study, manifest: Manifest, segment: bool = True) -> Photos:
    """The manifest's labelled photos, ready to be measured. Without `segment`, a photo may still lack its mask.

    If anything is wrong, the error lists all of it.
    """
    inferring = study.infer_encounters and (manifest.table["encounter"] == "").all()
    checked = Validation.of(manifest, study).without(date_faults(manifest.table) if inferring else []).usable()
    problems, table, notes = [], checked.manifest.table, list[str]()
    try:
        table, notes = _with_encounters(checked, study) if inferring and len(table) else (table, [])
    except UserError as error:
        problems.append(str(error))
    checked.refuse(study.skip_bad, problems, measured=True)
    notes += listed_detections(checked.found, study)[1]
    if segment:
        checked = replace(checked, found=segment_missing(checked.found, study)).usable()
        checked.refuse(study.skip_bad, measured=True)
        table = table[table["row"].isin(checked.manifest.table["row"])].reset_index(drop=True)
    photos = _photos(study, checked.remaining, table, checked.found, [*checked.repeats(), *notes])
    return replace(photos, inferred_encounters=bool(inferring and table["encounter"].any()))


def _unmeasured(study: Study, parts: list[Manifest], segment: bool) -> Photos:
    """An empty or full mask is flagged, and is no fault."""
    checked = [Validation.of(part, study) for part in parts]
    for part in checked:
        part.refuse(study.skip_bad)
    found = [photo for part in checked for photo in part.found]
    table = pd.concat([part.manifest.table for part in checked], ignore_index=True)
    manifest = replace(checked[0].remaining, skipped=tuple(why for part in checked for why in part.remaining.skipped))
    return _photos(study, manifest, table, segment_missing(found, study) if segment else found, [])


def read_unlabelled(study: Study, manifest: Manifest, segment: bool = True) -> Photos:
    """Photos that are to be scored and not measured."""
    return _unmeasured(study, [manifest], segment)


def study_manifest(study: Study) -> Manifest:
    """The study's rows, as it corrects them. Its photos are downloaded or drawn first if need be."""
    data = fetch_competition(study.competition) if study.competition else study.data
    read = partial(read_data, search=not study.simulation)  # the simulator's photos are not drawn yet
    manifest = read(data, study.split)
    if study.exclude or study.masks:
        manifest = apply_corrections(
            manifest, read(data, None) if study.split else manifest, study.exclude, study.masks
        )
    return simulate(manifest, study.simulation, study.seed) if study.simulation else manifest


def open_photos(study: Study, *, labels_suffice: bool = False) -> Photos:
    """The study's labelled photos. With `labels_suffice`, Kaggle's label list opens even if its photos are absent."""
    manifest = study_manifest(study)
    if not (labels_suffice and manifest.labels_only):
        return read_photos(study, manifest)
    if manifest.faults:
        raise UserError(manifest.describe(list(manifest.faults)))
    if why := why_too_few(manifest):
        raise UserError(f"{manifest.file}: {why}")
    table = manifest.table.assign(mask_source="", flags="", blank_background=False)
    note = "The folder holds the labels and none of their photos, so they can be counted and nothing more."
    return Photos(study, manifest, table, (), (note, *manifest.notes))


def open_masks(study: Study) -> Photos:
    """Every photo whose mask could be curated: unlabelled ones too, and those whose mask is empty or full."""
    manifest = study_manifest(study)
    photos = _unmeasured(study, [part for part in (manifest, manifest.unlabelled) if part], segment=True)
    if not len(photos):
        raise UserError(f"{manifest.file}: has no photo with an identity or a split. Fill in one of the two.")
    return photos
