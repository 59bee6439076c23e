"""Fit boxes and masks to their photos: read files of polygons, undo an EXIF turn, and find boxes that do not fit."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from jaguar_utils.imaging.frames import Box, Mask, box_slices
from jaguar_utils.manifest.cells import SHAPE_FILES, box_text, parse_box
from jaguar_utils.manifest.headers import TURNS, Header, read_header
from jaguar_utils.manifest.inline_masks import inline_mask_file, is_inline_mask, run_lengths
from jaguar_utils.manifest.keypoints import keypoints_text, parse_keypoints
from jaguar_utils.manifest.shapes import read_shapes
from jaguar_utils.manifest.table import Fault, Manifest
from jaguar_utils.photos.decoding import read_mask, read_photo
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.parallel import in_parallel

SLACK = 0.02  # of the photo's side: a box that reaches no further past the edge is only drawn loosely
MIN_INSIDE = 0.5  # of a box's area
SAMPLE = 24  # turned photos that are looked at
CLEAR = {"mask": 0.2, "bbox": 0.4}  # the mean log ratio of detail from which one reading is clearly the better


def _overshoot(box: Box, size: tuple[int, int]) -> float:
    x, y, width, height = box
    return max(-x / size[0], -y / size[1], (x + width) / size[0] - 1, (y + height) / size[1] - 1)


def _mask(manifest: Manifest, cell: str, size: tuple[int, int]) -> Mask | None:
    """The mask, if it can be read and is of this size."""
    try:
        mask = read_mask(inline_mask_file(cell, *size) if is_inline_mask(cell) else manifest.locate(cell))
    except UserError:
        return None
    return mask if mask.shape[::-1] == size else None


def _evidence(manifest: Manifest, row: Any, header: Header, column: str) -> float:
    """From -1 to 1: how much better a mask follows edges, or a box holds detail, if it is on the stored pixels."""
    try:
        rgb = read_photo(manifest.locate(row.path), None).rgb
    except UserError:
        return 0
    if column == "mask":
        upright, stored = (_mask(manifest, row.mask, size) for size in (header.upright, header.stored))
        masks = upright, stored if stored is None else header.turn(stored)
        edge = np.ones((5, 5), np.uint8)
        areas: list[Any] = [
            m if m is None else cv2.morphologyEx(m.astype(np.uint8), cv2.MORPH_GRADIENT, edge) > 0 for m in masks
        ]
    else:
        boxes = (box := parse_box(row.bbox)), header.turn_box(box)
        areas = [box_slices(one, rgb.shape) if _overshoot(one, header.upright) <= SLACK else None for one in boxes]
    detail = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    first, second = (0 if area is None or not detail[area].size else detail[area].mean() for area in areas)
    return float(np.clip(np.log((second + 1e-3) / (first + 1e-3)), -1, 1))


def _check_turned(manifest: Manifest, turned: dict[int, Header]) -> list[str]:
    """Stop if boxes or masks seem to be on the stored pixels. If that cannot be told, return a note."""
    table, notes = manifest.table.loc[[*turned]], []
    for column, called in {"mask": "masks", "bbox": "boxes"}.items():
        rows = [*table[(table[column] != "") & (table[column] != table["path"])].itertuples()]
        sample = rows[:: -(-len(rows) // SAMPLE) or 1]
        found = np.mean([_evidence(manifest, row, turned[row.Index], column) for row in sample] or [-1])
        which = f"EXIF turns {count(len(rows), 'photo')} upright"
        if found > CLEAR[column]:
            fix = "If so, add --drawn-on stored. If not, add --drawn-on upright."
            doubt = f"their {called} seem to have been drawn before that turn, on the stored pixels"
            raise UserError(f"{manifest.file}: {which}, such as {rows[0].name}, and {doubt}. {fix}")
        if found > -CLEAR[column]:
            fix = "If masks.html shows them off the animals, add --drawn-on stored."
            notes.append(f"{which}. Their {called} are taken to be drawn on the upright photos. {fix}")
    return notes


def _check_corners(manifest: Manifest, boxes: dict[int, Box], headers: dict[int, Header]) -> None:
    def fits_as_corners(index: int) -> bool:
        left, top, right, bottom = boxes[index]
        inside = _overshoot((left, top, right - left, bottom - top), headers[index].upright) <= SLACK
        return inside and right > left and bottom > top

    past = [index for index, box in boxes.items() if _overshoot(box, headers[index].upright) > SLACK]
    if past and manifest.box_column and all(map(fits_as_corners, boxes)):
        title, first = manifest.box_column, manifest.place(manifest.table.at[past[0], "row"])
        raise UserError(
            f"{manifest.file}: read as x, y, width and height, {len(past):,} of its boxes leave the photo, as in "
            f"{first}. Read as two corners, none does. If they are corners, add --columns corners={title}. If not, add "
            f"--columns bbox={title}."
        )


def fit_annotations(manifest: Manifest, drawn_on: str | None) -> Manifest:
    """The manifest, with every box and mask as a cell or a picture that fits the upright photo."""
    table, faults, notes, sizes = manifest.table.copy(), [], list[str](), dict(manifest.sizes)
    annotated = table.index[(table[["bbox", "mask", "keypoints"]] != "").any(axis=1)].tolist()
    read = in_parallel(lambda index: read_header(manifest.locate(table.at[index, "path"])), annotated, "Checking sizes")
    headers = {index: header for index, header in zip(annotated, read, strict=True) if header}
    for index, header in headers.items():
        if (cell := table.at[index, "mask"]).casefold().endswith(SHAPE_FILES):
            size = header.stored if drawn_on == "stored" else header.upright
            try:
                table.at[index, "mask"], drawn = read_shapes(manifest.locate(cell), table.at[index, "identity"], size)
                table.at[index, "bbox"] = table.at[index, "bbox"] or drawn
            except UserError as error:
                faults.append(Fault(table.at[index, "row"], str(error)))
    turned = {index: header for index, header in headers.items() if header.orientation in TURNS}
    notes += _check_turned(replace(manifest, table=table), turned) if drawn_on is None else []
    for index, header in turned.items() if drawn_on == "stored" else ():
        row = table.loc[index]
        sizes |= {row["row"]: header.upright} if sizes.get(row["row"]) == header.stored else {}
        table.at[index, "bbox"] = row["bbox"] and box_text(header.turn_box(parse_box(row["bbox"])))
        points = parse_keypoints(row["keypoints"]) or {}
        upright = {name: header.turn_box((x, y, 1, 1))[:2] for name, (x, y) in points.items()}
        table.at[index, "keypoints"] = keypoints_text(upright)
        if row["mask"] not in ("", row["path"]):
            if (mask := _mask(manifest, row["mask"], header.stored)) is None:
                why = "the mask cannot be read at the stored size, {} x {}. Correct it.".format(*header.stored)
                faults.append(Fault(row["row"], why))
            else:
                table.at[index, "mask"] = run_lengths(header.turn(mask))
    boxes = {index: parse_box(text) for index in headers if (text := table.at[index, "bbox"])}
    _check_corners(manifest, boxes, headers)
    clipped = 0
    for index, box in boxes.items():
        (x, y, width, height), (across, down) = box, headers[index].upright
        inside = max(0, min(x + width, across) - max(x, 0)) * max(0, min(y + height, down) - max(y, 0))
        if inside < MIN_INSIDE * width * height and sizes.get(table.at[index, "row"], (across, down)) == (across, down):
            why = f"bbox lies outside the photo, wholly or mostly. The photo is {across} x {down} when upright."
            faults.append(Fault(table.at[index, "row"], f"{why} Write it in pixels as [x, y, width, height]."))
        elif _overshoot(box, (across, down)) > SLACK:
            clipped += 1
    notes += (
        [f"Cut off at the photo's edge, which they reach past: {count(clipped, 'box', 'boxes')}."] if clipped else []
    )
    kept = table[~table["row"].isin([fault.row for fault in faults])].reset_index(drop=True)
    more = {"faults": (*manifest.faults, *faults), "notes": (*manifest.notes, *notes), "sizes": sizes}
    unlabelled = manifest.unlabelled and fit_annotations(manifest.unlabelled, drawn_on)
    return replace(manifest, table=kept, unlabelled=unlabelled, **more)  # type: ignore[arg-type]
