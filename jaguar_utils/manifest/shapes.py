"""Read one photo's outline from YOLO's text file or labelme's JSON."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, FiniteFloat

from jaguar_utils.manifest.cells import box_text
from jaguar_utils.manifest.json_files import read_json
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import read_text

ONE_ANIMAL = "Give each animal a row and a file of its own."


class _Shape(BaseModel):
    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: str | None = "polygon"
    group_id: int | None = None


class _Labelme(BaseModel):
    shapes: list[_Shape]
    imageWidth: int | None = None
    imageHeight: int | None = None


def _yolo(file: Path, size: tuple[int, int]) -> tuple[str, str]:
    """A line is a class, then shares of the photo (a box's middle and size, or a polygon), and perhaps a score."""
    lines = [line.split()[1:] for line in read_text(file).splitlines() if line.strip()]
    if len(lines) > 1:
        raise UserError(f"{file.name} outlines {len(lines)} objects, and any may be the animal. {ONE_ANIMAL}")
    if not lines:
        return "", ""
    shares = pd.to_numeric(lines[0][: len(lines[0]) // 2 * 2], errors="coerce")
    if len(shares) < 4 or not (np.abs(shares - 0.5) <= 0.55).all():
        raise UserError(f"{file.name} is not in YOLO's form: a class, and then shares of the width and the height.")
    points = shares.reshape(-1, 2) * size
    if len(points) == 2:
        middle, extent = points
        return "", box_text([*(middle - extent / 2), *extent])
    return json.dumps(points.round(2).ravel().tolist()), ""


def _labelme(file: Path, identity: str, size: tuple[int, int]) -> tuple[str, str]:
    labelme = read_json(file, _Labelme, "a labelme file")
    if (labelme.imageWidth or size[0], labelme.imageHeight or size[1]) != size:
        sizes = f"{labelme.imageWidth} x {labelme.imageHeight}, but this one is {size[0]} x {size[1]}"
        raise UserError(f"{file.name} was drawn on a photo of {sizes}. Use that photo.")
    drawn = [shape for shape in labelme.shapes if shape.shape_type in ("polygon", "rectangle", None)]
    named = [shape for shape in drawn if shape.label.casefold() == identity.casefold()]
    groups = {shape.group_id for shape in drawn}
    if not named and len(drawn) > 1 and (len(groups) > 1 or None in groups):
        fix = f"Label this animal's shapes {identity!r}."
        raise UserError(f"{file.name} has {len(drawn)} shapes, and any may be the animal. {fix}")
    shapes = named or drawn
    if polygons := [np.ravel(shape.points).tolist() for shape in shapes if shape.shape_type != "rectangle"]:
        return json.dumps(polygons), ""
    corners = [point for shape in shapes for point in shape.points]
    return "", box_text([*np.min(corners, axis=0), *np.ptp(corners, axis=0)]) if corners else ""


def read_shapes(file: Path, identity: str, size: tuple[int, int]) -> tuple[str, str]:
    """The cells `mask` and `bbox`. A file gives one of them, or neither if it is empty."""
    return _yolo(file, size) if file.suffix.casefold() == ".txt" else _labelme(file, identity, size)
