"""Decode a photo and its mask from their files."""

import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from jaguar_utils.imaging.frames import Box, Frame, Mask, Picture, box_slices, downscale
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import MAX_PIXELS

FRAMES = store.Step("frames", 1, ("pillow", store.OPENCV))
# A mask whose values all lie at or under this holds labels (0, 1, 2...), and one with higher values holds brightness.
HIGHEST_LABEL = 16
MAX_MID_TONES = 0.4  # as a share of the animal's area. A feathered edge stays under it, and a photo does not
REPAINT = "Save it with this animal white and all else black."

register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS takes its place


def _open(file: Path) -> Image.Image:
    try:
        # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles one that is stored on its side.
        with file.open("rb") as stream, Image.open(stream) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.format == "EPS":  # Pillow would run it through Ghostscript
                raise Image.UnidentifiedImageError
            image.info["sixteen_bits"] = ";16" in str(image.tile)  # which Pillow forgets for a colour picture
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return image
    except Image.DecompressionBombError:
        raise UserError(f"{file.name} is over the limit of {MAX_PIXELS / 1e6:.0f} megapixels. Reduce it.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        unknown_format = isinstance(error, Image.UnidentifiedImageError)
        cause = "not a picture in JPEG, PNG, TIFF, WebP or HEIC" if unknown_format else error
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
    if image.has_transparency_data and image.mode != "RGBA":  # a palette's transparency must become alpha first
        image = image.convert("RGBA")
    return np.asarray(image.convert("RGB"))


def _alpha(image: Image.Image) -> Picture | None:
    """None if nothing is transparent."""
    if not image.has_transparency_data:
        return None
    alpha = np.asarray((image if image.mode == "RGBA" else image.convert("RGBA")).getchannel("A"))
    return None if alpha.min() == 255 else alpha


def _binary(values: NDArray[np.generic]) -> Mask:
    """True for any label but 0, or else for the brighter half."""
    top = float(values.max())
    holds_labels = top <= HIGHEST_LABEL and values.dtype.kind != "f"
    return np.greater(values, 0 if holds_labels else top / 2)


def _threshold(values: NDArray[Any], file: Path) -> Mask:
    """True where bright. A soft edge is allowed, but whole regions of other shades mean that it is not a mask."""
    mask = _binary(values)
    darkest = values.min()
    if len(np.unique(values)) > HIGHEST_LABEL:
        shade = (values - darkest) / (values.max() - darkest)
        if np.count_nonzero((shade > 0.1) & (shade < 0.7)) > MAX_MID_TONES * np.count_nonzero(mask):
            raise UserError(f"the mask {file.name} is full of mid-tones, like a photo. {REPAINT}")
    elif cv2.erode((~mask & (values > darkest)).view(np.uint8), np.ones((5, 5), np.uint8)).any():
        raise UserError(f"the mask {file.name} has regions of several shades, and any may be the animal. {REPAINT}")
    return mask


def _refuse_instances(image: Image.Image, file: Path) -> None:
    """A mask with a colour or a number for each animal would be read as one animal."""
    plain = image.mode in ("1", "L", "P", "RGB", "RGBA") and not image.has_transparency_data
    if not plain or len(colours := image.getcolors(HIGHEST_LABEL) or ()) < 3:
        return
    pixels = np.asarray(image).reshape(image.height, image.width, -1)
    regions = [
        cv2.erode((pixels == colour).all(axis=2).view(np.uint8), np.ones((7, 7), np.uint8)).any()
        for _, colour in colours
    ]
    if (animals := sum(regions) - 1) > 1:
        raise UserError(
            f"the mask {file.name} has regions of several shades or colours, as for {animals} animals. {REPAINT}"
        )


def read_mask(file: Path) -> Mask:
    """True where the file is bright or opaque: 0/1, 0/255, palette, JPEG and cut-out masks all read alike."""
    image = _open(file)
    _refuse_instances(image, file)
    alpha = _alpha(image)
    if alpha is None and len(image.getbands()) == 1 and image.mode != "P":
        return _threshold(np.asarray(image), file)
    brightness = np.asarray(image.convert("RGBA"))[..., :3].max(axis=2)
    if alpha is not None:
        opaque = _binary(alpha)
        black, white = (np.count_nonzero(opaque & (brightness == shade)) for shade in (0, 255))
        # Black and white paint is a mask in itself, and then what is transparent is only the edge of its canvas.
        painted = min(black, white) > 0 and black + white >= 0.95 * np.count_nonzero(opaque)
        return opaque & _binary(brightness) if painted else opaque
    if image.mode == "P" and brightness.min() == brightness.max():  # saved without a palette
        return _threshold(np.asarray(image), file)
    return _threshold(brightness, file)


def read_photo(photo: Path, mask_file: Path | None) -> Frame:
    """Read the whole photo and turn it upright by its EXIF orientation. Masks and boxes refer to the upright one."""
    image = _open(photo)
    rgb = _colours(image, photo)
    if mask_file is None or mask_file.samefile(photo):
        alpha = _alpha(image)
        return Frame(rgb, np.zeros(rgb.shape[:2], bool), masked=False) if alpha is None else Frame(rgb, _binary(alpha))
    mask = read_mask(mask_file)
    if mask.shape != rgb.shape[:2]:
        fix = "Save it at the photo's size."
        if mask.shape[::-1] == rgb.shape[:2]:
            fix = "Turn it to fit the upright photo, or add --drawn-on stored."
        sizes = f"is {mask.shape[1]} x {mask.shape[0]}, but the photo is {image.width} x {image.height}"
        raise UserError(f"the mask {mask_file.name} {sizes}. {fix}")
    return Frame(rgb, mask)


def to_frame(whole: Frame, box: Box | None, size: int) -> Frame:
    """Crop a photo and its mask to the box, and downscale them to about `size` x `size` pixels."""
    inside = box_slices(box, whole.mask.shape)
    frame = downscale(Frame(np.ascontiguousarray(whole.rgb[inside]), np.ascontiguousarray(whole.mask[inside])), size)
    return Frame(frame.rgb, frame.mask, whole.masked)
