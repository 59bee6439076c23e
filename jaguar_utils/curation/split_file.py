"""`jaguar split`: a manifest for the user's own training code, whose parts share no encounter and no duplicate."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.curation.leaks import duplicate_pairs, pairs_sharing
from jaguar_utils.curation.manifest_file import portable, standard_dates
from jaguar_utils.curation.opening import read_photos
from jaguar_utils.datasets.locating import study_manifest
from jaguar_utils.manifest.table import INFERRED
from jaguar_utils.measure.protocols import protocols
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.source import NONE
from jaguar_utils.runtime.errors import UserError, choices, count
from jaguar_utils.study.settings import Study

UNITS = ("encounter", "site", "date", "identity")
TOLERANCE = 0.05  # a part that is further than this from its share gets a note
SHARE_WEIGHT, NO_TRAINING, ONE_ENCOUNTER = 100, 10, 0.5  # the costs in `_assign`
MAX_MOVES = 20_000  # for all its restarts together
Codes = NDArray[np.intp]


def _groups(photos: Photos, labels: pd.Series) -> Codes:
    """Photos stay together if they share a label or an encounter or are duplicates, and so on through chains."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = np.concatenate([pairs_sharing(labels), pairs_sharing(photos.table["encounter"]), duplicate_pairs(photos)])
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(photos), len(photos)))
    return connected_components(graph, directed=False)[1]


def _in_order(groups: Codes, days: pd.Series, shares: NDArray[np.float64]) -> Codes:
    """Cut the groups, in the order of their first days, where the parts come nearest to their shares."""
    ordered = days.groupby(groups).agg(["min", "size"]).sort_values("min", kind="stable")["size"]
    reached, cuts = ordered.cumsum().to_numpy() / len(groups), [0]
    for part, wanted in enumerate(shares.cumsum()[:-1], start=1):
        possible = reached[cuts[-1] : len(ordered) - (len(shares) - part)]  # each later part keeps a group
        cuts.append(cuts[-1] + 1 + int(np.abs(possible - wanted).argmin()))
    return pd.Series(np.repeat(range(len(shares)), np.diff([*cuts, len(ordered)])), ordered.index)[groups].to_numpy()


def _assign(groups: Codes, animals: Codes, shares: NDArray[np.float64], spread: bool, seed: int) -> Codes:
    """Give each group a part, by moving one at a time while the cost falls, from several random starts.

    The cost is how far the parts are from their shares. With `spread`, each animal should also be divided in those
    shares, keep photos to train on, and have two groups in the last part, so that it can be matched across them.
    """
    rng, parts, totals = np.random.default_rng([seed, 3]), len(shares), np.bincount(animals)
    members = [
        np.unique(animals[rows], return_counts=True) for rows in pd.Series(groups).groupby(groups).indices.values()
    ]
    many = np.bincount(np.concatenate([own for own, _ in members])) > 2

    def cost(own: Codes | slice) -> float:
        found = SHARE_WEIGHT * np.square(sizes / len(groups) - shares).sum() + 1e6 * (sizes == 0).sum()
        held = photos[own] / totals[own, None]
        untrained = held[:, -1] == 1 if parts == 2 else held.max(axis=1) == 1
        each = np.square(held - shares).sum(axis=1) + NO_TRAINING * untrained
        each += ONE_ENCOUNTER * (many[own] & (visits[own, -1] < 2)) if parts == 2 else 0
        return float(found + spread * each.sum() / len(totals))

    def place(group: int, part: int, sign: int = 1) -> None:
        own, numbers = members[group]
        photos[own, part] += sign * numbers
        visits[own, part] += sign
        sizes[part] += sign * numbers.sum()

    def cost_in(group: int, part: int) -> float:
        place(group, part)
        found = cost(members[group][0])
        place(group, part, -1)
        return found

    results = []
    for _ in range(int(np.clip(MAX_MOVES // (4 * parts * len(members)), 1, 30))):
        (photos, visits), sizes = np.zeros((2, len(totals), parts), int), np.zeros(parts, int)
        chosen, moved = rng.choice(parts, len(members), p=shares), True
        for group, part in enumerate(chosen):
            place(group, part)
        while moved:
            moved = False
            for group in rng.permutation(len(members)):
                place(group, chosen[group], -1)
                costs = [cost_in(group, part) for part in range(parts)]
                if min(costs) < costs[chosen[group]] - 1e-9:
                    chosen[group], moved = np.argmin(costs), True
                place(group, chosen[group])
        results.append((cost(slice(None)), chosen))
    return min(results, key=lambda result: result[0])[1][groups]


def _describe(table: pd.DataFrame, shares: dict[str, float], by: str) -> list[str]:
    notes, used = [], table[table["split"] != ""]
    for part, share in shares.items():
        rows = used[used["split"] == part]
        got, animals = len(rows) / len(used), count(rows["identity"].nunique(), "animal")
        notes.append(f"{part}: {count(len(rows), 'photo')} ({got:.0%}) of {animals}.")
        if abs(got - share) > TOLERANCE and part != "train":
            notes[-1] += (
                f" That is the nearest found to {share:.0%}, since the photos of one {by} or encounter stay together."
            )
    if "test" in shares:
        test = used[used["split"] == "test"]
        if by != "identity" and (unseen := {*test["identity"]} - {*used["identity"][used["split"] == "train"]}):
            notes.append(f"Only in the test set, with no photo to train on: {count(len(unseen), 'animal')}.")
        across = protocols(test).get("cross_encounter")
        matched = len({*across.identities[across.queries]}) if across else 0
        more = " A verdict needs five. To get more, raise --test" + (
            " or use --by identity." if by != "identity" else "."
        )
        notes.append(f"Test animals with two encounters or more, which an audit can match without bursts: {matched:,}.")
        notes[-1] += more if matched < 5 else ""
    if unused := len(table) - len(used):
        late = " or they belong with a photo from an earlier part" if by == "date" else ""
        notes.append(f"Left with an empty `split`, because their {by} is not known{late}: {count(unused, 'photo')}.")
    if (used["encounter_source"] == INFERRED).any() or (used["encounter"] == "").any():
        notes.append("Not all the encounters are given, so one that was not found may be in two parts.")
    return notes


def _read(study: Study, by: str) -> Photos:
    """Masks are made only if encounters must be guessed from the colours of coat and scene."""
    study = study.replace(infer_sides=False)
    photos = read_photos(study, manifest := study_manifest(study), segment=False)
    guessed = photos.encounters_from in ("", "appearance") and study.infer_encounters and by == "encounter"
    return read_photos(study, manifest) if guessed and (photos.table["mask_source"] == NONE).any() else photos


def make_split(study: Study, by: str, test: float, folds: int | None, folder: Path) -> tuple[pd.DataFrame, list[str]]:
    """The manifest, with paths relative to `folder`, and notes. With `folds`, the parts are fold1, fold2 and so on."""
    if by not in UNITS:
        raise UserError(f"There is no way to split by {by!r}. {choices(by, UNITS)}")
    shares = {f"fold{k + 1}": 1 / folds for k in range(folds)} if folds else {"train": 1 - test, "test": test}
    photos = _read(study, by)
    labels = standard_dates(photos).str[:10] if by == "date" else photos.table[by]
    if by == "encounter" and not labels.any() and photos.study.infer_encounters:  # no two photos seem to share one
        labels = photos.table["row"].astype(str)
    if not (known := (labels != "").to_numpy()).any():
        raise UserError(
            f"{photos.manifest.file}: no photo's {by} is known. Add a column `{by}`, or choose another --by."
        )
    groups, wanted = pd.factorize(_groups(photos, labels)[known])[0], np.array([*shares.values()])
    if groups.max() + 1 < len(shares):
        fall = f"fall into {count(groups.max() + 1, 'group')} by {by}, encounter and duplicates"
        raise UserError(
            f"{photos.manifest.file}: its photos {fall}, too few for {len(shares)} parts. Try another --by."
        )
    animals, parts = pd.factorize(photos.identities[known])[0], np.full(len(photos), "", object)
    if by == "date":
        parts[known] = np.array([*shares])[_in_order(groups, labels[known], wanted)]
        # A group goes by its first day. Its photos from a later part's days would let training see that time.
        starts = labels[known].groupby(parts[known]).min().sort_values()
        ends = pd.Series(parts).map(starts.shift(-1)).fillna("9999")
        parts[(labels > ends).to_numpy()] = ""
    else:
        parts[known] = np.array([*shares])[_assign(groups, animals, wanted, by != "identity", study.seed)]
    table = photos.table.assign(split=parts.astype(str))
    notes = ["The manifest's own `split` is not used."] if photos.table["split"].any() else []
    notes += [*photos.notes, *(f"Skipped {fault}" for fault in photos.manifest.skipped), *_describe(table, shares, by)]
    return portable(
        photos, table.assign(fold=table["split"].str.removeprefix("fold")) if folds else table, folder
    ), notes
