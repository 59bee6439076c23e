"""Time, recovered outline and copied limbs of the CPU inpainters: `python benchmarks/inpainters.py [DATA [SPLIT [N]]]`.

DATA is a study or a manifest with masks, of which every Nth photo is used. For the last figure, each mask loses
whatever is thinner than a seventh of the frame, and the animal is marked with a pattern too fine to steer a fill.
"""

import sys
import time

import cv2
import numpy as np

from jaguar_utils import lab
from jaguar_utils.study.loading import study_for

LIMB_RADIUS = 16
MARK = np.array([2, 0, -2])  # added to and taken from alternate pixels


def copied_share(frame: lab.Frame, name: str, dilation: int) -> float:
    """The share of the hole that is filled with copies of the limbs that were cut from the mask."""
    trunk = frame.mask & lab.dilate(~lab.dilate(~frame.mask, LIMB_RADIUS), LIMB_RADIUS)
    if not trunk.any():
        return np.nan
    signs = np.indices(trunk.shape).sum(axis=0) % 2 * 2 - 1
    marked = (frame.rgb + (signs * frame.mask)[..., None] * MARK).clip(0, 255).astype(np.uint8)
    filled = lab.inpaint(lab.Frame(marked, trunk), name, dilation)
    strength = np.abs(cv2.blur(filled @ MARK * signs / (MARK @ MARK), (4, 4)))
    return (strength > 0.75)[lab.dilate(trunk, dilation)].mean()


def main(data: str = "demo", split: str | None = None, step: str = "5") -> None:
    cv2.setNumThreads(1)
    study = study_for(data, split=split, check_masks=False, infer_sides=False, infer_encounters=False)
    photos = lab.open_photos(study)
    photos = photos.take(range(0, len(photos), int(step)))
    frames = [photos.frame(index) for index in range(len(photos))]
    strangers = lab.draw_donors(lab.protocols(photos.table)["paper"]).stranger
    for name in ("telea", "patches"):
        changed = study.replace(inpainter=name)
        fill, seconds = lab.load_inpainter(changed).fill, []
        for frame in frames:
            hole = lab.dilate(frame.mask, study.dilation)
            started = time.process_time()
            fill(frame.rgb * ~hole[..., None], hole)
            seconds.append(time.process_time() - started)
        holes = lab.detect_holes(lab.Pictures(photos, lab.variants(changed)["inpainted"]), strangers)
        copied = [copied_share(frame, name, study.dilation) for frame in frames]
        print(
            f"{name}, {len(frames)} photos: median {np.median(seconds):.3f} s, longest {max(seconds):.3f} s;",
            f"outline {(holes['own'] - holes['stranger']).mean():.3f};",
            f"copied limb {np.nanmean(copied):.2%} of the hole, at most {np.nanmax(copied):.1%}",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
