"""Read a file of COCO annotations as a manifest, with one row for each annotation."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pandas as pd
from pydantic import BaseModel, BeforeValidator, ValidationError

from jaguar_utils.manifest.columns import ALIASES, NOT_READ, heading
from jaguar_utils.manifest.names import why_not_individuals
from jaguar_utils.manifest.table import AS_IT_IS, Fault, Manifest, from_rows
from jaguar_utils.runtime.errors import UserError, count, first_few
from jaguar_utils.runtime.files import check_count, read_text
from jaguar_utils.study.settings import ReadSettings

IDENTITY = ("identity", *ALIASES["identity"], "attribute_id")
# Where each column may be, in an annotation, its `attributes` or its image. COCO Camera Traps has the later names.
KEYS = {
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


def _fields(annotation: _Annotation, image: _Image | None, category: str) -> Mapping[str, Any]:
    """Everything that describes an annotation, except its image's `name`, which is a file name.

    Only an image's `location` is a place, and only an attribute's `id` an animal. CVAT gives a box's turn in degrees.
    """
    parts: tuple[Any, ...] = image or {}, annotation.attributes, annotation.model_extra or {}
    whole, attributes, own = ({heading(key): value for key, value in dict(part).items()} for part in parts)
    marked = {
        "name": "",
        "image_location": whole.get("location"),
        "attribute_id": attributes.get("id"),
        "category": category,
    }
    turn = (
        {"theta": math.radians(degrees)}
        if isinstance(degrees := attributes.get("rotation"), int | float) and degrees
        else {}
    )
    return whole | marked | turn | attributes | own


def _text(fields: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    value = next((fields[key] for key in keys if fields.get(key) not in (None, "", [], [[]])), "")
    return json.dumps(value) if isinstance(value, list | dict) else str(value).strip()


def _root(file: Path, names: list[str]) -> Path:
    """The folder with most of the photos. COCO has annotations/instances_PART.json beside PART or images/PART."""
    here, part = file.absolute().parent, file.stem.removeprefix("instances_")
    places = [base / inner for base in (here, here.parent) for inner in ("", "images", part, f"images/{part}")]
    return max(places, key=lambda place: sum((place / name).is_file() for name in names[:100]))


def _identities(file: Path, fields: list[Mapping[str, Any]], told: str) -> tuple[list[str], str]:
    """Each annotation's animal, and a note on where that was written."""
    kinds = [_text(own, ("category",)) for own in fields]
    listed, fix = first_few(sorted(set(kinds)), 5), "Say which field names the animal with --columns identity=NAME."
    key = next((key for key in ([told] if told else IDENTITY) if any(_text(own, (key,)) for own in fields)), "category")
    identities, called = [_text(own, (key,)) for own in fields], key.removeprefix("attribute_")
    if not told and key == "category" and (len(set(kinds)) < 2 or NOT_ANIMALS & {*map(str.casefold, kinds)}):
        raise UserError(
            f"{file}: does not say which animal is which. Give each annotation an `identity` or a `name`. {fix}"
        )
    if not told and key != "identity" and (kind := why_not_individuals(identities)):
        found = f"the values of `{called}` ({first_few(sorted({*identities} - {''}), 3)}) look like {kind}"
        raise UserError(
            f"{file}: {found}, and not like individuals. {fix} If it is this one, add --columns identity={called}."
        )
    if key == "category":
        why = "Each" if told else "No annotation has an `identity` or a `name`, so each"
        return kinds, f"{why} category is read as one animal: {listed}."
    mixed = f" Annotations of several categories are all read: {listed}." if len(set(kinds)) > 1 else ""
    return identities, f"The identities are the annotations' `{called}`.{mixed}"


def _body_parts(annotations: list[_Annotation], fields: list[Mapping[str, Any]], told: str) -> set[str]:
    """The categories that are parts of an animal: most of their boxes lie within a larger one of the same animal."""

    def within(part: Any, whole: Any) -> bool:
        shared = [min(part[i] + part[i + 2], whole[i] + whole[i + 2]) - max(part[i], whole[i]) for i in (0, 1)]
        return (
            min(shared) > 0 and math.prod(shared) >= 0.8 * part[2] * part[3] and part[2] * part[3] < whole[2] * whole[3]
        )

    together, inside = defaultdict(list), defaultdict(list)
    for annotation, own in zip(annotations, fields, strict=True):
        box, identity = own.get("bbox"), _text(own, (told,) if told else IDENTITY)
        if identity and isinstance(box, list) and len(box) == 4 and all(isinstance(n, int | float) for n in box):
            together[annotation.image_id, identity].append((own["category"], box))
    for group in together.values():
        for kind, box in group:
            inside[kind].append(any(other != kind and within(box, whole) for other, whole in group))
    return {kind for kind, found in inside.items() if 2 * sum(found) > len(found)}


def _without_placeholder_dates(fields: list[Mapping[str, Any]]) -> tuple[list[Mapping[str, Any]], list[str]]:
    """Labelling tools give every image one date, or that of the export. Then `seq_id` gives the encounters."""
    dates = {_text(own, KEYS["date"]) for own in fields} - {"", "0"}
    stamps = pd.to_datetime(pd.Series([*dates], dtype="str"), format="ISO8601", utc=True, errors="coerce")
    captured = {_text(own, ("date_captured",)) for own in fields} >= dates and stamps.notna().all()
    exported = (
        len(dates) > 1 and captured and (stamps.max() - stamps.min()).total_seconds() <= max(EXPORT_SECONDS, len(dates))
    )
    if len(dates) > 1 and not exported:
        return fields, []
    undated = dict.fromkeys(KEYS["date"], "")
    note = "`date_captured` is not read: all of it lies within minutes, as an export's times do. "
    note += "If it is right, add --columns date=date_captured."
    return [{**own, **undated, "encounter": _text(own, ("encounter", "seq_id"))} for own in fields], [note] * exported


def _keys(file: Path, fields: list[Mapping[str, Any]], told: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """Where each column is, with the user's word first."""
    known = {key for own in fields for key in own}
    if absent := [title for title in told.values() if title not in (*known, NOT_READ)]:
        raise UserError(f"{file}: no annotation or image has `{absent[0]}`. They have {first_few(sorted(known), 30)}.")
    usual = {name: keys for name, keys in KEYS.items() if not (name == "bbox" and "corners" in told)}
    return usual | {name: (title,) for name, title in told.items() if name not in ("path", "identity")}


def read_coco(file: Path, split: str | None = None, how: ReadSettings = AS_IT_IS) -> Manifest:
    found = read_json(file, _Coco, "a file of COCO annotations")
    check_count(file, len(found.annotations), "annotations")
    images = {image.id: image for image in found.images}
    if len(images) < len(found.images):
        raise UserError(f"{file}: two images have the same id. Give each image its own.")
    annotated = [images.get(annotation.image_id) for annotation in found.annotations]
    categories = {category.id: category.name for category in found.categories}
    kinds = [categories.get(annotation.category_id, "") for annotation in found.annotations]
    fields, told = (
        [*map(_fields, found.annotations, annotated, kinds)],
        {name: heading(key) for name, key in how.columns.items()},
    )
    if told.get("identity") == "id" and any(own["attribute_id"] for own in fields):
        told["identity"] = "attribute_id"
    keys, parts = _keys(file, fields, told), _body_parts(found.annotations, fields, told.get("identity", ""))
    whole = [kind not in parts for kind in kinds]
    annotated, fields = [*compress(annotated, whole)], [*compress(fields, whole)]
    fields, notes = (fields, []) if "date" in told else _without_placeholder_dates(fields)
    notes += [f"Left out, as parts of an animal that has its own box: {first_few(sorted(parts))}."] if parts else []
    identities, note = (
        ([""] * len(fields), "")
        if "{identity}" in (how.layout or "")
        else _identities(file, fields, told.get("identity", ""))
    )
    rows, faults, places, sizes = [], [], {}, {}
    for row, (image, own, identity) in enumerate(zip(annotated, fields, identities, strict=True), start=1):
        places[row] = f"annotation {own.get('id', row)}"
        if image is None:
            faults.append(Fault(row, "its image_id is not among the images. Add the image, or delete the annotation."))
            continue
        rows.append((row, [image.file_name, identity, *(_text(own, names) for names in keys.values())]))
        if image.width and image.height:
            sizes[row] = image.width, image.height
    root = _root(file, [image.file_name.replace("\\", "/") for image in found.images])
    # Under the alias `viewpoint`, a value that is not a side gives a note instead of a fault.
    header = ["path", "identity", *("viewpoint" if name == "side" else name for name in keys)]
    turned = any(cells[header.index("theta")] not in ("", "0", "0.0") for _, cells in rows)
    said = {name: NOT_READ if told[name] == NOT_READ else name for name in told.keys() & {"bbox", "corners", "site"}}
    how = how.replace(columns=said | {"theta": "theta" if turned else NOT_READ})
    read = from_rows(
        Manifest(file, root=root, places=places, sizes=sizes), header, rows, split, how, list_columns=False
    )
    notes = [*filter(None, [note]), *notes, *read.notes]
    if unannotated := len(images.keys() - {annotation.image_id for annotation in found.annotations}):
        notes.append(f"Left out for having no annotation: {count(unannotated, 'image')}.")
    return replace(read, faults=(*faults, *read.faults), notes=tuple(notes))
