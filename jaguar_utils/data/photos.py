"""A study's photos: their labels, and their frames, each decoded once and then kept in the store."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.data.appearance import describe_frames
from jaguar_utils.data.auto_masks import find_animals, listed_detections, segment_missing, segment_photo
from jaguar_utils.data.cameras import banner_notes, banners_by_camera
from jaguar_utils.data.columns import PARTS
from jaguar_utils.data.copies import mark_copies
from jaguar_utils.data.corrections import PhotoIndex, apply_corrections
from jaguar_utils.data.dates import Timestamp, date_faults, fill_dates
from jaguar_utils.data.decoding import is_inline_mask
from jaguar_utils.data.encounters import BY_DATE, infer_encounters, read_times
from jaguar_utils.data.flanks import infer_sides
from jaguar_utils.data.frame_stats import blank_backgrounds
from jaguar_utils.data.manifest import GIVEN, INFERRED, Manifest
from jaguar_utils.data.mask_check import check_masks
from jaguar_utils.data.photo_source import InspectedPhoto, PhotoSource, inspect_rows
from jaguar_utils.data.public.reading import read_public_set
from jaguar_utils.data.readers.hugging_face import fetch_dataset
from jaguar_utils.data.readers.kaggle import fetch_competition
from jaguar_utils.data.reading import read_data
from jaguar_utils.data.sampling import choose_photos
from jaguar_utils.data.simulator import simulate
from jaguar_utils.data.validation import Validation, undetected_notes, why_too_few
from jaguar_utils.imaging.detect import Detection
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.segment import Segmenter
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.files import relative_path
from jaguar_utils.study import Study

# Above this share of blank backgrounds, a background mAP would describe the blanking and not the scenery.
MAX_BLANK = 0.1
MAX_UNDATED = 0.1  # above this share of photos, inferred encounters are said to come from appearance


@dataclass(frozen=True)
class Photos:
    """A study's photos. `table` has one row for each, and `frame(i)` is the picture and mask of row i.

    The table's columns are those of the manifest, and those that `open_photos` lists.
    """

    study: Study
    manifest: Manifest
    table: pd.DataFrame
    sources: tuple[PhotoSource, ...]
    notes: tuple[str, ...]
    has_banner: bool = False
    sides_pending: bool = False  # whether blank sides would have been inferred, had networks been allowed to run
    banners: tuple[str, ...] = ()  # the edges at which one is left
    undetected: tuple[tuple[str, PhotoSource], ...] = ()  # the photos that are left out for showing no animal, by name

    def __len__(self) -> int:
        return len(self.table)

    @property
    def identities(self) -> NDArray[np.object_]:
        return self.table["identity"].to_numpy(dtype=object)

    @property
    def sightings(self) -> NDArray[np.object_]:
        """Each identity, once for every photo of it that there was before `photos_per_animal` chose some."""
        counts = self.table["identity"].value_counts(sort=False)
        available = [self.manifest.photos_available.get(animal, number) for animal, number in counts.items()]
        return counts.index.repeat(available).to_numpy(dtype=object)

    @property
    def simulated(self) -> bool:
        return bool((self.table["origin"].str.casefold() == "simulated").any())

    @property
    def inferred_encounters(self) -> bool:
        return bool((self.table["encounter_source"] == INFERRED).any())

    @property
    def encounters_from(self) -> str:
        """`given`, `dates`, `appearance`, or "" if there are none. Appearance misses many bursts."""
        if self.inferred_encounters:
            guessed = (self.table["encounter_source"] == INFERRED) & ~self.table["encounter"].str.startswith(BY_DATE)
            by_date = self.table["encounter"].str.startswith(BY_DATE).any() and guessed.mean() <= MAX_UNDATED
            return "dates" if by_date else "appearance"
        return GIVEN if self.table["encounter"].any() else ""

    @property
    def inferred_sides(self) -> int:
        """The number of photos whose side was labelled by a model."""
        return int((self.table["side_source"] == INFERRED).sum())

    @property
    def copies(self) -> int:
        return int((self.table["copy_of"] != "").sum())

    @property
    def label(self) -> str:
        """How pages and figures name the study."""
        caveats = {
            "simulated photos": self.simulated,
            "labels only": not self.has_pixels,
            "inferred encounters": self.inferred_encounters,
            "model-labelled sides": bool(self.inferred_sides),
            f"{count(len(self.manifest.skipped), 'faulty photo')} skipped": bool(self.manifest.skipped),
            "equalised": self.study.equalise,
            "local checkpoints": bool(self.study.checkpoints),
        }
        listed = ", ".join(caveat for caveat, holds in caveats.items() if holds)
        return f"Study: {self.study.name} ({listed})" if listed else f"Study: {self.study.name}"

    @property
    def credited_label(self) -> str:
        """`label`, and whose photos they are."""
        return f"{self.label}.\nPhotos: {self.study.credit}" if self.study.credit else self.label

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

    def as_manifest(self, table: pd.DataFrame, folder: Path | None = None) -> pd.DataFrame:
        """These rows of the manifest, changed so that they give the same frames from any folder, or from this one."""
        table = table.copy()
        if any(source.cropped for source in self.sources):
            # Here a corrected mask comes with its photo, which would then not be cropped.
            corrected = replace(self.manifest, table=table[table["replacement"] != ""])
            for index, photo in zip(corrected.table.index, inspect_rows(corrected, self.study), strict=True):
                if isinstance(photo, InspectedPhoto) and photo.source.cropped:
                    table.at[index, "bbox"] = str(list(photo.source.area))
        table["mask"] = table["replacement"].where(table["replacement"] != "", table["mask"])
        for column in ("path", "mask", "plate"):
            files = (table[column] != "") & ~table[column].map(is_inline_mask)
            paths = [self.manifest.locate(name).absolute() for name in table[column][files]]
            table.loc[files, column] = [relative_path(path, folder) if folder else str(path) for path in paths]
        return table

    def segmented(self, segmenter: Segmenter, rows: list[int]) -> dict[int, Frame]:
        """These rows' frames, with the segmenter's masks in place of their own."""

        def frame(photo: tuple[PhotoSource, list[Detection]]) -> Frame:
            return segment_photo(photo[0], segmenter, photo[1]).frame()

        found = find_animals({row: self.sources[row] for row in rows}, self.study)
        wanted = [(self.sources[row], found.get(row, [])) for row in rows]
        frames = cluster.map_items(frame, wanted, "Segmenting", self.study.scheduler)
        return dict(zip(rows, frames, strict=True))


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


def _read_rows(study: Study, split: str | None) -> Manifest:
    if study.public_set:
        return read_public_set(study.public_set, split)
    data = fetch_competition(study.competition) if study.competition else study.data
    data = data if study.dataset is None else fetch_dataset(study.dataset)
    return read_data(data, split, study, search=not study.simulation)  # the simulator's photos are not drawn yet


def study_manifest(study: Study, with_training_side: bool = False) -> Manifest:
    """Read the study's manifest and apply its corrections. The photos are downloaded or simulated if necessary.

    If the study scores only a test split, `with_training_side` adds the rows for training and validation.
    """
    store.check()
    manifest = _read_rows(study, study.split)
    scored = (study.split or "").casefold()
    adding = with_training_side and PARTS.get(scored) == "test"
    whole = _read_rows(study, None) if scored and (study.exclude or study.masks or adding) else manifest
    if adding:
        splits = whole.table["split"]
        manifest = whole.take((splits == scored) | splits.map(PARTS).isin(["train", "validation"]))
    if study.photos_per_animal:
        manifest = choose_photos(manifest, study.photos_per_animal, study.seed)
    if study.exclude or study.masks:
        manifest = apply_corrections(manifest, whole, study.exclude, study.masks)
    return simulate(manifest, study.simulation, study.seed) if study.simulation else manifest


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
