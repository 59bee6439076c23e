"""The background swap: who lends each photo a scene, and whether a model follows the animal or that scene."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, as_ranked, iter_rows
from jaguar_utils.measure.protocols import UNKNOWN, Protocol, may_share
from jaguar_utils.measure.retrieval import average_precision, chance_precision, per_identity


@dataclass(frozen=True)
class Donors:
    """For each photo, the indices of the two photos that lend it a scene: of its own animal, and of another.

    `near` is true where `own` may be from the photo's own group, whose light suits the animal better than another's.
    """

    own: NDArray[np.intp]
    stranger: NDArray[np.intp]
    near: NDArray[np.bool_]


def draw_donors(protocol: Protocol, seed: int = 0) -> Donors:
    """Choose, for each photo, the two photos whose backgrounds it gets in a background swap.

    Parameters:
        protocol, seed: One of `protocols`, and the seed of the draws.
    Returns:
        Photos' indices, shape (n,). `.stranger` shows another animal, all animals being equally likely. `.own` shows
        the same animal, from another group if that leaves the query a match. If no photo will do, it is the query.
    Example:
        >>> donors = draw_donors(protocol)
        >>> [float(np.mean(identities[donor] == identities)) for donor in (donors.own, donors.stranger)]
        [1.0, 0.0]
    """
    rng = np.random.default_rng([seed, 2])
    codes = protocol.codes
    photos_of = [np.flatnonzero(codes == animal) for animal in range(codes.max() + 1)]
    matchable = [np.intersect1d(photos, protocol.queries) for photos in photos_of]
    own = np.arange(len(codes))
    stranger = np.arange(len(codes))
    for animal, photos in enumerate(photos_of):
        groups = protocol.groups[photos]
        known = np.unique(groups[groups != UNKNOWN])
        others = [theirs for other, theirs in enumerate(matchable) if other != animal and len(theirs)]
        others = others or [np.flatnonzero(codes != animal)]
        for place, photo in enumerate(photos):
            apart = ~may_share(groups, slice(place, place + 1))[0]
            if len(known) > 2 and apart.any():  # a third group is left to hold the match
                usable = apart
            elif apart.any():
                usable = (groups == groups[place]) & (photos != photo)
            else:  # no query here, but perhaps one under a looser protocol
                usable = (photos != photo) & (len(photos) > 2)
            if usable.any():
                own[photo] = rng.choice(photos[usable])
            stranger[photo] = rng.choice(others[rng.integers(len(others))])
    groups = protocol.groups
    return Donors(own, stranger, (groups[own] == groups) | (groups[own] == UNKNOWN) | (groups == UNKNOWN))


def _exclude_with_donors(protocol: Protocol, *donors: NDArray[np.intp]) -> LazyMatrix:
    """Apply the protocol to the query and to these donors. Otherwise a scene need only find its own copy."""
    codes = protocol.codes
    photos = np.arange(len(codes))

    def block(queries: slice) -> NDArray[np.bool_]:
        involved = [some[queries] for some in (photos, *donors)]
        return np.any([(codes[some, None] == codes) & may_share(protocol.groups, some) for some in involved], axis=0)

    return LazyMatrix((len(codes), len(codes)), block)


def swap_table(own: Matrix, stranger: Matrix, protocol: Protocol, donors: Donors) -> pd.DataFrame:
    """Measure whether a model follows the animal or the scene when backgrounds are swapped.

    Parameters:
        own, stranger: Scores (n, n) of the photos in the scenes of those donors, against the photos as they are.
        protocol, donors: One of `protocols`, and its `draw_donors`.
    Returns:
        A row for each identity. `own`, `stranger` and `chance` are AP. In another animal's scene, `follows_scene` is
        the share of top matches that show that animal, `follows_animal` the share that show the query's, and
        `follows_by_chance` a random ranking's `follows_scene`. Tied top matches share the place. A query counts in
        those three only if both animals can be found.
    Example:
        >>> perfect = np.equal.outer(identities, identities) * 1.0
        >>> swap_table(perfect, perfect, protocol, draw_donors(protocol))["follows_animal"].tolist()
        [1.0, 1.0, 1.0, 1.0]
    """
    codes = protocol.codes
    n = len(codes)
    exclude = _exclude_with_donors(protocol, donors.own, donors.stranger)
    follows = np.full((3, n), np.nan)
    # For the top match, each animal loses one group. With the own donor's too, the query's would lose two.
    excluded = _exclude_with_donors(protocol, donors.stranger)
    rows = iter_rows(as_ranked(stranger, excluded), n, "stranger")
    for query, (row, leaves) in enumerate(zip(rows, iter_rows(excluded, n, "exclude"), strict=True)):
        scene, animal = (codes[~leaves] == codes[photo] for photo in (donors.stranger[query], query))
        if scene.any() and animal.any():
            top = row[~leaves] == row[~leaves].max()
            follows[:, query] = scene[top].mean(), animal[top].mean(), scene.mean()
    by_query = {
        "own": average_precision(own, protocol.identities, exclude),
        "stranger": average_precision(stranger, protocol.identities, exclude),
        "chance": chance_precision(protocol.identities, exclude),
        **dict(zip(("follows_scene", "follows_animal", "follows_by_chance"), follows, strict=True)),
    }
    table = pd.DataFrame({name: per_identity(values, protocol.identities) for name, values in by_query.items()})
    return table.reindex([name for name in pd.unique(protocol.identities) if name in table.index]).dropna(subset="own")
