"""Describe which way an animal faces, from where DINOv2 sees its parts."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from jaguar_utils.imaging.frames import Frame, apply_mask, resize
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError, raise_any
from jaguar_utils.runtime.hub import Repository, content_key, lazy_network, load_strictly

NETWORK = "dinov2-small"
FILES = ("model.safetensors", "config.json")
# The processor's file is fetched too, since the model of the same name needs it.
REPOSITORY = Repository("facebook/dinov2-small", FILES, (), (*FILES, "preprocessor_config.json"))
FACING = store.Step("facing", 2, ("transformers", "pillow", store.OPENCV))
SIZE, WIDTH = 140, 384  # pixels of a picture, and numbers in a token
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
Moments = NDArray[np.float32]


def token_moments(tokens: NDArray[Any], cover: NDArray[Any]) -> Moments:
    """(2, d): the animal's right part minus its left, and its lower part minus its upper, as tokens describe them.

    `tokens` is (2, rows, columns, d), for the picture and its mirror image. `cover` is the mask's share of each patch.
    A flip negates the first exactly, so a view from the front or behind gives nearly 0.
    """
    both, moments = tokens[0] + tokens[1, :, ::-1], []
    for place in np.indices(cover.shape)[::-1]:
        weights = cover * (place - np.average(place, weights=cover))
        moments.append(np.einsum("ij,ijd->d", weights, both) / max(np.abs(weights).sum(), 1e-6))
    return np.array(moments, np.float32)


def _dinov2(folder: Path, device: Any) -> Callable[[Frame], store.Arrays]:
    import torch
    import transformers

    network = load_strictly(transformers.Dinov2Model, folder, torch.float32).to(device)
    if network.config.hidden_size != WIDTH:
        raise ValueError(f"it is not {NETWORK}")
    side = SIZE // network.config.patch_size

    @torch.inference_mode()
    def describe(frame: Frame) -> store.Arrays:
        x, y, width, height = cv2.boundingRect(frame.mask.astype(np.uint8))
        inside = np.s_[y : y + height, x : x + width]
        picture = (resize(apply_mask(frame.rgb, frame.mask)[inside], SIZE) / 255 - MEAN) / STD
        pixels = torch.from_numpy(np.stack([picture, picture[:, ::-1]])).permute(0, 3, 1, 2).to(device, torch.float32)
        tokens = network(pixels).last_hidden_state[:, 1:].reshape(2, side, side, WIDTH).cpu().numpy()
        cover = cv2.resize(frame.mask[inside].astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
        return {"moments": token_moments(tokens, cover), "aspect": np.array(width / height)}

    return describe


@dataclass(frozen=True)
class FacingNetwork:
    """`describe` gives a frame's `moments` and its mask's `aspect`. `key` covers all else that they depend on."""

    key: str
    describe: Callable[[Frame], store.Arrays]


def load_facing_network(folder: Path | None, device: str) -> FacingNetwork:
    """Load DINOv2 from this folder, or else from the hub. The network is built when it is first needed."""
    raise_any([] if folder else REPOSITORY.missing())  # which gives up sooner than a download does
    weights = folder or REPOSITORY.fetch()
    if absent := REPOSITORY.absent_files(weights):
        raise UserError(f"{weights}: has no {', '.join(absent)}. Save {NETWORK} there.")
    key = FACING.key(content_key(weights / file for file in FILES))
    notice = f"Finding which way each animal faces, with {NETWORK}."
    return FacingNetwork(key, lazy_network(_dinov2, weights, device, key, "network", notice))
