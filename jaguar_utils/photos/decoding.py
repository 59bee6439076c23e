"""Decode a photo and its mask from their files."""

import math
import re
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from jaguar_utils.imaging.frames import Box, Frame, Mask, Picture, box_slices, downscale
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import MAX_PIXELS

FRAMES = store.Step("frames", 1, ("pillow", store.OPENCV))
PNG_HEADER = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR(.{8})\x08[\x02\x06]", re.DOTALL)  # 8 bits, RGB or RGBA
# Chunks that may turn the picture, make a colour transparent, or hold further frames.
NOT_PLAIN = re.compile(rb"eXIf|tRNS|acTL|(tEXt|zTXt|iTXt)(exif|Raw profile type|XML:com.adobe.xmp)")
# A mask whose values all lie at or under this holds labels (0, 1, 2...), and one with higher values holds brightness.
HIGHEST_LABEL = 16
MAX_MID_TONES = 0.4  # as a share of the animal's area. A feathered edge stays under it, and a photo does not

register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS takes its place


def _is_plain(data: bytes) -> bool:
    at = 8
    while not NOT_PLAIN.match(data, at + 4):
        size, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IEND":
            return True
        at += 12 + size
    return False


def plain_png(file: Path) -> NDArray[np.uint8] | None:
    """Decode a large PNG in two thirds of Pillow's time, with libspng.

    Gives its pixels, (h, w, 3) or (h, w, 4). None for any other file, and for a damaged one, which Pillow explains.
    """
    with suppress(OSError, struct.error, imagecodecs.SpngError), file.open("rb") as stream:
        if (header := PNG_HEADER.match(stream.read(26))) and math.prod(struct.unpack(">II", header[1])) <= MAX_PIXELS:
            data = file.read_bytes()
            return imagecodecs.spng_decode(data) if _is_plain(data) else None
    return None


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
        cause = (
            "not a picture in JPEG, PNG, TIFF, WebP or HEIC"
            if isinstance(error, Image.UnidentifiedImageError)
            else error
        )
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


def _threshold(values: NDArray[Any], file: Path) -> Mask:
    """True where bright. A soft edge is allowed, but whole regions of other shades mean that it is not a mask."""
    mask, darkest, fix = _binary(values), values.min(), "Save it with the animal white and all else black."
    if len(np.unique(values)) > HIGHEST_LABEL:
        shade = (values - darkest) / (values.max() - darkest)
        if np.count_nonzero((shade > 0.1) & (shade < 0.7)) > MAX_MID_TONES * np.count_nonzero(mask):
            raise UserError(f"the mask {file.name} is full of mid-tones, like a photo. {fix}")
    elif cv2.erode((~mask & (values > darkest)).view(np.uint8), np.ones((5, 5), np.uint8)).any():
        raise UserError(f"the mask {file.name} has regions of several shades, and any may be the animal. {fix}")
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
    if (number := sum(regions) - 1) > 1:
        fix = "Save it with this animal white and all else black."
        raise UserError(
            f"the mask {file.name} has regions of several shades or colours, as for {number} animals. {fix}"
        )


def read_mask(file: Path) -> Mask:
    """True where the file is bright or opaque: 0/1, 0/255, palette, JPEG and cut-out masks all read alike."""
    _refuse_instances(image := _open(file), file)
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
        fix = (
            "Turn it to fit the upright photo, or add --drawn-on stored." if turned else "Save it at the photo's size."
        )
        raise UserError(f"the mask {mask_file.name} {sizes}. {fix}")
    return Frame(rgb, mask)


def decode(photo: Path, mask_file: Path | None, box: Box | None, size: int) -> Frame:
    """Read the photo and its mask as a frame: cropped to the box, and downscaled to about `size` x `size` pixels."""
    whole = read_photo(photo, mask_file)
    inside = box_slices(box, whole.mask.shape)
    frame = downscale(Frame(np.ascontiguousarray(whole.rgb[inside]), np.ascontiguousarray(whole.mask[inside])), size)
    return Frame(frame.rgb, frame.mask, whole.masked)
