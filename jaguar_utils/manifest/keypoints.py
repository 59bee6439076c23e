"""The `keypoints` column: points that people have placed on the animal, in the photo's pixels."""

import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import FiniteFloat, TypeAdapter

from jaguar_utils.manifest.cells import plain_numbers

Keypoints = dict[str, tuple[float, float]]  # x and y, by the point's name or its number from 1
BY_NAME = TypeAdapter(dict[str, tuple[FiniteFloat, FiniteFloat]])
VISIBILITIES = (0, 1, 2)  # COCO's: not placed, hidden, and visible
VISIBLE = 2


def from_numbers(numbers: Sequence[float], names: Sequence[str] = (), width: int = 3) -> Keypoints:
    """The visible points among COCO's x, y and visibility, or among pairs. A missing point is NaN, or at 0 and 0."""
    rows = np.reshape(numbers, (-1, width))
    if width not in (2, 3) or not np.isin(rows[:, 2:], VISIBILITIES).all():
        raise ValueError("these are not keypoints that people placed")  # a model's have a confidence
    points = rows[:, :2]
    visible = np.isfinite(points).all(axis=1) & points.any(axis=1) & (rows[:, 2:] == VISIBLE).all(axis=1)
    names = names or [str(number + 1) for number in range(len(points))]
    return {names[index]: tuple(points[index].tolist()) for index in np.flatnonzero(visible).tolist()}


def _from_list(text: str) -> Keypoints:
    """Inner brackets say how many numbers make a point. Without them, it is three if every third is not a pixel."""
    groups = [re.findall(r"[^,;\s]+", group) for group in re.split(r"[][()]", text)]
    groups = [list(map(float, group)) for group in groups if group]
    numbers = [number for group in groups for number in group]
    if len(groups) > 1:
        return from_numbers(numbers, width=len(groups[0]))
    in_threes = len(numbers) % 3 == 0 and all(number <= VISIBLE for number in numbers[2::3])
    return from_numbers(numbers, width=3 if in_threes else 2)


def parse_keypoints(text: str) -> Keypoints | None:
    """Read a cell. None if it is not a list of points in pixels."""
    try:
        points = BY_NAME.validate_json(text) if text.startswith("{") else _from_list(plain_numbers(text))
    except ValueError:
        return None
    in_shares = points and np.max(list(points.values())) <= 1
    return None if in_shares else points


def keypoints_text(points: Mapping[str, Sequence[float]] | None) -> str:
    return json.dumps(points) if points else ""
