"""ALIKED keypoints, matched by the LightGlue network that was trained for them. Both are kornia's."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from jaguar_utils.data.frames import Picture
from jaguar_utils.machine import pick_device, resident
from jaguar_utils.models.base import Model
from jaguar_utils.models.local.learned import CONFIDENT, State, Weights, key_of, on_pattern, restore
from jaguar_utils.models.local.pairs import matcher
from jaguar_utils.study import Study

WEIGHTS = Weights({"kornia/aliked": "aliked-n16.pth", "kornia/lightglue": "aliked_lightglue.pth"})
KEYPOINTS = 512
# One row a keypoint: x, y, the picture's width and height, then the descriptor.
Keypoints = NDArray[np.float32]


def _current_names(state: State, network: Any) -> State:
    """Published files name the attention layers in an older way, and may lack a buffer that is not learned."""
    renamed = {re.sub(r"^(\w+_attn)\.(\d+)", r"transformers.\2.\1", name): values for name, values in state.items()}
    return {"confidence_thresholds": network.confidence_thresholds, **renamed}


def _build(files: list[Path], device: str) -> tuple[Any, Any]:
    from kornia.feature import ALIKED, LightGlue

    detector = restore(ALIKED("aliked-n16", max_num_keypoints=KEYPOINTS), files[0])
    # kornia prunes keypoints on a CPU and, at this number, not on a GPU. With pruning off, the two work alike.
    glue = LightGlue(None, input_dim=128, width_confidence=-1)
    glue = restore(glue, files[1], partial(_current_names, network=glue))
    return detector.to(pick_device(device)), glue.to(pick_device(device))


def _keypoints(detector: Any, picture: Picture) -> Keypoints:
    import torch

    with torch.inference_mode():
        rgb = torch.tensor(picture, device=next(detector.parameters()).device).permute(2, 0, 1)[None] / 255
        (found,) = detector(rgb)
    points, descriptors = found.keypoints.cpu().numpy(), found.descriptors.cpu().numpy()
    rows = np.hstack([points, np.tile(picture.shape[1::-1], (len(points), 1)), descriptors], dtype=np.float32)
    return rows[on_pattern(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), points)]


def _count(glue: Any, first: Keypoints, second: Keypoints) -> float:
    import torch

    def given(points: Keypoints) -> dict[str, Any]:
        rows = torch.tensor(points, device=next(glue.parameters()).device)[None]
        return {"keypoints": rows[..., :2], "image_size": rows[:, 0, 2:4], "descriptors": rows[..., 4:]}

    if not len(first) or not len(second):
        return 0.0
    with torch.inference_mode():
        (confidence,) = glue({"image0": given(first), "image1": given(second)})["scores"]
    return float((confidence > CONFIDENT).sum())


def load(name: str, study: Study) -> Model:
    kind, files = WEIGHTS.locate(name, study)
    key = key_of(files, "models/local/aliked.py")
    networks = partial(resident, (key, study.own_device), partial(_build, files, study.own_device))

    def extract(batch: list[Picture]) -> list[Keypoints]:
        with networks() as (detector, _):
            return [_keypoints(detector, picture) for picture in batch]

    def match(first: Keypoints, second: Keypoints) -> float:
        with networks() as (_, glue):
            return _count(glue, first, second)

    return matcher(name, kind, key, extract, match)
