"""Make the masks that are missing: find the animal, segment it there, and crop a wide frame to it."""

from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from jaguar_utils.data.decoding import FRAMES, read_photo
from jaguar_utils.data.photo_source import NONE, SMALL_ANIMAL, InspectedPhoto, PhotoSource, inspect
from jaguar_utils.data.readers.megadetector import read_detections
from jaguar_utils.imaging import detect
from jaguar_utils.imaging.frames import Box, box_slices, pad_box
from jaguar_utils.imaging.segment import Segmenter, load_segmenter
from jaguar_utils.runtime import cluster, store
from jaguar_utils.runtime.errors import count
from jaguar_utils.runtime.files import replacing
from jaguar_utils.runtime.parallel import in_sequence
from jaguar_utils.study import FrameSettings

PADDING = 0.1  # round a detection, as a share of its width and height
LONGEST_SIDE = 1024  # no segmenter looks at more
Detections = dict[int, list[detect.Detection]]


def _unboxed(photos: list[InspectedPhoto]) -> dict[int, PhotoSource]:
    return {i: photo.source for i, photo in enumerate(photos) if photo.mask_source == NONE and not photo.source.boxed}


def listed_detections(photos: list[InspectedPhoto], settings: FrameSettings) -> tuple[Detections, list[str]]:
    """The animals that the study's `detections` give for photos with no mask and no box, and a note on how many."""
    wanted = _unboxed(photos)
    if not settings.detections:
        return {}, []
    if not wanted:
        return {}, [f"{settings.detections.name} is not used, since every photo has a mask or a bbox."]
    results = read_detections(settings.detections, {photo.source.photo for photo in photos})
    found = {index: results[source.photo] for index, source in wanted.items() if source.photo in results}
    seen = f"{sum(map(bool, found.values())):,} of the {count(len(wanted), 'photo')} that have no mask and no bbox"
    return found, [f"{settings.detections.name} gives an animal's box for {seen}."]


def _box_to_segment(source: PhotoSource, animal: detect.Detection | None) -> Box | None:
    """An animal that fills much of the frame is segmented in the whole of it."""
    if animal is None:
        return source.box
    box = tuple(share * side for share, side in zip(animal.box, source.size_of_photo() * 2, strict=True))
    near, area = pad_box(box, PADDING, source.area), source.area
    return near if min(near[2:]) >= 2 and box[2] * box[3] < 2 * SMALL_ANIMAL * area[2] * area[3] else source.box


def detect_animals(source: PhotoSource, detector: detect.Detector) -> list[detect.Detection]:
    """Detect the animals within the source's box, or read them from the store."""

    def search() -> store.Arrays:
        rgb = read_photo(source.photo, None).rgb
        rows, columns = box_slices(source.box, rgb.shape)
        shown = np.array(rgb[rows, columns])
        found = detector.detect(shown)
        pixels = found[:, 1:] * np.tile(shown.shape[1::-1], 2) + (columns.start, rows.start, 0, 0)
        return {"confidence": found[:, 0], "boxes": pixels / np.tile(rgb.shape[1::-1], 2)}

    entry = store.fetch("detections", FRAMES.key(source.photo_digest, source.box, detector.key), search)
    return list(map(detect.Detection, entry["confidence"].tolist(), map(tuple, entry["boxes"].tolist())))


def segment_photo(source: PhotoSource, segmenter: Segmenter, box: Box | None) -> PhotoSource:
    """The same photo with the segmenter's mask, which is stored. Only what is inside `box` is shown to the network."""
    file = store.location("masks", FRAMES.key(source.photo_digest, box, segmenter.key), ".png")
    if not file.exists():
        rgb = read_photo(source.photo, None).rgb
        inside, mask = box_slices(box, rgb.shape), np.zeros(rgb.shape[:2], bool)
        shown = Image.fromarray(rgb[inside])
        size = shown.size
        shown.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        found = Image.fromarray(segmenter.segment(np.array(shown))).convert("L")
        mask[inside] = np.asarray(found.resize(size, Image.Resampling.BILINEAR)) > 127
        with replacing(file) as temporary:
            Image.fromarray(mask).save(temporary)
    return source.with_mask(file)


def segment_missing(photos: list[InspectedPhoto], settings: FrameSettings) -> list[InspectedPhoto]:
    """Make a mask for each photo that has none, and return the whole list."""
    unmasked = [index for index, photo in enumerate(photos) if photo.mask_source == NONE]
    if not unmasked:
        return photos
    segmenter, found, scheduler = load_segmenter(settings), listed_detections(photos, settings)[0], settings.scheduler
    if settings.uses_detector and (unlisted := {i: s for i, s in _unboxed(photos).items() if not found.get(i)}):
        detector = detect.load_detector(settings.checkpoints.get(detect.DETECTOR), settings.device)
        search = partial(detect_animals, detector=detector)
        answers = cluster.map_items(search, list(unlisted.values()), "Finding", scheduler, in_sequence)
        found |= zip(unlisted, answers, strict=True)

    def segmented(photo: tuple[PhotoSource, list[detect.Detection] | None]) -> InspectedPhoto:
        source, animals = photo
        animal, flag = (None, "") if animals is None else detect.main_animal(animals)
        masked = segment_photo(source, segmenter, _box_to_segment(source, animal))
        made = inspect(masked, segmenter.name, settings, had_no_mask=True)
        return replace(made, flags=", ".join(filter(None, (flag, made.flags))))

    wanted = [(photos[index].source, found.get(index)) for index in unmasked]
    made = cluster.map_items(segmented, wanted, "Segmenting", scheduler, in_sequence)
    masked = dict(zip(unmasked, made, strict=True))
    return [masked.get(index, photo) for index, photo in enumerate(photos)]
