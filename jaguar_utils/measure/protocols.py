"""Which photos are excluded from a query's ranking: those from its encounter, its site, or one of its flanks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jaguar_utils.measure.groups import by_label, merged
from jaguar_utils.measure.matrix import LazyMatrix
from jaguar_utils.measure.retrieval import expected_ap, identity_codes, per_identity

UNKNOWN = -1
GROUPED_BY = {"cross_encounter": "encounter", "cross_site": "site"}


def label_codes(labels: ArrayLike) -> NDArray[np.intp]:
    """One integer per photo for an optional label; `UNKNOWN` where it is blank."""
    values = np.asarray(labels, dtype=object)
    return pd.factorize(np.where(values == "", np.array(None), values))[0]


def _equal(labels: NDArray[np.intp], queries: slice | NDArray[np.intp]) -> NDArray[np.bool_]:
    """(queries, photos). Narrow integers are several times quicker to compare."""
    narrow = labels.astype(np.min_scalar_type(-2 - int(labels.max())))
    return narrow[queries, None] == narrow


def may_share(labels: NDArray[np.intp], queries: slice | NDArray[np.intp]) -> NDArray[np.bool_]:
    """(queries, photos): true unless the two labels are both known and differ."""
    shared = _equal(labels, queries) | (labels == UNKNOWN)
    shared[labels[queries] == UNKNOWN] = True
    return shared


@dataclass(frozen=True)
class Protocol:
    """A query may not be matched by a photo of its animal from its own group.

    A photo whose group is unknown might belong to any, so it is never a query or a match. It still competes in other
    animals' rankings.
    """

    name: str
    identities: NDArray[np.object_]
    groups: NDArray[np.intp]

    @cached_property
    def codes(self) -> NDArray[np.intp]:
        return identity_codes(self.identities)

    @property
    def exclude(self) -> LazyMatrix:
        """`exclude[q, g]` is true where g leaves q's ranking."""
        return self._matrix(lambda queries: _equal(self.codes, queries) & may_share(self.groups, queries))

    @property
    def own_animal(self) -> LazyMatrix:
        """True where g shows q's animal. Excluding those makes q a newcomer."""
        return self._matrix(lambda queries: _equal(self.codes, queries))

    @property
    def animals(self) -> int:
        """How many animals can be matched."""
        return len(set(self.codes[self.queries]))

    def same_flank_animals(self, sides: ArrayLike) -> int:
        """How many animals have a match that may show the query's own side."""
        photos = pd.DataFrame({"animal": self.codes, "group": self.groups, "side": np.asarray(sides)})
        photos = photos[photos["group"] != UNKNOWN]
        found = set()
        for other_side in ("left", "right"):
            groups = photos[photos["side"] != other_side].groupby("animal")["group"].nunique()
            found |= set(groups.index[groups > 1])
        return len(found)

    def same_flank(self, sides: ArrayLike) -> LazyMatrix:
        """`exclude`, and also every photo that is not known to show the query's side."""
        side = label_codes(sides)
        return self._matrix(lambda queries: self.exclude[queries] | ~_equal(side, queries) | (side == UNKNOWN))

    def cross_flank(self, sides: ArrayLike) -> LazyMatrix:
        """`exclude`, and also the query's own animal wherever it is not known to show the other side."""
        side = label_codes(sides)
        return self._matrix(
            lambda queries: self.exclude[queries] | (_equal(self.codes, queries) & may_share(side, queries))
        )

    def opposite_flank(self, sides: ArrayLike) -> LazyMatrix:
        """`cross_flank` with only the other side in the gallery, so that no animal gains by the way that it faces."""
        side = label_codes(sides)
        return self._matrix(lambda queries: self.exclude[queries] | may_share(side, queries))

    def flanks(self, sides: ArrayLike) -> dict[str, LazyMatrix]:
        """The three rules above, by name."""
        return {rule.__name__: rule(sides) for rule in (self.same_flank, self.cross_flank, self.opposite_flank)}

    @cached_property
    def _counts(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each query, the photos that are ranked, and those of them that show its animal."""
        known = pd.Series(self.groups != UNKNOWN)
        of_animal = known.groupby(self.codes).transform("sum")
        of_own_group = known.groupby([self.codes, self.groups]).transform("sum")
        matches = np.where(known, of_animal - of_own_group, 0)
        strangers = len(self.codes) - np.bincount(self.codes)[self.codes]
        return strangers + matches, matches

    @property
    def chance_top_match(self) -> float:
        """How often the first photo of a random ranking shows the right animal. Every animal counts equally."""
        ranked, matches = (number[self.queries] for number in self._counts)
        return float(per_identity(matches / ranked, self.identities[self.queries]).mean())

    @property
    def chance(self) -> float:
        """The mAP of a random ranking."""
        return float(per_identity(expected_ap(*self._counts), self.identities).mean())

    @property
    def queries(self) -> NDArray[np.intp]:
        """The photos that have a possible match."""
        _, matches = self._counts
        return np.flatnonzero(matches)

    @property
    def crowded_queries(self) -> int:
        """How many queries share their group with another animal, whose photos stay in the ranking."""
        animals = pd.Series(self.codes).groupby(self.groups).transform("nunique").to_numpy()
        return int((animals[self.queries] > 1).sum())

    def _matrix(self, block: Callable[[slice], NDArray[np.bool_]]) -> LazyMatrix:
        return LazyMatrix((len(self.codes), len(self.codes)), block)


def copy_labels(labels: pd.DataFrame) -> pd.Series:
    """A label that a photo shares with its copies."""
    return labels["copy_of"].where(labels["copy_of"] != "", labels["name"])


def group_labels(labels: pd.DataFrame, column: str) -> pd.Series:
    """The encounters or the sites. If no site is given, fixed cameras that were inferred stand in."""
    return (
        labels.get("inferred_camera", labels[column])
        if column == "site" and not labels[column].any()
        else labels[column]
    )


def _joined(groups: NDArray[np.intp], looser: Protocol) -> NDArray[np.intp]:
    """`groups`, where those of one animal have become one if a group of the `looser` protocol spans them."""

    def of_one_animal(labels: NDArray[np.intp]) -> NDArray[np.intp]:
        pairs = (looser.codes * len(labels) + labels).astype(object)
        return by_label(np.where((labels == UNKNOWN) | (groups == UNKNOWN), "", pairs))

    return groups[merged(of_one_animal(groups), of_one_animal(looser.groups))]


def verdict_protocol(available: Mapping[str, Protocol]) -> Protocol:
    """Choose the protocol that a verdict uses: across encounters, if the photos allow it."""
    return available.get("cross_encounter", available["paper"])


def protocols(labels: pd.DataFrame) -> dict[str, Protocol]:
    """Build the protocols that the labels allow. Each says which photos are excluded from a query's ranking.

    Parameters:
        labels: A table with `identity`, `encounter` and `site` for each photo. An empty label is unknown.
            If it also has `name` and `copy_of`, as from `open_photos`, a copy never matches its original. Sites that
            saw an animal in one encounter, as facing cameras do, are one site for that animal.
    Returns:
        By name, those of `paper`, `cross_encounter` and `cross_site` in which some query has a possible match. Each
        has `.exclude` (n, n), the `.chance` mAP, the indices of its `.queries`, and `.flanks(sides)` for more rules.
    Example:
        >>> found = protocols(pd.DataFrame({"identity": list("aaab"), "encounter": list("1121"), "site": ""}))
        >>> {name: rule.exclude[0].tolist() for name, rule in found.items()}
        {'paper': [True, False, False, False], 'cross_encounter': [True, True, False, False]}
    """
    identities = labels["identity"].to_numpy(dtype=object)
    photos = label_codes(copy_labels(labels)) if "copy_of" in labels else np.arange(len(labels))
    candidates = [Protocol("paper", identities, photos)]
    for name, column in GROUPED_BY.items():
        groups = label_codes(group_labels(labels, column))
        for looser in candidates:
            groups = _joined(groups, looser)
        candidates.append(Protocol(name, identities, groups))
    return {protocol.name: protocol for protocol in candidates if len(protocol.queries)}
