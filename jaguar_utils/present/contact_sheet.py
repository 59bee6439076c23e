"""`masks.html`: each mask on its photo, the doubtful ones first."""

import numpy as np
import pandas as pd

from jaguar_utils import store
from jaguar_utils.data.photos import Photos
from jaguar_utils.present.html import render, thumbnail
from jaguar_utils.present.sketches import outlined
from jaguar_utils.progress import in_parallel

MOST_SHOWN = 2000


def by_doubt(photos: Photos) -> pd.DataFrame:
    """`name`, `mask_source`, `flags` and `solidity` under each photo's number: flagged, then least like an animal.

    A mask that has caught scenery tends to be ragged, or to run along the frame's edge.
    """
    looks = (source.look(photos.study.dilation) for source in photos.sources)
    solidities, borders = zip(*((look.solidity, look.border_share) for look in looks), strict=True)
    table = photos.table[["name", "mask_source", "flags"]].assign(solidity=solidities)
    cropped = np.array([source.cropped for source in photos.sources])
    odd = cropped * (cropped.mean() < 0.25)  # among close-ups, a small mask is likely to be a part of the animal
    # Legs and stems part many a good mask, so that flag alone does not jump the queue as far as the others do.
    order = table.assign(
        plain=table["flags"].map({"in pieces": 1, "": 2}).fillna(0), merit=np.subtract(solidities, borders) - odd
    )
    return table.loc[order.sort_values(["plain", "merit"], na_position="first", kind="stable").index]


def cards(photos: Photos, listed: pd.DataFrame) -> list[dict[str, str]]:
    """The rows of `by_doubt` as pictures with captions."""

    def card(index: int) -> dict[str, str]:
        name, flags = listed.loc[index, ["name", "flags"]]
        source = photos.sources[index]  # a crop would hide whatever the mask has missed
        role = ", ".join(filter(None, (flags, "cropped to the mask" * source.cropped)))
        shown = source.uncropped or source
        key = store.digest(shown.key, store.code_digest("present/html.py", "present/sketches.py"))
        src = store.fetch_text("thumbnails", key, lambda: thumbnail(outlined(shown.frame())))
        return {"src": src, "name": name, "role": role}

    return in_parallel(card, listed.index.tolist(), "Drawing masks")


def contact_sheet(photos: Photos, listed: pd.DataFrame) -> str:
    return render("masks.html", label=photos.label, total=len(listed), shown=cards(photos, listed.head(MOST_SHOWN)))
