"""Read one photo's outline from YOLO's text file or labelme's JSON."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw
from pydantic import Base64Bytes, BaseModel, FiniteFloat

from jaguar_utils.manifest.cells import box_text
from jaguar_utils.manifest.inline_masks import run_lengths
from jaguar_utils.manifest.json_files import read_json
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import read_text

ONE_ANIMAL = "Give each animal a row and a file of its own."


class _Shape(BaseModel):
    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: str | None = "polygon"
    group_id: int | None = None
    mask: Base64Bytes | None = None  # a picture of the part between its two points


class _Labelme(BaseModel):
    shapes: list[_Shape]
    imageWidth: int | None = None
    imageHeight: int | None = None


def _round(points: ArrayLike) -> str:
    """The upright box round these points."""
    return box_text([*np.min(points, axis=0), *np.ptp(points, axis=0)])


def _is_pose(numbers: NDArray[np.float64]) -> bool:
    """Whether these are a box and then keypoints in it, as pairs or with a visibility, and not a polygon.

    A polygon's first two points lie on its outline. They make no box that its other points fill, or are far from.
    """
    middle, extent, rest = numbers[:2], numbers[2:4], numbers[4:]
    for width in (3, 2):
        rows = rest[: len(rest) // width * width].reshape(-1, width)
        if width == 3 and rows.size == len(rest) and np.isin(rows[:, 2], (0, 1, 2)).all():
            return True
        points = rows[rows[:, :2].any(axis=1), :2]
        if len(points) and (np.abs(points - middle) <= 0.55 * extent).all():
            spread = np.ptp(points, axis=0)
            if (spread > 2 / 3 * extent).all() or np.abs(extent - middle).max() > spread.max():
                return True
    return False


def _yolo(file: Path, size: tuple[int, int]) -> tuple[str, str]:
    """A line is a class, then shares of the photo, and perhaps a score.

    They are a box's middle and size with any keypoints, or a turned box's four corners, or a polygon.
    """
    lines = [line.split()[1:] for line in read_text(file).splitlines() if line.strip()]
    if len(lines) > 1:
        raise UserError(f"{file.name} outlines {len(lines)} objects, and any may be the animal. {ONE_ANIMAL}")
    if not lines:
        return "", ""
    numbers = pd.to_numeric(lines[0], errors="coerce")
    shares = numbers[: 4 if len(numbers) > 5 and _is_pose(numbers) else len(numbers) // 2 * 2]
    if len(shares) < 4 or not (np.abs(shares - 0.5) <= 0.55).all():
        raise UserError(f"{file.name} is not in YOLO's form: a class, and then shares of the width and the height.")
    points = shares.reshape(-1, 2) * size
    if len(points) == 2:
        middle, extent = points
        return "", box_text([*(middle - extent / 2), *extent])
    return ("", _round(points)) if len(points) == 4 else (json.dumps(points.round(2).ravel().tolist()), "")


def _painted(shapes: list[_Shape], size: tuple[int, int]) -> str:
    """The masks and polygons together, as run lengths."""
    canvas = Image.new("1", size)
    for shape in shapes:
        if shape.mask:
            left, top = map(int, shape.points[0])
            canvas.paste(
                1, (left, top), Image.fromarray(np.asarray(Image.open(io.BytesIO(shape.mask)).convert("L")) > 0)
            )
        elif shape.shape_type != "rectangle":
            ImageDraw.Draw(canvas).polygon(shape.points, fill=1)
    return run_lengths(np.asarray(canvas.convert("L")) > 0)


def _labelme(file: Path, identity: str, size: tuple[int, int]) -> tuple[str, str]:
    labelme = read_json(file, _Labelme, "a labelme file")
    if (labelme.imageWidth or size[0], labelme.imageHeight or size[1]) != size:
        sizes = f"{labelme.imageWidth} x {labelme.imageHeight}, but this one is {size[0]} x {size[1]}"
        raise UserError(f"{file.name} was drawn on a photo of {sizes}. Use that photo.")
    drawn = [shape for shape in labelme.shapes if shape.shape_type in ("polygon", "rectangle", "mask", None)]
    named = [shape for shape in drawn if shape.label.casefold() == identity.casefold()]
    groups = {shape.group_id for shape in drawn}
    if not named and len(drawn) > 1 and (len(groups) > 1 or None in groups):
        fix = f"Label this animal's shapes {identity!r}."
        raise UserError(f"{file.name} has {len(drawn)} shapes, and any may be the animal. {fix}")
    shapes = named or drawn
    if any(shape.mask for shape in shapes):
        return _painted(shapes, size), ""
    if polygons := [np.ravel(shape.points).tolist() for shape in shapes if shape.shape_type != "rectangle"]:
        return json.dumps(polygons), ""
    corners = [point for shape in shapes for point in shape.points]
    return "", _round(corners) if corners else ""


def read_shapes(file: Path, identity: str, size: tuple[int, int]) -> tuple[str, str]:
    """The cells `mask` and `bbox`. A file gives one of them, or neither if it is empty."""
    return _yolo(file, size) if file.suffix.casefold() == ".txt" else _labelme(file, identity, size)
