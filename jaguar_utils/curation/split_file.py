"""`jaguar split`: a manifest with a `split` column, for the user's own training code."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from jaguar_utils.curation.opening import read_photos
from jaguar_utils.curation.splitter import divide, divide_in_order, inseparable
from jaguar_utils.manifest.dates import standard_dates
from jaguar_utils.manifest.table import GIVEN
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.inspection import NONE
from jaguar_utils.photos.locating import study_manifest
from jaguar_utils.runtime.errors import UserError, choices, count
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.study.settings import Study

UNITS = ("encounter", "site", "date", "identity")
VERDICT = 5  # the animals that one needs
TOLERANCE = 0.05  # a part that is further than this from its share gets a note


def _test_animals(used: pd.DataFrame, test: pd.DataFrame, by: str) -> Issue:
    """How many test animals can be matched across encounters, and what could make that enough for a verdict."""
    in_all, in_test = (
        rows[rows["encounter"] != ""].groupby("identity")["encounter"].nunique() for rows in (used, test)
    )
    seen_twice = int((in_all >= 2).sum())
    whole_animals = seen_twice >= VERDICT and len(in_all) > VERDICT  # one must be left to train on
    larger = whole_animals if by == "identity" else (in_all >= 3).sum() >= VERDICT  # or one encounter of each
    animals = int((in_test >= 2).sum())
    by_identity = whole_animals and by != "identity"
    return note("test_animals", animals=animals, seen_twice=seen_twice, larger=bool(larger), by_identity=by_identity)


def _describe(table: pd.DataFrame, shares: dict[str, float], by: str) -> Iterator[Issue]:
    used = table[table["split"] != ""]
    for part, wanted in shares.items():
        rows = used[used["split"] == part]
        share = len(rows) / len(used)
        missed = wanted if abs(share - wanted) > TOLERANCE and part != "train" else None
        animals = rows["identity"].nunique()
        yield note("split_part", rows["row"], part=part, share=share, animals=animals, missed=missed, by=by)
    if "test" in shares:
        test = used[used["split"] == "test"]
        unseen = set(test["identity"]) - set(used["identity"][used["split"] == "train"])
        if unseen and by != "identity":
            yield note("only_in_test", animals=len(unseen))
        yield _test_animals(used, test, by)
    if len(used) < len(table):
        yield note("in_no_part", table["row"][table["split"] == ""], by=by)
    if (used["encounter_source"] != GIVEN).any():
        yield note("split_by_guessed_encounters")


def _read(study: Study, by: str) -> Photos:
    """Masks are made only if encounters must be guessed from the colours of coat and scene."""
    study = study.replace(infer_sides=False)
    manifest = study_manifest(study)
    photos = read_photos(study, manifest, segment=False)
    guessed = by == "encounter" and study.infer_encounters and photos.encounters_from in ("", "appearance")
    return read_photos(study, manifest) if guessed and (photos.table["mask_source"] == NONE).any() else photos


def make_split(study: Study, by: str, shares: dict[str, float]) -> Photos:
    """The study's photos, with the name of one of the `shares` as each one's `split`, and notes on those parts."""
    if by not in UNITS:
        raise UserError(f"There is no way to split by {by!r}. {choices(by, UNITS)}")
    photos = _read(study, by)
    table = photos.table
    labels = table["row"].map(standard_dates(photos.manifest)).str[:10] if by == "date" else table[by]
    if by == "encounter" and not labels.any() and study.infer_encounters:  # no two photos seem to share one
        labels = table["row"].astype(str)
    known = labels != ""
    if not known.any():
        raise UserError(
            f"{photos.manifest.file}: no photo's {by} is known. Add a column `{by}`, or choose another --by."
        )
    grouping = inseparable(photos, labels)[known]
    if len(set(grouping)) < len(shares):
        raise UserError(
            f"{photos.manifest.file}: its photos fall into {count(len(set(grouping)), 'group')} by {by}, since "
            f"those of one encounter or occasion stay together: too few for {len(shares)} parts. Try another --by."
        )

    if by == "date":
        numbers = divide_in_order(grouping, labels[known], list(shares.values()))
    else:
        numbers = divide(grouping, table["identity"][known], list(shares.values()), study.seed, spread=by != "identity")
    parts = pd.Series("", table.index)
    parts[known] = np.take(list(shares), numbers)
    if by == "date":
        # A group goes by its first day. Its photos from a later part's days would let training see that time.
        starts = labels[known].groupby(parts).min().sort_values()
        parts[labels > parts.map(starts.shift(-1)).fillna("9999")] = ""

    issues = [note("own_split_ignored")] if table["split"].any() else []
    table = table.assign(split=parts)
    return replace(photos, table=table, issues=(*issues, *photos.issues, *_describe(table, shares, by)))
