"""A frame is a photo with its mask. Crop it, resize it, and equalise it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jaguar_utils.runtime.errors import UserError

Picture = NDArray[np.uint8]
Resizing = Literal["bicubic", "bilinear", "opencv-bilinear"]
Mask = NDArray[np.bool_]
Box = tuple[float, ...]  # x, y, width and height


@dataclass(frozen=True)
class Frame:
    """An upright photo with its mask.

    Parameters:
        rgb, mask: The picture, uint8 (h, w, 3), and its mask, bool (h, w), which is true on the animal.
        masked: False for a photo that has no mask yet.
    Example:
        >>> inverted = Frame(frame.rgb, ~frame.mask)
    """

    rgb: Picture
    mask: Mask
    masked: bool = True


@dataclass(frozen=True)
class Normalisation:
    """Each channel of a picture in [0, 1] becomes (value - mean) / std."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def tensor(self, pictures: Sequence[Picture]) -> Any:
        """Normalise pictures of one size, as a torch tensor of doubles, (n, 3, h, w)."""
        import torch

        return torch.from_numpy((np.stack(pictures) / 255 - self.mean) / self.std).permute(0, 3, 1, 2)


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def apply_mask(picture: Picture, mask: Mask) -> Picture:
    """Make the picture black outside the mask. It equals `picture * mask[..., None]`, which is many times slower."""
    return cv2.copyTo(picture, mask.astype(np.uint8))


def overlay(frame: Frame, scene: Picture) -> Frame:
    """The frame's animal in front of another scene of the same size."""
    return Frame(cv2.copyTo(frame.rgb, frame.mask.astype(np.uint8), scene.copy()), frame.mask)


def painted(picture: Picture, mask: Mask, colours: Picture) -> Picture:
    """A copy in which the mask's pixels have these colours, (n, 3). `picture[mask] = colours` is five times slower."""
    result = picture.copy()
    result[np.dstack([mask] * 3)] = colours.ravel()
    return result


def shrink(values: NDArray[Any], size: float) -> NDArray[Any]:
    """Average down to about size x size pixels, keeping the aspect. Nothing is enlarged."""
    height, width = values.shape[:2]
    scale = min(1, size / math.sqrt(height * width))
    shape = (max(1, round(width * scale)), max(1, round(height * scale)))
    return cv2.resize(values, shape, interpolation=cv2.INTER_AREA)


def downscale(frame: Frame, size: int) -> Frame:
    """Reduce to about size x size pixels, keeping the aspect. A smaller frame is left alone.

    The animal and the background are averaged apart. A plain resize would mix them along the outline, and leave coat
    colour in the pictures that are meant to hold none.
    """
    if frame.mask.size <= size**2:
        return frame
    share = shrink(frame.mask * np.uint8(255), size)
    mask = share > 127
    animal = shrink(apply_mask(frame.rgb, frame.mask), size)
    scene = shrink(apply_mask(frame.rgb, ~frame.mask), size)
    weight = np.where(mask, share, 255 - share).astype(np.float32)[..., None] / 255
    rgb = np.where(mask[..., None], animal, scene) / weight
    return Frame(rgb.round().clip(0, 255).astype(np.uint8), mask)


def box_slices(box: Box | None, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns of a photo that a box covers."""
    x, y, width, height = box or (0, 0, shape[1], shape[0])
    rows = slice(max(0, round(y)), max(0, round(y + height)))
    columns = slice(max(0, round(x)), max(0, round(x + width)))
    if not range(shape[0])[rows] or not range(shape[1])[columns]:
        raise UserError("bbox lies outside the photo. Write it in pixels as [x, y, width, height].")
    return rows, columns


def pad_box(box: Box, padding: float, within: Box) -> Box:
    """Add this share of the box's width and height on each side, in whole pixels, and cut it to fit `within`."""
    start, size = np.reshape(box, (2, 2))
    first = np.maximum(np.floor(start - padding * size), within[:2])
    last = np.minimum(np.ceil(start + (1 + padding) * size), np.add(within[:2], within[2:]))
    return tuple(np.concatenate([first, last - first]).tolist())


def resize(picture: Picture, height: int, width: int | None = None, method: Resizing = "bicubic") -> Picture:
    """Resize the whole picture, by default to a square. A centre crop would cut off an animal's head and rump.

    Pillow blurs a picture that it reduces. OpenCV does not, which leaves a coat's fine pattern sharper, and aliased.
    """
    size = width or height, height
    if method == "opencv-bilinear":
        return cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling[method.upper()]))


def resize_to(picture: Picture, shape: tuple[int, ...], method: Resizing) -> Picture:
    return picture if picture.shape[:2] == shape else resize(picture, shape[0], shape[1], method)


def downscale_hole(blanked: Picture, hole: Mask, size: float) -> tuple[Picture, Mask]:
    """Reduce both to about size x size pixels. A pixel that the hole touches joins it, so no other is darkened."""
    touched = shrink(hole.astype(np.float32), size) > 0
    return apply_mask(shrink(blanked, size), ~touched), touched


def upscale_fill(filled: Picture, hole: Mask) -> Picture:
    """Enlarge a fill that was made small to the size of this hole's picture."""
    return cv2.resize(filled, hole.shape[::-1], interpolation=cv2.INTER_CUBIC)


def equalise(picture: Picture, shown: Mask | None = None) -> Picture:
    """Spread the brightness of the `shown` pixels over the whole range, and leave the others as they are.

    Only those pixels are counted. A histogram of the whole photo would carry the scene's light into the cut-out, and
    the coat's into the scene.
    """
    shown = np.ones(picture.shape[:2], bool) if shown is None else shown
    result = picture.copy()
    if shown.any():
        colours = cv2.cvtColor(picture[shown][None], cv2.COLOR_RGB2YCrCb)
        colours[..., 0] = cv2.equalizeHist(colours[..., 0].copy())
        result[shown] = cv2.cvtColor(colours, cv2.COLOR_YCrCb2RGB)[0]
    return result
