"""Make the missing masks, and look again for the study's own animal wherever the detector found none."""

import math

import cv2
import numpy as np

from jaguar_utils.curation.mask_check import MAX_FITTED, MIN_PHOTOS, Covers, expected_cover
from jaguar_utils.imaging.detect import CONFIDENCE, Detection
from jaguar_utils.imaging.dinov2 import SIZE
from jaguar_utils.imaging.masks import mask_box
from jaguar_utils.photos.auto_masks import Detections, find_animals, segment_each
from jaguar_utils.photos.inspection import NONE, Inspected
from jaguar_utils.photos.source import PhotoSource
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.samples import evenly_spaced
from jaguar_utils.study.settings import FrameSettings

# A photo's peak is the highest cover that is expected of any patch. These were chosen on training tigers and zebras.
MIN_PEAK = 0.4
PEAK_SHARE = 0.65  # of the median peak among the photos that have an animal
EDGE = 1 / 3  # the animal ends where the expected cover falls to this share of the peak


def _round_the_peak(expected: Covers, source: PhotoSource) -> Detection:
    """It has the least confidence that counts, so that its mask is flagged for a look."""
    smooth = cv2.resize(expected.reshape(math.isqrt(expected.size), -1), (SIZE, SIZE))
    _, pieces = cv2.connectedComponents((smooth > EDGE * smooth.max()).astype(np.uint8))
    box = source.in_pixels(mask_box(pieces == pieces.flat[smooth.argmax()]))
    return Detection(CONFIDENCE, tuple(np.divide(box, source.size_of_photo() * 2).tolist()))


def _recognise(photos: Inspected, missed: list[int], settings: FrameSettings) -> Detections | None:
    """The animals in the `missed` rows, going by the masks so far. None if they are too few, or there is no network."""
    masked = evenly_spaced([row for row, photo in photos.items() if photo.stats.animal], MAX_FITTED)
    if len(masked) < MIN_PHOTOS:
        return None
    sources = {row: photos[row].source.uncropped or photos[row].source for row in [*missed, *masked]}
    try:
        expected = dict(zip(sources, expected_cover(list(sources.values()), settings)[0], strict=True))
    except UserError:  # without its weights, the detector has the last word
        return None
    least = max(MIN_PEAK, PEAK_SHARE * np.median([expected[row].max() for row in masked]))
    return {row: [_round_the_peak(expected[row], sources[row])] for row in missed if expected[row].max() >= least}


def make_masks(photos: Inspected, listed: Detections, settings: FrameSettings) -> Inspected:
    """Make a mask for each photo that has none. The detector looks at those in which no animal is `listed`.

    Where the second look finds no animal either, the mask is empty.
    """
    unmasked = {row: photo.source for row, photo in photos.items() if photo.mask_source == NONE}
    unlisted = {row: source for row, source in unmasked.items() if not listed.get(row)}
    detections = listed | find_animals(unlisted, settings)
    masked = photos | segment_each(unmasked, detections, settings, settings.keep_undetected)
    missed = {row: source for row, source in unmasked.items() if detections.get(row) == []}
    if settings.keep_undetected or not missed:
        return masked
    found = _recognise(masked, list(missed), settings)
    if found is None and 2 * len(missed) > len(photos):
        # The detector does not know the species. So learn it from whatever is in the middle of the photos.
        masked |= segment_each(missed, detections, settings, keep_undetected=True)
        found = _recognise(masked, list(missed), settings)
    if found is None:
        return masked
    return masked | segment_each(missed, detections | found, settings, keep_undetected=False)
