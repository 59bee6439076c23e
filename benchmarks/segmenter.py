"""Hide a manifest's masks, let the detector and a segmenter find them again, and say how well the two agree.

    python benchmarks/segmenter.py MANIFEST WORST.png [SEGMENTER]

The time is a true one only with an empty store. WORST.png shows the ten photos on which the masks differ most.
"""

import sys
import time
from pathlib import Path

import pandas as pd

from jaguar_utils import lab
from jaguar_utils.imaging.segment import DEFAULT
from jaguar_utils.photos.auto_masks import find_animals
from jaguar_utils.study.loading import study_from_data


def main() -> None:
    if len(sys.argv) not in (3, 4):
        raise SystemExit(__doc__)
    study = study_from_data(sys.argv[1], segmenter=[*sys.argv[3:], DEFAULT][0], infer_sides=False, check_masks=False)
    photos, segmenter = lab.open_photos(study), lab.load_segmenter(study)
    started = time.perf_counter()
    find_animals(dict(enumerate(photos.sources)), study)
    print(f"The detector takes {(time.perf_counter() - started) / len(photos):.2f} s a photo, with loading.")
    started = time.perf_counter()
    made = photos.segmented(segmenter, list(range(len(photos))))
    seconds = (time.perf_counter() - started) / len(photos)
    overlaps = pd.Series({row: lab.iou(frame.mask, photos.frame(row).mask) for row, frame in made.items()})
    print(f"The segmenter takes {seconds:.2f} s. IoU:\n{overlaps.describe([0.05, 0.25, 0.5, 0.75]).round(3)}")
    print(f"Under 0.85: {(overlaps < 0.85).sum()}. Under 0.5: {(overlaps < 0.5).sum()}.")
    panels = []
    for row, value in overlaps.nsmallest(10).items():
        panels += [(f"{photos.table['name'][row]}\ngiven", lab.draw_outline(photos.frame(row)))]
        panels += [(f"IoU {value:.2f}\nfound", lab.draw_outline(made[row]))]
    lab.picture_grid(panels, columns=4).savefig(Path(sys.argv[2]), dpi=200)


if __name__ == "__main__":
    main()
