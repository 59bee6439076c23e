"""Divide photos into parts, so that no encounter and no duplicate is in two. For training and `jaguar split`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaguar_utils.curation.duplicates import duplicate_groups
from jaguar_utils.curation.occasions import occasions
from jaguar_utils.measure import groups
from jaguar_utils.measure.groups import Rows
from jaguar_utils.photos.collection import Photos

# What a division costs.
SHARE_WEIGHT = 100  # for each part's squared distance from its share
TOO_FEW_GROUPS = 1e6  # for each group that a part lacks
NO_TRAINING = 10  # for an animal with no photo to train on
ONE_ENCOUNTER = 0.5  # for an animal that has three groups or more, and under two of them in the last part
MAX_MOVES = 20_000  # for all the restarts together


def inseparable(photos: Photos, labels: pd.Series) -> Rows:
    """Group the photos that share a label, an encounter or an occasion or are duplicates, and so on through chains."""
    encounters = groups.by_label(photos.table["encounter"])
    return groups.merged(groups.by_label(labels), encounters, duplicate_groups(photos), occasions(photos))


def divide_in_order(grouping: Rows, days: pd.Series, shares: Sequence[float]) -> Rows:
    """Each photo's part. Groups are taken by their first days, and cut where the parts come nearest to their shares."""
    sizes = days.groupby(grouping).agg(["min", "size"]).sort_values("min", kind="stable")["size"]
    reached = sizes.cumsum().to_numpy() / len(grouping)
    cuts = [0]
    for part, wanted in enumerate(np.cumsum(shares)[:-1], start=1):
        possible = reached[cuts[-1] : len(sizes) - (len(shares) - part)]  # each later part keeps a group
        cuts.append(cuts[-1] + 1 + int(np.abs(possible - wanted).argmin()))
    parts = np.repeat(range(len(shares)), np.diff([*cuts, len(sizes)]))
    return pd.Series(parts, sizes.index)[grouping].to_numpy()


def divide(
    grouping: Rows,
    identities: pd.Series,
    shares: Sequence[float],
    seed: int,
    *,
    spread: bool,
    two_encounters: bool = True,
    least_groups: int = 1,
) -> Rows:
    """Each photo's part. Groups are moved one at a time while the cost falls, from several random starts.

    The parts should have these shares of the photos. With `spread`, so should each animal's own photos, and it should
    keep some to train on. With `two_encounters` as well, it should have two groups in the second of two parts, so
    that it can be matched across them.
    """
    rng = np.random.default_rng([seed, 3])
    grouping = pd.factorize(grouping)[0]
    animals = pd.factorize(identities)[0]
    n_parts = len(shares)
    totals = np.bincount(animals)
    # For each group: the animals in it, and how many photos of each.
    members = [np.unique(animals[rows], return_counts=True) for rows in identities.groupby(grouping).indices.values()]
    can_spare_two = np.bincount(np.concatenate([present for present, _ in members])) > 2

    def place(group: int, part: int, sign: int = 1) -> None:
        present, numbers = members[group]
        photos[present, part] += sign * numbers
        visits[present, part] += sign
        part_photos[part] += sign * numbers.sum()
        part_groups[part] += sign

    def cost(some_animals: Rows | slice) -> float:
        total = SHARE_WEIGHT * np.square(part_photos / len(grouping) - shares).sum()
        total += TOO_FEW_GROUPS * (least_groups - part_groups).clip(min=0).sum()
        held = photos[some_animals] / totals[some_animals, None]
        untrained = held[:, -1] == 1 if n_parts == 2 else held.max(axis=1) == 1
        by_animal = np.square(held - shares).sum(axis=1) + NO_TRAINING * untrained
        if two_encounters and n_parts == 2:
            by_animal += ONE_ENCOUNTER * (can_spare_two[some_animals] & (visits[some_animals, -1] < 2))
        return float(total + spread * by_animal.sum() / len(totals))

    def cost_in(group: int, part: int) -> float:
        place(group, part)
        result = cost(members[group][0])
        place(group, part, -1)
        return result

    results = []
    for _ in range(int(np.clip(MAX_MOVES // (4 * n_parts * len(members)), 1, 30))):
        photos, visits = np.zeros((2, len(totals), n_parts), int)  # of each animal in each part
        part_photos, part_groups = np.zeros((2, n_parts), int)
        parts = rng.choice(n_parts, len(members), p=shares)
        for group, part in enumerate(parts):
            place(group, part)
        moved = True
        while moved:
            moved = False
            for group in rng.permutation(len(members)):
                place(group, parts[group], -1)
                costs = [cost_in(group, part) for part in range(n_parts)]
                if min(costs) < costs[parts[group]] - 1e-9:
                    parts[group] = np.argmin(costs)
                    moved = True
                place(group, parts[group])
        results.append((cost(slice(None)), parts))
    return min(results, key=lambda result: result[0])[1][grouping]
