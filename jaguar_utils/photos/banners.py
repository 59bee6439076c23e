"""Group photos by camera and size, to find each group's banners. At night a black bar shows in few of its photos."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from jaguar_utils.imaging.banners import BANNER_SIZE, with_logo
from jaguar_utils.manifest.headers import read_header
from jaguar_utils.photos.source import PhotoSource, Shares
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.runtime.parallel import in_parallel
from jaguar_utils.runtime.samples import evenly_spaced

EDGES = ("top", "bottom")
MIN_SHARE = 0.1  # of a group's photos that could hide a bar, which must show one for the others to be cropped too
LOGO_SAMPLE = 16


def banners_by_camera(sources: dict[int, PhotoSource]) -> dict[int, Shares]:
    """What to crop from each row's photo that has a banner, in whole per cent, going by that photo and its like."""
    photos = [PhotoSource(source.photo, source.photo_digest, None, BANNER_SIZE) for source in sources.values()]
    seen = np.reshape(in_parallel(PhotoSource.banners, photos, "Finding banners"), (-1, 2))
    crops = np.nan_to_num(seen)
    cameras = defaultdict(list)
    if crops.any():
        for index, edge in np.argwhere(seen != 0):
            header = read_header(photos[index].photo)
            cameras[edge, header and (header.stored, header.camera)].append(index)
    for (edge, _), group in cameras.items():
        barred = [index for index in group if crops[index, edge]]
        if len(barred) < MIN_SHARE * len(group):
            continue
        # Makes that share a size may differ in their bars, and then the highest common one counts.
        share = float(np.quantile(crops[barred, edge], 0.9, method="nearest"))
        highest = [index for index in barred if abs(crops[index, edge] - share) < 0.006]
        sample = [photos[index].frame().rgb[:: -1 if edge else 1] for index in evenly_spaced(highest, LOGO_SAMPLE)]
        reach = with_logo([pixels for pixels in sample if pixels.shape == sample[0].shape], share)
        crops[group, edge] = crops[group, edge].clip(min=reach)
    rounded = (np.ceil(100 * crops) / 100).tolist()
    return {row: tuple(shares) for row, shares in zip(sources, rounded, strict=True) if any(shares)}


def banner_issues(
    sources: dict[int, PhotoSource], found: dict[int, Shares], asked: tuple[float | str, ...]
) -> Iterator[Issue]:
    """What was cropped at the edges where `auto` was `asked`, and what was `found` but left at those with 0."""
    remaining = {}
    for place, edge in enumerate(EDGES):
        cropped = [source.banner[place] for source in sources.values() if source.banner[place]]
        left = [shares[place] for row, shares in found.items() if shares[place] and not sources[row].boxed]
        if cropped and isinstance(asked[place], str):
            yield note("banner_cropped", edge=edge, number=len(cropped), share=max(cropped))
        if left and not asked[place]:
            remaining[edge] = len(left), max(left)
    if remaining:
        yield note("banner_left", edges=remaining)
