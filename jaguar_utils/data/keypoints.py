"""The `keypoints` column: points that people have placed on the animal, in the photo's pixels."""

import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import FiniteFloat, TypeAdapter

from jaguar_utils.data.decoding import plain_numbers

Keypoints = dict[str, tuple[float, float]]  # x and y, by the point's name or its number from 1
BY_NAME = TypeAdapter(dict[str, tuple[FiniteFloat, FiniteFloat]])
VISIBILITIES = (0, 1, 2)  # COCO's: not placed, hidden, and visible
VISIBLE = 2


def from_numbers(numbers: Sequence[float], names: Sequence[str] = ()) -> Keypoints:
    """The visible points of COCO's x, y and visibility, or else of pairs in which NaN marks a missing point."""
    if len(numbers) % 3 == 0 and np.isin(numbers[2::3], VISIBILITIES).all():
        triples = np.reshape(numbers, (-1, 3))
        points, visible = triples[:, :2], triples[:, 2] == VISIBLE
    else:
        points = np.reshape(numbers, (-1, 2))
        visible = np.isfinite(points).all(axis=1) & points.any(axis=1)
    names = names or [str(number + 1) for number in range(len(points))]
    return {names[index]: tuple(points[index].tolist()) for index in np.flatnonzero(visible)}


def parse_keypoints(text: str) -> Keypoints | None:
    """Read a cell. None if it is not a list of points in pixels."""
    try:
        if text.startswith("{"):
            points = BY_NAME.validate_json(text)
        else:
            points = from_numbers([float(word) for word in re.findall(r"[^][(),;\s]+", plain_numbers(text))])
    except ValueError:
        return None
    in_shares = points and np.max([*points.values()]) <= 1
    return None if in_shares else points


def keypoints_text(points: Mapping[str, Sequence[float]] | None) -> str:
    return json.dumps(points) if points else ""
