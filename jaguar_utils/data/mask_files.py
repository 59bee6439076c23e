"""Write masks out as files that a person can correct, and give back through a study's `masks`."""

from pathlib import Path

from PIL import Image

from jaguar_utils import store
from jaguar_utils.data.curation import mask_names
from jaguar_utils.data.frames import read_photo
from jaguar_utils.data.photos import Photos
from jaguar_utils.progress import in_parallel


def write_masks(photos: Photos, folder: Path) -> None:
    """One grey PNG a photo, at its size and white on the animal."""
    names = mask_names(photos.table)

    def write(index: int) -> None:
        source = photos.sources[index]
        with store.replacing(folder / names[index]) as temporary:
            Image.fromarray(read_photo(source.photo, source.mask).mask).convert("L").save(temporary)

    in_parallel(write, range(len(photos)), "Writing masks")
