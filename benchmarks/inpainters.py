"""Seconds of one core for a fill, on every fifth photo of a study: `python benchmarks/inpainters.py [STUDY]`."""

import sys
import time

import cv2
import numpy as np

from jaguar_utils import lab


def main(study: str = "demo") -> None:
    cv2.setNumThreads(1)
    photos = lab.open_photos(lab.load_study(study))
    frames = [photos.frame(index) for index in range(0, len(photos), 5)]
    holes = [lab.dilate(frame.mask, photos.study.dilation) for frame in frames]
    for name in ("telea", "patches"):
        fill, seconds = lab.load_inpainter(lab.load_study(study, inpainter=name)).fill, []
        for frame, hole in zip(frames, holes, strict=True):
            started = time.process_time()
            fill(frame.rgb * ~hole[..., None], hole)
            seconds.append(time.process_time() - started)
        print(f"{name}: median {np.median(seconds):.3f} s, longest {max(seconds):.3f} s, over {len(frames)} photos")


if __name__ == "__main__":
    main(*sys.argv[1:])
