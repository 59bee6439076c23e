"""Split the photos into a training set, a validation set that chooses the epoch, and a test set."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation.duplicates import duplicate_groups
from jaguar_utils.curation.leaks import find_leaks
from jaguar_utils.curation.occasions import listed_occasions, occasions
from jaguar_utils.curation.opening import read_photos
from jaguar_utils.curation.splitter import divide, inseparable
from jaguar_utils.manifest.table import PARTS, Manifest
from jaguar_utils.measure import groups
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.locating import parts_of, study_manifest
from jaguar_utils.photos.validation import too_few
from jaguar_utils.runtime.errors import UserError, choices
from jaguar_utils.runtime.issues import Issue, in_words, note, warning
from jaguar_utils.study.settings import Study

TEST_SHARE = {"encounters": 0.3, "identities": 0.3, "photos": 0.2}
VALIDATION_SHARE = 0.2
UNIT_COLUMNS = {"encounters": "encounter", "identities": "identity", "photos": "row"}

Chosen = NDArray[np.bool_]  # one for each photo


class NoSplitError(UserError):
    """The photos have no fault, but cannot be split."""


@dataclass(frozen=True)
class Split:
    """`known` holds the training and validation photos, which are all that training is ever given."""

    known: Photos
    validation: Chosen
    test_rows: Manifest
    issues: tuple[Issue, ...]
    _test: Photos | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(in_words(self.issues))

    @property
    def leaky(self) -> bool:
        return any(issue.severity == "warning" for issue in self.issues)

    @property
    def sizes(self) -> str:
        """A sentence that gives the number of photos and animals in each part."""
        animals = self.known.table["identity"]
        parts = animals[~self.validation], animals[self.validation], self.test_rows.table["identity"]
        return str(note("split_sizes", sizes=[(len(part), part.nunique()) for part in parts]))

    @property
    def test(self) -> Photos:
        """The test photos. If the manifest names them, their files are not opened before this is used."""
        require_matchable(self.test_rows, "test")
        return self._test or read_photos(self.known.study, self.test_rows)


def require_matchable(part: Manifest, name: str) -> None:
    if shortage := too_few(part.table["identity"]):
        raise NoSplitError(f"{part.file}: the {name} set {shortage}")


def _hold_out(photos: Photos, unit: str, share: float, staying: Chosen, two_encounters: bool) -> Chosen:
    """Choose this share of the photos, in whole units, apart from those that are `staying`."""
    table = photos.table
    labels = table[UNIT_COLUMNS[unit]]
    grouping = groups.by_label(labels)
    if unit != "photos":  # which is leaky on purpose
        strict = inseparable(photos, labels)
        # A herd can chain most of the animals together. Then they are parted, and the leak is reported.
        grouping = strict if np.bincount(strict).max() <= (1 - share) * len(photos) else grouping
    # An animal's only photo could not be matched, and its only encounter would leave it nothing to train on.
    pieces = table["row"] if unit == "identities" else pd.Series(grouping).where(labels != "")
    of_its_animal = pieces.groupby(table["identity"]).transform("nunique")
    free = ~np.isin(grouping, grouping[staying | (of_its_animal < 2)]) & (labels != "")
    if two_encounters and unit != "identities":
        # An animal gives two encounters if it can still keep one. If it has few, that is more than the share.
        needed = (of_its_animal - 1).clip(upper=2) / of_its_animal
        share = needed.clip(lower=share)[free].mean()
    held = np.zeros(len(photos), bool)
    if free.any():
        held[free] = divide(
            grouping[free],
            table["identity"][free],
            [1 - share, share],
            photos.study.seed,
            spread=unit != "identities",
            two_encounters=two_encounters,
            least_groups=2,
        )
    return held


def _unit(table: pd.DataFrame, asked: str) -> str:
    """What is held out whole. If no encounter is known, only single photos can be."""
    return "photos" if asked == "encounters" and not table["encounter"].any() else asked


def _given_parts(manifest: Manifest) -> set[str]:
    """Which of train, validation and test the manifest gives. None, if all its rows have the same `split`."""
    table = manifest.table
    parts = parts_of(table["split"])
    if table["split"].nunique() < 2:
        if (parts == "test").any():
            raise NoSplitError(f"{manifest.file}: every row in use is a test row, so none may be trained on.")
        return set()
    for photo in table[parts.isna() & (table["split"] != "")].sort_values("row").itertuples():
        raise NoSplitError(
            f"{manifest.file}, {manifest.place(photo.row)}: split is {photo.split!r}. For training, write train, "
            "validation or test, here and in every row like it. Or delete the column."
        )
    if "test" in set(parts) and "train" not in set(parts):
        raise NoSplitError(f"{manifest.file}: no row has the split `train`, so there is nothing to train on.")
    return set(parts)


def _in_part(table: pd.DataFrame, part: str) -> Chosen:
    return (table["split"].map(PARTS) == part).to_numpy()


def _given_split(study: Study, manifest: Manifest) -> tuple[Split, str]:
    """The manifest's own split, with no validation photos yet, and the unit that it holds out."""
    testing = _in_part(manifest.table, "test")
    require_matchable(manifest.take(~testing), "training")
    known = read_photos(study, manifest.take(~testing))
    test = manifest.take(testing)
    seen = test.table[test.table["identity"].isin(known.identities)]
    given = note("split_given", seen["row"], without_encounters=bool((seen["encounter"] == "").any()))
    together = listed_occasions(manifest, study.encounter_minutes)
    issues = (given, *find_leaks(manifest.table, np.where(testing, "test", "train"), together))
    unit = _unit(known.table, "encounters" if len(seen) else "identities")
    return Split(known, np.zeros(len(known), bool), test, issues), unit


def _random_split(study: Study, manifest: Manifest, asked: str, given_validation: bool) -> tuple[Split, str]:
    """A split with a random test set and no validation photos yet, and the unit that it holds out."""
    photos = read_photos(study, manifest)
    table = photos.table
    unit = _unit(table, asked)
    # The manifest's validation photos choose the epoch, so their encounters or animals must not be tested on.
    staying = _in_part(table, "validation") & given_validation
    testing = _hold_out(photos, unit, TEST_SHARE[unit], staying, two_encounters=True)
    # A photo of no known encounter may be from one that is held out.
    unused = (table[UNIT_COLUMNS[unit]] == "") & table["identity"].isin(photos.identities[testing])
    inferred = unit == "encounters" and photos.inferred_encounters
    issues = [note("split_drawn", table["row"][unused], unit=unit, inferred=inferred)]
    if unit == "photos":
        issues.append(warning("split_by_photos"))
    else:
        parts = np.select([testing, unused], ["test", ""], "train")
        issues += find_leaks(table, parts, occasions(photos), duplicate_groups(photos))
    known = photos.take(~testing & ~unused)
    test_rows = photos.manifest.take(testing)
    return Split(known, np.zeros(len(known), bool), test_rows, tuple(issues), photos.take(testing)), unit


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
    if hold_out and hold_out not in UNIT_COLUMNS:
        raise UserError(f"There is no way to hold out {hold_out!r}. {choices(hold_out, UNIT_COLUMNS)}")
    manifest = study_manifest(study, with_training_side=not hold_out)
    # Beside rows that are marked for training, an empty cell means no part at all, as in `jaguar split`.
    unused = (manifest.table["split"] == "") & _in_part(manifest.table, "train").any() & (not hold_out)
    issues = [note("empty_split_unused", manifest.table["row"][unused])] if unused.any() else []
    manifest = manifest.take(~unused)
    given = set() if hold_out else _given_parts(manifest)
    if "test" in given:
        split, unit = _given_split(study, manifest)
    else:
        split, unit = _random_split(study, manifest, hold_out or study.hold_out, "validation" in given)

    animals = split.known.table["identity"]
    if "validation" in given:
        validation = _in_part(split.known.table, "validation")
    else:
        validation = _hold_out(split.known, unit, VALIDATION_SHARE, split.validation, two_encounters=False)
        also_trained = set(animals[validation]) & set(animals[~validation])
        if len(also_trained) < 2 and unit != "identities":  # the test set has left the animals nothing to spare
            unit = "identities"
            validation = _hold_out(split.known, unit, VALIDATION_SHARE, split.validation, two_encounters=False)
    fewest_animals = min(animals[validation].nunique(), animals[~validation].nunique())
    if fewest_animals < 2 or not animals.duplicated(keep=False)[validation].any():
        fix = "Add photos, give a `split` column, or change `hold_out` in a study."
        raise NoSplitError(f"{manifest.file}: has too few {unit} to train on two animals and validate on two. {fix}")
    issues.append(note("validation_photos", unit=unit, given="validation" in given))
    return replace(split, validation=validation, issues=(*split.issues, *issues))


def split_manifest(split: Split) -> pd.DataFrame:
    """Every photo that is used, as a manifest with absolute paths and a `split` column.

    Labels are written as they were given. The next reader then infers the others, for the test photos too.
    """
    given = split.known.manifest.table
    known = given[given["row"].isin(split.known.table["row"])]
    known = known.assign(split=np.where(split.validation, "validation", "train"))
    return split.known.as_manifest(pd.concat([known, split.test_rows.table.assign(split="test")], ignore_index=True))
