"""Make the masks that are missing: find the animal, segment it there, and crop a wide frame to it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from jaguar_utils.imaging import detect
from jaguar_utils.imaging.frames import Box, Mask, box_slices, pad_box
from jaguar_utils.imaging.masks import OFF_THE_BOX, UNDETECTED, box_iou
from jaguar_utils.imaging.segment import Segmenter, load_segmenter
from jaguar_utils.photos.decoding import FRAMES
from jaguar_utils.photos.inspection import NONE, Inspected, InspectedPhoto, inspect
from jaguar_utils.photos.megadetector import read_detections
from jaguar_utils.photos.source import SMALL_ANIMAL, PhotoSource
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.study.settings import FrameSettings

PADDING = 0.1  # round a detection, as a share of its width and height
LONGEST_SIDE = 1024  # no segmenter looks at more
MIN_FIT = 0.7  # the IoU of the box round a mask with the detector's
Detections = dict[int, list[detect.Detection]]


def listed_detections(photos: Inspected, file: Path | None) -> tuple[Detections, list[Issue]]:
    """The animals that MegaDetector's results give for photos with no mask and no box, and a note on how many."""
    if not file:
        return {}, []
    wanted = {
        row: photo.source for row, photo in photos.items() if photo.mask_source == NONE and not photo.source.boxed
    }
    results = read_detections(file, {photo.source.photo for photo in photos.values()}) if wanted else {}
    detections = {row: results[source.photo] for row, source in wanted.items() if source.photo in results}
    return detections, [note("detections_used", wanted, file=file.name, boxed=sum(map(bool, detections.values())))]


def detect_animals(source: PhotoSource, detector: detect.Detector) -> list[detect.Detection]:
    """Detect the animals within the source's box, or read them from the store."""

    def search() -> store.Arrays:
        rgb = source.read(with_mask=False).rgb
        rows, columns = box_slices(source.box, rgb.shape)
        shown = np.array(rgb[rows, columns])
        animals = detector.detect(shown)
        pixels = animals[:, 1:] * np.tile(shown.shape[1::-1], 2) + (columns.start, rows.start, 0, 0)
        return {"confidence": animals[:, 0], "boxes": pixels / np.tile(rgb.shape[1::-1], 2)}

    entry = store.fetch("detections", FRAMES.key(source.photo_digest, source.box, detector.key), search)
    return list(map(detect.Detection, entry["confidence"].tolist(), map(tuple, entry["boxes"].tolist())))


def find_animals(sources: dict[int, PhotoSource], settings: FrameSettings) -> Detections:
    """What the study's detector, if it has one, finds in those of the photos that have no box."""
    wanted = {index: source for index, source in sources.items() if not source.boxed}
    if not (wanted and settings.uses_detector):
        return {}
    detector = detect.load_detector(settings.checkpoints.get(detect.DETECTOR), settings.device)
    search = partial(detect_animals, detector=detector)
    animals = cluster.map_items(search, list(wanted.values()), "Finding", settings.scheduler)
    return dict(zip(wanted, animals, strict=True))


def _shares(box: Box, within: Box) -> Box:
    """The part of a box that is within another, in shares of that one."""
    x, y, width, height = pad_box(box, 0, within)
    return (x - within[0]) / within[2], (y - within[1]) / within[3], width / within[2], height / within[3]


def _box_in_pixels(source: PhotoSource, animals: Sequence[detect.Detection]) -> Box | None:
    if animal := detect.main_animal(animals)[0]:
        box = tuple(share * side for share, side in zip(animal.box, source.size_of_photo() * 2, strict=True))
        return box if min(pad_box(box, 0, source.area)[2:]) >= 2 else None
    return None


def _stored_mask(source: PhotoSource, key: object, make: "partial[Mask]") -> PhotoSource:
    key = FRAMES.key(source.photo_digest, key)
    return source.with_mask(store.fetch_file("masks", key, ".png", lambda file: Image.fromarray(make()).save(file)))


def _segment(source: PhotoSource, segmenter: Segmenter, view: Box | None, animal: Box | None) -> Mask:
    rgb = source.read(with_mask=False).rgb
    inside = box_slices(view, rgb.shape)
    shown = Image.fromarray(rgb[inside])
    size = shown.size
    shown.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    small_mask = segmenter.segment(np.array(shown), animal and _shares(animal, view or source.area))
    mask = np.zeros(rgb.shape[:2], bool)
    mask[inside] = np.asarray(Image.fromarray(small_mask).convert("L").resize(size, Image.Resampling.BILINEAR)) > 127
    return mask


def segment_photo(source: PhotoSource, segmenter: Segmenter, animals: Sequence[detect.Detection] = ()) -> PhotoSource:
    """The same photo with the segmenter's mask, which is stored. For a small animal, it sees only the scene near it."""
    view = source.box
    area = source.area
    animal = _box_in_pixels(source, animals)
    if source.boxed:
        view = pad_box(area, PADDING, (0, 0, *source.size_of_photo()))
        animal = area
    elif animal and animal[2] * animal[3] < 2 * SMALL_ANIMAL * area[2] * area[3]:
        view = pad_box(animal, PADDING, area)
    return _stored_mask(source, (view, animal, segmenter.key), partial(_segment, source, segmenter, view, animal))


def segment_each(
    sources: dict[int, PhotoSource], detections: Detections, settings: FrameSettings, keep_undetected: bool
) -> Inspected:
    """Make each photo's mask. Where a detector found no animal, it is empty, or else of whatever is in the middle."""
    if not sources:
        return {}
    segmenter = load_segmenter(settings)

    def segment(photo: tuple[PhotoSource, list[detect.Detection] | None]) -> InspectedPhoto:
        source, animals = photo  # None if no detector looked
        if animals == [] and not keep_undetected:
            blank = _stored_mask(source, "empty", partial(np.zeros, source.size_of_photo()[::-1], bool))
            return inspect(blank, segmenter.name, settings, had_no_mask=True)
        masked = inspect(segment_photo(source, segmenter, animals or ()), segmenter.name, settings, had_no_mask=True)
        flags = [UNDETECTED if animals == [] else detect.main_animal(animals or ())[1]]
        box = _box_in_pixels(source, animals or ())
        if box and box_iou(masked.whole.box, _shares(box, source.area)) < MIN_FIT:
            flags.append(OFF_THE_BOX)
        return replace(masked, flags=", ".join(filter(None, [*flags, masked.flags])))

    wanted = [(source, detections.get(row)) for row, source in sources.items()]
    return dict(zip(sources, cluster.map_items(segment, wanted, "Segmenting", settings.scheduler), strict=True))
