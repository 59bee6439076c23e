"""Hide the detector's answer for a tenth of a manifest's photos, add frames of scenery, and count those that are kept.

    python benchmarks/second_look.py MANIFEST BOXES.csv

The other photos keep the manifest's masks. Scenery is cut from beside those masks, and from beside the boxes of the
camera-trap frames in BOXES.csv, which is as for `camera_frames`.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from jaguar_utils import lab
from jaguar_utils.imaging.frames import box_slices
from jaguar_utils.photos.decoding import read_mask, read_photo
from jaguar_utils.study.loading import study_from_data

SCENES = 20  # from the manifest's photos: those with most room


def beside(frame: lab.Frame) -> np.ndarray:
    """The largest square that stays clear of the mask's hull."""
    clear = np.pad(~lab.dilate(lab.convex_hull(frame.mask), 5), 1)
    room = cv2.distanceTransform(clear.astype(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1].astype(int)
    y, x = np.unravel_index(room.argmax(), room.shape)
    reach = room[y, x] - 1
    return frame.rgb[y - reach : y + reach, x - reach : x + reach]


def camera_scenery(file: Path) -> Iterator[np.ndarray]:
    for row in pd.read_csv(file).itertuples():
        frame = read_photo(file.with_name(row.path), None)
        box = np.multiply((row.bbox_x, row.bbox_y, row.bbox_w, row.bbox_h), frame.mask.shape[::-1] * 2)
        frame.mask[box_slices(tuple(box), frame.mask.shape)] = True
        yield beside(frame)


def main(manifest: Path, boxes: Path) -> None:
    table = pd.read_csv(manifest, dtype=str)[["path", "identity", "mask"]]
    table[["path", "mask"]] = table[["path", "mask"]].map(lambda name: manifest.absolute().parent / name)
    own = (beside(read_photo(row.path, row.mask)) for row in table.itertuples())
    scenes = [*sorted(own, key=np.size)[-SCENES:], *camera_scenery(boxes)]
    hidden = table.sample(frac=0.1, random_state=0)
    table.loc[hidden.index, "mask"] = ""
    with TemporaryDirectory() as folder, mock.patch("jaguar_utils.photos.auto_masks.detect_animals", return_value=[]):
        empty = pd.DataFrame({"path": [Path(folder, f"{n}.png") for n in range(len(scenes))], "identity": "none"})
        for scene, file in zip(scenes, empty["path"], strict=True):
            Image.fromarray(scene).save(file)
        pd.concat([table, empty]).to_csv(Path(folder, "manifest.csv"), index=False)
        photos = lab.open_photos(study_from_data(Path(folder, "manifest.csv"), infer_sides=False))
    kept = {source.photo: source.mask for source in photos.sources if source.mask}
    fits = [lab.iou(read_mask(kept[row.path]), read_mask(row.mask)) for row in hidden.itertuples() if row.path in kept]
    print(f"Recovered: {len(fits)} of {len(hidden)}, at a median IoU of {np.median(fits):.2f} with the hidden masks.")
    print(f"Scenery kept: {sum(file in kept for file in empty['path'])} of {len(empty)}.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(*map(Path, sys.argv[1:]))
