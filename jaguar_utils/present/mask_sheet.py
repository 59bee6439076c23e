"""`masks.html`, which shows each mask on its photo with the doubtful ones first, and the folder of masks to correct."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from jaguar_utils.manifest.corrections import mask_names
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.present.advice import PAINT
from jaguar_utils.present.photo_plots import brightening, draw_outline, thumbnail
from jaguar_utils.present.privacy import private_folders, without_folders
from jaguar_utils.present.templating import render
from jaguar_utils.runtime import store
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.files import replacing, write_together
from jaguar_utils.runtime.parallel import in_parallel

MAX_SHOWN, MAX_LARGE = 2000, 300
SMALL, LARGE = 280, 640  # the longest side of a photo on a page
THUMBNAILS = store.Step("thumbnails", 2, ("pillow", store.OPENCV))


def rank_masks(photos: Photos) -> pd.DataFrame:
    """List each photo's `name`, `mask_source`, `flags`, `solidity` and `mask_agreement`, the doubtful masks first.

    Without an agreement, shape decides: scenery tends to be ragged, or to run along the frame's edge. The index is the
    photo's number.
    """
    measured = (source.stats(photos.study.dilation) for source in photos.sources)
    solidities, borders = zip(*((stats.solidity, stats.border_share) for stats in measured), strict=True)
    table = photos.table[["name", "mask_source", "flags"]].assign(solidity=solidities)
    table["mask_agreement"] = agreement = photos.table["mask_agreement"]
    # Legs and stems divide many good masks, so that flag alone does not put one first.
    order = {"sound": table["flags"].isin(["", "in pieces"]), "agreement": agreement}
    order["shape"] = np.subtract(solidities, borders) - (table["flags"] != "")
    return table.loc[pd.DataFrame(order).sort_values([*order], na_position="first", kind="stable").index]


def _drawn(source: PhotoSource, longest: int) -> str:
    """Whether the photo was brightened, as `+` or `-`, and then its `src`."""
    frame = source.frame()
    table = brightening(frame)
    shown = frame if table is None else replace(frame, rgb=table[frame.rgb])
    return ("-" if table is None else "+") + thumbnail(draw_outline(shown), longest)


def _card(source: PhotoSource, name: str, flags: str, longest: int) -> dict[str, str]:
    shown = source.uncropped or source  # a crop would hide whatever the mask has missed
    drawn = store.fetch_text("thumbnails", THUMBNAILS.key(shown.key, longest), lambda: _drawn(shown, longest))
    role = ", ".join(filter(None, (flags, "cropped to the mask" if source.cropped else "")))
    return {"src": drawn[1:], "name": f"{name}, brightened" if drawn[0] == "+" else name, "role": role}


def cards(photos: Photos, listed: pd.DataFrame) -> list[dict[str, str]]:
    """Turn rows of `rank_masks` into pictures with captions. The first are large enough to enlarge."""

    def card(place: int) -> dict[str, str]:
        name, flags = listed.iloc[place][["name", "flags"]]
        return _card(photos.sources[listed.index[place]], name, flags, LARGE if place < MAX_LARGE else SMALL)

    return in_parallel(card, range(len(listed)), "Drawing masks")


def contact_sheet(photos: Photos, listed: pd.DataFrame, commands: Sequence[str] = (), report: str = "") -> str:
    """Beside a `report`, it gives the `commands` that correct a mask. Otherwise it lies among the masks' files."""
    values = {
        "label": photos.credited_label,
        "total": len(listed),
        "commands": commands,
        "report": report,
        "paint": PAINT,
    }
    values["left_out"] = [_card(source, name, "left out", LARGE) for name, source in photos.undetected[:MAX_LARGE]]
    values["by_shape"] = listed["mask_agreement"].isna().all()
    page = render("masks.html", shown=cards(photos, listed.head(MAX_SHOWN)), **values)
    return without_folders(page, private_folders(photos))


def write_masks(photos: Photos, folder: Path) -> pd.DataFrame:
    """Write `masks.csv`, `masks.html` and each mask, white on the animal at its photo's size. Returns their list."""
    names, listed = mask_names(photos.table), rank_masks(photos)

    def write(index: int) -> None:
        source = photos.sources[index]
        with replacing(folder / names[index]) as temporary:
            Image.fromarray(source.read().mask).convert("L").save(temporary)

    # The list comes first, since it tells the folder reader that this folder is not an animal.
    write_together({folder / "masks.csv": to_csv(listed.assign(mask=pd.Series(names)))})
    in_parallel(write, range(len(photos)), "Writing masks")
    write_together({folder / "masks.html": contact_sheet(photos, listed)})
    return listed
