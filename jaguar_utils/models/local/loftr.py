"""kornia's LoFTR, which matches two pictures without detecting keypoints first."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from jaguar_utils.data.frames import Picture
from jaguar_utils.imaging.resize import squash
from jaguar_utils.machine import pick_device, resident
from jaguar_utils.models.base import Model
from jaguar_utils.models.local.learned import CONFIDENT, Weights, key_of, on_pattern, restore
from jaguar_utils.models.local.pairs import matcher
from jaguar_utils.study import Study

WEIGHTS = Weights({"kornia/loftr": "loftr_outdoor.ckpt"})
CELL = 8
# Every cell of one picture is compared with every cell of the other, so memory grows with the square of the area.
MOST_PIXELS = 512 * 512
Grey = NDArray[np.uint8]


def prepare(picture: Picture) -> Grey:
    """The picture in grey, in whole cells. This is what is stored: the network's own maps take 30 MB a picture."""
    scale = min(1, math.sqrt(MOST_PIXELS / math.prod(picture.shape[:2])))
    height, width = (CELL * max(1, round(side * scale / CELL)) for side in picture.shape[:2])
    return cv2.cvtColor(squash(picture, height, width), cv2.COLOR_RGB2GRAY)


def _build(file: Path, device: str) -> Any:
    from kornia.feature import LoFTR

    return restore(LoFTR(pretrained=None), file, lambda saved: saved["state_dict"]).to(pick_device(device))


def _count(network: Any, first: Grey, second: Grey) -> float:
    import torch

    device = next(network.parameters()).device
    with torch.inference_mode():
        here, there = (torch.tensor(grey, device=device)[None, None] / 255 for grey in (first, second))
        found = {name: values.cpu().numpy() for name, values in network({"image0": here, "image1": there}).items()}
    patterned = on_pattern(first, found["keypoints0"]) & on_pattern(second, found["keypoints1"])
    return float(np.count_nonzero(patterned & (found["confidence"] > CONFIDENT)))


def load(name: str, study: Study) -> Model:
    kind, files = WEIGHTS.locate(name, study)
    key = key_of(files, "models/local/loftr.py")

    def match(first: Grey, second: Grey) -> float:
        with resident((key, study.own_device), partial(_build, files[0], study.own_device)) as network:
            return _count(network, first, second)

    return matcher(name, kind, key, lambda batch: [prepare(picture) for picture in batch], match)
