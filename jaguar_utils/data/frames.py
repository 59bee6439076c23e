"""From a photo's file and its mask to the working frame that every variant is made from."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from jaguar_utils.bounds import MOST_PIXELS
from jaguar_utils.data.png import plain_png
from jaguar_utils.errors import UserError

Picture = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Box = tuple[float, ...]  # x, y, width and height
# A mask whose values all lie at or under this holds labels (0, 1, 2...), and one with higher values holds brightness.
HIGHEST_LABEL = 16
# As a share of the animal's area. A feathered edge stays under it, and a photo does not.
MOST_MID_TONES = 0.4

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MOST_PIXELS takes its place


@dataclass(frozen=True)
class Frame:
    """An upright photo: `rgb` is uint8 (h, w, 3), and `mask` is bool (h, w), true on the animal.

    `masked` is false for a photo that has no mask yet.
    """

    rgb: Picture
    mask: Mask
    masked: bool = True


def _open(file: Path) -> Image.Image:
    try:
        # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles one that is stored on its side.
        with file.open("rb") as stream, Image.open(stream) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if image.format == "EPS":  # Pillow would run it through Ghostscript
                raise Image.UnidentifiedImageError
            image.info["sixteen_bits"] = ";16" in str(image.tile)  # which Pillow forgets for a colour picture
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return image
    except Image.DecompressionBombError:
        raise UserError(f"{file.name} is over the limit of {MOST_PIXELS / 1e6:.0f} megapixels. Reduce it.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = "not a picture in JPEG, PNG, TIFF or WebP" if isinstance(error, Image.UnidentifiedImageError) else error
        raise UserError(f"{file.name} cannot be decoded ({cause}). Replace the file, or leave it out.") from error


def _colours(image: Image.Image, file: Path) -> Picture:
    grey = image.mode.startswith("I;16")
    if grey or (image.info["sixteen_bits"] and image.mode in ("RGB", "RGBA")):
        values = np.asarray(image) >> 8 if grey else np.asarray(image)[..., :3]  # Pillow would clip the grey to white
        if values.max() < 2**4:
            raise UserError(f"{file.name} has 16-bit pixels but uses 12 at most, so it looks black. Save it with 8.")
        if grey:
            return np.repeat(values.astype(np.uint8)[..., None], 3, axis=2)
    if image.mode in ("I", "F"):
        raise UserError(f"{file.name} has 32-bit pixels, whose range is not known. Save it with 8 or 16 bits.")
    return np.asarray(image.convert("RGBA").convert("RGB") if image.has_transparency_data else image.convert("RGB"))


def _alpha(image: Image.Image) -> Picture | None:
    return _unless_opaque(np.asarray(image.convert("RGBA").getchannel("A"))) if image.has_transparency_data else None


def _unless_opaque(alpha: Picture) -> Picture | None:
    return None if alpha.min() == 255 else alpha


def _binary(values: NDArray[np.generic]) -> Mask:
    top = float(values.max())
    labels = top <= HIGHEST_LABEL and values.dtype.kind != "f"
    return np.greater(values, 0 if labels else top / 2 if values.dtype.kind == "f" else int(top) // 2)


def _bright(values: NDArray[Any], file: Path) -> Mask:
    """A soft edge may fall to either side. Whole regions of other shades mean that this is not a plain mask."""
    mask, darkest, mend = _binary(values), values.min(), "Save it with the animal white and all else black."
    if len(np.unique(values)) > HIGHEST_LABEL:
        shade = (values - darkest) / (values.max() - darkest)
        if np.count_nonzero((shade > 0.1) & (shade < 0.7)) > MOST_MID_TONES * np.count_nonzero(mask):
            raise UserError(f"the mask {file.name} is full of mid-tones, like a photo. {mend}")
    elif cv2.erode((~mask & (values > darkest)).view(np.uint8), np.ones((5, 5), np.uint8)).any():
        raise UserError(f"the mask {file.name} has regions of several shades, and any may be the animal. {mend}")
    return mask


def read_mask(file: Path) -> Mask:
    """True where the file is bright or opaque: 0/1, 0/255, palette, JPEG and cut-out masks all read alike."""
    image = _open(file)
    alpha = _alpha(image)
    if alpha is None and len(image.getbands()) == 1 and image.mode != "P":
        return _bright(np.asarray(image), file)
    brightness = np.asarray(image.convert("RGBA"))[..., :3].max(axis=2)
    if alpha is not None:
        opaque = _binary(alpha)
        black, white = (np.count_nonzero(opaque & (brightness == shade)) for shade in (0, 255))
        # Black and white paint is a mask in itself, and then what is transparent is only the edge of its canvas.
        painted = min(black, white) > 0 and black + white >= 0.95 * np.count_nonzero(opaque)
        return opaque & _binary(brightness) if painted else opaque
    if image.mode == "P" and brightness.min() == brightness.max():  # saved without a palette
        return _bright(np.asarray(image), file)
    return _bright(brightness, file)


def only(picture: Picture, mask: Mask) -> Picture:
    """Black outside the mask. It equals `picture * mask[..., None]`, which is many times slower."""
    return cv2.copyTo(picture, mask.astype(np.uint8))


def shrink(frame: Frame, size: int) -> Frame:
    """Reduce to about size x size pixels, keeping the aspect. A smaller frame is left alone.

    The animal and the background are averaged apart. A plain resize would mix them along the outline, and leave coat
    colour in the pictures that are meant to hold none.
    """
    height, width = frame.mask.shape
    scale = size / math.sqrt(height * width)
    if scale >= 1:
        return frame
    shape = (max(1, round(width * scale)), max(1, round(height * scale)))
    inside = frame.mask.view(np.uint8) * np.uint8(255)
    share = cv2.resize(inside, shape, interpolation=cv2.INTER_AREA)
    mask = share > 127
    animal, scene = (
        cv2.resize(only(frame.rgb, part), shape, interpolation=cv2.INTER_AREA) for part in (frame.mask, ~frame.mask)
    )
    weight = np.where(mask, share, 255 - share).astype(np.float32)[..., None] / 255
    rgb = np.where(mask[..., None], animal, scene) / weight
    return Frame(rgb.round().clip(0, 255).astype(np.uint8), mask)


def window(box: Box | None, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns of a photo that a box covers."""
    x, y, width, height = box or (0, 0, shape[1], shape[0])
    rows, columns = (
        slice(max(0, round(y)), max(0, round(y + height))),
        slice(max(0, round(x)), max(0, round(x + width))),
    )
    if not range(shape[0])[rows] or not range(shape[1])[columns]:
        raise UserError("bbox lies outside the photo. Write it in pixels as [x, y, width, height].")
    return rows, columns


def padded(box: Box, margin: float, within: Box) -> Box:
    """The box with this share of its width and height added on each side, in whole pixels, and cut to fit another."""
    start, size, bound = np.array(box[:2]), np.array(box[2:]), np.array(within[:2])
    first = np.maximum(np.floor(start - margin * size), bound)
    last = np.minimum(np.ceil(start + (1 + margin) * size), bound + within[2:])
    return tuple(np.concatenate([first, last - first]).tolist())


def read_photo(photo: Path, mask_file: Path | None) -> Frame:
    """The whole photo, upright: as a viewer shows it, after its EXIF orientation. Masks and boxes refer to that."""
    own_mask = mask_file is None or mask_file.samefile(photo)
    if (pixels := plain_png(photo)) is None:
        image = _open(photo)
        rgb, alpha = _colours(image, photo), _alpha(image) if own_mask else None
    elif pixels.shape[2] == 4:
        rgb, alpha = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), _unless_opaque(cv2.extractChannel(pixels, 3))
    else:
        rgb, alpha = pixels, None
    if mask_file is None or own_mask:
        return Frame(rgb, np.zeros(rgb.shape[:2], bool), masked=False) if alpha is None else Frame(rgb, _binary(alpha))
    mask = read_mask(mask_file)
    if mask.shape != rgb.shape[:2]:
        sizes = f"is {mask.shape[1]} x {mask.shape[0]}, but the photo is {rgb.shape[1]} x {rgb.shape[0]}"
        turned = mask.shape[::-1] == rgb.shape[:2]
        mend = "Turn it to fit the upright photo." if turned else "Save it at the photo's size."
        raise UserError(f"the mask {mask_file.name} {sizes}. {mend}")
    return Frame(rgb, mask)


def decode(photo: Path, mask_file: Path | None, box: Box | None, size: int) -> Frame:
    """The working frame: the photo and its mask, cropped to the box and reduced."""
    whole = read_photo(photo, mask_file)
    inside = window(box, whole.mask.shape)
    frame = shrink(Frame(np.ascontiguousarray(whole.rgb[inside]), np.ascontiguousarray(whole.mask[inside])), size)
    return Frame(frame.rgb, frame.mask, whole.masked)
