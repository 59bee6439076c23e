"""Find the animal in a wide frame, so that the segmenter need look only there."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jaguar_utils.imaging.frames import Box, Picture, equalise
from jaguar_utils.imaging.masks import SEVERAL, UNSURE
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import for_inference
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.hub import Repository, content_key, lazy_network, load_strictly

DETECTOR = "detr-resnet-50"
LICENCE = "Apache-2.0"
DESCRIPTION = "DETR, finds any of COCO's ten kinds of animal"
FILES = ("model.safetensors", "config.json", "preprocessor_config.json")
REPOSITORY = Repository("facebook/detr-resnet-50", required=FILES, optional=(), files=FILES)
DETECTIONS = store.Step("detections", 2, ("transformers",))
ANIMALS = {"bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"}
CONFIDENCE = 0.3  # from this, a detection counts
UNFLAGGED = 0.7  # and from this, it is not flagged as unsure
LIKELY = 0.8  # the quick search needs no other from this confidence
SURE = 0.95  # and the full one from this
QUICK_SIZE = 320  # a picture's shorter side, in the quick search
SIZE = 600  # and in the full one
CLOSE_UP = 0.25  # the share of the picture that an animal's box must cover for the quick search to do
SECOND_ANIMAL = 0.5  # a second animal is flagged if it has this share of the first one's prominence
# A row for each animal: confidence, then x, y, width and height as shares of the picture.
Rows = NDArray[np.float64]


@dataclass(frozen=True)
class Detection:
    """`box` is (x, y, width, height), as shares of the upright photo's width and height."""

    confidence: float
    box: Box

    @property
    def prominence(self) -> float:
        return self.confidence * math.sqrt(max(0, self.box[2] * self.box[3]))

    def holds_centre_of(self, other: "Detection") -> bool:
        """One of two boxes round the same animal does."""
        left, top, width, height = self.box
        x = other.box[0] + other.box[2] / 2
        y = other.box[1] + other.box[3] / 2
        return left <= x <= left + width and top <= y <= top + height


def main_animal(detections: Sequence[Detection]) -> tuple[Detection | None, str]:
    """Choose the large, confident detection as the photo's one animal. Also return a flag, empty if all is well."""
    if not detections:
        return None, ""
    best = max(detections, key=lambda detection: detection.prominence)
    for other in detections:
        same_animal = best.holds_centre_of(other) or other.holds_centre_of(best)
        if not same_animal and other.prominence > SECOND_ANIMAL * best.prominence:
            return best, SEVERAL
    return best, UNSURE if best.confidence < UNFLAGGED else ""


def _best_confidence(rows: Rows) -> float:
    return rows[:, 0].max(initial=0)


def _detr(folder: Path, device: Any) -> Callable[[Picture], Rows]:
    """Load DETR.

    COCO has no lynx, which DETR may take for part cat and part dog. So the confidence is the sum over all the animals.
    """
    import torch
    import transformers

    network = for_inference(load_strictly(transformers.DetrForObjectDetection, folder), device)
    network.to(memory_format=torch.channels_last)
    processor = transformers.DetrImageProcessor.from_pretrained(folder)
    animal_classes = [number for number, name in network.config.id2label.items() if name in ANIMALS]

    def search(picture: Picture, size: int) -> Rows:
        sizes = {"shortest_edge": size, "longest_edge": size * 5 // 3}
        answer = network(**processor(Image.fromarray(picture), size=sizes, return_tensors="pt").to(device))
        confidence = answer.logits[0].softmax(-1)[:, animal_classes].sum(-1)
        centre, extent = answer.pred_boxes[0].split(2, -1)
        rows = torch.column_stack([confidence, centre - extent / 2, extent])
        return rows[confidence >= CONFIDENCE].cpu().double().numpy()

    def detect(picture: Picture) -> Rows:
        rows = search(picture, QUICK_SIZE)
        close_ups = rows[rows[:, 3] * rows[:, 4] >= CLOSE_UP]
        if _best_confidence(close_ups) >= LIKELY:
            return rows
        rows = search(picture, SIZE)
        if _best_confidence(rows) >= SURE:
            return rows
        return max(rows, search(equalise(picture), SIZE), key=_best_confidence)  # for fog and dusk

    return detect


@dataclass(frozen=True)
class Detector:
    """`key` covers all that the detections depend on besides the picture."""

    key: str
    detect: Callable[[Picture], Rows]


def load_detector(folder: Path | None, device: str) -> Detector:
    """Load DETR from this folder, or else from the hub. The network is built when it is first needed."""
    try:
        files = REPOSITORY.fetch_files(folder)
    except UserError as error:
        raise UserError(f"{error} If your photos are cropped round the animal, set `detector: none`.") from error
    key = DETECTIONS.key(content_key(files))
    notice = f"Finding the animals with {DETECTOR}. Segmenting comes next, and takes longer."
    return Detector(key, lazy_network(_detr, files, device, key, notice))
