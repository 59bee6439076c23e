"""Which photos train a model, which choose its epoch, and which test it."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.data.decoding import is_inline_mask
from jaguar_utils.data.manifest import Fault, Manifest
from jaguar_utils.data.photos import Photos, read_photos, study_manifest
from jaguar_utils.data.sources import InspectedPhoto, inspect_rows
from jaguar_utils.data.validation import why_too_few
from jaguar_utils.runtime.errors import UserError, choices, count
from jaguar_utils.study import Study

PARTS = {
    **dict.fromkeys(("train", "training", "database"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "query"), "test"),
}
TEST_SHARE = {"encounters": 0.3, "identities": 0.3, "photos": 0.2}
VALIDATION_SHARE = 0.2
UNITS = {"encounters": "whole encounters", "identities": "whole identities", "photos": "single photos"}
Rows = NDArray[np.bool_]


class NoSplitError(UserError):
    """The photos are sound, but too few to be divided."""


@dataclass(frozen=True)
class Split:
    """`known` holds the training and validation photos, and nothing that trains is ever given more than those."""

    known: Photos
    validation: Rows
    test_rows: Manifest
    notes: tuple[str, ...]
    leaky: bool
    _test: Photos | None = None

    @property
    def sizes(self) -> str:
        """How many photos and animals are on each side, as a sentence."""
        animals = self.known.table["identity"]
        sides = animals[~self.validation], animals[self.validation], self.test_rows.table["identity"]
        parts = [f"{count(len(side), 'photo')} of {count(side.nunique(), 'identity', 'identities')}" for side in sides]
        return "Training has {}, validation {}, and the test {}.".format(*parts)

    @property
    def test(self) -> Photos:
        """The test photos. Where the manifest names them, they are not even opened until now."""
        require_matchable(self.test_rows, "test")
        return self._test or read_photos(self.known.study, self.test_rows)


def require_matchable(side: Manifest, name: str) -> None:
    if why := why_too_few(side):
        raise NoSplitError(f"{side.file}: the {name} side {why}")


def _identities(table: pd.DataFrame, share: float, least: int, rng: np.random.Generator) -> Rows:
    """Whole animals, at least two, from those that can be matched. Two always stay."""
    photos_of = table["identity"].value_counts(sort=False)
    wanted = min(max(2, round(share * len(photos_of))), len(photos_of) - 2)
    chosen = rng.permutation(photos_of.index[photos_of > 1].tolist())[: max(0, wanted)]
    return table["identity"].isin(chosen).to_numpy()


def _groups(table: pd.DataFrame, groups: pd.Series, share: float, least: int, rng: np.random.Generator) -> Rows:
    """Whole groups, until each animal has given its share of its own, and at least `least`. Each animal keeps one."""
    animals_in = table["identity"].groupby(groups).unique()
    left = Counter(animal for animals in animals_in for animal in animals)
    wanted = {animal: max(least, round(share * number)) for animal, number in left.items()}
    chosen = []
    for group in rng.permutation(animals_in.index.tolist()):
        animals = animals_in[group]
        if any(wanted[animal] > 0 for animal in animals) and all(left[animal] > 1 for animal in animals):
            chosen.append(group)
            left.subtract(animals)
            wanted |= {animal: wanted[animal] - 1 for animal in animals}
    return groups.isin(chosen).to_numpy()


def _encounters(table: pd.DataFrame, share: float, least: int, rng: np.random.Generator) -> Rows:
    return _groups(table, table["encounter"].replace("", None), share, least, rng)


def _photos(table: pd.DataFrame, share: float, least: int, rng: np.random.Generator) -> Rows:
    return _groups(table, pd.Series(range(len(table)), index=table.index), share, least, rng)


HOLD_OUT = {"identities": _identities, "encounters": _encounters, "photos": _photos}


def _unit(table: pd.DataFrame, asked: str) -> str:
    return "photos" if asked == "encounters" and (table["encounter"] == "").all() else asked


def _given_parts(manifest: Manifest) -> pd.Series:
    """Each row's side, or "" throughout if the manifest divides nothing."""
    table = manifest.table
    sides = table["split"].map(PARTS)
    if table["split"].nunique() < 2:
        if (sides == "test").any():
            raise NoSplitError(f"{manifest.file}: every row in use is a test row, so none may be trained on.")
        return pd.Series("", index=table.index)
    fix = "For training, write train, validation or test, here and in every row like it. Or delete the column."
    strays = table[sides.isna()].sort_values("row").drop_duplicates("split")
    if len(strays):
        faults = [Fault(row.row, f"split is {row.split or 'empty'!r}. {fix}") for row in strays.itertuples()]
        raise NoSplitError(manifest.describe(faults))
    return sides


def _rows(manifest: Manifest, rows: pd.Series | Rows) -> Manifest:
    return replace(manifest, table=manifest.table[rows].reset_index(drop=True))


def _as_given(study: Study, manifest: Manifest, sides: pd.Series) -> tuple[Split, str]:
    """The manifest's own split, with no validation photos yet, and the unit that it holds out."""
    if not (sides == "train").any():
        raise NoSplitError(f"{manifest.file}: no row has the split `train`, so there is nothing to train on.")
    known, test = _rows(manifest, sides != "test"), _rows(manifest, sides == "test")
    require_matchable(known, "training")
    photos = read_photos(study, known)
    familiar = test.table[test.table["identity"].isin(photos.identities)]
    notes = [
        f"The manifest gives the split. Of its test photos, {len(familiar):,} show an animal of the training side."
    ]
    if shared := set(known.table["encounter"]) & set(test.table["encounter"]) - {""}:
        notes.append(f"This split is leaky: its two sides share {count(len(shared), 'encounter')}.")
    elif (familiar["encounter"] == "").any():
        notes.append("Without encounters, nothing can tell whether a burst lies on both of its sides.")
    unit = _unit(photos.table, "encounters" if len(familiar) else "identities")
    return Split(photos, np.zeros(len(photos), bool), test, tuple(notes), bool(shared)), unit


def _drawn(study: Study, manifest: Manifest, sides: pd.Series, asked: str) -> tuple[Split, str]:
    """A test side at random, with no validation photos yet, and the unit that it holds out."""
    photos = read_photos(study, manifest)
    unit, manifest = _unit(photos.table, asked), photos.manifest  # which lacks any rows that were skipped
    validating = (photos.table["split"].map(PARTS) == "validation") & (sides == "validation").any()
    # What the manifest gives to validation chooses the epoch, so none of its encounter or animal may be tested on.
    labels = photos.table[{"encounters": "encounter", "identities": "identity", "photos": "row"}[unit]]
    free = ~labels.isin(labels[validating]).to_numpy()
    held = np.zeros(len(photos), bool)
    held[free] = HOLD_OUT[unit](photos.table[free], TEST_SHARE[unit], 2, np.random.default_rng([study.seed, 0]))
    # A photo of no known encounter may be from one that is held out.
    doubtful = (photos.table["encounter"] == "") & photos.table["identity"].isin(photos.identities[held])
    unused = doubtful.to_numpy() & (unit == "encounters")
    notes = [f"The test side is {UNITS[unit]}, drawn at random."]
    notes += ["The encounters are inferred, and what inference misses can leak."] * (
        photos.inferred_encounters and unit == "encounters"
    )
    notes += [f"Not used, for want of a known encounter: {count(int(unused.sum()), 'photo')}."] * bool(unused.any())
    notes += ["This split is leaky: photos of one burst can lie on both of its sides."] * (unit == "photos")
    known, test = photos.take(~held & ~unused), photos.take(held)
    return Split(known, np.zeros(len(known), bool), _rows(manifest, held), tuple(notes), unit == "photos", test), unit


def split_photos(study: Study, hold_out: str | None = None) -> Split:
    """Divide the photos as the manifest's `split` says, or else as the study's `hold_out` does, by the study's seed.

    A `hold_out` that is given here overrules the manifest. Validation photos come from the training side, and are held
    out in the way that the test photos are.
    """
    if hold_out and hold_out not in HOLD_OUT:
        raise UserError(f"There is no way to hold out {hold_out!r}. {choices(hold_out, HOLD_OUT)}")
    manifest = study_manifest(study)
    sides = pd.Series("", index=manifest.table.index) if hold_out else _given_parts(manifest)
    given = (sides == "test").any()
    split, unit = (
        _as_given(study, manifest, sides) if given else _drawn(study, manifest, sides, hold_out or study.hold_out)
    )
    table = split.known.table
    if (sides == "validation").any():
        held, note = (table["split"].map(PARTS) == "validation").to_numpy(), "The manifest gives the validation photos."
    else:
        held = HOLD_OUT[unit](table, VALIDATION_SHARE, 1, np.random.default_rng([study.seed, 1]))
        if table["identity"][held].nunique() < 2:  # the test has left the animals nothing to spare
            unit = "identities"
            held = HOLD_OUT[unit](table, VALIDATION_SHARE, 1, np.random.default_rng([study.seed, 1]))
        note = f"The validation photos are {UNITS[unit]} from the training side."

    animals = table["identity"]
    if min(animals[held].nunique(), animals[~held].nunique()) < 2 or not animals.duplicated(keep=False)[held].any():
        fix = "Add photos, give a `split` column, or change `hold_out` in a study."
        raise NoSplitError(f"{manifest.file}: has too few {unit} to train on two animals and validate on two. {fix}")
    return replace(split, validation=held, notes=(*split.notes, note))


def split_manifest(split: Split) -> pd.DataFrame:
    """Every photo that is used, as a manifest with absolute paths and a `split` column."""
    known = split.known.table.assign(split=np.where(split.validation, "validation", "train"))
    if split.known.inferred_encounters:  # written out, they would pass for given ones
        known["encounter"] = ""
    table = pd.concat([known, split.test_rows.table.assign(split="test")], ignore_index=True)
    if any(source.cropped for source in split.known.sources):
        # Here a corrected mask comes with its photo, which would then not be cropped.
        corrected = replace(split.known.manifest, table=table[table["replacement"] != ""])
        for index, photo in zip(corrected.table.index, inspect_rows(corrected, split.known.study), strict=True):
            if isinstance(photo, InspectedPhoto) and photo.source.cropped:
                table.at[index, "bbox"] = str(list(photo.source.area))
    table["mask"] = table["replacement"].where(table["replacement"] != "", table["mask"])
    for column in ("path", "mask", "plate"):
        files = (table[column] != "") & ~table[column].map(is_inline_mask)
        table.loc[files, column] = [str(split.known.manifest.locate(name).absolute()) for name in table[column][files]]
    table = table[["path", "identity", "split", "mask", "plate", "side", "encounter", "site", "date", "bbox", "origin"]]
    return table.loc[:, (table != "").any()]
