"""Read the animals' boxes from a MegaDetector results file."""

from collections.abc import Collection
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field, FiniteFloat

from jaguar_utils.imaging.detect import Detection
from jaguar_utils.manifest.file_search import SuffixIndex
from jaguar_utils.manifest.json_files import Id, read_json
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
    results = read_json(file, _Results, "a MegaDetector results file")
    animals = {number for number, name in results.detection_categories.items() if name.casefold() not in NOT_ANIMALS}
    if not animals or all(image.detections is None for image in results.images):
        raise UserError(f"{file}: has no `detections` of an animal. Give MegaDetector's results file.")
    by_entry = {}
    for image in results.images:
        boxes = image.detections or []
        if any(max(box.bbox) > 1.1 for box in boxes):
            raise UserError(f"{file}: has boxes in pixels. MegaDetector's are shares of the photo's width and height.")
        confident = [box for box in boxes if box.category in animals and box.conf >= results.threshold]
        by_entry[image.file] = [Detection(box.conf, box.bbox) for box in confident]

    # Cameras reuse names. So a photo and an entry must each be the only one whose path ends most like the other's.
    by_path = {photo.absolute().as_posix(): photo for photo in photos}
    entry_index = SuffixIndex(by_entry)
    path_index = SuffixIndex(by_path)
    matched = {}
    for path, photo in by_path.items():
        entries = entry_index.nearest(path)
        if len(entries) == 1 and path_index.nearest(entries[0]) == [path]:
            matched[photo] = by_entry[entries[0]]
    if not matched:
        first = next(iter(by_entry))
        raise UserError(f"{file}: lists none of these photos. Its first is {first!r}. Run MegaDetector on them.")
    return matched
