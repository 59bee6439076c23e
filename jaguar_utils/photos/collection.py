"""A study's photos: their labels, and their frames, each decoded once and then kept in the store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.imaging.detect import Detection
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.imaging.segment import Segmenter
from jaguar_utils.manifest.cells import box_text
from jaguar_utils.manifest.corrections import PhotoIndex
from jaguar_utils.manifest.dates import standard_dates
from jaguar_utils.manifest.table import BY_DATE, GIVEN, GUESSES, INFERRED, Manifest
from jaguar_utils.manifest.writing import manifest_rows
from jaguar_utils.measure.protocols import group_labels
from jaguar_utils.photos.auto_masks import find_animals, segment_photo
from jaguar_utils.photos.inspection import inspect_rows
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.issues import Issue, in_words
from jaguar_utils.study.settings import Study

# Above this share of blank backgrounds, a background mAP would describe the blanking and not the scenery.
MAX_BLANK = 0.1
MAX_UNDATED = 0.1  # above this share of photos, inferred encounters are said to come from appearance
# If pyarrow is installed, pandas keeps text in it. Then `value_counts` is read-only, and regular expressions follow
# other rules. A notebook must work the same with and without it.
TEXT = pd.StringDtype("python", na_value=np.nan)


@dataclass(frozen=True)
class Photos:
    """A study's photos. `table` has one row for each, and `frame(i)` is the picture and mask of row i.

    The table's columns are those of the manifest, and those that `open_photos` lists.
    """

    study: Study
    manifest: Manifest
    table: pd.DataFrame
    sources: tuple[PhotoSource, ...]
    issues: tuple[Issue, ...] = ()  # what was found in reading and curating them
    sides_pending: bool = False  # whether blank sides would have been inferred, had networks been allowed to run
    undetected: tuple[tuple[str, PhotoSource], ...] = ()  # the photos that are left out for showing no animal, by name

    def __post_init__(self) -> None:
        text_columns = self.table.select_dtypes("str")
        object.__setattr__(self, "table", self.table.astype(dict.fromkeys(text_columns, TEXT)))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(in_words(self.issues))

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
    def sites(self) -> NDArray[np.object_]:
        """Each photo's site, or "". If none is given, fixed cameras that were inferred stand in."""
        return group_labels(self.table, "site").to_numpy(dtype=object)

    @property
    def days(self) -> NDArray[np.float64]:
        """When each photo was taken, in days. NaN if that is not known, and for all if the dates are ambiguous."""
        try:
            dates = self.table["row"].map(standard_dates(self.manifest))
        except UserError:
            return np.full(len(self), np.nan)
        times = pd.to_datetime(dates, format="ISO8601", utc=True)
        return ((times - times.min()) / pd.Timedelta(days=1)).to_numpy(float)

    @property
    def simulated(self) -> bool:
        return bool((self.table["origin"].str.casefold() == "simulated").any())

    @property
    def inferred_encounters(self) -> bool:
        return bool((self.table["encounter_source"] == INFERRED).any())

    @property
    def guessed_encounters(self) -> pd.Series:
        """Which photos are in an encounter that was neither given nor inferred from dates."""
        inferred = (self.table["encounter_source"] == INFERRED).groupby(self.table["encounter"]).transform("all")
        return inferred & ~self.table["encounter"].str.startswith(BY_DATE)

    @property
    def encounters_from(self) -> str:
        """`given`, `dates`, `appearance`, or "" if there are none. Appearance misses many bursts."""
        if not self.inferred_encounters:
            return GIVEN if self.table["encounter"].any() else ""
        if self.guessed_encounters.mean() > MAX_UNDATED:
            return "appearance"
        return "dates" if self.table["encounter"].str.startswith(BY_DATE).any() else GIVEN

    @property
    def inferred_sides(self) -> int:
        """The number of photos whose side was labelled by a model."""
        return int((self.table["side_source"] == INFERRED).sum())

    @property
    def cropped(self) -> int:
        """The number of photos that were cropped round a small animal."""
        return sum(source.cropped for source in self.sources)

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

    @property
    def uncropped(self) -> "Photos":
        """The same rows, without any crop to the animal. A given box and a camera's banner still apply."""
        return replace(self, sources=tuple(source.uncropped or source for source in self.sources))

    def frame(self, index: int) -> Frame:
        """The photo in this row, with its mask."""
        return self.sources[index].frame()

    def find(self, name: str) -> int:
        """The row of the photo whose path is `name`, or ends with it."""
        return PhotoIndex(self.table).find_one(name)

    def take(self, rows: ArrayLike) -> "Photos":
        """Some of these photos, by their rows or by a boolean for each."""
        chosen = np.arange(len(self))[np.asarray(rows)]
        sources = tuple(self.sources[row] for row in chosen)
        return replace(self, table=self.table.iloc[chosen].reset_index(drop=True), sources=sources)

    def flagged(self, *flags: str) -> pd.DataFrame:
        """The rows whose mask has any of these flags."""
        return self.table[self.table["flags"].str.contains("|".join(flags))]

    def as_manifest(self, table: pd.DataFrame, folder: Path | None = None, columns: Sequence[str] = ()) -> pd.DataFrame:
        """These rows, as `manifest_rows` writes them, and such that they give the same frames."""
        if any(source.cropped for source in self.sources):
            # There a corrected mask comes with its photo, which would then not be cropped.
            corrected, _ = inspect_rows(replace(self.manifest, table=table[table["replacement"] != ""]), self.study)
            crops = {row: box_text(photo.source.area) for row, photo in corrected.items() if photo.source.cropped}
            table = table.assign(bbox=[crops.get(photo.row, photo.bbox) for photo in table.itertuples()])
        return manifest_rows(replace(self.manifest, table=table), folder, columns)

    def as_read(self, folder: Path) -> pd.DataFrame:
        """What `jaguar check` writes. Labels guessed from looks are left out, since masks may yet improve them."""
        table = self.table.copy()
        labels = ["encounter", "encounter_source", *GUESSES]
        table[labels] = table[labels].mask(self.guessed_encounters, self.manifest.table[labels], axis=0)
        with suppress(UserError):  # the dates are then kept as they were written
            standard = table["row"].map(standard_dates(self.manifest))
            table["date"] = standard.where(standard != "", table["date"])
        return self.as_manifest(table, folder)

    def segmented(self, segmenter: Segmenter, rows: list[int]) -> dict[int, Frame]:
        """These rows' frames, with the segmenter's masks in place of their own."""

        def frame(photo: tuple[PhotoSource, list[Detection]]) -> Frame:
            return segment_photo(photo[0], segmenter, photo[1]).frame()

        animals = find_animals({row: self.sources[row] for row in rows}, self.study)
        wanted = [(self.sources[row], animals.get(row, [])) for row in rows]
        frames = cluster.map_items(frame, wanted, "Segmenting", self.study.scheduler)
        return dict(zip(rows, frames, strict=True))
