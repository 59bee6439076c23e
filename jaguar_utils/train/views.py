"""The pictures that training shows a network: in other light, at another angle, partly hidden, or in another scene."""

from collections.abc import Callable
from functools import lru_cache, partial

import cv2
import numpy as np
from numpy.random import Generator, default_rng

from jaguar_utils.imaging.frames import Frame, Picture, Resizing, overlay, resize_to
from jaguar_utils.imaging.masks import MIN_PIXELS, solidity
from jaguar_utils.imaging.variants import foreground, variants
from jaguar_utils.photos.collection import Photos

FRAMES_IN_MEMORY = 4096
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
# Validation is disturbed in the same way for every method and seed.
VALIDATION_SEED = 1 << 40


def jitter_colour(frame: Frame, rng: Generator) -> Frame:
    """Change exposure, gamma, white balance, saturation and contrast. In a burst, the light gives the animal away."""
    rgb = frame.rgb.astype(np.float32) / 255
    if rng.random() < 0.8:
        rgb *= rng.uniform(0.35, 1.1) / max(0.01, float(np.quantile(rgb[frame.mask], 0.95)))
    gamma = float(np.exp(rng.uniform(-0.2, 0.2)))
    white = np.exp(rng.uniform(-0.075, 0.075, 3), dtype="float32")
    rgb = rgb.clip(0, 1) ** gamma * white
    grey = rgb.mean(axis=2, keepdims=True)
    rgb = grey + (rgb - grey) * rng.uniform(0.7, 1.2)
    middle = rgb[frame.mask].mean()
    rgb = middle + (rgb - middle) * float(np.exp(rng.uniform(-0.2, 0.15)))
    return Frame((rgb.clip(0, 1) * 255).round().astype(np.uint8), frame.mask)


def _if_enough_animal(changed: Frame, frame: Frame) -> Frame:
    return changed if changed.mask.sum() >= max(MIN_PIXELS, frame.mask.sum() / 4) else frame


def random_warp(frame: Frame, rng: Generator) -> Frame:
    """Rotate, zoom, shift and tilt the frame. It is never flipped."""
    size = frame.mask.shape[::-1]
    angle = np.radians(rng.uniform(-9, 9))
    zoom = np.exp(rng.uniform(-0.09, 0.12) + rng.uniform(-0.07, 0.07, 2))
    turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    jitter = rng.uniform(-0.05, 0.05, 2) + rng.uniform(-0.05, 0.05, (4, 2))
    corners = ((CORNERS - 0.5) * size * zoom) @ turn + (0.5 + jitter) * size
    warp = cv2.getPerspectiveTransform(np.float32(CORNERS * size), np.float32(corners))
    mask = cv2.warpPerspective(frame.mask * np.uint8(255), warp, size) > 127
    return _if_enough_animal(Frame(cv2.warpPerspective(frame.rgb, warp, size), mask), frame)


def random_erase(frame: Frame, rng: Generator) -> Frame:
    """Half of the time, put a black box in front of part of the frame. What it hides leaves the mask."""
    shown = np.ones_like(frame.mask)
    if rng.random() < 0.5:
        height, width = (rng.uniform(0.2, 0.55, 2) * shown.shape).astype(int)
        top = rng.integers(shown.shape[0] - height)
        left = rng.integers(shown.shape[1] - width)
        shown[top : top + height, left : left + width] = False
    return _if_enough_animal(Frame(frame.rgb * shown[..., None], frame.mask & shown), frame)


def _resized_frame(frame: Frame, variant: str, resize: Callable[[Picture], Picture]) -> Frame:
    share = resize(frame.mask * np.uint8(255))
    mask = share > share.max() // 2 if share.any() else share == 0
    # Blanked before any resizing, which would carry the scene's colour across the outline.
    rgb = foreground(frame) if variant == "foreground" else frame.rgb
    return Frame(resize(rgb), mask)


class Views:
    """Pictures of these photos at a network's size. `shown` is `foreground`, `full`, `swapped` or `mixed`.

    A swapped picture takes its scene from one of the `training_rows`, with that photo's own animal painted out.
    `mixed` validates on cut-outs, and trains on a swapped picture half of the time, unless the backgrounds are blank.
    """

    def __init__(
        self,
        photos: Photos,
        shown: str,
        shape: tuple[int, ...],
        training_rows: list[int],
        resizing: Resizing = "bicubic",
    ) -> None:
        self.photos = photos
        self.shown = shown
        self.training_rows = training_rows
        self._variants = variants(photos.study)
        self._usual_variant = "foreground" if shown in ("foreground", "mixed") else "full"
        # These do not refer to `self`, so that their memory is freed as soon as the run ends.
        inpaint = self._variants["inpainted"]
        resize = partial(resize_to, shape=shape, method=resizing)
        in_memory = lru_cache(FRAMES_IN_MEMORY)
        self._frame = in_memory(lambda row, variant: _resized_frame(photos.frame(row), variant, resize))
        self._scene = in_memory(lambda row: resize(inpaint(photos.frame(row))))

    def plain(self, row: int) -> Picture:
        """The photo as the audit shows it, and so not yet at the network's size."""
        return self._variants[self._usual_variant](self.photos.frame(row))

    def validation(self, row: int, disturbed: bool) -> Picture:
        """The plain photo, or one in other light and at another angle, so that a burst cannot match by those."""
        if not disturbed:
            return self.plain(row)
        rng = default_rng([VALIDATION_SEED, row])
        frame = self._frame(row, self._usual_variant)
        return self._variants[self._usual_variant](random_warp(jitter_colour(frame, rng), rng))

    def training(self, row: int, rng: Generator, augment: bool = True) -> tuple[Picture, float]:
        """A view for training, and the solidity of what it shows of the animal."""
        swapped = self.shown == "swapped"
        if self.shown == "mixed" and self.photos.has_backgrounds:
            swapped = rng.random() < 0.5
        variant = "full" if swapped else self._usual_variant
        frame = self._frame(row, variant)
        if swapped:
            [scene_rng] = rng.spawn(1)  # which leaves the light and the angle as they are without a swap
            scene = self._scene(self.training_rows[scene_rng.integers(len(self.training_rows))])
            frame = overlay(frame, scene)
        elif not augment:
            return self.plain(row), solidity(frame.mask)
        if augment:
            frame = random_erase(random_warp(jitter_colour(frame, rng), rng), rng)
        return self._variants[variant](frame), solidity(frame.mask)
