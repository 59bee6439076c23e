"""The background swap: whose scene each animal is given, and what the ranking then follows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaguar_utils.measure.matrix import LazyMatrix, Matrix, rows
from jaguar_utils.measure.protocols import UNKNOWN, Protocol, may_share
from jaguar_utils.measure.retrieval import average_precision, chance_precision, per_identity


@dataclass(frozen=True)
class Donors:
    """For each photo, the numbers of the two photos that lend it a scene.

    `near` is true where `own` may be from the photo's own group, whose light suits the animal better than another's.
    """

    own: NDArray[np.intp]
    stranger: NDArray[np.intp]
    near: NDArray[np.bool_]


def draw_donors(protocol: Protocol, seed: int = 0) -> Donors:
    """For each photo, an `own` photo of its animal and a `stranger` photo of another. All animals are as likely.

    The own photo must leave the query a match, and is from another group if it can be. Failing all, it is the query.
    """
    rng, codes = np.random.default_rng([seed, 2]), protocol.codes
    photos_of = [np.flatnonzero(codes == animal) for animal in range(codes.max() + 1)]
    matchable = [np.intersect1d(photos, protocol.queries) for photos in photos_of]
    own, stranger = np.arange(len(codes)), np.arange(len(codes))
    for animal, photos in enumerate(photos_of):
        groups = protocol.groups[photos]
        known = np.unique(groups[groups != UNKNOWN])
        others = [lent for other, lent in enumerate(matchable) if other != animal and len(lent)]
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


def _without(protocol: Protocol, *donors: NDArray[np.intp]) -> LazyMatrix:
    """The protocol's rule for the query and for these donors. Otherwise a scene need only find its own copy."""
    codes, photos = protocol.codes, np.arange(len(protocol.codes))

    def block(queries: slice) -> NDArray[np.bool_]:
        parties = [some[queries] for some in (photos, *donors)]
        return np.any([(codes[some, None] == codes) & may_share(protocol.groups, some) for some in parties], axis=0)

    return LazyMatrix((len(codes), len(codes)), block)


def swap_table(own: Matrix, stranger: Matrix, protocol: Protocol, donors: Donors) -> pd.DataFrame:
    """One row an identity, from the scores of the two swapped sets against the photos as they are.

    `own`, `stranger` and `chance` are AP. In a stranger's scene, `follows_scene` is the share of top matches that show
    that stranger, `follows_animal` the share that show the query's animal, and `follows_by_chance` a random ranking's
    `follows_scene`. Tied top matches share the place. A query counts in those three if both animals can be found.
    """
    codes, exclude, n = protocol.codes, _without(protocol, donors.own, donors.stranger), len(protocol.codes)
    # In this contest each animal loses one group. With the own donor's too, the query's would lose two.
    follows, contest = np.full((3, n), np.nan), _without(protocol, donors.stranger)
    for query, (row, leaves) in enumerate(zip(rows(stranger, n, "stranger"), rows(contest, n, "exclude"), strict=True)):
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
