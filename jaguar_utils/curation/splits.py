"""Split the photos into a training set, a validation set that chooses the epoch, and a test set."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation.leaks import encounter_leaks
from jaguar_utils.curation.opening import read_photos
from jaguar_utils.datasets.locating import study_manifest
from jaguar_utils.manifest.columns import COLUMNS, PARTS, SOURCES
from jaguar_utils.manifest.table import GIVEN, Fault, Manifest
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.validation import why_too_few
from jaguar_utils.runtime.errors import UserError, choices, count
from jaguar_utils.study.settings import Study

TEST_SHARE = {"encounters": 0.3, "identities": 0.3, "photos": 0.2}
VALIDATION_SHARE = 0.2
UNITS = {"encounters": "whole encounters", "identities": "whole identities", "photos": "single photos"}
UNIT_COLUMNS = {"encounters": "encounter", "identities": "identity", "photos": "row"}
Rows = NDArray[np.bool_]


class NoSplitError(UserError):
    """The photos have no fault, but cannot be split."""


@dataclass(frozen=True)
class Split:
    """`known` holds the training and validation photos, which are all that training is ever given."""

    known: Photos
    validation: Rows
    test_rows: Manifest
    notes: tuple[str, ...]
    leaky: bool
    _test: Photos | None = None

    @property
    def sizes(self) -> str:
        """A sentence that gives the number of photos and animals in each part."""
        animals = self.known.table["identity"]
        parts = animals[~self.validation], animals[self.validation], self.test_rows.table["identity"]
        sizes = [f"{count(len(part), 'photo')} of {count(part.nunique(), 'identity', 'identities')}" for part in parts]
        return "The training set has {}, the validation set {}, and the test set {}.".format(*sizes)

    @property
    def test(self) -> Photos:
        """The test photos. If the manifest names them, their files are not opened before this is used."""
        require_matchable(self.test_rows, "test")
        return self._test or read_photos(self.known.study, self.test_rows)


def require_matchable(part: Manifest, name: str) -> None:
    if why := why_too_few(part):
        raise NoSplitError(f"{part.file}: the {name} set {why}")


def draw_held_out(table: pd.DataFrame, unit: str, share: float, least: int, rng: np.random.Generator) -> Rows:
    """Choose rows at random, in whole identities, whole encounters or single photos.

    Identities: at least two of those with several photos are chosen, and two always stay. Otherwise each animal gives
    `share` of its own encounters or photos, and at least `least`, but always keeps one.
    """
    if unit == "identities":
        photos_of = table["identity"].value_counts(sort=False)
        number = max(0, min(max(2, round(share * len(photos_of))), len(photos_of) - 2))
        return table["identity"].isin(rng.permutation(photos_of.index[photos_of > 1].tolist())[:number]).to_numpy()
    groups = table["encounter"].replace("", None) if unit == "encounters" else pd.Series(range(len(table)), table.index)
    animals_in = table["identity"].groupby(groups).unique()
    left = Counter(animal for animals in animals_in for animal in animals)
    wanted = Counter({animal: max(least, round(share * number)) for animal, number in left.items()})
    chosen = []
    for group in rng.permutation(animals_in.index.tolist()):
        animals = animals_in[group]
        if any(wanted[animal] > 0 for animal in animals) and all(left[animal] > 1 for animal in animals):
            chosen.append(group)
            left.subtract(animals)
            wanted.subtract(animals)
    return groups.isin(chosen).to_numpy()


def _unit(table: pd.DataFrame, asked: str) -> str:
    return "photos" if asked == "encounters" and (table["encounter"] == "").all() else asked


def _given_parts(manifest: Manifest) -> pd.Series:
    """Each row's part of the split, or "" throughout if the manifest gives no split."""
    table = manifest.table
    parts = table["split"].map(PARTS)
    if table["split"].nunique() < 2:
        if (parts == "test").any():
            raise NoSplitError(f"{manifest.file}: every row in use is a test row, so none may be trained on.")
        return pd.Series("", index=table.index)
    fix = "For training, write train, validation or test, here and in every row like it. Or delete the column."
    unknown = table[parts.isna()].sort_values("row").drop_duplicates("split")
    if faults := [Fault(row.row, f"split is {row.split or 'empty'!r}. {fix}") for row in unknown.itertuples()]:
        raise NoSplitError(manifest.describe(faults))
    return parts


def _given_split(study: Study, manifest: Manifest, parts: pd.Series) -> tuple[Split, str]:
    """The manifest's own split, with no validation photos yet, and the unit that it holds out."""
    if not (parts == "train").any():
        raise NoSplitError(f"{manifest.file}: no row has the split `train`, so there is nothing to train on.")
    known, test = manifest.take(parts != "test"), manifest.take(parts == "test")
    require_matchable(known, "training")
    photos = read_photos(study, known)
    seen = test.table[test.table["identity"].isin(photos.identities)]
    notes = [f"The manifest gives the split. Of its test photos, {len(seen):,} show an identity of the training set."]
    if shared := set(known.table["encounter"]) & set(test.table["encounter"]) - {""}:
        notes.append(f"This split is leaky: the training and test sets share {count(len(shared), 'encounter')}.")
    elif (seen["encounter"] == "").any():
        notes.append("Without encounters, it is not known whether a burst is in both the training and test sets.")
    unit = _unit(photos.table, "encounters" if len(seen) else "identities")
    return Split(photos, np.zeros(len(photos), bool), test, tuple(notes), bool(shared)), unit


def _random_split(study: Study, manifest: Manifest, parts: pd.Series, asked: str) -> tuple[Split, str]:
    """A split with a random test set and no validation photos yet, and the unit that it holds out."""
    photos = read_photos(study, manifest)
    table, unit, manifest = photos.table, _unit(photos.table, asked), photos.manifest  # without any skipped rows
    validating = (table["split"].map(PARTS) == "validation") & (parts == "validation").any()
    # The manifest's validation photos choose the epoch, so their encounters or animals must not be tested on.
    labels = table[UNIT_COLUMNS[unit]]
    free = ~labels.isin(labels[validating]).to_numpy()
    held = np.zeros(len(photos), bool)
    held[free] = draw_held_out(table[free], unit, TEST_SHARE[unit], 2, np.random.default_rng([study.seed, 0]))
    # A photo of no known encounter may be from one that is held out.
    doubtful = (table["encounter"] == "") & table["identity"].isin(photos.identities[held])
    unused = doubtful.to_numpy() & (unit == "encounters")
    notes = [f"The test set is {UNITS[unit]}, drawn at random."]
    if photos.inferred_encounters and unit == "encounters":
        notes.append("The encounters are inferred, so one that was not found may be in the training and test sets.")
    if unused.any():
        notes.append(f"Not used, because their encounter is not known: {count(int(unused.sum()), 'photo')}.")
    if leaky := unit == "photos":
        notes.append("This split is leaky: photos of one burst can be in both the training and test sets.")
    elif shared := encounter_leaks(table, pd.Series(np.where(held, "test", "train"))):
        leaky, notes = True, [*notes, *shared]
    known, test = photos.take(~held & ~unused), photos.take(held)
    return Split(known, np.zeros(len(known), bool), manifest.take(held), tuple(notes), leaky, test), unit


def split_photos(study: Study, hold_out: str | None = None) -> Split:
    """Split a study's photos into training, validation and test sets.

    The manifest's `split` column decides, or else the study's `hold_out` and `seed`. Validation photos come from the
    training set, and are held out in the same way as the test photos. A study that scores only the split `test` trains
    on the manifest's other side.

    Parameters:
        study: From `load_study`.
        hold_out: `encounters`, `identities` or `photos`. It overrules both the manifest and the study.
    Returns:
        A `Split`: the photos `known` and `test`, `validation` (a boolean for each known photo), `sizes` and `notes`,
        and `leaky`, which is true if photos of one encounter can be both known and tested.
    Example:
        >>> split_photos(study).leaky, split_photos(study, "photos").leaky
        (False, True)
    """
    if hold_out and hold_out not in UNITS:
        raise UserError(f"There is no way to hold out {hold_out!r}. {choices(hold_out, UNITS)}")
    manifest = study_manifest(study, with_training_side=not hold_out)
    parts = pd.Series("", index=manifest.table.index) if hold_out else _given_parts(manifest)
    if (parts == "test").any():
        split, unit = _given_split(study, manifest, parts)
    else:
        split, unit = _random_split(study, manifest, parts, hold_out or study.hold_out)
    table, animals = split.known.table, split.known.table["identity"]
    if (parts == "validation").any():
        held, note = (table["split"].map(PARTS) == "validation").to_numpy(), "The manifest gives the validation photos."
    else:
        held = draw_held_out(table, unit, VALIDATION_SHARE, 1, np.random.default_rng([study.seed, 1]))
        if animals[held].nunique() < 2:  # the test set has left the animals nothing to spare
            unit = "identities"
            held = draw_held_out(table, unit, VALIDATION_SHARE, 1, np.random.default_rng([study.seed, 1]))
        note = f"The validation photos are {UNITS[unit]} from the training set."
    if min(animals[held].nunique(), animals[~held].nunique()) < 2 or not animals.duplicated(keep=False)[held].any():
        fix = "Add photos, give a `split` column, or change `hold_out` in a study."
        raise NoSplitError(f"{manifest.file}: has too few {unit} to train on two animals and validate on two. {fix}")
    return replace(split, validation=held, notes=(*split.notes, note))


def split_manifest(split: Split) -> pd.DataFrame:
    """Every photo that is used, as a manifest with absolute paths and a `split` column."""
    known = split.known.table.assign(split=np.where(split.validation, "validation", "train"))
    table = pd.concat([known, split.test_rows.table.assign(split="test")], ignore_index=True)
    # Labels are written as they were given. The next reader then infers the others, for the test photos too.
    labels = [*SOURCES, *SOURCES.values()]
    given = pd.concat([split.known.manifest.table, split.test_rows.table]).drop_duplicates("row").set_index("row")
    table[labels] = given.loc[table["row"], labels].to_numpy()
    sources = [column for name, column in SOURCES.items() if ((table[column] == GIVEN) != (table[name] != "")).any()]
    columns = ["path", "identity", "split", *(name for name in COLUMNS[2:] if name != "split"), *sources]
    table = split.known.as_manifest(table)[columns]
    return table.loc[:, (table != "").any()]
