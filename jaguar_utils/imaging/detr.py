"""Run DETR through transformers. Imported only when the store lacks a photo's detections."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from jaguar_utils.data.frames import Picture
from jaguar_utils.hub import load_strictly

ANIMALS = {"bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"}
CONFIDENCE = 0.3
SIZE = {"shortest_edge": 600, "longest_edge": 1000}


def animals(folder: Path, device: torch.device) -> Callable[[Picture], NDArray[np.float64]]:
    """Gives a row for each animal: confidence, then x, y, width and height as shares of the picture.

    COCO has no lynx, which DETR may take for part cat and part dog. So the confidence is the sum over all the animals.
    """
    network = load_strictly(transformers.DetrForObjectDetection, folder, torch.float32).to(device)
    processor = transformers.DetrImageProcessor.from_pretrained(folder, size=SIZE)
    kinds = [number for number, name in network.config.id2label.items() if name in ANIMALS]

    @torch.inference_mode()
    def detect(picture: Picture) -> NDArray[np.float64]:
        answer = network(**processor(Image.fromarray(picture), return_tensors="pt").to(device))
        confidence, (centre, size) = answer.logits[0].softmax(-1)[:, kinds].sum(-1), answer.pred_boxes[0].split(2, -1)
        found = torch.cat([confidence[:, None], centre - size / 2, size], dim=1)
        return found[confidence >= CONFIDENCE].cpu().double().numpy()

    return detect
