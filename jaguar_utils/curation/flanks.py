"""Infer which flank each photo shows, and check the given sides against the pictures."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.imaging.dinov2 import NETWORK, load_dinov2
from jaguar_utils.imaging.facing import FACING, Moments, describe_facing
from jaguar_utils.manifest.table import GIVEN, INFERRED
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.runtime.settings import RunSettings

DIRECTIONS = Path(__file__).with_name("directions.csv")  # `benchmarks/directions.py` writes it
NAMES = np.array(["", "right", "left"])  # indexed by 0, 1 and -1
USUAL_LENGTH = 20  # of a side view's horizontal moment. A shorter one is not stretched, so it stays doubtful
MIN_FACING = 0.25  # the cosine with the facing direction, for a photo to get a side
MIN_UPRIGHT = 0.2  # the cosine with the stored direction from back to legs, which a view from above lacks
MIN_ASPECT = 0.5  # a mask's width over its height, as a share of the set's median
MIN_AGREEMENT = 0.5  # the cosine between a set's own facing direction and the stored one
STORED_WEIGHT = 5  # the stored direction counts as this many photos, which steadies a small set
MIN_SIDE_VIEWS = 1 / 3  # with a smaller share of a set, those that pass are probably flukes
MIN_VOTES, ENOUGH_VOTES = 3, 10  # given sides, to overrule the stored sign, and to judge the direction itself
MIN_MAJORITY = 0.8
MAX_ERRORS, MAX_FLUKES = 0.05, 2  # wrong sides: as a share of all, and in one animal


@cache
def stored_directions() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    table = pd.read_csv(DIRECTIONS, comment="#")
    return table["facing"].to_numpy(), table["upright"].to_numpy()


def frame_moments(sources: Sequence[PhotoSource], settings: RunSettings) -> Moments:
    """Each frame's `token_moments`, (n, 2, d). They are 0 for an animal that looks too short to be seen from the side.

    The network is not built if all are in the store.
    """
    network = load_dinov2(settings.checkpoints.get(NETWORK), settings.device)

    def describe(source: PhotoSource) -> store.Arrays:
        key = store.digest(FACING.key(network.key), source.key)
        return store.fetch("facing", key, lambda: describe_facing(source.frame(), network))

    entries = cluster.map_items(describe, sources, "Finding sides", settings.scheduler)
    moments, aspects = (np.array([entry[name] for entry in entries]) for name in ("moments", "aspect"))
    moments[aspects < MIN_ASPECT * np.median(aspects)] = 0
    return moments


def _vote(signs: NDArray[np.intp], given: NDArray[np.intp], least: int) -> int | None:
    """1 if the given sides agree with these, -1 if they are the reverse, 0 if neither, and None if they are too few."""
    votes = (signs * given)[signs * given != 0]
    if len(votes) < least:
        return None
    return int(np.mean(votes > 0) >= MIN_MAJORITY) - int(np.mean(votes < 0) >= MIN_MAJORITY)


def facing_signs(moments: Moments, given: NDArray[np.intp]) -> NDArray[np.intp]:
    """1 for each photo of a right flank, -1 for a left one and 0 if unsure. `given` holds the known sides likewise.

    The direction is the first singular vector of the set's horizontal moments. The stored direction says which sign
    is right. For animals that are too unlike those behind it, only the given sides can.
    """
    facing, upright = stored_directions()
    lengths = np.linalg.norm(moments, axis=2).clip(min=[USUAL_LENGTH, 1e-6])
    across, down = (moments / lengths[..., None]).swapaxes(0, 1)
    across[down @ upright < MIN_UPRIGHT] = 0
    direction = np.linalg.eigh(across.T @ across + STORED_WEIGHT * np.outer(facing, facing))[1][:, -1]
    signs = np.where(np.abs(across @ direction) >= MIN_FACING, np.sign(across @ direction), 0).astype(np.intp)
    if np.mean(signs != 0) < MIN_SIDE_VIEWS:
        return 0 * signs
    agreement = direction @ facing
    if abs(agreement) >= MIN_AGREEMENT:
        return signs * int(np.sign(agreement))
    return signs * (_vote(signs, given, ENOUGH_VOTES) or 0)


def _without_flukes(sides: NDArray[np.intp], new: NDArray[np.bool_], animals: pd.Series) -> NDArray[np.intp]:
    """Where each animal is seen from one side, the few exceptions may all be mistakes, and give a cross-flank mAP."""
    sided = pd.Series(sides != 0)
    same = sided.groupby([animals, sides]).transform("sum")
    either = sided.groupby(animals).transform("sum")
    rarer = sided & (same <= either / 2)
    one_sided = rarer.sum() < MAX_ERRORS * np.count_nonzero(sides)
    return np.where(one_sided & rarer & new & (same <= MAX_FLUKES), 0, sides)


def label_sides(table: pd.DataFrame, moments: Moments) -> tuple[pd.DataFrame, list[Issue]]:
    """Fill in the sides that are blank, and add `side_flag` for those that the picture contradicts."""
    known = table["side"].map({"right": 1, "left": -1, "": 0}).to_numpy(np.intp)
    given = np.where(table["side_source"] == GIVEN, known, 0)
    blank = (table["side_source"] == "").to_numpy()
    signs = facing_signs(moments, given)
    issues = []
    if _vote(signs, given, MIN_VOTES) == -1:
        issues.append(note("sides_swapped"))
        signs = -signs
    contradicted = signs * given < 0
    if contradicted.any():
        issues.append(
            note("sides_contradicted", table["row"][contradicted], names=table["name"][contradicted].tolist())
        )
    table = table.assign(side_flag=np.where(contradicted, "looks " + NAMES[signs], ""))
    if not blank.any():
        return table, issues
    if _vote(signs, given, ENOUGH_VOTES) == 0:
        return table, [*issues, note("sides_unrelated")]
    if not signs.any():
        return table, [note("no_facing_direction")]
    sides = _without_flukes(np.where(blank, signs, known), blank & (signs != 0), table["identity"])
    new = blank & (sides != 0)
    issues.insert(0, note("sides_inferred", table["row"][new], network=NETWORK, unsure=int((blank & ~new).sum())))
    return table.assign(side=NAMES[sides], side_source=np.where(new, INFERRED, table["side_source"])), issues


def infer_sides(
    table: pd.DataFrame, sources: Sequence[PhotoSource], settings: RunSettings
) -> tuple[pd.DataFrame, list[Issue]]:
    """`label_sides` for these photos. Without the network's weights, the table is left as it is."""
    try:
        moments = frame_moments(sources, settings)
    except UserError as error:
        return table, [note("sides_need_network", network=NETWORK, why=str(error), given=table["side_source"].all())]
    return label_sides(table, moments)
