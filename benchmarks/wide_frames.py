"""Paste animals small into wide scenes, give no box and no mask, and count those that are found.

    python benchmarks/wide_frames.py WORST.png MANIFEST... [--seed N] [--photos N]

A scene is 1280 x 720, quilted from six other photos' backgrounds with their animals filled in. The animal's longer side
is 15% to 30% of the scene's width. WORST.png shows the twelve that were found worst.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

from jaguar_utils import lab
from jaguar_utils.imaging.frames import Frame
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.decoding import read_mask
from jaguar_utils.study.loading import study_from_data

WIDTH, HEIGHT, ACROSS, DOWN = 1280, 720, 3, 2


def wide_frame(photos: Photos, index: int, rng: np.random.Generator) -> Frame:
    others = rng.choice(np.flatnonzero(photos.identities != photos.identities[index]), (DOWN, ACROSS), replace=False)
    tile = -(-WIDTH // ACROSS), HEIGHT // DOWN
    rows = [[cv2.resize(lab.inpaint(photos.frame(i), "patches", 10), tile) for i in row] for row in others]
    scene, mask = np.vstack([np.hstack(row) for row in rows])[:, :WIDTH].copy(), np.zeros((HEIGHT, WIDTH), bool)
    frame = photos.frame(index)
    x, y, width, height = cv2.boundingRect(frame.mask.astype(np.uint8))
    scale = rng.uniform(0.15, 0.3) * WIDTH / max(width, height)
    size = round(width * scale), round(height * scale)
    animal, shape = (
        cv2.resize(part[y : y + height, x : x + width], size, interpolation=cv2.INTER_AREA)
        for part in (frame.rgb, frame.mask.astype(np.uint8) * 255)
    )
    left, top = rng.integers(WIDTH - size[0]), rng.integers(HEIGHT - size[1])
    place = slice(top, top + size[1]), slice(left, left + size[0])
    mask[place] = shape > 127
    scene[place][mask[place]] = animal[mask[place]]
    return Frame(scene, mask)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("worst", type=Path)
    parser.add_argument("manifests", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--photos", type=int, default=40)
    asked = parser.parse_args()
    rng, sets = np.random.default_rng(asked.seed), [lab.open_photos(study_from_data(file)) for file in asked.manifests]
    orders = [rng.permutation(len(photos)) for photos in sets]
    truths = [wide_frame(sets[n % len(sets)], orders[n % len(sets)][n // len(sets)], rng) for n in range(asked.photos)]
    with TemporaryDirectory() as folder:
        for number, truth in enumerate(truths):
            Path(folder, f"{number:04}").mkdir()
            Image.fromarray(truth.rgb).save(Path(folder, f"{number:04}", "wide.jpg"), quality=90)
        started = time.perf_counter()
        found = lab.open_masks(study_from_data(folder))
        seconds = (time.perf_counter() - started) / len(found)
    masks = [read_mask(source.mask) for source in found.sources if source.mask]
    table = found.table.assign(iou=[lab.iou(mask, truth.mask) for mask, truth in zip(masks, truths, strict=True)])
    table["set"] = [asked.manifests[number % len(sets)] for number in table.index]
    table["found"], table["flagged"] = table["iou"] >= 0.5, table["flags"].str.contains("animal")
    print(f"Found at an IoU of 0.5 or more: {table['found'].sum()} of {len(table)}, in {seconds:.1f} s a photo.")
    print(f"Median IoU {table['iou'].median():.2f}.\n{table.groupby('set')['found'].agg(['sum', 'size'])}")
    print(table.groupby(["found", "flagged"]).size())
    panels = [
        (f"IoU {row.iou:.2f}\n{row.flags}", lab.draw_outline(Frame(truths[row.Index].rgb, masks[row.Index])))
        for row in table.nsmallest(12, "iou").itertuples()
    ]
    lab.picture_grid(panels).savefig(asked.worst, dpi=200)


if __name__ == "__main__":
    main()
