"""Which of a table's columns is which: as the user says, or else by the names that field programs give them."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from jaguar_utils.manifest.cells import BLANK, CLOCK, PICTURES, SHAPE_FILES, parse_side
from jaguar_utils.manifest.inline_masks import is_inline_mask
from jaguar_utils.manifest.keypoints import parse_keypoints
from jaguar_utils.runtime.errors import UserError, first_few

Rows = list[tuple[int, list[str]]]  # each row's number, and its cells
Columns = dict[str, list[int]]  # for each standard name, the places of the columns that are joined to give it
REQUIRED = ("path", "identity")
COLUMNS = (*REQUIRED, "mask", "plate", "side", "encounter", "site", "date", "bbox", "split", "origin", "keypoints")
SOURCES = {"side": "side_source", "encounter": "encounter_source"}  # each label that can be inferred, and which it is
READ = (*COLUMNS, *SOURCES.values())
NOT_READ = "none"
PARTS = {  # what each value of `split` means for training
    **dict.fromkeys(("train", "training", "database"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "query"), "test"),
}
ALIASES = {
    "path": ("file_path", "filepath", "image_path", "file_name", "filename", "file", "image", "photo"),
    "identity": ("name", "individual", "individual_id", "individualid", "animal", "animal_id", "unique_name"),
    "mask": ("segmentation",),
    "side": ("viewpoint", "orientation", "position", "flank"),
    "site": ("station", "station_id", "site_id", "trap_id", "location_id", "locationid"),
    "date": ("datetimeoriginal", "datetime", "date_time", "timestamp"),
    "theta": ("theta",),
}
FOLDERS = ("relativepath", "relative_path", "directory", "folder")
BOXES = (
    ("bbox", "bbox_x bbox_y bbox_width bbox_height"),
    ("bbox", "bbox_x bbox_y bbox_w bbox_h"),
    ("corners", "xmin ymin xmax ymax"),
    ("corners", "x_min y_min x_max y_max"),
    ("bbox", "x y w h"),  # MiewID's. In a table of the user's own, they may as well be a place and a size
)
# A column may have another meaning: `position` can be a place. So it is read as one of these only if all cells pass.
CELL_CHECKS: dict[str, Callable[[str], object]] = {
    "mask": lambda cell: is_inline_mask(cell) or cell.casefold().endswith((*PICTURES, *SHAPE_FILES)),
    "side": lambda cell: parse_side(cell) is not None,
    "keypoints": lambda cell: parse_keypoints(cell) is not None,
    "time": CLOCK.fullmatch,
    "date": re.compile(r".*\d[-/.:]\w+[-/.:]\d.*|[34]\d{4}([.,]\d+)?").fullmatch,
    "theta": re.compile(r"-?[0-6](\.\d*)?(e-\d+)?").fullmatch,
}


def heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().casefold())


def _why_unsuitable(rows: Rows, place: int, name: str) -> str:
    """Why the column at this position cannot be read as `name`, or "" if it can."""
    for row, cells in rows if name in CELL_CHECKS else ():
        if (cell := "".join(cells[place : place + 1])).casefold() not in BLANK and not CELL_CHECKS[name](cell):
            return f"row {row} says {cell[:40]!r}"
    return ""


def _as_told(file: Path, header: list[str], told: Mapping[str, str]) -> Columns:
    found: Columns = {}
    for name, titles in told.items():
        parts = [heading(titles)] if heading(titles) in header else [*map(heading, titles.split("+"))]
        if absent := [part for part in parts if part not in header and parts != [NOT_READ]]:
            listed = first_few(filter(None, header), 30)
            raise UserError(f"{file}: has no column `{absent[0]}` to read as the {name}. Its columns are {listed}.")
        found[name] = [header.index(part) for part in parts if part in header]
    return found


def choose_columns(file: Path, header: list[str], rows: Rows, told: Mapping[str, str]) -> tuple[Columns, list[str]]:
    """The columns, and notes on doubtful ones. A date's second column is its time, and a path's first its folder."""
    found, notes = _as_told(file, header, told), []
    free = ["" if any(place in used for used in found.values()) else title for place, title in enumerate(header)]
    for name in (name for name in READ if name in free and name not in found):
        if free.count(name) > 1:
            raise UserError(f"{file}: the header names `{name}` twice. Rename or delete one of the two columns.")
        found[name] = [free.index(name)] if not (name == "bbox" and "corners" in found) else []
    for name, aliases in (pair for pair in ALIASES.items() if pair[0] not in found):
        places = [place for alias in aliases for place, title in enumerate(free) if title == alias]
        if name == "identity" and len(places) > 1:
            either = " or ".join(f"--columns identity={header[place]}" for place in places)
            both = f"`{header[places[0]]}` and `{header[places[1]]}`"
            raise UserError(f"{file}: either of {both} may name the animal. Add {either}.")
        for place in places:
            if name not in found and (why := _why_unsuitable(rows, place, name)):
                notes.append(f"The column `{header[place]}` is not read as the {name}: {why}.")
            elif name not in found:
                found[name] = [place]
    for name, titles in BOXES:
        own = titles == "x y w h" and {*REQUIRED} <= {*header}
        if {*titles.split()} <= {*free} and not {"bbox", "corners"} & found.keys() and not own:
            found[name] = [free.index(title) for title in titles.split()]
    if found.get("keypoints") and (why := _why_unsuitable(rows, found["keypoints"][0], "keypoints")):
        notes.append(f"The column `keypoints` is not read, as it must hold x and y in pixels: {why}.")
        del found["keypoints"]
    if "date" in found and "date" not in told and "time" in free:
        if why := _why_unsuitable(rows, free.index("time"), "time"):
            notes.append(f"The column `time` is not read as the time: {why}.")
        found["date"] += [] if why else [free.index("time")]
    if "path" not in told and (folder := next((title for title in FOLDERS if title in free), None)):
        (place,) = found["path"]
        if not any(re.search(r"[/\\]", "".join(cells[place : place + 1])) for _, cells in rows):
            found["path"] = [free.index(folder), place]
    return {name: places for name, places in found.items() if places}, notes


def column_notes(header: list[str], columns: Columns) -> list[str]:
    titles = {name: [header[place] for place in places] for name, places in columns.items()}
    renamed = [f"`{'+'.join(parts)}` as {name}" for name, parts in titles.items() if parts != [name]]
    notes = [f"Columns that were read by another name: {', '.join(renamed)}."] if renamed else []
    used = {place for places in columns.values() for place in places}
    if unused := [title for place, title in enumerate(header) if title and place not in used]:
        fix = f"To read one, add --columns and, for example, site={unused[0]}. The known ones are {', '.join(COLUMNS)}."
        notes.append(f"Columns that were not read: {', '.join(unused)}. {fix}")
    return notes
