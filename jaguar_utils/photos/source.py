"""`PhotoSource`: the files, box and mask that one frame is decoded from. The frame is kept in the store."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from jaguar_utils.imaging.banners import banner_shares
from jaguar_utils.imaging.frames import Box, Frame, pad_box
from jaguar_utils.photos.decoding import FRAMES, read_mask, read_photo, to_frame
from jaguar_utils.photos.frame_stats import FrameStats, frame_stats
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import file_digest

OVERVIEWS = store.Step("overviews", 1, ("pillow", store.OPENCV))
SMALL_ANIMAL = 0.25  # a frame is cropped if the box round its animal covers less of it than this
SCENE_PADDING = 0.2  # what a crop keeps on each side, as a share of that box
FRAMES_IN_MEMORY = 256
SMALL_FRAME = 512  # up to this size, those take no more than 270 MB

Shares = tuple[float, float]  # of the height, at each edge


@dataclass(frozen=True)
class PhotoSource:
    """The files that one frame is decoded from, with digests of their content.

    `box` is the part of the photo that is used. `boxed` says that the manifest gave one. If it was made to fit the
    mask, `uncropped` is the source as it was before. `banner` is what was cropped from the photo's top and bottom.
    """

    photo: Path
    photo_digest: str
    box: Box | None
    size: int
    mask: Path | None = None
    mask_digest: str | None = None
    plate: "PhotoSource | None" = None
    boxed: bool = False
    uncropped: "PhotoSource | None" = None
    banner: Shares = (0, 0)

    @property
    def cropped(self) -> bool:
        return self.uncropped is not None

    @property
    def key(self) -> str:
        return FRAMES.key(self.photo_digest, self.mask_digest, self.box, self.size)

    def read(self, with_mask: bool = True) -> Frame:
        """The whole photo, at its own size."""
        whole = read_photo(self.photo, self.mask if with_mask else None)
        # What is made of it is stored under the digests that the files had when they were opened.
        for file, digest in ((self.photo, self.photo_digest), (self.mask, self.mask_digest)):
            if file and checked_digest(file, file.name) != digest:
                raise UserError(f"{file} changed during this run. Run the command again.")
        return whole

    def _overview(self, whole: Frame | None = None) -> store.Arrays:
        """The whole photo's size and banners. It is decoded only if they are not stored, and it is not given."""

        def describe() -> store.Arrays:
            rgb = (whole or self.read(with_mask=False)).rgb
            return {"size": np.array(rgb.shape[1::-1]), "banners": np.array(banner_shares(rgb))}

        return store.fetch("overviews", OVERVIEWS.key(self.photo_digest), describe)

    def frame(self) -> Frame:
        """Each variant and model asks for it anew, so the frames of a small set stay in memory."""
        read = _recent_frame if self.size <= SMALL_FRAME else _recent_frame.__wrapped__
        kept = read(self, store.root())
        return Frame(kept.rgb.copy(), kept.mask.copy(), kept.masked)

    def _stored_frame(self) -> Frame:
        def decode() -> store.Arrays:
            whole = self.read()
            self._overview(whole)
            return vars(to_frame(whole, self.box, self.size))

        entry = store.fetch("frames", self.key, decode)
        return Frame(entry["rgb"], entry["mask"], bool(entry["masked"]))

    def stats(self, dilation: int) -> FrameStats:
        return frame_stats(self.key, self.frame, dilation)

    def size_of_photo(self) -> tuple[int, int]:
        """The upright photo's width and height."""
        return tuple(self._overview()["size"].tolist())

    def banners(self) -> Shares:
        """The `banner_shares` of the whole photo."""
        return tuple(self._overview()["banners"].tolist())

    @property
    def area(self) -> Box:
        return self.box or (0, 0, *self.size_of_photo())

    def within(self, box: Box) -> "PhotoSource":
        return replace(self, box=box, plate=self.plate and replace(self.plate, box=box))

    def in_pixels(self, shares: Box) -> Box:
        """A box that is in shares of the frame, in pixels of the photo."""
        return tuple(np.multiply(shares, self.area[2:] * 2) + np.array([*self.area[:2], 0, 0]))

    def cropped_to_animal(self, stats: FrameStats) -> "PhotoSource":
        """Crop a wide frame to the animal and the scene near it."""
        if not stats.animal or stats.box[2] * stats.box[3] >= SMALL_ANIMAL:
            return self
        return replace(self.within(pad_box(self.in_pixels(stats.box), SCENE_PADDING, self.area)), uncropped=self)

    def drawing(self) -> str:
        """A digest of what the mask's file shows, which stays the same when an editor saves it again."""
        key = FRAMES.key(self.mask_digest)
        return store.fetch_text("digests", key, lambda: store.digest(self.mask and read_mask(self.mask)))

    def with_mask(self, file: Path) -> "PhotoSource":
        digest = checked_digest(file, f"mask {file.name!r}")
        plate = self.plate and replace(self.plate, mask=file, mask_digest=digest)
        return replace(self, mask=file, mask_digest=digest, plate=plate)


@lru_cache(maxsize=FRAMES_IN_MEMORY)
def _recent_frame(source: PhotoSource, store_root: Path) -> Frame:
    """`store_root` only keys the cache, so that a new store gets its frames too."""
    return source._stored_frame()


def checked_digest(file: Path, called: str) -> str:
    try:
        if file.exists() and not file.is_file():
            raise ValueError("it is not a file")
        return file_digest(file)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        fix = "Paths are absolute, or relative to the manifest."
        raise UserError(f"{called} cannot be read ({cause}). {fix}") from error
