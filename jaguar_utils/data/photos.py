"""A study's photos: their labels, and their frames, each decoded once and then kept in the store."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils import store
from jaguar_utils.data import encounters, kaggle
from jaguar_utils.data.backgrounds import blank
from jaguar_utils.data.curation import Finder, curate
from jaguar_utils.data.download import fetch_competition
from jaguar_utils.data.frames import Frame
from jaguar_utils.data.manifest import Fault, Manifest, read_manifest
from jaguar_utils.data.simulator.dataset import simulate
from jaguar_utils.data.sources import Inspected, Source, inspect_rows, segment_rest
from jaguar_utils.errors import UserError
from jaguar_utils.imaging.segment import Segmenter
from jaguar_utils.progress import progress
from jaguar_utils.study import Study
from jaguar_utils.text import count

# Above this share of blank backgrounds, a background mAP would describe the blanking and not the scenery.
MOST_BLANK = 0.1


@dataclass(frozen=True)
class Photos:
    """`table` has one row a photo, and `frame(i)` is row i.

    Its columns are the manifest's, and `name`, `mask_source`, `flags` and `blank_background`.
    """

    study: Study
    manifest: Manifest
    table: pd.DataFrame
    sources: tuple[Source, ...]
    notes: tuple[str, ...]
    inferred_encounters: bool = False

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
        return bool(self.table["blank_background"].mean() <= MOST_BLANK)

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
        return Finder(self.table).find(name, repr(name), f"Give a name such as {self.table['name'][0]}.")[0]

    def take(self, rows: ArrayLike) -> "Photos":
        """Some of these photos, by their numbers or by a yes or no for each."""
        chosen = np.arange(len(self))[np.asarray(rows)]
        sources = tuple(self.sources[row] for row in chosen)
        return replace(self, table=self.table.iloc[chosen].reset_index(drop=True), sources=sources)

    def segmented(self, segmenter: Segmenter, rows: list[int]) -> dict[int, Frame]:
        """These rows' frames, with the segmenter's masks in place of their own."""
        return {row: self.sources[row].segmented(segmenter).frame() for row in progress(rows, "Segmenting")}


def _repeats(table: pd.DataFrame, sources: list[Source]) -> tuple[list[Fault], list[str]]:
    """One photo under two identities is a contradiction. Under one identity it is a free match, and worth a note."""
    first = table.assign(key=[source.key for source in sources]).sort_values("row").groupby("key")
    rows = table.join(first[["row", "identity"]].transform("first").add_suffix("_first"))
    again = rows[rows["row"] != rows["row_first"]]
    faults = [
        Fault(
            row.row,
            f"the photo and mask are those of row {row.row_first}, but the identity is {row.identity!r} here and "
            f"{row.identity_first!r} there. Delete the wrong row, or put it under `exclude` in a study.",
        )
        for row in again.itertuples()
        if row.identity != row.identity_first
    ]
    listed = ", ".join(map(str, sorted(again["row"])[:10])) + (", ..." if len(again) > 10 else "")
    note = f"Repeats of an earlier row's photo, which match it for free and raise every mAP: rows {listed}."
    return faults, [note] if len(again) else []


def _unusable(table: pd.DataFrame, found: list[Inspected]) -> list[Fault]:
    return [Fault(row, photo.unusable) for row, photo in zip(table["row"], found, strict=True) if photo.unusable]


def _refuse(manifest: Manifest, faults: list[Fault]) -> None:
    if faults:
        raise UserError(manifest.describe(faults))


def _inspected(study: Study, manifest: Manifest, any_mask: bool) -> tuple[list[Inspected], list[str]]:
    """If anything is wrong, the error lists every fault by row. `any_mask` lets empty and full masks through."""
    if manifest.labels_only:
        mend = "They belong in train/train, in train, or beside it."
        raise UserError(f"{manifest.file}: none of the photos that it names is there. {mend}")
    results = inspect_rows(manifest, study)
    found = [result for result in results if not isinstance(result, Fault)]
    table = manifest.table.loc[[not isinstance(result, Fault) for result in results]]
    faults, notes = _repeats(table, [photo.source for photo in found])
    faults += [result for result in results if isinstance(result, Fault)]
    _refuse(manifest, [*manifest.faults, *faults, *([] if any_mask else _unusable(table, found))])
    return found, notes


def _photos(study: Study, manifest: Manifest, table: pd.DataFrame, found: list[Inspected], notes: list[str]) -> Photos:
    table = table.assign(
        mask_source=[photo.mask_source for photo in found],
        flags=[photo.flags for photo in found],
        blank_background=blank([photo.flat_colour for photo in found]),
    )
    return Photos(study, manifest, table, tuple(photo.source for photo in found), (*manifest.notes, *notes))


def too_few(manifest: Manifest) -> str:
    """The end of a sentence that says why no photo could be retrieved; empty if some could."""
    animals = manifest.table["identity"]
    found = f"{count(len(animals), 'labelled photo')} of {count(animals.nunique(), 'identity', 'identities')}"
    mend = "Retrieval needs at least two identities, and two photos of one of them."
    return f"has {found}. {mend}" * (animals.nunique() < 2 or animals.is_unique)


def _refuse_too_few(manifest: Manifest) -> None:
    if why := too_few(manifest):
        raise UserError(f"{manifest.file}: {why}")


def read_photos(study: Study, manifest: Manifest, segment: bool = True) -> Photos:
    """The manifest's labelled photos, ready to be measured. Without `segment`, a photo may still lack its mask."""
    found, notes = _inspected(study, manifest, any_mask=False)
    _refuse_too_few(manifest)
    table, inferred = manifest.table, False
    if study.infer_encounters and (table["encounter"] == "").all():
        names, note = encounters.infer(manifest, table, np.array([p.hash for p in found]), study.encounter_minutes)
        table, notes, inferred = table.assign(encounter=names), [*notes, note], any(names)
    if segment:
        found = segment_rest(found, study)
        _refuse(manifest, _unusable(table, found))
    return replace(_photos(study, manifest, table, found, notes), inferred_encounters=inferred)


def read_unlabelled(study: Study, manifest: Manifest, segment: bool = True) -> Photos:
    """Photos that are to be scored and not measured. An empty or full mask is flagged, and is no fault."""
    found = _inspected(study, manifest, any_mask=True)[0]
    return _photos(study, manifest, manifest.table, segment_rest(found, study) if segment else found, [])


def study_manifest(study: Study) -> Manifest:
    """The study's rows, as it corrects them. Its photos are downloaded or drawn first if need be."""
    data = fetch_competition(study.competition) if study.competition else study.data
    folder = kaggle.folder_of(data)
    read = partial(kaggle.read_folder, folder) if folder else partial(read_manifest, data)
    manifest = read(study.split)
    if study.exclude or study.masks:
        manifest = curate(manifest, read(None) if study.split else manifest, study)
    return simulate(manifest, study.simulation, study.seed) if study.simulation else manifest


def open_photos(study: Study, *, labels_suffice: bool = False) -> Photos:
    """The study's labelled photos. With `labels_suffice`, Kaggle's label list opens even if its photos are absent."""
    manifest = study_manifest(study)
    if not (labels_suffice and manifest.labels_only):
        return read_photos(study, manifest)
    _refuse(manifest, list(manifest.faults))
    _refuse_too_few(manifest)
    table = manifest.table.assign(mask_source="", flags="", blank_background=False)
    note = "The folder holds the labels and none of their photos, so they can be counted and nothing more."
    return Photos(study, manifest, table, (), (note, *manifest.notes))


def open_masks(study: Study) -> Photos:
    """Every photo whose mask could be curated: unlabelled ones too, and those whose mask is empty or full."""
    manifest = study_manifest(study)
    parts = [part for part in (manifest, manifest.unlabelled) if part]
    found = segment_rest([photo for part in parts for photo in _inspected(study, part, any_mask=True)[0]], study)
    if not found:
        raise UserError(f"{manifest.file}: has no photo with an identity or a split. Fill in one of the two.")
    return _photos(study, manifest, pd.concat([part.table for part in parts], ignore_index=True), found, [])
