"""DINOv2's description of each patch of a small picture, from which sides are inferred and masks are checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from jaguar_utils.imaging.frames import IMAGENET, Mask, Picture
from jaguar_utils.runtime.devices import for_inference
from jaguar_utils.runtime.hub import Repository, content_key, lazy_network, load_strictly

NETWORK = "dinov2-small"
FILES = ("model.safetensors", "config.json")
# The processor's file is fetched too, since the model of the same name needs it.
REPOSITORY = Repository(
    "facebook/dinov2-small", required=FILES, optional=(), files=(*FILES, "preprocessor_config.json")
)
SIZE = 140  # pixels along the side of a picture
WIDTH = 384  # numbers in a token
Tokens = Callable[[Sequence[Picture]], NDArray[np.float32]]


@dataclass(frozen=True)
class Dinov2:
    """`tokens` turns pictures of `SIZE` x `SIZE` into (n, rows, columns, `WIDTH`). `key` is that of the weights."""

    key: str
    tokens: Tokens


def _build(folder: Path, device: Any) -> Tokens:
    import transformers

    network = for_inference(load_strictly(transformers.Dinov2Model, folder), device)
    if network.config.hidden_size != WIDTH:
        raise ValueError(f"it is not {NETWORK}")
    side = SIZE // network.config.patch_size

    def tokens(pictures: Sequence[Picture]) -> NDArray[np.float32]:
        pixels = IMAGENET.tensor(pictures).float().to(device)
        return network(pixels).last_hidden_state[:, 1:].reshape(-1, side, side, WIDTH).cpu().numpy()

    return tokens


def load_dinov2(folder: Path | None, device: str) -> Dinov2:
    """Load it from this folder, or else from the hub. The network is built when it is first needed."""
    files = REPOSITORY.fetch_files(folder)
    key = content_key(files)
    notice = f"Looking at the masks and sides with {NETWORK}."
    return Dinov2(key, lazy_network(_build, files, device, f"tokens {key}", notice))


def patch_cover(mask: Mask, side: int) -> NDArray[Any]:
    """The mask's share of each patch."""
    return cv2.resize(mask.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
