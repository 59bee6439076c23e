"""Judge the masks by the keypoints that people have placed on the animals."""

import numpy as np
import pandas as pd

from jaguar_utils.imaging.masks import dilate
from jaguar_utils.manifest.keypoints import parse_keypoints
from jaguar_utils.photos.collection import Photos

COLUMNS = {"photo": int, "keypoint": "str", "x": int, "y": int, "outside_mask": bool, "outside_hole": bool}


def _within(point: tuple[float, ...], size: tuple[int, ...]) -> bool:
    return 0 <= point[0] < size[0] and 0 <= point[1] < size[1]


def check_keypoints(photos: Photos) -> pd.DataFrame:
    """Find which of the manifest's keypoints lie outside their photo's mask, and outside the dilated hole.

    Parameters:
        photos: From `open_photos` or `open_masks`. A point beyond the edge of its photo is not counted.
    Returns:
        A row for each visible keypoint: its `photo`'s row, the `keypoint`'s name, its `x` and `y` in the frame,
        `outside_mask` and `outside_hole`. It is empty if the manifest has no keypoints.
    Example:
        >>> check_keypoints(photos).empty
        True
    """
    rows = []
    for photo, cell in enumerate(photos.table["keypoints"]):
        if not (points := parse_keypoints(cell)):
            continue
        source = photos.sources[photo]
        mask = photos.frame(photo).mask
        hole = dilate(mask, photos.study.dilation)
        photo_size = source.size_of_photo()
        frame_size = mask.shape[::-1]
        for name, point in points.items():
            if not _within(point, photo_size):
                continue
            x, y = np.floor((np.add(point, 0.5) - source.area[:2]) * frame_size / source.area[2:]).astype(int)
            cropped_off = not _within((x, y), frame_size)
            rows.append((photo, name, x, y, cropped_off or not mask[y, x], cropped_off or not hole[y, x]))
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
