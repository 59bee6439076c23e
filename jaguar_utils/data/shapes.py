"""Masks that are written into a table's cell: polygons, and COCO's run lengths. They are parsed, never evaluated."""

import ast
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco

from jaguar_utils import store
from jaguar_utils.errors import UserError

MEND = "Write it as [x1, y1, x2, y2, ...] in pixels, or as COCO run lengths with `size` and `counts`."

warnings.filterwarnings("ignore", "__array__ implementation", DeprecationWarning)  # pycocotools under NumPy 2


def is_shape(text: str) -> bool:
    return text.startswith(("[", "{")) and not re.search(r"\.[a-zA-Z]+$", text)


def plain_numbers(text: str) -> str:
    """pandas saves a list of NumPy's numbers as `[np.float64(1.5), ...]`."""
    return re.sub(r"np\.(?:float|u?int)\d+\(([^()]*)\)", r"\1", text)


def _parse(text: str) -> Any:
    try:
        return ast.literal_eval(plain_numbers(text))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise UserError(f"the mask starts {text[:30]!r} and cannot be read. It may be cut short. {MEND}") from None


def _outlines(shape: Any) -> list[Any]:
    """Each as (points, 2), from one flat polygon, a list of them, or a list of points."""
    nested = all(isinstance(part, list | tuple) and len(part) != 2 for part in shape)
    return [np.array(part, dtype=float).reshape(-1, 2) for part in (shape if nested else [shape])]


def only_a_box(text: str) -> str:
    """A polygon's `bbox` if it is a rectangle, and otherwise "".

    Wildbook, and tools with nothing better, give a box's four corners as the `segmentation`.
    """
    if not text.startswith("[") or text.count(",") > 10:
        return ""
    try:
        (outline,) = _outlines(_parse(text))
        a, b, c, d = outline[:-1] if len(outline) == 5 and (outline[0] == outline[-1]).all() else outline
    except (ValueError, TypeError):
        return ""
    rectangle = np.abs(a + c - b - d).max() <= 2 and abs(np.hypot(*(a - c)) - np.hypot(*(b - d))) <= 2
    return str([*outline.min(axis=0).tolist(), *np.ptp(outline, axis=0).tolist()]) if rectangle else ""


def _from_run_lengths(shape: dict[str, Any], height: int, width: int) -> Any:
    (rows, columns), counts = shape["size"], shape["counts"]
    if (rows, columns) != (height, width):
        mend = "It must fit the upright photo, and `size` is [height, width]."
        raise UserError(f"the run-length mask is {columns} x {rows}, but the photo is {width} x {height}. {mend}")
    if isinstance(counts, list):
        if sum(counts) != height * width or min(counts) < 0:
            raise ValueError("its runs do not add up to the photo")
        return coco.decode(coco.frPyObjects(shape, height, width))
    packed = counts.encode() if isinstance(counts, str) else counts
    mask = coco.decode({"size": [height, width], "counts": packed})
    if coco.encode(mask)["counts"] != packed:  # where the runs end early, the library leaves stray memory
        raise ValueError("its runs do not add up to the photo")
    return mask


def _from_polygons(shape: Any, height: int, width: int) -> Any:
    outlines, size = [outline for outline in _outlines(shape) if len(outline) >= 3], np.array([width, height])
    if not outlines:
        raise ValueError("a polygon needs three points")
    if not all((np.abs(outline - size / 2) <= 0.55 * size).all() for outline in outlines):
        raise UserError(f"the mask's polygon leaves the photo, which is {width} x {height} when upright. {MEND}")
    return coco.decode(coco.merge(coco.frPyObjects([o.ravel().tolist() for o in outlines], height, width)))


def mask_file(text: str, width: int, height: int) -> Path:
    """The shape as a picture in the store, at the size of its upright photo."""
    key = store.digest(text, width, height, store.code_digest("data/shapes.py", libraries=("pycocotools",)))
    if not (file := store.location("shapes", key, ".png")).exists():
        shape = _parse(text)
        try:
            mask = (_from_run_lengths if isinstance(shape, dict) else _from_polygons)(shape, height, width)
        except UserError:
            raise
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise UserError(f"the mask starts {text[:30]!r} and cannot be read ({error}). {MEND}") from None
        with store.replacing(file) as temporary:
            Image.fromarray(mask > 0).save(temporary)
    return file
