"""Read the animals' boxes from a MegaDetector results file."""

from collections.abc import Collection
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field, FiniteFloat

from jaguar_utils.imaging.detect import Detection
from jaguar_utils.manifest.file_search import SuffixIndex
from jaguar_utils.manifest.formats.coco import Id, read_json
from jaguar_utils.runtime.errors import UserError

# Any other category is an animal: AddaxAI renames it `unidentified animal`, or a species.
NOT_ANIMALS = {"person", "people", "human", "vehicle", "car", "empty", "blank", "false detection"}
CONFIDENCE = 0.2  # the usual threshold for version 5, where the file suggests none
THRESHOLD = AliasPath("info", "detector_metadata", "typical_detection_threshold")


class _Box(BaseModel):
    category: Id
    conf: FiniteFloat
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Image(BaseModel):
    file: str
    detections: list[_Box] | None = None


class _Results(BaseModel):
    images: list[_Image]
    detection_categories: dict[str, str] = {"1": "animal"}
    threshold: float = Field(CONFIDENCE, validation_alias=THRESHOLD)


def read_detections(file: Path, photos: Collection[Path]) -> dict[Path, list[Detection]]:
    """The animals in each of these photos that the file lists."""
    found = read_json(file, _Results, "a MegaDetector results file")
    animal = {number for number, name in found.detection_categories.items() if name.casefold() not in NOT_ANIMALS}
    if not any(image.detections is not None for image in found.images) or not animal:
        raise UserError(f"{file}: has no `detections` of an animal. Give MegaDetector's results file.")
    if any(max(box.bbox) > 1.1 for image in found.images for box in image.detections or ()):
        raise UserError(f"{file}: has boxes in pixels. MegaDetector's are shares of the photo's width and height.")
    by_file = {}
    for image in found.images:
        boxes = [box for box in image.detections or () if box.category in animal and box.conf >= found.threshold]
        by_file[image.file] = [Detection(box.conf, box.bbox) for box in boxes]
    # Cameras reuse names. So a photo and an entry must each be the only one whose path ends most like the other's.
    paths = {photo.absolute().as_posix(): photo for photo in photos}
    listed, wanted = SuffixIndex(by_file), SuffixIndex(paths)
    pairs = ((path, entries[0]) for path in paths if len(entries := listed.nearest(path)) == 1)
    matched = {paths[path]: by_file[entry] for path, entry in pairs if wanted.nearest(entry) == [path]}
    if not matched:
        first = next(iter(by_file))
        raise UserError(f"{file}: lists none of these photos. Its first is {first!r}. Run MegaDetector on them.")
    return matched
