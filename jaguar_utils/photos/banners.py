"""Group photos by camera and size, to find each group's banners. At night a black bar shows in few of its photos."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from jaguar_utils.imaging.banners import with_logo
from jaguar_utils.imaging.frames import Picture
from jaguar_utils.runtime.errors import count

EDGES = ("top", "bottom")
MIN_SHARE = 0.1  # of a group's photos, which must show a bar
LOGO_SAMPLE = 16
Shares = tuple[float, float]  # of the height, at each edge


def _camera(photo: Path) -> tuple[object, ...]:
    with Image.open(photo) as image:
        tags = Image.Image.getexif(image)
        return image.size, *(str(tags.get(tag)) for tag in (ExifTags.Base.Make, ExifTags.Base.Model))


def banners_by_camera(
    photos: Sequence[Path], seen: Sequence[Shares], picture: Callable[[int], Picture]
) -> list[Shares]:
    """What to crop from each photo, in whole per cent, from the bars that were `seen` in it and in its like."""
    crops, groups = np.zeros((len(photos), 2)), defaultdict(list)
    for index, photo in enumerate(photos if np.any(seen) else ()):
        groups[_camera(photo)].append(index)
    for group in groups.values():
        for edge, way in enumerate((1, -1)):
            if len(barred := [index for index in group if seen[index][edge]]) >= MIN_SHARE * len(group):
                # Makes that share a size may differ in their bars, and then the highest common one counts.
                share = np.quantile([seen[index][edge] for index in barred], 0.9, method="nearest")
                highest = [index for index in barred if abs(seen[index][edge] - share) < 0.006]
                sample = [picture(index)[::way] for index in highest[:: -(-len(highest) // LOGO_SAMPLE)]]
                reach = with_logo([one for one in sample if one.shape == sample[0].shape], float(share))
                crops[group, edge] = math.ceil(100 * reach) / 100
    return [*map(tuple, np.maximum(crops, np.ceil(100 * np.reshape(seen, (-1, 2))) / 100).tolist())]


def _where(shares: Sequence[Shares], least: float) -> dict[str, str]:
    """For each edge at which enough photos have a share, how many do, and how large it is."""
    found = {edge: [pair[place] for pair in shares if pair[place]] for place, edge in enumerate(EDGES)}
    return {
        edge: f"the {edge} of {count(len(some), 'photo')} (up to {max(some):.0%} of the height)"
        for edge, some in found.items()
        if len(some) >= least
    }


def banner_notes(left: Sequence[Shares], cropped: Sequence[Shares], auto: Sequence[str]) -> tuple[list[str], list[str]]:
    """The edges at which a banner is `left` in three photos or more, and notes on those and on what `auto` cropped."""
    done, notes = _where(cropped, 1), list[str]()
    for edge in auto:
        notes.append(
            f"A banner was cropped from {done[edge]}." if edge in done else f"No banner was found at the {edge}."
        )
    if found := {edge: where for edge, where in _where(left, 3).items() if edge not in auto}:
        flags, settings = (
            " ".join(f"--banner-{edge} auto" for edge in found),
            (f"`banner_{edge}: auto`" for edge in found),
        )
        notes.append(
            f"There seems to be a camera's banner at {', and at '.join(found.values())}. A model can read the place "
            f"and the date from it, which can raise BG/FG. Add {flags}, or {' and '.join(settings)} in a study."
        )
    return [*found], notes
