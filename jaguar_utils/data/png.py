"""The paper's photos are large PNGs, and libspng decodes those in two thirds of Pillow's time."""

import math
import re
import struct
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from jaguar_utils.bounds import MOST_PIXELS

HEADER = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR(.{8})\x08[\x02\x06]", re.DOTALL)  # 8 bits, RGB or RGBA
# Chunks that may turn the picture, make a colour transparent, or hold further frames.
NOT_PLAIN = re.compile(rb"eXIf|tRNS|acTL|(tEXt|zTXt|iTXt)(exif|Raw profile type|XML:com.adobe.xmp)")


def _plain(data: bytes) -> bool:
    at = 8
    while not NOT_PLAIN.match(data, at + 4):
        size, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IEND":
            return True
        at += 12 + size
    return False


def plain_png(file: Path) -> NDArray[np.uint8] | None:
    """Its pixels, (h, w, 3) or (h, w, 4). None for any other file, and for a damaged one, which Pillow explains."""
    with suppress(OSError, struct.error, imagecodecs.SpngError), file.open("rb") as stream:
        if (header := HEADER.match(stream.read(26))) and math.prod(struct.unpack(">II", header[1])) <= MOST_PIXELS:
            data = file.read_bytes()
            return imagecodecs.spng_decode(data) if _plain(data) else None
    return None
