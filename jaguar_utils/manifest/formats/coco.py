"""A file of COCO annotations. Each annotation becomes a row."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, BeforeValidator

from jaguar_utils.imaging.frames import Box, pad_box
from jaguar_utils.manifest.columns import ALIASES, NOT_READ, heading, standard_columns
from jaguar_utils.manifest.dates import iso_moments
from jaguar_utils.manifest.json_files import Id, read_json
from jaguar_utils.manifest.names import names_the_animal, require_individuals
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.files import check_count
from jaguar_utils.runtime.issues import Issue, fault, note
from jaguar_utils.study.reading import ReadSettings

Fields = dict[str, Any]  # all that is known of one annotation
Keys = dict[str, tuple[str, ...]]  # the fields that may hold each column

IDENTITY = ("identity", *ALIASES["identity"], "attribute_id")
# Where each column may be, in an annotation, its `attributes` or its image. COCO Camera Traps has the later names.
KEYS: Keys = {
    "mask": ("segmentation",),
    "bbox": ("bbox",),
    "side": ("side", *ALIASES["side"]),
    "encounter": ("encounter",),
    "site": ("site", "station", "image_location"),
    "date": ("date", "date_captured", "datetime"),
    "split": ("split",),
    "theta": ("theta",),
    "keypoints": ("keypoints",),
}
NOT_ANIMALS = {"empty", "blank", "animal", "person", "human", "vehicle"}
EXPORT_SECONDS = 600  # or one for each image: dates that all lie within it come from a converter


class _Image(BaseModel, extra="allow"):
    id: Id
    file_name: str
    width: int | None = None
    height: int | None = None


class _Annotation(BaseModel, extra="allow"):
    image_id: Id
    category_id: Id = ""
    attributes: Annotated[dict[str, Any], BeforeValidator(lambda value: value if isinstance(value, dict) else {})] = {}


class _Category(BaseModel):
    id: Id
    name: Id


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


def _fields(annotation: _Annotation, image: _Image | None, category: str) -> Fields:
    """Everything that describes an annotation, except its image's `name`, which is a file name.

    Only an image's `location` is a place, and only an attribute's `id` an animal. CVAT gives a box's turn in degrees.
    """

    def by_heading(part: Any) -> Fields:
        return {heading(key): value for key, value in dict(part or {}).items()}

    attributes = by_heading(annotation.attributes)
    fields = by_heading(image)
    fields.update(name="", image_location=fields.get("location"), attribute_id=attributes.get("id"), category=category)
    degrees = attributes.get("rotation")
    if degrees and isinstance(degrees, int | float):
        fields["theta"] = math.radians(degrees)
    fields |= attributes | by_heading(annotation.model_extra)
    return fields | {"category": _text(fields, ["category"]), "_image": image}


def _text(fields: Fields, keys: Iterable[str]) -> str:
    """The value of the first of these keys that has one."""
    value = next((fields[key] for key in keys if fields.get(key) not in (None, "", [], [[]])), "")
    return json.dumps(value) if isinstance(value, list | dict) else str(value).strip()


def _root(file: Path, images: list[_Image]) -> Path:
    """The folder with most of the photos. COCO has annotations/instances_PART.json beside PART or images/PART."""
    here = file.absolute().parent
    part = file.stem.removeprefix("instances_")
    names = [image.file_name.replace("\\", "/") for image in images[:100]]
    places = [base / inner for base in (here, here.parent) for inner in ("", "images", part, f"images/{part}")]
    return max(places, key=lambda place: sum((place / name).is_file() for name in names))


def _identity_key(file: Path, annotations: list[Fields], told: str | None) -> tuple[str, Issue]:
    """The field that names each annotation's animal. If there is none, it is the category."""
    categories = sorted({fields["category"] for fields in annotations})
    filled = (key for key in ([told] if told else IDENTITY) if any(_text(fields, [key]) for fields in annotations))
    key = next(filled, "category")
    title = key.removeprefix("attribute_")
    if not told and key == "category" and (len(categories) < 2 or NOT_ANIMALS & set(map(str.casefold, categories))):
        raise UserError(
            f"{file}: does not say which animal is which. Give each annotation an `identity` or a `name`, or say which "
            "field names the animal with --columns identity=NAME."
        )
    if not told and key != "identity":
        require_individuals(file, title, [_text(fields, [key]) for fields in annotations])
    return key, note("coco_identities", title=title, told=bool(told), categories=categories)


def _is_part_of(part: Box, whole: Box) -> bool:
    area = part[2] * part[3]
    *_, width, height = pad_box(part, 0, whole)  # the box that they share
    return min(width, height) > 0 and width * height >= 0.8 * area and area < whole[2] * whole[3]


def _body_parts(annotations: list[Fields], identity_keys: Sequence[str]) -> set[str]:
    """The categories that are parts of an animal: most of their boxes lie within a larger one of the same animal."""
    by_animal = defaultdict(list)
    for fields in annotations:
        box = fields.get("bbox")
        identity = _text(fields, identity_keys)
        if identity and isinstance(box, list) and len(box) == 4 and all(isinstance(n, int | float) for n in box):
            by_animal[id(fields["_image"]), identity].append((fields["category"], tuple(box)))
    inside = defaultdict(list)
    for boxes in by_animal.values():
        for category, box in boxes:
            inside[category].append(any(other != category and _is_part_of(box, whole) for other, whole in boxes))
    return {category for category, votes in inside.items() if 2 * sum(votes) > len(votes)}


def _date_keys(annotations: list[Fields]) -> tuple[Keys, list[Issue]]:
    """Labelling tools give every image one date, or that of the export. Then `seq_id` gives the encounters."""
    undated: Keys = {"date": (), "encounter": ("encounter", "seq_id")}
    dates = {_text(fields, KEYS["date"]) for fields in annotations} - {"", "0"}
    if len(dates) < 2:
        return undated, []
    moments = iso_moments(list(dates))
    only_captured = dates <= {_text(fields, ["date_captured"]) for fields in annotations} and moments.notna().all()
    if only_captured and (moments.max() - moments.min()).total_seconds() <= max(EXPORT_SECONDS, len(dates)):
        return undated, [note("coco_export_dates")]
    return {}, []


def _told_keys(file: Path, annotations: list[Fields], columns: Mapping[str, str]) -> dict[str, str]:
    """The field that the user names for each column."""
    told = {name: heading(key) for name, key in columns.items()}
    known = {key for fields in annotations for key in fields} - {"_image"}
    for key in told.values():
        if key not in known and key != NOT_READ:
            raise UserError(f"{file}: no annotation or image has `{key}`. They have {first_few(sorted(known), 30)}.")
    if told.get("identity") == "id" and any(fields["attribute_id"] for fields in annotations):
        told["identity"] = "attribute_id"
    return told


def convert(file: Path, settings: ReadSettings) -> Manifest | None:
    if file.suffix.casefold() != ".json" or not file.is_file():
        return None
    coco = read_json(file, _Coco, "a file of COCO annotations")
    check_count(file, len(coco.annotations), "annotations")
    images = {image.id: image for image in coco.images}
    if len(images) < len(coco.images):
        raise UserError(f"{file}: two images have the same id. Give each image its own.")
    categories = {category.id: category.name for category in coco.categories}
    annotations = [
        _fields(annotation, images.get(annotation.image_id), categories.get(annotation.category_id, ""))
        for annotation in coco.annotations
    ]
    told = _told_keys(file, annotations, settings.columns)
    parts = _body_parts(annotations, [told["identity"]] if "identity" in told else IDENTITY)
    annotations = [fields for fields in annotations if fields["category"] not in parts]

    date_keys, issues = ({}, []) if "date" in told else _date_keys(annotations)
    keys = KEYS | date_keys | {name: (key,) for name, key in told.items()} | {"path": ()}
    if not names_the_animal(settings.layout):
        key, issue = _identity_key(file, annotations, told.get("identity"))
        keys["identity"] = (key,)
        issues.insert(0, issue)
    if parts:
        issues.append(note("coco_body_parts", categories=sorted(parts)))
    if unannotated := images.keys() - {annotation.image_id for annotation in coco.annotations}:
        issues.append(note("coco_unannotated", number=len(unannotated)))

    rows = {}
    places = {}
    sizes = {}
    for row, fields in enumerate(annotations, start=1):
        places[row] = f"annotation {fields.get('id', row)}"
        image = fields["_image"]
        if image is None:
            issues.append(fault("coco_no_image", [row]))
            continue
        rows[row] = {name: _text(fields, names) for name, names in keys.items()} | {"path": image.file_name}
        if image.width and image.height:
            sizes[row] = image.width, image.height
    # Under the alias `viewpoint`, a value that is not a side gives a note instead of a fault.
    table = pd.DataFrame.from_dict(rows, "index", columns=list(keys)).rename(columns={"side": "viewpoint"})
    certain: dict[str, str] = {name: name for name in ("bbox", "corners") if name in told}
    certain["theta"] = NOT_READ if table["theta"].isin(["", "0", "0.0"]).all() else "theta"
    raw = Manifest(file, table, tuple(issues), root=_root(file, coco.images), places=places, sizes=sizes)
    return standard_columns(raw, settings.replace(columns=certain), users_header=False)
