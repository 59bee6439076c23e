"""Read a file of COCO annotations as a manifest, with one row for each annotation."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from jaguar_utils.data.manifest import ALIASES, Fault, Manifest, from_rows
from jaguar_utils.runtime.errors import UserError, count, first_few
from jaguar_utils.runtime.files import check_count, read_text

IDENTITY = ("identity", *ALIASES["identity"])
# Where each column may be, in an annotation, its `attributes` or its image. COCO Camera Traps has the later names.
KEYS = {
    "mask": ("segmentation",),
    "bbox": ("bbox",),
    "side": ("side", *ALIASES["side"]),
    "encounter": ("encounter",),
    "site": ("site", "location"),
    "date": ("date", "date_captured", "datetime"),
    "split": ("split",),
    "theta": ("theta",),
}
NOT_ANIMALS = {"empty", "blank", "animal", "person", "human", "vehicle"}
Id = Annotated[str, BeforeValidator(str)]
Parsed = TypeVar("Parsed", bound=BaseModel)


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


def read_json(file: Path, form: type[Parsed], called: str) -> Parsed:
    try:
        return form.model_validate_json(read_text(file))
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" if fault["loc"] else fault["msg"]
        raise UserError(f"{file}: is not {called} ({cause}).") from None


def _fields(annotation: _Annotation, image: _Image | None) -> Mapping[str, Any]:
    """Everything that describes an annotation, except its image's `name`, which is a file name."""
    attributes = {key.casefold(): value for key, value in annotation.attributes.items()}
    return dict(image or {}) | {"name": ""} | attributes | (annotation.model_extra or {})


def _text(fields: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    value = next((fields[key] for key in keys if fields.get(key) not in (None, "", [], [[]])), "")
    return json.dumps(value) if isinstance(value, list | dict) else str(value).strip()


def _root(file: Path, names: list[str]) -> Path:
    """The folder with most of the photos. COCO has annotations/instances_PART.json beside PART or images/PART."""
    here, part = file.absolute().parent, file.stem.removeprefix("instances_")
    places = [base / inner for base in (here, here.parent) for inner in ("", "images", part, f"images/{part}")]
    return max(places, key=lambda place: sum((place / name).is_file() for name in names[:100]))


def _identities(file: Path, found: _Coco, fields: list[Mapping[str, Any]]) -> tuple[list[str], str]:
    """Each annotation's animal, and a note on where that was written."""
    categories = {category.id: category.name for category in found.categories}
    kinds = [categories.get(annotation.category_id, "") for annotation in found.annotations]
    listed = first_few(sorted(set(kinds)), 5)
    if key := next((key for key in IDENTITY if any(_text(own, (key,)) for own in fields)), None):
        mixed = f" Annotations of several categories are all read: {listed}." if len(set(kinds)) > 1 else ""
        return [_text(own, (key,)) for own in fields], f"The identities are the annotations' `{key}`.{mixed}"
    if len(set(kinds)) < 2 or NOT_ANIMALS & {*map(str.casefold, kinds)}:
        raise UserError(f"{file}: does not say which animal is which. Give each annotation an `identity` or a `name`.")
    return kinds, f"No annotation has an `identity` or a `name`, so each category is read as one animal: {listed}."


def _without_placeholder_dates(fields: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Labelling tools give every image one date: 0, or that of the export. Then `seq_id` gives the encounters."""
    if len({_text(own, KEYS["date"]) for own in fields} - {"", "0"}) > 1:
        return fields
    undated = dict.fromkeys(KEYS["date"], "")
    return [{**own, **undated, "encounter": _text(own, ("encounter", "seq_id"))} for own in fields]


def read_coco(file: Path, split: str | None = None) -> Manifest:
    found = read_json(file, _Coco, "a file of COCO annotations")
    check_count(file, len(found.annotations), "annotations")
    images = {image.id: image for image in found.images}
    if len(images) < len(found.images):
        raise UserError(f"{file}: two images have the same id. Give each image its own.")
    annotated = [images.get(annotation.image_id) for annotation in found.annotations]
    fields = _without_placeholder_dates([*map(_fields, found.annotations, annotated)])
    identities, note = _identities(file, found, fields)
    rows, faults, places, sizes = [], [], {}, {}
    for row, (image, own, identity) in enumerate(zip(annotated, fields, identities, strict=True), start=1):
        places[row] = f"annotation {own.get('id', row)}"
        if image is None:
            faults.append(Fault(row, "its image_id is not among the images. Add the image, or delete the annotation."))
            continue
        rows.append((row, [image.file_name, identity, *(_text(own, keys) for keys in KEYS.values())]))
        if image.width and image.height:
            sizes[row] = image.width, image.height
    root = _root(file, [image.file_name.replace("\\", "/") for image in found.images])
    # Under the alias `viewpoint`, a value that is not a side gives a note instead of a fault.
    header = ["path", "identity", *("viewpoint" if name == "side" else name for name in KEYS)]
    read = from_rows(Manifest(file, root=root, places=places, sizes=sizes), header, rows, split, list_columns=False)
    notes = [note, *read.notes]
    if unannotated := len(images.keys() - {annotation.image_id for annotation in found.annotations}):
        notes.append(f"Left out for having no annotation: {count(unannotated, 'image')}.")
    return replace(read, faults=(*faults, *read.faults), notes=tuple(notes))
