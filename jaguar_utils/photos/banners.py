"""Group photos by camera and size, to find each group's banners. At night a black bar shows in few of its photos."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from jaguar_utils.imaging.banners import with_logo
from jaguar_utils.manifest.headers import read_header
from jaguar_utils.photos.source import PhotoSource, Shares
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.runtime.samples import evenly_spaced

EDGES = ("top", "bottom")
MIN_SHARE = 0.1  # of a group's photos, which must show a bar
MIN_PHOTOS = 3  # with a banner, for a note
LOGO_SAMPLE = 16


def banners_by_camera(sources: Sequence[PhotoSource], seen: Sequence[Shares]) -> list[Shares]:
    """What to crop from each photo, in whole per cent, from the bars that were `seen` in it and in its like."""
    crops = np.reshape(seen, (-1, 2)).astype(float)
    cameras = defaultdict(list)
    if crops.any():
        for index, source in enumerate(sources):
            header = read_header(source.photo)
            cameras[header and (header.stored, header.camera)].append(index)
    for group in cameras.values():
        for edge, step in enumerate((1, -1)):
            barred = [index for index in group if seen[index][edge]]
            if len(barred) < MIN_SHARE * len(group):
                continue
            # Makes that share a size may differ in their bars, and then the highest common one counts.
            share = float(np.quantile([seen[index][edge] for index in barred], 0.9, method="nearest"))
            highest = [index for index in barred if abs(seen[index][edge] - share) < 0.006]
            sample = [sources[index].frame().rgb[::step] for index in evenly_spaced(highest, LOGO_SAMPLE)]
            reach = with_logo([pixels for pixels in sample if pixels.shape == sample[0].shape], share)
            crops[group, edge] = crops[group, edge].clip(min=reach)
    return list(map(tuple, (np.ceil(100 * crops) / 100).tolist()))


def banner_issues(left: Sequence[Shares], cropped: Sequence[Shares], auto: Sequence[str]) -> Iterator[Issue]:
    """What was `cropped` at the `auto` edges, and the other edges at which a banner is `left`."""
    remaining = {}
    for place, edge in enumerate(EDGES):
        shares = [pair[place] for pair in (cropped if edge in auto else left) if pair[place]]
        if edge in auto:
            yield note("banner_cropped", edge=edge, number=len(shares), share=max(shares, default=0))
        elif len(shares) >= MIN_PHOTOS:
            remaining[edge] = len(shares), max(shares)
    if remaining:
        yield note("banner_left", edges=remaining)
