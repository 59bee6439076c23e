"""What a photo's header says, without decoding it: its size, its EXIF turn, its camera, its time and its XMP."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.Image import Transpose
from pillow_heif import register_heif_opener

from jaguar_utils.imaging.frames import Box, Mask

TURNS = {  # what each EXIF orientation does to the stored pixels
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)
RECONYX = b"\x01\xf1"  # starts the maker note of a HyperFire, whose older models give the time nowhere else

register_heif_opener()


@dataclass(frozen=True)
class Header:
    stored: tuple[int, int]  # the width and height, before the turn
    orientation: int
    camera: str  # its make and model
    taken: datetime | None
    xmp: bytes

    @property
    def upright(self) -> tuple[int, int]:
        return self.stored[::-1] if self.orientation in SIDEWAYS else self.stored

    def size(self, drawn_on: str | None) -> tuple[int, int]:
        """The size of the picture that a box or a mask was drawn on."""
        return self.stored if drawn_on in ("stored", "stretched") else self.upright

    def upright_mask(self, mask: Mask, drawn_on: str) -> Mask:
        image = Image.fromarray(mask)
        return np.asarray(
            image.transpose(TURNS[self.orientation]) if drawn_on == "stored" else image.resize(self.upright)
        )

    def upright_box(self, box: Box, drawn_on: str) -> Box:
        """Label Studio's boxes are `stretched`: they are shares of the upright photo, times the stored size."""
        x, y, width, height = box
        if drawn_on != "stored":
            across, down = np.divide(self.upright, self.size(drawn_on)).tolist()
            return x * across, y * down, width * across, height * down
        if self.orientation in (2, 3, 7, 8):
            x = self.stored[0] - x - width
        if self.orientation in (3, 4, 6, 7):
            y = self.stored[1] - y - height
        return (y, x, height, width) if self.orientation in SIDEWAYS else (x, y, width, height)


def _time_taken(tags: Mapping[int, Any]) -> datetime | None:
    """When the shutter opened. EXIF's plain DateTime is not used: it says when the file was last edited."""
    taken = tags.get(ExifTags.Base.DateTimeOriginal, "")
    maker_note = tags.get(ExifTags.Base.MakerNote)
    try:
        if not taken and isinstance(maker_note, bytes) and maker_note.startswith(RECONYX):
            second, minute, hour, month, day, year = struct.unpack_from("<6H", maker_note, 22)
            return datetime(year, month, day, hour, minute, second)
        return datetime.strptime(str(taken)[:19], "%Y:%m:%d %H:%M:%S")
    except (ValueError, struct.error):
        return None


def read_header(photo: Path) -> Header | None:
    """None for a file that cannot be read, which is reported when it is decoded."""
    try:
        with Image.open(photo) as image:
            # The PNG reader's own method would decode the whole picture, in case the tags come after it.
            exif = Image.Image.getexif(image)
            orientation = exif.get(ExifTags.Base.Orientation, 1)
            turned = image.format == "TIFF" and orientation in SIDEWAYS  # Pillow gives a TIFF's upright size
            xmp = image.info.get("xmp")
            return Header(
                stored=image.size[::-1] if turned else image.size,
                orientation=orientation,
                camera=f"{exif.get(ExifTags.Base.Make)} {exif.get(ExifTags.Base.Model)}",
                taken=_time_taken(exif.get_ifd(ExifTags.IFD.Exif)),
                xmp=xmp if isinstance(xmp, bytes) else b"",
            )
    except (OSError, SyntaxError, ValueError, struct.error, Image.DecompressionBombError):
        return None
