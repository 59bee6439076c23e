"""Mask real frames with no box given, and compare the box round each mask with a listed one.

    python benchmarks/camera_frames.py BOXES.csv [SEGMENTER]

BOXES.csv lies among the frames. It has `path`, and `bbox_x`, `bbox_y`, `bbox_w` and `bbox_h` as shares of the frame.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from jaguar_utils import lab
from jaguar_utils.imaging.masks import box_fit
from jaguar_utils.imaging.segment import DEFAULT
from jaguar_utils.photos.decoding import read_mask
from jaguar_utils.study.loading import study_from_data


def main(file: str, segmenter: str = DEFAULT) -> None:
    boxes = pd.read_csv(file, index_col="path")[["bbox_x", "bbox_y", "bbox_w", "bbox_h"]]
    with TemporaryDirectory() as folder:
        paths = [Path(file).absolute().with_name(name) for name in boxes.index]
        pd.DataFrame({"path": paths, "identity": "any"}).to_csv(Path(folder, "manifest.csv"), index=False)
        started = time.perf_counter()
        photos = lab.open_masks(study_from_data(folder, segmenter=segmenter))
    seconds = (time.perf_counter() - started) / len(photos)
    fits = {s.photo.name: box_fit(read_mask(s.mask), (*boxes.loc[s.photo.name],)) for s in photos.sources if s.mask}
    table = pd.DataFrame({"iou": fits}).assign(flags=photos.table["flags"].to_numpy()).sort_values("iou")
    print(
        f"{table.round(2)}\nIoU of 0.7 or more: {(table['iou'] >= 0.7).sum()} of {len(table)}. {seconds:.1f} s a photo."
    )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    main(*sys.argv[1:])
