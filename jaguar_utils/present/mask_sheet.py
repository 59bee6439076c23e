"""`masks.html`, which shows each mask on its photo with the doubtful ones first, and the folder of masks to correct."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from PIL import Image

from jaguar_utils.manifest.corrections import box_tag, mask_names
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.present.photo_plots import brightening, draw_outline, thumbnail
from jaguar_utils.present.privacy import page_names
from jaguar_utils.present.templating import render
from jaguar_utils.runtime import store
from jaguar_utils.runtime.csv_text import to_csv
from jaguar_utils.runtime.files import replacing, write_together
from jaguar_utils.runtime.parallel import in_parallel
from jaguar_utils.runtime.shell import command_line

MAX_SHOWN = 2000
MAX_LARGE = 300
SMALL = 280  # pixels along the longer side of a photo on a page
LARGE = 640
THUMBNAILS = store.Step("thumbnails", 3, ("pillow", store.OPENCV))


def rank_masks(photos: Photos) -> pd.DataFrame:
    """List each photo's `name`, `mask_source`, `flags`, `solidity` and `mask_agreement`, the doubtful masks first.

    Without an agreement, shape decides: scenery tends to be ragged, or to run along the frame's edge. The index is the
    photo's number.
    """
    stats = [source.stats(photos.study.dilation) for source in photos.sources]
    table = photos.table[["name", "mask_source", "flags"]].assign(
        solidity=[mask.solidity for mask in stats], mask_agreement=photos.table["mask_agreement"]
    )
    order = pd.DataFrame(
        {
            # Legs and stems divide many good masks, so that flag alone does not put one first.
            "sound": table["flags"].isin(["", "in pieces"]),
            "agreement": table["mask_agreement"],
            "shape": table["solidity"] - [mask.border_share for mask in stats] - (table["flags"] != ""),
        }
    )
    return table.loc[order.sort_values(list(order), na_position="first", kind="stable").index]


def _drawn(source: PhotoSource, longest: int) -> str:
    """Whether the photo was brightened, as `+` or `-`, and then its `src`."""
    frame = source.frame()
    levels = brightening(frame)
    if levels is None:
        return "-" + thumbnail(draw_outline(frame), longest)
    return "+" + thumbnail(draw_outline(replace(frame, rgb=levels[frame.rgb])), longest)


def _card(source: PhotoSource, name: str, flags: str, longest: int) -> dict[str, str]:
    whole = source.uncropped or source  # a crop would hide whatever the mask has missed
    drawn = store.fetch_text("thumbnails", THUMBNAILS.key(whole.key, longest), lambda: _drawn(whole, longest))
    if drawn[0] == "+":
        name += ", brightened"
    if source.cropped:
        flags = f"{flags}, cropped to the mask".removeprefix(", ")
    return {"src": drawn[1:], "name": name, "role": flags}


def cards(photos: Photos, listed: pd.DataFrame) -> list[dict[str, str]]:
    """Turn rows of `rank_masks` into pictures with captions. The first are large enough to enlarge."""

    def card(place: int) -> dict[str, str]:
        index = listed.index[place]
        row = photos.table.loc[index]
        shown = _card(photos.sources[index], row["name"], row["flags"], LARGE if place < MAX_LARGE else SMALL)
        return shown | {"option": command_line("--exclude", row["name"] + box_tag(row["bbox"]))}

    return in_parallel(card, range(len(listed)), "Drawing masks")


def contact_sheet(photos: Photos, listed: pd.DataFrame, commands: Sequence[str] = (), report: str = "") -> str:
    """Beside a `report`, it gives the `commands` that correct a mask. Otherwise it lies among the masks' files."""
    return render(
        "masks.html",
        label=photos.credited_label,
        total=len(listed),
        by_shape=listed["mask_agreement"].isna().all(),
        shown=cards(photos, listed.head(MAX_SHOWN)),
        left_out=[_card(source, name, "left out", LARGE) for name, source in photos.undetected[:MAX_LARGE]],
        commands=commands,
        report=report,
    )


def write_masks(photos: Photos, folder: Path) -> pd.DataFrame:
    """Write `masks.csv`, `masks.html` and each mask, white on the animal at its photo's size. Returns their list."""
    names = mask_names(photos.table)
    listed = rank_masks(photos)
    shown = page_names(photos.study).photos(photos)

    def write(index: int) -> None:
        mask = photos.sources[index].read().mask
        with replacing(folder / names[index]) as temporary:
            Image.fromarray(mask).convert("L").save(temporary)

    # The list comes first, since it tells the folder reader that this folder is not an animal.
    digests = in_parallel(PhotoSource.drawing, photos.sources, "Reading masks")
    table = listed.assign(mask=pd.Series(names), shown_as=shown.table["name"], digest=pd.Series(digests))
    write_together({folder / "masks.csv": to_csv(table)})
    in_parallel(write, range(len(photos)), "Writing masks")
    write_together({folder / "masks.html": contact_sheet(shown, listed)})
    return listed
