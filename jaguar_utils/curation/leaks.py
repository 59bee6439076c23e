"""Find what joins the parts of a split: an encounter, duplicates, or animals that were together."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from jaguar_utils.curation.duplicates import duplicate_groups
from jaguar_utils.curation.occasions import occasions
from jaguar_utils.measure.groups import Rows
from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime.issues import Issue, note, warning


def find_leaks(table: pd.DataFrame, parts: Any, together: Rows, duplicates: Rows | None = None) -> Iterator[Issue]:
    """A warning for each kind of leak. `parts` has each row's part, or "" for none. `together` is from `occasions`."""
    copies = table.index if duplicates is None else duplicates
    used = table.assign(part=parts, together=together, duplicates=copies).query("part != ''")

    def divided(*keys: str) -> pd.Series:
        return used.groupby(list(keys))["part"].transform("nunique") > 1

    def examples(leaky: pd.DataFrame, key: str) -> list[str]:
        return leaky.drop_duplicates([key, "part"]).groupby(key)["name"].agg(" and ".join).tolist()

    shared = divided("encounter") & (used["encounter"] != "")
    same_animal = divided("encounter", "identity").groupby(used["encounter"]).transform("any")
    for one_animal in (True, False):
        if len(leaky := used[shared & (same_animal == one_animal)]):
            encounters = sorted(set(leaky["encounter"]))
            yield warning("encounter_leak", leaky["row"], encounters=encounters, one_animal=one_animal)
    if len(leaky := used[divided("duplicates")]):
        yield warning("duplicate_leak", leaky["row"], examples=examples(leaky, "duplicates"))
    named_already = (shared | divided("duplicates")).groupby(used["together"]).transform("any")
    if len(leaky := used[divided("together") & ~named_already]):
        yield warning("occasion_leak", leaky["row"], examples=examples(leaky, "together"))


def check_split(photos: Photos) -> list[Issue]:
    """What there is to say about the split that the manifest gives, if it gives one. A leak is a warning."""
    table = photos.table
    sizes = table["split"][table["split"] != ""].value_counts(sort=False)
    if len(sizes) < 2:
        return []
    leaks = list(find_leaks(table, table["split"], occasions(photos), duplicate_groups(photos)))
    unknown = table["row"][table["encounter"] == ""]
    return [note("split_checked", unknown, sizes=sizes.to_dict(), leaky=bool(leaks)), *leaks]
