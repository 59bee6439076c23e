"""Which of a table's columns is which: as the user says, or else by the names that field programs give them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.cells import BLANK, PICTURES, SHAPE_FILES, parse_side
from jaguar_utils.manifest.dates import CLOCK, LIKE_A_DATE, join_date
from jaguar_utils.manifest.identities import blank_labels, require_individuals
from jaguar_utils.manifest.inline_masks import is_inline_mask
from jaguar_utils.manifest.keypoints import parse_keypoints
from jaguar_utils.manifest.names import names_the_animal
from jaguar_utils.manifest.table import COLUMNS, CONFIRMED, FILE_COLUMNS, LINKED, READ, REQUIRED, Manifest
from jaguar_utils.runtime.errors import UserError, first_few
from jaguar_utils.runtime.issues import Issue, fault, note
from jaguar_utils.study.reading import ReadSettings

Places = dict[str, list[int]]  # for each standard name, the places of the columns that are joined to give it

NOT_READ = "none"
ALIASES = {
    "path": ("file_path", "filepath", "image_path", "file_name", "filename", "file", "image", "photo"),
    "identity": (
        "name",
        "individual",
        "individuals",
        "individual_id",
        "individualid",
        "animal",
        "animal_id",
        "unique_name",
    ),
    "mask": ("segmentation",),
    "side": ("viewpoint", "orientation", "position", "flank"),
    "encounter": ("encounter_id", "event_id", "eventid", "sequence_id", "seq_id", "burst_id"),
    "species": ("species", "scientificname"),
    "site": ("station", "station_id", "site_id", "trap_id", "location_id", "locationid"),
    "date": ("datetimeoriginal", "datetime", "date_time", "timestamp"),
    "theta": ("theta",),
    CONFIRMED: (CONFIRMED,),
    "keypoints": ("keypoints",),
}
FOLDERS = ("relativepath", "relative_path", "directory", "folder")
BOXES = {  # four columns, whose titles may all start with the same text
    "xmin ymin xmax ymax": "corners",
    "x_min y_min x_max y_max": "corners",
    "x1 y1 x2 y2": "corners",
    "left top right bottom": "corners",
    "left top width height": "bbox",
    "x y width height": "bbox",
    "x y w h": "bbox",
}
# A column that is not read is asked about if its title and most of its cells fit these.
PLAINLY = {
    "side": (".+", r"(front|back|up|down|top)?[ _-]?(left|right)([ _-]?(side|flank))?|l|r"),
    "bbox": (".+", r"[\[(]?(-?[\d.]+[,; ]+){3}[\d.]+[\])]?"),
    "mask": (".+", r".+\.(txt|json)"),
    "encounter": (
        r"(.+_)?(burst|seq(uence)?|event|encounter|sighting|occurrence|visit|clip|trigger|episode|series)_?(id|no|nr|num(ber)?)?",
        r".*\d.*",
    ),
}
# A column may have another meaning: `position` can be a place. So it is read as one of these only if all cells pass.
CELL_CHECKS: dict[str, Callable[[str], object]] = {
    "mask": lambda cell: is_inline_mask(cell) or cell.casefold().endswith(PICTURES + SHAPE_FILES),
    "side": lambda cell: parse_side(cell) is not None,
    "keypoints": lambda cell: parse_keypoints(cell) is not None,
    "time": CLOCK.fullmatch,
    "date": LIKE_A_DATE.fullmatch,
    "theta": re.compile(r"-?[0-6](\.\d*)?(e-\d+)?").fullmatch,
}


def heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().casefold())


def _places_as_told(file: Path, header: list[str], told: Mapping[str, str]) -> Places:
    """`--columns date=day+time` joins two columns, and `site=none` reads none."""
    places = {}
    for name, typed in told.items():
        titles = [heading(typed)] if heading(typed) in header else list(map(heading, typed.split("+")))
        for title in titles:
            if title not in header and titles != [NOT_READ]:
                known = first_few(filter(None, header), 30)
                raise UserError(f"{file}: has no column `{title}` to read as the {name}. Its columns are {known}.")
        places[name] = [header.index(title) for title in titles if title in header]
    return places


def _box_columns(header: list[str]) -> Iterator[tuple[str, list[str]]]:
    for box, name in BOXES.items():
        for title in header:
            titles = [title.removesuffix(box.split()[0]) + end for end in box.split()]
            if set(titles) <= set(header):
                yield name, titles


def _questions(cells: pd.DataFrame, places: Places) -> Iterator[Issue]:
    """A fault for each column that plainly holds something which no other gives. `camera` may say left or right too."""
    taken = {place for some in places.values() for place in some}
    for place, (title, column) in enumerate(cells.items()):
        filled = column[~column.str.casefold().isin(BLANK)]
        for name, (titles, values) in PLAINLY.items():
            free = name not in places and place not in taken and filled.nunique() > 1 and re.fullmatch(titles, title)
            groups_nothing = name == "encounter" and filled.is_unique
            if free and not groups_nothing and filled.str.fullmatch(values, case=False).mean() > 0.5:
                yield fault("column_in_doubt", name=name, title=title)


def _choose_columns(file: Path, cells: pd.DataFrame, told: Mapping[str, str]) -> tuple[Places, list[Issue]]:
    """The columns, and notes on doubtful ones. A date's second column is its time, and a path's first its folder."""
    header = list(cells)
    places = _places_as_told(file, header, told)
    taken = {place for some in places.values() for place in some}
    free = ["" if place in taken else title for place, title in enumerate(header)]
    issues = []

    def suits(place: int, name: str) -> bool:
        """A few cells that are no viewpoint do not cost the other photos their sides."""
        filled = cells.iloc[:, place][lambda column: ~column.str.casefold().isin(BLANK)]
        odd = [row for row, cell in filled.items() if name in CELL_CHECKS and not CELL_CHECKS[name](cell)]
        if odd and (name != "side" or 2 * len(odd) >= len(filled)):
            issues.append(note("column_not_read", odd[:1], title=header[place], name=name, cell=filled[odd[0]][:40]))
            return False
        return True

    if places.get("keypoints") and not suits(places["keypoints"][0], "keypoints"):
        places["keypoints"] = []
    if "corners" in places:
        places.setdefault("bbox", [])
    for name in READ:
        if name in free and name not in places and name != "keypoints":  # which many tables use for something else
            if free.count(name) > 1:
                raise UserError(f"{file}: the header names `{name}` twice. Rename or delete one of the two columns.")
            places[name] = [free.index(name)]
    for name, aliases in ALIASES.items():
        candidates = [place for alias in aliases for place, title in enumerate(free) if title == alias]
        if name == "identity" and name not in places and len(candidates) > 1:
            first, second, *_ = titles = [header[place] for place in candidates]
            fix = " or ".join(f"--columns identity={title}" for title in titles)
            raise UserError(f"{file}: either of `{first}` and `{second}` may name the animal. Add {fix}.")
        for place in candidates:
            if name not in places and suits(place, name):
                places[name] = [place]
    for name, titles in _box_columns(free):
        # `x y w h` are MiewID's. In a table of the user's own, they may as well be a place and a size.
        sure = name == "corners" or "box" in titles[0] or (titles[2] == "w" and not set(REQUIRED) <= set(header))
        if not {"bbox", "corners"} & set(places):
            places["bbox"] = []
            places[name] = list(map(free.index, titles)) if sure else []
            if not sure:
                issues.append(fault("column_in_doubt", name=name, title="+".join(titles)))
    issues += _questions(cells, places)
    if "date" in places and "date" not in told and "time" in free and suits(free.index("time"), "time"):
        places["date"].append(free.index("time"))
    folders = [free.index(title) for title in FOLDERS if title in free]
    if folders and "path" not in told and not cells.iloc[:, places["path"][0]].str.contains(r"[/\\]").any():
        places["path"].insert(0, folders[0])
    return {name: some for name, some in places.items() if some}, issues


def _join(name: str, parts: list[str]) -> str:
    """One cell from those of several columns."""
    if name == "date":
        return join_date(parts)
    if name in FILE_COLUMNS:
        return "/".join(part.rstrip("/\\") for part in parts if part) if parts[-1] else ""
    if name not in ("bbox", "corners") and any(part.casefold() in BLANK for part in parts):
        return ""
    return " ".join(parts)


def _renamed_and_unused(header: list[str], places: Places) -> Iterator[Issue]:
    titles = {name: "+".join(header[place] for place in some) for name, some in places.items()}
    if renamed := {title: name for name, title in titles.items() if title != name}:
        yield note("columns_renamed", renamed=renamed)
    used = {place for some in places.values() for place in some}
    if unused := [title for place, title in enumerate(header) if title and place not in used]:
        yield note("columns_unused", unused=unused, known=COLUMNS)


def standard_columns(raw: Manifest, settings: ReadSettings, users_header: bool = True) -> Manifest:
    """Give a table's columns the manifest's names. For a `users_header`, notes say which were renamed or not read."""
    header = list(raw.table)
    told = settings.columns
    places, issues = _choose_columns(raw.file, raw.table, told)
    laid_out = names_the_animal(settings.layout)
    if "path" not in places or not ("identity" in places or laid_out):
        flags = " or ".join(f"--columns identity={title}" for title in header if title != "path")
        raise UserError(f"{raw.file}: does not say which animal is which. Add {flags or 'a column `identity`'}.")
    if users_header:
        issues += _renamed_and_unused(header, places)

    table = pd.DataFrame(index=raw.table.index)
    for name, some in places.items():
        rows = raw.table.iloc[:, some].to_numpy().tolist()
        table[name] = [_join(name, parts) if len(parts) > 1 else parts[0] for parts in rows]
    table = table.astype("str")
    if "side" in places and header[places["side"][0]] != "side":
        odd = table["side"].map(parse_side).isna() & ~table["side"].str.casefold().isin(BLANK)
        if 0 < odd.mean() < 0.5:
            issues.append(note("no_viewpoint", table.index[odd], cells=sorted(set(table["side"][odd]))))
            table.loc[odd, "side"] = ""
    if "encounter" in places and "encounter" not in told and "encounter" not in header:
        table["encounter_source"] = LINKED  # a camera's burst or a program's event may be only part of one
    if not laid_out:
        title = header[places["identity"][0]]
        if "identity" not in told and title != "identity":
            require_individuals(raw.file, title, table["identity"])
        raw = replace(raw, blank_labels=blank_labels(raw.table, table["identity"]))
    may_be_corners = len(places.get("bbox", ())) == 1 and "bbox" not in told and "theta" not in places
    box_column = header[places["bbox"][0]] if may_be_corners else ""
    species_column = header[places["species"][0]] if "species" in places.keys() - told else ""
    return replace(raw, table=table, box_column=box_column, species_column=species_column).with_issues(issues)
