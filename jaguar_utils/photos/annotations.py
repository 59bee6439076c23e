"""Fit boxes and masks to their photos: read files of polygons, undo an EXIF turn, and find boxes that do not fit."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

import cv2
import numpy as np

from jaguar_utils.imaging.frames import Box, Mask, box_slices, pad_box
from jaguar_utils.manifest.cells import SHAPE_FILES, box_text, parse_box
from jaguar_utils.manifest.headers import TURNS, Header, read_header
from jaguar_utils.manifest.inline_masks import inline_mask_file, is_inline_mask, run_lengths
from jaguar_utils.manifest.keypoints import keypoints_text, parse_keypoints
from jaguar_utils.manifest.shapes import read_shapes
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.photos.decoding import read_mask, read_photo
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.issues import Issue, fault, note
from jaguar_utils.runtime.parallel import in_parallel
from jaguar_utils.runtime.samples import evenly_spaced

SLACK = 0.02  # of the photo's side: a box that reaches no further past the edge is only drawn loosely
MIN_INSIDE = 0.5  # of a box's area
MANY = 0.25  # of the boxes: so many do not leave their photos by being drawn loosely
SAMPLE = 24  # turned photos that are looked at
CLEAR = {"mask": 0.2, "bbox": 0.4}  # the mean log ratio of detail from which one reading is clearly the better
DRAWN_ON = {
    "upright": "on the upright photos",
    "stored": "before that turn, on the stored pixels",
    "stretched": "on the upright photos and then stretched to the stored size, as Label Studio does",
}

Headers = dict[int, Header]  # by the index of the manifest's table


def _overshoot(box: Box, size: tuple[int, int]) -> float:
    """How far the box reaches past the photo, as a share of the photo's side."""
    x, y, width, height = box
    return max(-x / size[0], -y / size[1], (x + width) / size[0] - 1, (y + height) / size[1] - 1)


def _mask(manifest: Manifest, cell: str, size: tuple[int, int]) -> Mask | None:
    """The mask, if it can be read and is of this size."""
    try:
        mask = read_mask(inline_mask_file(cell, *size) if is_inline_mask(cell) else manifest.locate(cell))
    except UserError:
        return None
    return mask if mask.shape[::-1] == size else None


def _outline(mask: Mask) -> Mask:
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > 0


def _evidence(manifest: Manifest, photo: Any, header: Header, column: str, reading: str) -> float:
    """From -1 to 1: how much better a mask follows edges, or a box holds detail, in this reading than upright."""
    try:
        rgb = read_photo(manifest.locate(photo.path), None).rgb
    except UserError:
        return 0
    detail = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)

    def mean_detail(drawn_on: str) -> float:
        if column == "mask":
            mask = _mask(manifest, photo.mask, header.size(drawn_on))
            if mask is None:
                return 0
            values = detail[_outline(header.upright_mask(mask, drawn_on))]
        else:
            box = header.upright_box(parse_box(photo.bbox), drawn_on)
            if _overshoot(box, header.upright) > SLACK:
                return 0
            values = detail[box_slices(box, rgb.shape)]
        return values.mean() if values.size else 0

    return float(np.clip(np.log((mean_detail(reading) + 1e-3) / (mean_detail("upright") + 1e-3)), -1, 1))


def _check_turned(manifest: Manifest, turned: Headers) -> Iterator[Issue]:
    """Stop if boxes or masks seem to be on the stored pixels. If that cannot be told, give a note."""
    table = manifest.table.loc[list(turned)]
    for column, called in {"mask": "masks", "bbox": "boxes"}.items():
        drawn = table[(table[column] != "") & (table[column] != table["path"])]
        if drawn.empty:
            continue
        sample = list(evenly_spaced(drawn, SAMPLE).itertuples())
        # A file that states the stored size of a sideways photo may mean any of the three.
        stated = any(
            manifest.sizes.get(photo.row) == turned[photo.Index].stored != turned[photo.Index].upright
            for photo in sample
        )
        evidence = {"upright": 0.0}
        for reading in ("stored", "stretched") if stated else ("stored",):
            evidence[reading] = fmean(
                _evidence(manifest, photo, turned[photo.Index], column, reading) for photo in sample
            )
        if stated or evidence["stored"] > CLEAR[column]:
            best, *others = sorted(evidence, key=evidence.__getitem__, reverse=True)
            raise UserError(
                f"{manifest.file}: EXIF turns {count(len(drawn), 'photo')} upright, such as {drawn['name'].iloc[0]}, "
                f"and their {called} seem to have been drawn {DRAWN_ON[best]}. If so, add --drawn-on {best}. If not, "
                f"add --drawn-on {' or '.join(others)}."
            )
        if evidence["stored"] > -CLEAR[column]:
            yield note("drawn_on_upright", drawn["row"], called=called)


def _read_shape_files(manifest: Manifest, headers: Headers, drawn_on: str | None) -> Manifest:
    """Put the outline that a YOLO or labelme file holds in place of its name."""
    table = manifest.table.copy()
    faults = []
    for photo in table.loc[list(headers)].itertuples():
        if photo.mask.casefold().endswith(SHAPE_FILES):
            size = headers[photo.Index].size(drawn_on)
            try:
                mask, box = read_shapes(manifest.locate(photo.mask), photo.identity, size)
                table.loc[photo.Index, ["mask", "bbox"]] = mask, photo.bbox or box
            except UserError as error:
                faults.append(fault("bad_file", [photo.row], why=str(error)))
    return replace(manifest, table=table).with_issues(faults)


def _turn_upright(manifest: Manifest, turned: Headers, drawn_on: str) -> Manifest:
    """Put the boxes, masks and keypoints of the photos that EXIF turns onto the upright photos."""
    table = manifest.table.copy()
    sizes = dict(manifest.sizes)
    faults = []
    for photo in table.loc[list(turned)].itertuples():
        header = turned[photo.Index]
        if sizes.get(photo.row) == header.stored:
            sizes[photo.row] = header.upright
        if photo.bbox:
            table.at[photo.Index, "bbox"] = box_text(header.upright_box(parse_box(photo.bbox), drawn_on))
        points = parse_keypoints(photo.keypoints) or {}
        upright = {name: header.upright_box((x, y, 1, 1), drawn_on)[:2] for name, (x, y) in points.items()}
        table.at[photo.Index, "keypoints"] = keypoints_text(upright)
        if photo.mask not in ("", photo.path) and drawn_on != "upright":
            mask = _mask(manifest, photo.mask, header.stored)
            if mask is None:
                faults.append(fault("mask_not_at_stored_size", [photo.row], size=header.stored))
            else:
                table.at[photo.Index, "mask"] = run_lengths(header.upright_mask(mask, drawn_on))
    return replace(manifest, table=table, sizes=sizes).with_issues(faults)


def _fits_as_corners(box: Box, size: tuple[int, int]) -> bool:
    left, top, right, bottom = box
    return right > left and bottom > top and _overshoot((left, top, right - left, bottom - top), size) <= SLACK


def _check_boxes(manifest: Manifest, headers: Headers, drawn_on: str | None) -> Iterator[Issue]:
    """A box may reach past its photo's edge. But if many do, they are corners, or belong to other photos."""
    outside = []
    clipped = []
    all_corners = bool(manifest.box_column)
    boxed = manifest.table.loc[list(headers)].query("bbox != ''")
    for photo in boxed.itertuples():
        box = parse_box(photo.bbox)
        size = headers[photo.Index].upright
        all_corners &= _fits_as_corners(box, size)
        *_, width, height = pad_box(box, 0, (0, 0, *size))
        mostly_outside = max(width, 0) * max(height, 0) < MIN_INSIDE * box[2] * box[3]
        if mostly_outside and manifest.sizes.get(photo.row, size) == size:  # another size is a fault of its own
            outside.append(photo.row)
            yield fault("box_outside", [photo.row], size=size)
        elif _overshoot(box, size) > SLACK:
            clipped.append(photo.row)
    past = outside + clipped
    if all_corners and past:
        title = manifest.box_column
        raise UserError(
            f"{manifest.file}: read as x, y, width and height, {len(past):,} of its boxes leave the photo, as in "
            f"{manifest.place(past[0])}. Read as two corners, none does. If they are corners, add --columns "
            f"corners={title}. If not, add --columns bbox={title} --drawn-on upright."
        )
    if drawn_on is None and not manifest.sizes and len(past) > max(MANY * len(boxed), 2):
        yield fault("boxes_of_other_photos", number=len(past), total=len(boxed), place=manifest.place(past[0]))
    if clipped:
        yield note("boxes_clipped", clipped)


def fit_annotations(manifest: Manifest, drawn_on: str | None) -> Manifest:
    """The manifest, with every box and mask as a cell or a picture that fits the upright photo."""
    table = manifest.table
    paths = table["path"][(table[["bbox", "mask", "keypoints"]] != "").any(axis=1)]
    read = in_parallel(read_header, list(map(manifest.locate, paths)), "Checking sizes")
    headers = {index: header for index, header in zip(paths.index, read, strict=True) if header}
    turned = {index: header for index, header in headers.items() if header.orientation in TURNS}

    fitted = _read_shape_files(manifest, headers, drawn_on)
    if drawn_on is None:
        fitted = fitted.with_issues(_check_turned(fitted, turned))
    else:
        fitted = _turn_upright(fitted, turned, drawn_on)
    fitted = fitted.with_issues(_check_boxes(fitted, headers, drawn_on))
    fitted = fitted.without_rows(fitted.faults[len(manifest.faults) :])
    return replace(fitted, unlabelled=manifest.unlabelled and fit_annotations(manifest.unlabelled, drawn_on))
