"""A file of COCO annotations. Each annotation becomes a row."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, BeforeValidator

from jaguar_utils.imaging.frames import Box, pad_box
from jaguar_utils.manifest.columns import ALIASES, heading, standard_columns
from jaguar_utils.manifest.dates import is_a_programs_clock
from jaguar_utils.manifest.identities import require_individuals
from jaguar_utils.manifest.json_files import Id, read_json
from jaguar_utils.manifest.names import names_the_animal
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import check_count
from jaguar_utils.runtime.issues import fault, note
from jaguar_utils.study.reading import ReadSettings

Fields = dict[str, Any]  # all that is known of one annotation

IDENTITY = ("identity", *ALIASES["identity"], "attribute_id")
# Under an alias, a `side` that is none gives a note instead of a fault.
TITLES = {"segmentation": "mask", "side": "viewpoint", "image_location": "station", "date_captured": "timestamp"}
NOT_COLUMNS = ["_image", "mask", "plate", "origin"]  # in these files, such a field means something else
NOT_ANIMALS = {"empty", "blank", "animal", "person", "human", "vehicle"}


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
    return fields | {"category": _text(fields["category"]), "path": image and image.file_name, "_image": image}


def _text(value: Any) -> str:
    if value in (None, [], [[]]):
        return ""
    return json.dumps(value) if isinstance(value, list | dict) else str(value).strip()


def _root(file: Path, images: list[_Image]) -> Path:
    """The folder with most of the photos. COCO has annotations/instances_PART.json beside PART or images/PART."""
    here = file.absolute().parent
    part = file.stem.removeprefix("instances_")
    names = [image.file_name.replace("\\", "/") for image in images[:100]]
    places = [base / inner for base in (here, here.parent) for inner in ("", "images", part, f"images/{part}")]
    return max(places, key=lambda place: sum((place / name).is_file() for name in names))


def _identity_title(file: Path, table: pd.DataFrame) -> str:
    """The field that names each annotation's animal. If there is none, it is the category."""
    title = next((key for key in IDENTITY if key in table), "category")
    categories = set(table.get("category", ()))
    if title == "category" and (len(categories) < 2 or NOT_ANIMALS & set(map(str.casefold, categories))):
        raise UserError(
            f"{file}: does not say which animal is which. Give each annotation an `identity` or a `name`, or say which "
            "field names the animal with --columns identity=NAME."
        )
    return title


def _is_part_of(part: Box, whole: Box) -> bool:
    area = part[2] * part[3]
    *_, width, height = pad_box(part, 0, whole)  # the box that they share
    return min(width, height) > 0 and width * height >= 0.8 * area and area < whole[2] * whole[3]


def _body_parts(annotations: list[Fields], identity_keys: Sequence[str]) -> set[str]:
    """The categories that are parts of an animal: most of their boxes lie within a larger one of the same animal."""
    by_animal = defaultdict(list)
    for fields in annotations:
        box = fields.get("bbox")
        identity = next(filter(None, (_text(fields.get(key)) for key in identity_keys)), "")
        if identity and isinstance(box, list) and len(box) == 4 and all(isinstance(n, int | float) for n in box):
            by_animal[id(fields["_image"]), identity].append((fields["category"], tuple(box)))
    inside = defaultdict(list)
    for boxes in by_animal.values():
        for category, box in boxes:
            inside[category].append(any(other != category and _is_part_of(box, whole) for other, whole in boxes))
    return {category for category, votes in inside.items() if 2 * sum(votes) > len(votes)}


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
    told = {name: heading(title) for name, title in settings.columns.items()}
    if told.get("identity") == "id" and any(fields["attribute_id"] for fields in annotations):
        told["identity"] = "attribute_id"
    parts = _body_parts(annotations, [told["identity"]] if "identity" in told else IDENTITY)

    rows = {}
    places = {}
    sizes = {}
    issues = []
    for row, fields in enumerate(annotations, start=1):
        places[row] = f"annotation {fields.get('id', row)}"
        image = fields["_image"]
        if image is None:
            issues.append(fault("coco_no_image", [row]))
        elif fields["category"] not in parts:
            rows[row] = {key: _text(value) for key, value in fields.items() if key not in NOT_COLUMNS}
            if image.width and image.height:
                sizes[row] = image.width, image.height
    table = pd.DataFrame.from_dict(rows, "index", dtype="str").fillna("")
    table = table.loc[:, (table != "").any()]

    if not names_the_animal(settings.layout):
        title = told.get("identity") or _identity_title(file, table)
        kinds = sorted(set(table.get("category", ())))
        issues.append(note("coco_identities", title=title, told="identity" in told, categories=kinds))
        if "identity" not in told and title != "identity":
            require_individuals(file, title, table[title])
        told["identity"] = title
    if parts:
        issues.append(note("coco_body_parts", categories=sorted(parts)))
    if unannotated := images.keys() - {annotation.image_id for annotation in coco.annotations}:
        issues.append(note("coco_unannotated", number=len(unannotated)))
    if "date_captured" in table and "date" not in told:  # a labelling tool gives one date, or those of the export
        dates = table["date_captured"]
        if dates.nunique() < 2 or is_a_programs_clock(dates, table.get(told.get("identity"), table["path"])):
            table = table.drop(columns="date_captured")
            if dates.nunique() > 1:
                issues.append(note("coco_export_dates"))
    table = table.rename(columns={title: ours for title, ours in TITLES.items() if title not in told.values()})
    raw = Manifest(file, table, tuple(issues), root=_root(file, coco.images), places=places, sizes=sizes)
    return replace(standard_columns(raw, settings.replace(columns=told), users_header=False), box_column="")
