"""Make the stored directions by which sides are inferred: `python -m benchmarks.directions MANIFEST[:SPLIT]...`.

Each manifest needs sides and masks, and counts equally. The result replaces `curation/directions.csv`, whose
opening comments are kept: correct the credit there.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from jaguar_utils import lab
from jaguar_utils.curation.flanks import DIRECTIONS, frame_moments
from jaguar_utils.imaging.dinov2 import load_dinov2
from jaguar_utils.imaging.facing import describe_facing
from jaguar_utils.study.loading import study_from_data

TURNED = 5  # every fifth photo is also seen on its side


def mean_directions(data: str) -> np.ndarray:
    """The mean direction of an animal that faces right, of one that is upright, and of one that is turned by 90°."""
    file, _, split = data.partition(".csv:")
    photos = lab.open_photos(study_from_data(f"{file}.csv" if split else file, split=split or None, infer_sides=False))
    moments, network = frame_moments(photos.sources, photos.study), load_dinov2(None, photos.study.device)
    signs = photos.table["side"].map({"right": 1, "left": -1, "": 0}).to_numpy()[:, None]
    turned = []
    for number, frame in enumerate(map(photos.frame, range(0, len(photos), TURNED))):
        rgb, mask = np.rot90(frame.rgb, 1 + 2 * number).copy(), np.rot90(frame.mask, 1 + 2 * number).copy()
        turned.append(describe_facing(lab.Frame(rgb, mask), network)["moments"][1])
    return normalize([normalize(part).mean(axis=0) for part in (signs * moments[:, 0], moments[:, 1], turned)])


def main(*sets: str) -> None:
    if not sets:
        raise SystemExit(__doc__)
    facing, down, turned = normalize(np.sum([mean_directions(data) for data in sets], axis=0))
    # A token also says where in the picture it is. Only what an upright animal has, and a turned one lacks, is kept.
    (upright,) = normalize([down - (down @ turned) * turned])
    credit = [line for line in DIRECTIONS.read_text("utf-8").splitlines(keepends=True) if line.startswith("#")]
    table = pd.DataFrame({"facing": facing, "upright": upright}).to_csv(index=False, float_format="%.4f")
    DIRECTIONS.write_text("".join(credit) + table, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
