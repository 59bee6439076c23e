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

DETECTOR, LICENCE = "detr-resnet-50", "Apache-2.0"
DESCRIPTION = "DETR, finds any of COCO's ten kinds of animal"
FILES = ("model.safetensors", "config.json", "preprocessor_config.json")
REPOSITORY = Repository("facebook/detr-resnet-50", FILES, (), FILES)
DETECTIONS = store.Step("detections", 2, ("transformers",))
ANIMALS = {"bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"}
CONFIDENCE, UNFLAGGED = 0.3, 0.7  # from these, a detection counts, and is not flagged
LIKELY, SURE = 0.8, 0.95  # from these, the quick search and the full one need no other
QUICK_SIZE, SIZE = 320, 600  # a picture's shorter side
CLOSE_UP = 0.25  # the share of the picture that an animal's box must cover for the quick search to do
SECOND_ANIMAL = 0.5  # a second animal is flagged if it has this share of the first one's prominence


@dataclass(frozen=True)
class Detection:
    """`box` is (x, y, width, height), as shares of the upright photo's width and height."""

    confidence: float
    box: Box

    @property
    def prominence(self) -> float:
        return self.confidence * math.sqrt(max(0, self.box[2] * self.box[3]))

    def overlaps(self, other: "Detection") -> bool:
        """Whether either holds the other's centre, as two boxes round one animal do."""
        return any(
            all(a[axis] <= b[axis] + b[axis + 2] / 2 <= a[axis] + a[axis + 2] for axis in (0, 1))
            for a, b in ((self.box, other.box), (other.box, self.box))
        )


def main_animal(found: Sequence[Detection]) -> tuple[Detection | None, str]:
    """Choose the large, confident detection as the photo's one animal. Also return a flag, empty if all is well."""
    if not found:
        return None, ""
    best = max(found, key=lambda one: one.prominence)
    several = any(one.prominence > SECOND_ANIMAL * best.prominence and not one.overlaps(best) for one in found)
    return best, SEVERAL if several else UNSURE if best.confidence < UNFLAGGED else ""


def _detr(folder: Path, device: Any) -> Callable[[Picture], NDArray[np.float64]]:
    """Load DETR. It gives a row for each animal: confidence, then x, y, width and height as shares of the picture.

    COCO has no lynx, which DETR may take for part cat and part dog. So the confidence is the sum over all the animals.
    """
    import torch
    import transformers

    network = for_inference(load_strictly(transformers.DetrForObjectDetection, folder, torch.float32), device)
    network.to(memory_format=torch.channels_last)
    processor = transformers.DetrImageProcessor.from_pretrained(folder)
    kinds = [number for number, name in network.config.id2label.items() if name in ANIMALS]

    @torch.inference_mode()
    def search(picture: Picture, size: int) -> NDArray[np.float64]:
        sizes = {"shortest_edge": size, "longest_edge": size * 5 // 3}
        answer = network(**processor(Image.fromarray(picture), size=sizes, return_tensors="pt").to(device))
        confidence, (centre, size) = answer.logits[0].softmax(-1)[:, kinds].sum(-1), answer.pred_boxes[0].split(2, -1)
        found = torch.cat([confidence[:, None], centre - size / 2, size], dim=1)
        return found[confidence >= CONFIDENCE].cpu().double().numpy()

    def detect(picture: Picture) -> NDArray[np.float64]:
        found = search(picture, QUICK_SIZE)
        if ((found[:, 0] >= LIKELY) & (found[:, 3] * found[:, 4] >= CLOSE_UP)).any():
            return found
        if (found := search(picture, SIZE))[:, 0].max(initial=0) >= SURE:
            return found
        return max(found, search(equalise(picture), SIZE), key=lambda one: one[:, 0].max(initial=0))  # for fog and dusk

    return detect


@dataclass(frozen=True)
class Detector:
    """`detect` gives the rows that `_detr` describes. `key` covers all that they depend on besides the picture."""

    key: str
    detect: Callable[[Picture], NDArray[np.float64]]


def load_detector(folder: Path | None, device: str) -> Detector:
    """Load DETR from this folder, or else from the hub. The network is built when it is first needed."""
    try:
        weights = folder or REPOSITORY.fetch()
    except UserError as error:
        raise UserError(f"{error} If your photos are cropped round the animal, set `detector: none`.") from error
    if absent := REPOSITORY.absent_files(weights):
        raise UserError(f"{weights}: has no {', '.join(absent)}. Save the model and its processor there.")
    key = DETECTIONS.key(content_key(files := [weights / file for file in FILES]))
    notice = f"Finding the animals with {DETECTOR}. Segmenting comes next, and takes longer."
    return Detector(key, lazy_network(_detr, files, device, key, "detector", notice))
