"""A mask that is written in a table's cell, as a polygon or as COCO's run lengths."""

import ast
import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from pycocotools import mask as coco

from jaguar_utils.imaging.frames import Mask
from jaguar_utils.manifest.cells import plain_numbers
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError

INLINE_MASKS = store.Step("inline masks", 1, ("pycocotools",))
FIX = "Write it as [x1, y1, x2, y2, ...] in pixels, or as COCO run lengths with `size` and `counts`."

warnings.filterwarnings("ignore", "__array__ implementation", DeprecationWarning)  # pycocotools under NumPy 2


def is_inline_mask(text: str) -> bool:
    return text.startswith(("[", "{")) and not re.search(r"\.[a-zA-Z]+$", text)


def names_a_file(cells: pd.Series) -> pd.Series:
    """Which of these cells are paths: those that are not empty, and hold no mask themselves."""
    return (cells != "") & ~cells.map(is_inline_mask).astype(bool)


def _parse_literal(text: str) -> Any:
    try:
        return ast.literal_eval(plain_numbers(text))
    except SystemError:  # Python 3.11 can fail so if another thread parses anything meanwhile, as np.load does
        return _parse_literal(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise UserError(f"the mask starts {text[:30]!r} and cannot be read. It may be cut short. {FIX}") from None


def _polygons(shape: Any) -> list[Any]:
    """Each polygon as (points, 2), from one flat polygon, a list of them, or a list of points."""
    nested = all(isinstance(part, list | tuple) and len(part) != 2 for part in shape)
    return [np.array(part, dtype=float).reshape(-1, 2) for part in (shape if nested else [shape])]


def polygon_as_box(text: str) -> str:
    """A polygon's `bbox` if it is a rectangle, and otherwise "".

    Wildbook, and tools with nothing better, give a box's four corners as the `segmentation`.
    """
    if not text.startswith("[") or text.count(",") > 10:
        return ""
    try:
        (polygon,) = _polygons(_parse_literal(text))
        a, b, c, d = polygon[:-1] if len(polygon) == 5 and (polygon[0] == polygon[-1]).all() else polygon
    except (ValueError, TypeError):
        return ""
    rectangle = np.abs(a + c - b - d).max() <= 2 and abs(np.hypot(*(a - c)) - np.hypot(*(b - d))) <= 2
    size = np.ptp(polygon, axis=0).tolist()
    return str([*polygon.min(axis=0).tolist(), *size]) if rectangle and min(size) >= 2 else ""


def _from_run_lengths(shape: dict[str, Any], height: int, width: int) -> Any:
    rows, columns = shape["size"]
    counts = shape["counts"]
    if (rows, columns) != (height, width):
        fix = "It must fit the upright photo, and `size` is [height, width]."
        raise UserError(f"the run-length mask is {columns} x {rows}, but the photo is {width} x {height}. {fix}")
    if isinstance(counts, list):
        if sum(counts) != height * width or min(counts) < 0:
            raise ValueError("its runs do not add up to the photo")
        return coco.decode(coco.frPyObjects(shape, height, width))
    packed = counts.encode() if isinstance(counts, str) else counts
    mask = coco.decode({"size": [height, width], "counts": packed})
    if coco.encode(mask)["counts"] != packed:  # where the runs end early, the library returns uninitialised memory
        raise ValueError("its runs do not add up to the photo")
    return mask


def run_lengths(mask: Mask) -> str:
    """A mask as the text of a cell."""
    packed = coco.encode(np.asfortranarray(mask, np.uint8))
    return json.dumps({"size": [*mask.shape], "counts": packed["counts"].decode()})


def _from_polygons(shape: Any, height: int, width: int) -> Any:
    polygons = [polygon for polygon in _polygons(shape) if len(polygon) >= 3]
    size = np.array([width, height])
    if not polygons:
        raise ValueError("a polygon needs three points")
    if not all((np.abs(polygon - size / 2) <= 0.55 * size).all() for polygon in polygons):
        raise UserError(f"the mask's polygon leaves the photo, which is {width} x {height} when upright. {FIX}")
    flat = [polygon.ravel().tolist() for polygon in polygons]
    return coco.decode(coco.merge(coco.frPyObjects(flat, height, width)))


def inline_mask_file(text: str, width: int, height: int) -> Path:
    """Save a polygon or run lengths as a picture in the store, at the size of its upright photo."""

    def write(file: Path) -> None:
        shape = _parse_literal(text)
        try:
            mask = (_from_run_lengths if isinstance(shape, dict) else _from_polygons)(shape, height, width)
        except UserError:
            raise
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise UserError(f"the mask starts {text[:30]!r} and cannot be read ({error}). {FIX}") from None
        Image.fromarray(mask > 0).save(file)

    return store.fetch_file("shapes", INLINE_MASKS.key(text, width, height), ".png", write)
