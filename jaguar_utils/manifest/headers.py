"""A photo's size and EXIF orientation, from its header, and how they move a box or a mask."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from jaguar_utils.imaging.frames import Box, Mask

# What each EXIF orientation does to the stored pixels.
TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))


@dataclass(frozen=True)
class Header:
    """A photo's `stored` width and height, and its EXIF orientation."""

    stored: tuple[int, int]
    orientation: int

    @property
    def upright(self) -> tuple[int, int]:
        return (self.stored[1], self.stored[0]) if self.orientation in range(5, 9) else self.stored

    def turn(self, mask: Mask) -> Mask:
        return np.asarray(Image.fromarray(mask).transpose(TURNS[self.orientation]))

    def turn_box(self, box: Box) -> Box:
        (x, y, width, height), (across, down) = box, self.stored
        x = across - x - width if self.orientation in (2, 3, 7, 8) else x
        y = down - y - height if self.orientation in (3, 4, 6, 7) else y
        return (y, x, height, width) if self.orientation > 4 else (x, y, width, height)


def read_header(photo: Path) -> Header | None:
    """None for a file that cannot be read, which is reported when it is decoded."""
    try:
        with Image.open(photo) as image:
            # The PNG reader's own method would decode the whole picture, in case the tags come after it.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            turned = image.format == "TIFF" and orientation in range(5, 9)  # Pillow gives a TIFF's upright size
            return Header((image.height, image.width) if turned else image.size, orientation)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
