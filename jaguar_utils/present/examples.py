"""Choose the photo that a chapter works through by hand."""

import numpy as np
from numpy.typing import ArrayLike

from jaguar_utils.photos.collection import Photos


def example_photo(photos: Photos, among: ArrayLike | None = None) -> int:
    """Draw a photo that is fit to look at: one whose mask has no flag, from the larger half of the photos.

    No model or score plays a part, so the example is not a flattering one.

    Parameters:
        photos, among: The result of `open_photos`, whose study gives the seed, and the rows to draw from, if not all.
    Returns:
        The photo's row.
    Example:
        >>> example_photo(photos, among=[5])
        5
    """
    rows = np.arange(len(photos)) if among is None else np.asarray(among)
    unflagged = rows[photos.table["flags"].to_numpy()[rows] == ""]
    if len(unflagged):
        rows = unflagged
    pixels = np.array([photos.frame(row).mask.size for row in rows.tolist()])
    enough = min(np.median(pixels), photos.study.frame_size**2 / 2)  # frames that were reduced differ only by rounding
    return int(np.random.default_rng(photos.study.seed).choice(rows[pixels >= enough]))
