"""What one look at a frame tells. It is stored, so that opening photos a second time reads none of their pixels."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from jaguar_utils import store
from jaguar_utils.data import banners
from jaguar_utils.data.backgrounds import Colour, flat_colour
from jaguar_utils.data.encounters import perceptual_hash
from jaguar_utils.data.frames import Box, Frame
from jaguar_utils.imaging.masks import border_share, mask_flags, solidity

CODE = ("data/looks.py", "data/banners.py", "data/backgrounds.py", "data/encounters.py", "imaging/masks.py")


@dataclass(frozen=True)
class Look:
    """`animal` and `scene` count pixels. `box` is round the mask, in shares of the frame's width and height."""

    masked: bool
    animal: int
    scene: int
    box: Box
    solidity: float
    border_share: float
    flags: str
    flat_colour: Colour | None
    hash: tuple[bool, ...]
    strips: tuple[float, float]


def _look(frame: Frame, dilation: int) -> Look:
    mask, animal = frame.mask, int(np.count_nonzero(frame.mask))
    return Look(
        frame.masked,
        animal,
        mask.size - animal,
        tuple((np.array(cv2.boundingRect(mask.astype(np.uint8))) / np.tile(mask.shape[::-1], 2)).tolist()),
        solidity(mask),
        border_share(mask),
        ", ".join(mask_flags(mask)),
        flat_colour(frame, dilation) if animal else None,
        tuple(perceptual_hash(frame.rgb).tolist()),
        banners.strips(frame.rgb),
    )


def look_at(key: str, frame: Callable[[], Frame], dilation: int) -> Look:
    """`key` is the frame's."""
    key = store.digest(key, dilation, store.code_digest(*CODE, libraries=("imagehash",)))
    fields = json.loads(store.fetch_text("looks", key, lambda: json.dumps(vars(_look(frame(), dilation)))))
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return Look(**fields)
