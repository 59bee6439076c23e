"""Spoil a tenth of a manifest's masks, five times over, and count those in the first fifth of the contact sheet.

    python benchmarks/spoiled_masks.py MANIFEST...

In turn, a mask is shifted by 10% to 25% of the width, cut in half, or swapped for a quarter of the frame's scenery.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

from jaguar_utils import lab
from jaguar_utils.imaging.frames import Mask
from jaguar_utils.imaging.masks import UNLIKE
from jaguar_utils.manifest.corrections import mask_names
from jaguar_utils.photos.decoding import read_photo
from jaguar_utils.present.mask_sheet import rank_masks
from jaguar_utils.study.loading import study_from_data


def spoiled(mask: Mask, way: int, rng: np.random.Generator) -> Mask:
    (height, width), flips = mask.shape, rng.random(2) < 0.5
    rows, columns = np.meshgrid(range(height), range(width), indexing="ij")
    shift = np.array([[1, 0, rng.choice([-1, 1]) * rng.uniform(0.1, 0.25) * width], [0, 1, 0]])
    return (
        cv2.warpAffine(mask.astype(np.uint8), shift, (width, height)) > 0,
        mask & ((columns < np.median(columns[mask])) == flips[0]),
        ~mask & ((columns < width / 2) == flips[0]) & ((rows < height / 2) == flips[1]),
    )[way % 3]


def main(file: str) -> None:
    photos, counts = lab.open_masks(study := study_from_data(file)), []
    for rng in map(np.random.default_rng, range(5)):
        wrong, names = rng.choice(len(photos), len(photos) // 10, replace=False).tolist(), mask_names(photos.table)
        with TemporaryDirectory() as folder:
            for way, row in enumerate(wrong):
                mask = read_photo(photos.sources[row].photo, photos.sources[row].mask).mask
                Path(folder, names[row]).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(spoiled(mask, way, rng)).save(Path(folder, names[row]))
            listed = rank_masks(lab.open_masks(study.replace(masks=Path(folder))))
        early, flagged = listed.index[: len(photos) // 5].isin(wrong), listed["flags"][wrong].str.contains(UNLIKE)
        counts.append((len(wrong), early.sum(), flagged.sum()))
    print("{}: of {} spoiled, {} are in the first fifth and {} are flagged.".format(file, *np.sum(counts, axis=0)))
    print(f"Unspoiled, {photos.table['flags'].str.contains(UNLIKE).sum()} of {len(photos)} are flagged.")


if __name__ == "__main__":
    for manifest in sys.argv[1:] or sys.exit(__doc__):
        main(manifest)
