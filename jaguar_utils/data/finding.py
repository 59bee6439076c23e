"""Make the masks that are lacking: find the animal, segment it there, and crop a wide frame to it."""

from dataclasses import replace

from jaguar_utils import cluster
from jaguar_utils.data.frames import Box, padded
from jaguar_utils.data.megadetector import read_detections
from jaguar_utils.data.sources import NONE, WIDE, Inspected, Source, inspect
from jaguar_utils.imaging import detect
from jaguar_utils.imaging.segment import load_segmenter
from jaguar_utils.progress import in_turn
from jaguar_utils.study import Study
from jaguar_utils.text import count

MARGIN = 0.1  # round a detection, as a share of its width and height
Found = dict[int, list[detect.Detection]]


def _unboxed(photos: list[Inspected]) -> dict[int, Source]:
    return {i: photo.source for i, photo in enumerate(photos) if photo.mask_source == NONE and not photo.source.boxed}


def listed(photos: list[Inspected], study: Study) -> tuple[Found, list[str]]:
    """The animals that the study's `detections` give for photos with no mask and no box, and a note on how many."""
    wanted = _unboxed(photos)
    if not study.detections:
        return {}, []
    if not wanted:
        return {}, [f"{study.detections.name} is not used, since every photo has a mask or a bbox."]
    results = read_detections(study.detections, {photo.source.photo for photo in photos})
    found = {index: results[source.photo] for index, source in wanted.items() if source.photo in results}
    seen = f"{sum(map(bool, found.values())):,} of the {count(len(wanted), 'photo')} that have no mask and no bbox"
    return found, [f"{study.detections.name} gives an animal's box for {seen}."]


def _where_to_look(source: Source, animal: detect.Detection | None) -> Box | None:
    """An animal that fills much of the frame is segmented in the whole of it."""
    if animal is None:
        return source.box
    box = tuple(share * side for share, side in zip(animal.box, source.size_of_photo() * 2, strict=True))
    near, area = padded(box, MARGIN, source.area), source.area
    return near if min(near[2:]) >= 2 and box[2] * box[3] < 2 * WIDE * area[2] * area[3] else source.box


def segment_rest(photos: list[Inspected], study: Study) -> list[Inspected]:
    """The same list, with a mask made for each photo that has none."""
    bare = [index for index, photo in enumerate(photos) if photo.mask_source == NONE]
    if not bare:
        return photos
    segmenter, found = load_segmenter(study), listed(photos, study)[0]
    if detect.detects(study) and (unseen := {i: s for i, s in _unboxed(photos).items() if not found.get(i)}):
        detector = detect.load_detector(study)
        asked = [(source.photo, source.photo_digest, source.box) for source in unseen.values()]
        answers = cluster.each(lambda photo: detector(*photo), asked, "Finding", study.scheduler, in_turn)
        found |= zip(unseen, answers, strict=True)

    def segmented(photo: tuple[Source, list[detect.Detection] | None]) -> Inspected:
        source, animals = photo
        animal, doubt = (None, "") if animals is None else detect.the_animal(animals)
        mask = segmenter.mask_file(source.photo, source.photo_digest, _where_to_look(source, animal))
        made = inspect(source.with_mask(mask), segmenter.name, study, came_bare=True)
        return replace(made, flags=", ".join(filter(None, (doubt, made.flags))))

    wanted = [(photos[index].source, found.get(index)) for index in bare]
    masked = dict(zip(bare, cluster.each(segmented, wanted, "Segmenting", study.scheduler, in_turn), strict=True))
    return [masked.get(index, photo) for index, photo in enumerate(photos)]
