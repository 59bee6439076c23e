"""`PhotoSource`: the files, box and mask that a manifest's row names, checked and decoded into the store."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jaguar_utils.imaging.banners import without_banner
from jaguar_utils.imaging.frames import Box, Frame, pad_box
from jaguar_utils.imaging.masks import MIN_PIXELS, UNDETECTED
from jaguar_utils.manifest.cells import parse_box
from jaguar_utils.manifest.inline_masks import inline_mask_file, is_inline_mask
from jaguar_utils.manifest.table import Fault, Manifest
from jaguar_utils.photos.banners import Shares, banners_by_camera
from jaguar_utils.photos.decoding import FRAMES, decode, read_photo
from jaguar_utils.photos.frame_stats import Colour, FrameStats, frame_stats
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.files import file_digest
from jaguar_utils.runtime.parallel import announce, in_parallel
from jaguar_utils.study.settings import FrameSettings

SMALL_ANIMAL = 0.25  # a frame is cropped if the box round its animal covers less of it than this
SCENE_PADDING = 0.2  # what a crop keeps on each side, as a share of that box
BANNER_SIZE = 448  # the size at which a whole photo is searched for banners
# Where a mask came from. For one that a segmenter made, it is the segmenter's name.
FILE, ALPHA, REPLACED, NONE = "file", "alpha", "replaced", "none"
Read = TypeVar("Read")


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

    def _unchanged(self, read: Read) -> Read:
        """Pass on what was just read from the files, which is stored under the digests that they had when opened."""
        for file, digest in ((self.photo, self.photo_digest), (self.mask, self.mask_digest)):
            if file and _digest(file, file.name) != digest:
                raise UserError(f"{file} changed during this run. Run the command again.")
        return read

    def read(self, with_mask: bool = True) -> Frame:
        """The whole photo, at its own size."""
        return self._unchanged(read_photo(self.photo, self.mask if with_mask else None))

    def frame(self) -> Frame:
        files = self.photo, self.mask, self.box, self.size
        entry = store.fetch("frames", self.key, lambda: vars(self._unchanged(decode(*files))))
        return Frame(entry["rgb"], entry["mask"], bool(entry["masked"]))

    def stats(self, dilation: int) -> FrameStats:
        return frame_stats(self.key, self.frame, dilation)

    def size_of_photo(self) -> tuple[int, int]:
        """The upright photo's width and height."""
        key = FRAMES.key(self.photo_digest)
        entry = store.fetch("sizes", key, lambda: {"shape": np.array(self.read(with_mask=False).mask.shape)})
        height, width = entry["shape"]
        return int(width), int(height)

    @property
    def area(self) -> Box:
        return self.box or (0, 0, *self.size_of_photo())

    def within(self, box: Box) -> "PhotoSource":
        return replace(self, box=box, plate=self.plate and replace(self.plate, box=box))

    def cropped_to_animal(self, stats: FrameStats) -> "PhotoSource":
        """Crop a wide frame to the animal and the scene near it."""
        found = np.array(stats.box)
        if not stats.animal or found[2] * found[3] >= SMALL_ANIMAL:
            return self
        area = self.area
        box = tuple(found * np.tile(area[2:], 2) + (*area[:2], 0, 0))
        return replace(self.within(pad_box(box, SCENE_PADDING, area)), uncropped=self)

    def with_mask(self, file: Path) -> "PhotoSource":
        digest = _digest(file, f"mask {file.name!r}")
        plate = self.plate and replace(self.plate, mask=file, mask_digest=digest)
        return replace(self, mask=file, mask_digest=digest, plate=plate)


@dataclass(frozen=True)
class InspectedPhoto:
    """A source, and what was measured on it. `unusable` says why its mask leaves no animal or no scene, if it does.

    `whole` describes the frame before any crop to the animal, so that bursts and banners do not depend on the masks.
    A photo is `undetected` if it came with no mask, and the one that it now has is empty.
    """

    source: PhotoSource
    mask_source: str
    whole: FrameStats
    flags: str = ""
    unusable: str = ""
    flat_colour: Colour | None = None
    undetected: bool = False


def _digest(file: Path, called: str) -> str:
    try:
        if file.exists() and not file.is_file():
            raise ValueError("it is not a file")
        return file_digest(file)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        fix = "Paths are absolute, or relative to the manifest."
        raise UserError(f"{called} cannot be read ({cause}). {fix}") from error


def _source_of(manifest: Manifest, row: Any, settings: FrameSettings) -> PhotoSource:
    def located(column: str) -> tuple[Path, str]:
        if (row.row, column) in manifest.unclear and getattr(row, column) != row.replacement:
            raise UserError(manifest.unclear[row.row, column])
        name = getattr(row, column)
        return manifest.locate(name), _digest(manifest.locate(name), f"{column} {name!r}")

    box = parse_box(row.bbox) if row.bbox else None
    source = PhotoSource(*located("path"), box, settings.frame_size, boxed=bool(box))
    annotated = box or row.mask or row.keypoints
    if (stated := manifest.sizes.get(row.row)) and annotated and stated != (size := source.size_of_photo()):
        sizes = "was annotated at {} x {}, but is {} x {} when upright".format(*stated, *size)
        raise UserError(f"{source.photo.name} {sizes}, so its box and mask do not fit. Use the annotated photo.")
    if is_inline_mask(row.mask):
        source = source.with_mask(inline_mask_file(row.mask, *source.size_of_photo()))
    elif row.mask:
        mask, digest = located("mask")
        source = replace(source, mask=mask, mask_digest=digest)
    if any(row.banner):
        rest = without_banner(source.box, source.size_of_photo(), *row.banner)
        if min(rest[2:]) < 2:
            raise UserError("bbox is entirely in the banner. Correct it, or reduce `banner_top` or `banner_bottom`.")
        source = replace(source.within(rest), banner=row.banner)
    if not row.plate:
        return source
    if not row.mask:
        raise UserError("a photo with a clean plate needs its mask as a file. Name one in the `mask` column.")
    plate, digest = located("plate")
    return replace(source, plate=replace(source, photo=plate, photo_digest=digest))


def _inspect_row(manifest: Manifest, row: Any, settings: FrameSettings) -> InspectedPhoto:
    """The study's own mask counts as a replacement only if it differs, since a folder may hold every photo's."""
    mask_source = FILE if row.mask else ALPHA
    if not row.replacement:
        return inspect(_source_of(manifest, row, settings), mask_source, settings, had_no_mask=False)
    replacement = _source_of(manifest, SimpleNamespace(**vars(row) | {"mask": row.replacement}), settings)
    try:
        given = _source_of(manifest, row, settings).frame()
        unmasked, same = not given.masked, given.masked and np.array_equal(given.mask, replacement.frame().mask)
    except UserError:  # a mask that cannot be read is a good one to replace
        unmasked = same = False
    return inspect(replacement, mask_source if same else REPLACED, settings, had_no_mask=unmasked)


def _why_unusable(source: PhotoSource, mask_source: str, stats: FrameStats) -> str:
    name = f"the mask {source.mask.name}" if source.mask else f"the alpha of {source.photo.name}"
    name = "the mask" if source.mask and source.mask.is_relative_to(store.root() / "shapes") else name
    if mask_source not in (FILE, ALPHA, REPLACED):
        name = f"the mask that {mask_source} made of {source.photo.name}"
    fix = "Correct it (see `jaguar masks`), or leave the photo out."
    if stats.animal < MIN_PIXELS:
        state = "covers only a few pixels" if stats.animal else "is empty"
        return f"{name} {state}{' inside bbox' if source.boxed else ''}. {fix}"
    return f"{name} is full: it leaves no background. {fix}" if stats.scene < MIN_PIXELS else ""


def inspect(source: PhotoSource, mask_source: str, settings: FrameSettings, had_no_mask: bool) -> InspectedPhoto:
    """Unless the study says otherwise, only a photo that came without a mask or a box is cropped to its animal."""
    whole = source.stats(settings.dilation)
    if not whole.masked:
        if settings.segmenter == "none":
            fix = "Name a second file under `mask`, use the PNG's alpha, or choose a segmenter."
            raise UserError(f"{source.photo.name} has no mask. {fix}")
        return InspectedPhoto(source, NONE, whole)
    if had_no_mask and not whole.animal:
        return InspectedPhoto(source, mask_source, whole, UNDETECTED, undetected=True)
    if not source.boxed and (had_no_mask if settings.crop_to_animal is None else settings.crop_to_animal):
        source = source.cropped_to_animal(whole)
    stats = source.stats(settings.dilation) if source.cropped else whole
    if source.plate:
        source.plate.stats(settings.dilation)
    unusable = _why_unusable(source, mask_source, stats)
    return InspectedPhoto(source, mask_source, whole, stats.flags, unusable, stats.flat_colour)


def _banners(manifest: Manifest, settings: FrameSettings) -> list[Shares]:
    """What to crop from each row's photo. One that cannot be read is reported later."""

    def whole(path: str) -> PhotoSource | None:
        with suppress(UserError):
            source = PhotoSource(photo := manifest.locate(path), _digest(photo, path), None, BANNER_SIZE)
            source.stats(settings.dilation)
            return source
        return None

    paths, given = manifest.table["path"].tolist(), (settings.banner_top, settings.banner_bottom)
    read = cluster.map_items(whole, paths, "Finding banners", settings.scheduler) if settings.auto_banners else []
    sources = [*filter(None, read)]
    photos, seen = [one.photo for one in sources], [one.stats(settings.dilation).banners for one in sources]
    found = dict(zip(photos, banners_by_camera(photos, seen, lambda index: sources[index].frame().rgb), strict=True))
    pairs = (zip(given, found.get(manifest.locate(path), (0, 0)), strict=True) for path in paths)
    return [(*(own if isinstance(share, str) else share for share, own in pair),) for pair in pairs]  # type: ignore[misc]


def inspect_rows(manifest: Manifest, settings: FrameSettings) -> list[InspectedPhoto | Fault]:
    """Decode the photos that are not in the store. None is segmented, so faults come before that long step."""
    rows = manifest.table.assign(banner=pd.Series(_banners(manifest, settings), manifest.table.index, object)).to_dict(
        "records"
    )

    def one(index: int) -> InspectedPhoto | Fault:
        try:
            return _inspect_row(manifest, SimpleNamespace(**rows[index]), settings)
        except UserError as error:
            return Fault(rows[index]["row"], str(error))

    found = cluster.map_items(one, range(len(rows)), "Reading photos", settings.scheduler)
    # A file that only the workers cannot read is not a faulty photo, and must not be skipped as one.
    failed = [index for index, result in enumerate(found) if settings.scheduler and isinstance(result, Fault)]
    for index, result in zip(failed, in_parallel(one, failed, "Reading photos"), strict=True):
        found[index] = result
    if recovered := sum(isinstance(found[index], InspectedPhoto) for index in failed):
        announce(f"The workers could not read {count(recovered, 'photo')}, so this machine did. Share their disk too.")
    return found
