"""kornia's learned matchers: ALIKED keypoints, with LightGlue or as mutual nearest neighbours, and LoFTR."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from jaguar_utils.imaging.frames import Picture, resize
from jaguar_utils.models.base import Kind, Model
from jaguar_utils.models.checkpoints import Problem
from jaguar_utils.models.matchers.base import matcher
from jaguar_utils.runtime import hub, store
from jaguar_utils.runtime.devices import keep_loaded, pick_device
from jaguar_utils.runtime.errors import UserError, missing_libraries, one_line
from jaguar_utils.study.settings import ModelSettings

MIN_CONFIDENCE = 0.5  # a pair's score is the number of its matches above this confidence, as in WildFusion
MIN_SIMILARITY = 0.75  # of two descriptors that are mutual nearest neighbours, as in the demo of ALIKED's authors
LIBRARIES = ("torch", "kornia", "pillow", store.OPENCV)
KEYPOINTS = 512  # the most that ALIKED finds in a picture
CELL = 8  # the pixels across one of LoFTR's cells
# LoFTR compares every cell of one picture with every cell of the other, so memory grows with the square of the area.
LOFTR_PIXELS = 512 * 512
State = dict[str, Any]
Grey = NDArray[np.uint8]
# One row a keypoint: x, y, the picture's width and height, then the descriptor.
Keypoints = NDArray[np.float32]


@dataclass(frozen=True)
class Weights:
    """One model's files, each under the hub repository that kornia takes it from."""

    files: dict[str, str]
    step: store.Step

    def _repositories(self) -> list[hub.Repository]:
        return [hub.Repository(source, required=(file,), optional=()) for source, file in self.files.items()]

    def missing(self, name: str, settings: ModelSettings) -> list[Problem]:
        problems: list[Problem] = list(missing_libraries("kornia"))
        for repository in self._repositories():
            problems += repository.missing(settings.checkpoints.get(name))
        return problems

    def locate(self, name: str, settings: ModelSettings) -> tuple[Kind, list[Path], str]:
        """The model's kind, its files in order, and its key. They are downloaded unless the study names a folder."""
        folder = settings.checkpoints.get(name)
        files = [file for repository in self._repositories() for file in repository.fetch_files(folder)]
        key = self.step.key([hub.content_key([file]) for file in files])
        return "supplied" if folder else "pretrained", files, key


ALIKED_WEIGHTS = Weights(
    {"kornia/aliked": "aliked-n16.pth", "kornia/lightglue": "aliked_lightglue.pth"}, store.Step("aliked", 1, LIBRARIES)
)
ALIKED_MNN_WEIGHTS = Weights({"kornia/aliked": "aliked-n16.pth"}, store.Step("aliked-mnn", 1, LIBRARIES))
LOFTR_WEIGHTS = Weights({"kornia/loftr": "loftr_outdoor.ckpt"}, store.Step("loftr", 1, LIBRARIES))


def _load_weights(network: Any, file: Path, device: str, adapt: Callable[[State], State] = dict) -> Any:
    """Load every one of the network's weights from the file, ready for inference. No code in the file is run."""
    import torch

    try:
        state = adapt(torch.load(file, map_location="cpu", weights_only=True))
        network.load_state_dict(state)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(
            f"{file} does not hold plain weights for {type(network).__name__} ({one_line(error)}). Download it again."
        ) from error
    # NaN is never above a threshold, so such weights would give every pair a plausible score of 0.
    if not all(torch.isfinite(values).all() for values in state.values()):
        raise UserError(f"{file} has weights that are NaN or infinite. Download it again.")
    return network.eval().requires_grad_(False).to(pick_device(device))


def _tensor_for(network: Any, values: NDArray[Any]) -> Any:
    import torch

    return torch.tensor(values, device=next(network.parameters()).device)


def _has_texture(grey: Grey, points: NDArray[Any]) -> NDArray[np.bool_]:
    """Which points, as (x, y), have more than one shade within 4 pixels.

    These networks know where a point lies, so they could match the blank parts of two cut-outs by position alone.
    """
    varied = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8)) > 0
    x, y = np.clip(np.round(points).astype(int), 0, np.array(grey.shape[::-1]) - 1).T
    return varied[y, x]


def _current_names(state: State, network: Any) -> State:
    """Published files name the attention layers in an older way, and may lack a buffer that is not learned."""
    renamed = {re.sub(r"^(\w+_attn)\.(\d+)", r"transformers.\2.\1", name): values for name, values in state.items()}
    return {"confidence_thresholds": network.confidence_thresholds, **renamed}


def _build_aliked(files: list[Path], device: str) -> tuple[Any, Any]:
    """The detector, and LightGlue if its file is among these."""
    from kornia.feature import ALIKED, LightGlue

    detector = _load_weights(ALIKED("aliked-n16", max_num_keypoints=KEYPOINTS), files[0], device)
    if len(files) == 1:
        return detector, None
    # kornia prunes keypoints on a CPU and, at this number, not on a GPU. With pruning off, the two work alike.
    glue = LightGlue(None, input_dim=128, width_confidence=-1)
    return detector, _load_weights(glue, files[1], device, partial(_current_names, network=glue))


def _keypoints(detector: Any, picture: Picture) -> Keypoints:
    (detected,) = detector(_tensor_for(detector, picture).permute(2, 0, 1)[None] / 255)
    points = detected.keypoints.cpu().numpy()
    sizes = np.tile(picture.shape[1::-1], (len(points), 1))
    rows = np.hstack([points, sizes, detected.descriptors.cpu().numpy()], dtype=np.float32)
    return rows[_has_texture(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), points)]


def _aliked_matches(glue: Any, first: Keypoints, second: Keypoints) -> NDArray[Any]:
    """The confident matches, as `MatchedPoints`."""

    def inputs(points: Keypoints) -> dict[str, Any]:
        rows = _tensor_for(glue, points)[None]
        return {"keypoints": rows[..., :2], "image_size": rows[:, 0, 2:4], "descriptors": rows[..., 4:]}

    answer = glue({"image0": inputs(first), "image1": inputs(second)})
    ours, theirs = answer["matches"][0][answer["scores"][0] > MIN_CONFIDENCE].cpu().numpy().T
    return np.column_stack([first[ours, :2], second[theirs, :2], np.ones(len(ours))])


def _mutual_matches(first: Keypoints, second: Keypoints) -> NDArray[Any]:
    """The keypoints that are each other's nearest, and alike enough, as `MatchedPoints`."""
    similarity = first[:, 4:] @ second[:, 4:].T
    nearest = similarity.argmax(axis=1)
    mutual = similarity.argmax(axis=0)[nearest] == np.arange(len(first))
    ours = mutual & (similarity.max(axis=1) >= MIN_SIMILARITY)
    return np.column_stack([first[ours, :2], second[nearest[ours], :2], np.ones(ours.sum())])


def load_aliked(name: str, settings: ModelSettings) -> Model:
    mutual = name == "aliked-mnn"
    kind, files, key = (ALIKED_MNN_WEIGHTS if mutual else ALIKED_WEIGHTS).locate(name, settings)
    networks = partial(keep_loaded, (key, settings.own_device), partial(_build_aliked, files, settings.own_device))

    def extract(batch: list[Picture]) -> list[Keypoints]:
        with networks() as (detector, _):
            return [_keypoints(detector, picture) for picture in batch]

    def matches(first: Keypoints, second: Keypoints) -> NDArray[Any]:
        if not len(first) or not len(second):
            return np.zeros((0, 5))
        if mutual:
            return _mutual_matches(first, second)
        with networks() as (_, glue):
            return _aliked_matches(glue, first, second)

    def match(first: Keypoints, second: Keypoints) -> float:
        return float(len(matches(first, second)))

    def points(first: Picture, second: Picture) -> NDArray[Any]:
        return matches(*extract([first, second]))

    return matcher(name, kind, key, extract, match, points, threaded=mutual)


def loftr_input(picture: Picture) -> Grey:
    """The picture in grey, in whole cells. This is what is stored: the network's own maps take 30 MB a picture."""
    scale = min(1, math.sqrt(LOFTR_PIXELS / math.prod(picture.shape[:2])))
    height, width = (CELL * max(1, round(length * scale / CELL)) for length in picture.shape[:2])
    return cv2.cvtColor(resize(picture, height, width), cv2.COLOR_RGB2GRAY)


def _build_loftr(file: Path, device: str) -> Any:
    from kornia.feature import LoFTR

    return _load_weights(LoFTR(pretrained=None), file, device, lambda saved: saved["state_dict"])


def _loftr_matches(network: Any, first: Grey, second: Grey) -> NDArray[Any]:
    """The confident matches, as `MatchedPoints`."""
    here, there = (_tensor_for(network, grey)[None, None] / 255 for grey in (first, second))
    matches = {name: values.cpu().numpy() for name, values in network({"image0": here, "image1": there}).items()}
    textured = _has_texture(first, matches["keypoints0"]) & _has_texture(second, matches["keypoints1"])
    points = np.column_stack([matches["keypoints0"], matches["keypoints1"], np.ones(len(textured))])
    return points[textured & (matches["confidence"] > MIN_CONFIDENCE)]


def load_loftr(name: str, settings: ModelSettings) -> Model:
    kind, files, key = LOFTR_WEIGHTS.locate(name, settings)

    def matches(first: Grey, second: Grey) -> NDArray[Any]:
        with keep_loaded((key, settings.own_device), partial(_build_loftr, files[0], settings.own_device)) as network:
            return _loftr_matches(network, first, second)

    def extract(batch: list[Picture]) -> list[Grey]:
        return [loftr_input(picture) for picture in batch]

    def points(first: Picture, second: Picture) -> NDArray[Any]:
        here, there = extract([first, second])
        zoom = np.divide([*first.shape[1::-1], *second.shape[1::-1]], [*here.shape[::-1], *there.shape[::-1]])
        return matches(here, there) * [*zoom, 1]

    return matcher(name, kind, key, extract, lambda first, second: float(len(matches(first, second))), points)
