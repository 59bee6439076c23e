"""A file of COCO annotations, read as a manifest with one row an annotation."""

import json
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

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
NO_ANIMALS = {"empty", "blank", "animal", "person", "human", "vehicle"}
Id = Annotated[str, BeforeValidator(str)]
Parsed = TypeVar("Parsed", bound=BaseModel)


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class _Image(_Open):
    id: Id
    file_name: str
    width: int | None = None
    height: int | None = None


class _Annotation(_Open):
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
        place = ".".join(map(str, fault["loc"]))
        raise UserError(f"{file}: is not {called} ({place + ': ' * bool(place)}{fault['msg']}).") from None


def _text(fields: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    value = next((fields[key] for key in keys if fields.get(key) not in (None, "", [], [[]])), "")
    return json.dumps(value) if isinstance(value, list | dict) else str(value).strip()


def _root(file: Path, names: list[str]) -> Path:
    """Where most of the photos lie. COCO itself has annotations/instances_PART.json beside PART or images/PART."""
    here, part = file.absolute().parent, file.stem.removeprefix("instances_")
    places = [base / inner for base in (here, here.parent) for inner in ("", "images", part, f"images/{part}")]
    return max(places, key=lambda place: sum((place / name).is_file() for name in names[:100]))


def _identities(file: Path, found: _Coco, fields: list[Mapping[str, Any]]) -> tuple[list[str], str]:
    """Each annotation's animal, and a note on where that was written."""
    categories = {category.id: category.name for category in found.categories}
    kinds = [categories.get(annotation.category_id, "") for annotation in found.annotations]
    listed = first_few(sorted(set(kinds)), 5)
    if key := next((key for key in IDENTITY if any(_text(own, (key,)) for own in fields)), None):
        mixed = f" Annotations of several categories are all read: {listed}." * (len(set(kinds)) > 1)
        return [_text(own, (key,)) for own in fields], f"The identities are the annotations' `{key}`.{mixed}"
    if len(set(kinds)) < 2 or NO_ANIMALS & {*map(str.casefold, kinds)}:
        raise UserError(f"{file}: does not say which animal is which. Give each annotation an `identity` or a `name`.")
    return kinds, f"No annotation has an `identity` or a `name`, so each category is read as one animal: {listed}."


def _without_false_dates(fields: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Labelling tools give every image one date: 0, or that of the export. Without dates, `seq_id` tells the bursts."""
    if len({_text(own, KEYS["date"]) for own in fields} - {"", "0"}) > 1:
        return fields
    undated = dict.fromkeys(KEYS["date"], "")
    return [{**own, **undated, "encounter": _text(own, ("encounter", "seq_id"))} for own in fields]


def read_coco(file: Path, split: str | None = None) -> Manifest:
    found = read_json(file, _Coco, "a file of COCO annotations")
    check_count(file, len(found.annotations), "annotations")
    images = {image.id: image for image in found.images}
    if len(images) < len(found.images):
        raise UserError(
            f"{file}: two images have the same id, so their annotations cannot be told apart. Renumber them."
        )
    shown = [images.get(annotation.image_id) for annotation in found.annotations]
    fields: list[Mapping[str, Any]] = [
        # An image's `name` is its file's.
        ChainMap(
            own.model_extra or {},
            {key.casefold(): value for key, value in own.attributes.items()},
            dict(image or {}) | {"name": ""},
        )
        for own, image in zip(found.annotations, shown, strict=True)
    ]
    fields = _without_false_dates(fields)
    identities, note = _identities(file, found, fields)
    rows, faults, places = [], [], {}
    sizes: dict[int, tuple[int, int]] = {}
    for row, (image, own, identity) in enumerate(zip(shown, fields, identities, strict=True), start=1):
        places[row] = f"annotation {own.get('id', row)}"
        if image is None:
            faults.append(Fault(row, "its image_id is not among the images. Add the image, or delete the annotation."))
            continue
        rows.append((row, [image.file_name, identity, *(_text(own, keys) for keys in KEYS.values())]))
        sizes |= {row: (image.width, image.height)} if image.width and image.height else {}
    root = _root(file, [image.file_name.replace("\\", "/") for image in found.images])
    # Under another program's name, a side that is not one is a note and no fault.
    header = ["path", "identity", *("viewpoint" if name == "side" else name for name in KEYS)]
    read = from_rows(Manifest.empty(file, root=root, places=places, sizes=sizes), header, rows, split)
    notes = [note, *read.notes]
    if bare := len(images.keys() - {annotation.image_id for annotation in found.annotations}):
        notes.append(f"Left out for having no annotation: {count(bare, 'image')}.")
    return replace(read, faults=(*faults, *read.faults), notes=tuple(notes))
