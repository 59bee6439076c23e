"""Animal against scene: paste an animal into another's scene, and see whose photos that one picture pulls up."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, row_blocks, sorted_block
from jaguar_utils.measure.protocols import Protocol, may_share
from jaguar_utils.measure.retrieval import expected_ap, per_identity

# Which pictures were drawn is most of the noise in a pull. So there are as many as the audit can afford.
PER_PHOTO = 2  # pictures
FEWEST, MOST = 12, 48  # pictures of each animal
MAX_PICTURES = 2400  # with more animals than this allows, each gets fewer, down to two
CONTROLS = 16  # the unrelated pictures that show how high an animal's photos come by chance


@dataclass(frozen=True)
class Pastes:
    """Picture i shows the animal of photo `animal[i]` in the scene of photo `scene[i]`."""

    animal: NDArray[np.intp]
    scene: NDArray[np.intp]


def draw_pastes(protocol: Protocol, seed: int = 0) -> Pastes:
    """Choose which animals are pasted into which scenes. Every animal is pasted, and lends a scene, equally often.

    Parameters:
        protocol, seed: One of `protocols`, whose queries are used, and the seed of the draws.
    Returns:
        Photos' indices, one for each picture: `.animal`, and `.scene`, which is always of another animal.
    Example:
        >>> pastes = draw_pastes(protocol)
        >>> len(pastes.animal), bool((identities[pastes.animal] == identities[pastes.scene]).any())
        (64, False)
    """
    rng = np.random.default_rng([seed, 5])
    queries = protocol.queries
    photos_of = [queries[rows] for rows in pd.Series(queries).groupby(protocol.codes[queries]).indices.values()]
    number = len(photos_of)
    if number < 2:
        return Pastes(queries[:0], queries[:0])
    wanted = np.clip(PER_PHOTO * len(protocol.codes) // number, FEWEST, MOST)
    rounds = np.clip(MAX_PICTURES // number, 2, wanted)
    order = rng.permutation(number)
    animal, scene = (np.array([np.resize(rng.permutation(photos_of[one]), rounds) for one in order]) for _ in range(2))
    # In each round, every animal takes the scene of the one that stands so many places further on.
    shifts = np.resize(1 + rng.permutation(number - 1), rounds)
    lenders = (np.arange(number)[:, None] + shifts) % number
    return Pastes(animal.ravel(), scene[lenders, np.arange(rounds)].ravel())


def _outcome(rivals: NDArray[Any], matches: NDArray[Any], not_rivals: NDArray[Any]) -> tuple[float, int, int]:
    """The AP of the matches among the rivals, and how many photos and matches that ranks. All scores are ascending."""
    right, ahead, gone = (len(scores) - scores.searchsorted(matches) for scores in (matches, rivals, not_rivals))
    precision = (right / (right + ahead - gone)).sum() / max(len(matches), 1)
    return precision, len(matches) + len(rivals) - len(not_rivals), len(matches)


def pull_table(scores: Matrix, pastes: Pastes, protocol: Protocol, of_scene: Protocol | None = None) -> pd.DataFrame:
    """Measure how far a pasted picture pulls up the photos of its animal, and those of the animal whose scene it is.

    A pull is the AP of one animal's photos, among those of every animal but the two, minus their AP in the rankings of
    unrelated pictures. So bursts, ties and photos that resemble everything do not count as a pull.

    Parameters:
        scores, pastes: The pasted pictures against the untouched photos, (pictures, n), and their `draw_pastes`.
        protocol, of_scene: Which photos may match the pasted animal, and the scene's. By default, the rule is the same.
    Returns:
        For each identity, `animal_pull` when it is pasted, `scene_pull` when it lends the scene, and `top_match`, how
        often the top match is still right when it is pasted.
    Example:
        >>> pastes = draw_pastes(protocol)
        >>> perfect = np.equal.outer(identities[pastes.animal], identities) * 1.0
        >>> pull_table(perfect, pastes, protocol).mean().round(1).tolist()
        [0.7, 0.0, 1.0]
    """
    codes = protocol.codes
    total = len(pastes.animal)
    matrix = (
        scores if isinstance(scores, LazyMatrix) else LazyMatrix((total, len(codes)), np.asarray(scores).__getitem__)
    )
    photos_of = pd.Series(codes).groupby(codes).indices
    names = pd.unique(protocol.identities)
    cues = {
        "animal_pull": (pastes.animal, protocol.groups),
        "scene_pull": (pastes.scene, (of_scene or protocol).groups),
    }
    controls = np.random.default_rng(0).integers(max(total, 1), size=(total, CONTROLS))

    def allowed(photo: int, groups: NDArray[np.intp]) -> NDArray[np.intp]:
        """The photos of this photo's animal that may match it."""
        theirs = photos_of[codes[photo]]
        return theirs[~may_share(groups, slice(photo, photo + 1))[0, theirs]]

    targets = {
        cue: [(codes[photo], allowed(photo, groups)) for photo in photos] for cue, (photos, groups) in cues.items()
    }
    records = []
    top_match = []
    for block in row_blocks(total, len(codes)):
        excluded = np.any(
            [
                (codes[photos[block], None] == codes) & may_share(groups, photos[block])
                for photos, groups in cues.values()
            ],
            axis=0,
        )
        rows, _ = sorted_block(matrix, block, excluded)
        for picture, row, leaves in zip(range(total)[block], rows, excluded, strict=True):
            pair = codes[pastes.animal[picture]], codes[pastes.scene[picture]]
            rivals = np.sort(row[(codes != pair[0]) & (codes != pair[1])])
            own = codes[~leaves] == pair[0]
            top_match.append(own[row[~leaves] == row[~leaves].max()].mean() if own.any() else np.nan)
            for cue, target in product(cues, [picture, *controls[picture]]):
                animal, matches = targets[cue][target]
                real = target == picture
                if real or animal not in pair:
                    not_rivals = row[:0] if real else np.sort(row[photos_of[animal]])
                    records.append((cue, names[animal], real, *_outcome(rivals, np.sort(row[matches]), not_rivals)))
    table = pd.DataFrame(records, columns=["cue", "identity", "real", "ap", "ranked", "matches"])
    # A control ranks one animal fewer, which the formula for chance makes up for.
    table["excess"] = table["ap"] - expected_ap(table["ranked"].to_numpy(), table["matches"].to_numpy())
    real, control = (table[table["real"] == kind].pivot_table("excess", "identity", "cue") for kind in (True, False))
    pulls = real - control.reindex_like(real).fillna(0)
    pulls["top_match"] = per_identity(top_match, protocol.identities[pastes.animal])
    return pulls.reindex(columns=[*cues, "top_match"]).dropna()
