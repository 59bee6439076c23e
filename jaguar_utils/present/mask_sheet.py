"""`masks.html`, which shows each mask on its photo with the doubtful ones first, and the folder of masks to correct."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from jaguar_utils.data.corrections import mask_names
from jaguar_utils.data.decoding import read_photo
from jaguar_utils.data.photos import Photos
from jaguar_utils.present import render
from jaguar_utils.present.photo_plots import draw_outline, thumbnail
from jaguar_utils.present.tables import to_csv
from jaguar_utils.runtime import store
from jaguar_utils.runtime.files import replacing, write_together
from jaguar_utils.runtime.parallel import in_parallel

MAX_SHOWN = 2000
THUMBNAILS = store.Step("thumbnails", 1, ("pillow", store.OPENCV))


def rank_masks(photos: Photos) -> pd.DataFrame:
    """List each photo's `name`, `mask_source`, `flags` and `solidity`: flagged masks first, then the least plausible.

    A mask that includes scenery tends to be ragged, or to run along the frame's edge. The index is the photo's number.
    """
    measured = (source.stats(photos.study.dilation) for source in photos.sources)
    solidities, borders = zip(*((stats.solidity, stats.border_share) for stats in measured), strict=True)
    table = photos.table[["name", "mask_source", "flags"]].assign(solidity=solidities)
    cropped = np.array([source.cropped for source in photos.sources])
    odd = cropped * (cropped.mean() < 0.25)  # among close-ups, a small mask is likely to be a part of the animal
    # Legs and stems divide many good masks, so a mask with only that flag comes after those with other flags.
    group = table["flags"].map({"in pieces": 1, "": 2}).fillna(0)
    order = table.assign(group=group, plausibility=np.subtract(solidities, borders) - odd)
    return table.loc[order.sort_values(["group", "plausibility"], na_position="first", kind="stable").index]


def cards(photos: Photos, listed: pd.DataFrame) -> list[dict[str, str]]:
    """Turn rows of `rank_masks` into thumbnails with captions."""

    def card(index: int) -> dict[str, str]:
        name, flags = listed.loc[index, ["name", "flags"]]
        source = photos.sources[index]  # a crop would hide whatever the mask has missed
        role = ", ".join(filter(None, (flags, "cropped to the mask" if source.cropped else "")))
        shown = source.uncropped or source
        key = THUMBNAILS.key(shown.key)
        src = store.fetch_text("thumbnails", key, lambda: thumbnail(draw_outline(shown.frame())))
        return {"src": src, "name": name, "role": role}

    return in_parallel(card, listed.index.tolist(), "Drawing masks")


def contact_sheet(photos: Photos, listed: pd.DataFrame) -> str:
    return render("masks.html", label=photos.label, total=len(listed), shown=cards(photos, listed.head(MAX_SHOWN)))


def write_masks(photos: Photos, folder: Path) -> pd.DataFrame:
    """Write `masks.csv`, `masks.html` and each mask, white on the animal at its photo's size. Returns their list."""
    names, listed = mask_names(photos.table), rank_masks(photos)

    def write(index: int) -> None:
        source = photos.sources[index]
        with replacing(folder / names[index]) as temporary:
            Image.fromarray(read_photo(source.photo, source.mask).mask).convert("L").save(temporary)

    # The list comes first, since it tells the folder reader that this folder is not an animal.
    write_together({folder / "masks.csv": to_csv(listed.assign(mask=pd.Series(names)))})
    in_parallel(write, range(len(photos)), "Writing masks")
    write_together({folder / "masks.html": contact_sheet(photos, listed)})
    return listed
