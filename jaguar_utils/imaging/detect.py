"""Find the animal in a wide frame, so that the segmenter need look only there."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaguar_utils import store
from jaguar_utils.data.frames import Box, Picture, read_photo, window
from jaguar_utils.errors import UserError, one_line
from jaguar_utils.hub import Repository, content_key
from jaguar_utils.machine import pick_device, resident
from jaguar_utils.progress import announce
from jaguar_utils.study import Study

NAME, LICENCE = "detr-resnet-50", "Apache-2.0"
DESCRIPTION = "DETR, finds any of COCO's ten kinds of animal"
FILES = ("model.safetensors", "config.json", "preprocessor_config.json")
REPOSITORY = Repository("facebook/detr-resnet-50", FILES, (), FILES)
RIVAL = 0.5  # a second animal casts doubt if it has this much of the first one's merit


@dataclass(frozen=True)
class Detection:
    """`box` is (x, y, width, height), as shares of the upright photo's width and height."""

    confidence: float
    box: Box

    @property
    def merit(self) -> float:
        return self.confidence * math.sqrt(max(0, self.box[2] * self.box[3]))

    def meets(self, other: "Detection") -> bool:
        """Whether either holds the other's centre, as two boxes round one animal do."""
        return any(
            all(a[axis] <= b[axis] + b[axis + 2] / 2 <= a[axis] + a[axis + 2] for axis in (0, 1))
            for a, b in ((self.box, other.box), (other.box, self.box))
        )


def the_animal(found: Sequence[Detection]) -> tuple[Detection | None, str]:
    """A photo has one identity, which is taken to be the large, sure one. Returns it, and any doubt as a flag."""
    if not found:
        return None, "no animal detected"
    best = max(found, key=lambda one: one.merit)
    return best, "several animals" * any(one.merit > RIVAL * best.merit and not one.meets(best) for one in found)


def detects(study: Study) -> bool:
    """SAM 3 finds the animal by itself. A study that keeps SAM in a folder may have no way to download DETR."""
    if study.detector == "auto":
        return study.segmenter == "sam-vit-base" and (
            NAME in study.checkpoints or study.segmenter not in study.checkpoints
        )
    return study.detector != "none"


def load_detector(study: Study) -> Callable[[Path, str, Box | None], list[Detection]]:
    """A function of a photo, its digest and the part of it to search. What it finds is stored."""
    try:
        folder = study.checkpoints.get(NAME) or REPOSITORY.fetch()
    except UserError as error:
        raise UserError(
            f"{error} If your photos are cropped round the animal, `detector: none` does without."
        ) from error
    if absent := REPOSITORY.lacks(folder):
        raise UserError(f"{folder}: has no {', '.join(absent)}. Save the model and its processor there.")
    code = store.code_digest("imaging/detr.py", "data/frames.py", libraries=("transformers",))
    key = store.digest(content_key(folder / file for file in FILES), code)

    def build() -> Callable[[Picture], np.ndarray]:
        from jaguar_utils.imaging import detr

        announce(f"Finding the animals with {NAME}. Segmenting comes next, and takes longer.")
        device = pick_device(study.device)
        try:
            return detr.animals(folder, device)
        except Exception as error:  # whatever transformers makes of files that are not this network's
            raise UserError(f"The detector {NAME} cannot be loaded ({one_line(error)}). Check {folder}.") from error

    def search(photo: Path, box: Box | None) -> store.Arrays:
        rgb = read_photo(photo, None).rgb
        rows, columns = window(box, rgb.shape)
        shown = np.array(rgb[rows, columns])
        with resident((key, study.device), build) as network:
            found = network(shown)
        pixels = found[:, 1:] * np.tile(shown.shape[1::-1], 2) + (columns.start, rows.start, 0, 0)
        return {"confidence": found[:, 0], "boxes": pixels / np.tile(rgb.shape[1::-1], 2)}

    def detect(photo: Path, digest: str, box: Box | None) -> list[Detection]:
        entry = store.fetch("detections", store.digest(digest, box, key), lambda: search(photo, box))
        pairs = zip(entry["confidence"].tolist(), entry["boxes"].tolist(), strict=True)
        return [Detection(confidence, tuple(found)) for confidence, found in pairs]

    return detect
