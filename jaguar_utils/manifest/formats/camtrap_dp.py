"""A Camtrap DP package: observations, joined to their media and deployments."""

from dataclasses import replace
from functools import reduce
from pathlib import Path, PurePosixPath

import pandas as pd
from pydantic import BaseModel

from jaguar_utils.manifest.cells import PICTURES, box_text
from jaguar_utils.manifest.columns import heading, standard_columns
from jaguar_utils.manifest.dates import iso_moments
from jaguar_utils.manifest.file_search import resolve_paths
from jaguar_utils.manifest.formats.spreadsheet import read_table
from jaguar_utils.manifest.headers import read_header
from jaguar_utils.manifest.json_files import read_json
from jaguar_utils.manifest.table import LINKED, Manifest
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import check_count
from jaguar_utils.runtime.issues import fault, note
from jaguar_utils.study.reading import ReadSettings

DESCRIPTOR = "datapackage.json"
MAX_ROWS = 2_000_000  # most of a survey's media show no known animal
BOX = ["bboxx", "bboxy", "bboxwidth", "bboxheight"]
# For each table, the columns that it must have and those that it may have.
TABLES = {
    "deployments": ("deploymentid", "locationid locationname"),
    "media": ("mediaid deploymentid timestamp filepath", "filename filemediatype sequenceid"),
    "observations": (
        "observationid deploymentid",
        "mediaid eventid eventstart eventend sequenceid observationlevel observationtype count individualid "
        "scientificname bboxx bboxy bboxwidth bboxheight",
    ),
}


class _Resource(BaseModel):
    name: str
    path: str | list[str] = []


class _Package(BaseModel):
    resources: list[_Resource]


def _table(file: Path, package: _Package, name: str) -> pd.DataFrame:
    paths = next((resource.path for resource in package.resources if resource.name == name), [])
    required, optional = map(str.split, TABLES[name])
    parts = []
    for path in [paths] if isinstance(paths, str) else paths:
        if "://" in path:
            raise UserError(f"{file}: its table `{name}` is on the web. Download it, and give its file as the `path`.")
        part = read_table(file.parent / path, required, most=MAX_ROWS)
        parts.append(part.loc[:, ~part.columns.duplicated()])
    if not parts:
        raise UserError(f"{file}: lists no table `{name}`, so it is not a Camtrap DP package.")
    table = pd.concat(parts, ignore_index=True)
    table = table.reindex(columns=table.columns.union(optional))
    return table.astype("str").fillna("").replace(["NA", "NaN", "nan"], "")


def _by_photo(events: pd.DataFrame, media: pd.DataFrame) -> pd.DataFrame:
    """An observation of a whole event holds for the media of its deployment between its start and its end.

    Before version 1, it names a sequence of media instead.
    """
    events = events.assign(**dict.fromkeys(BOX, ""))
    if events["sequenceid"].all():
        return events.drop(columns="mediaid").merge(media[["sequenceid", "mediaid"]])
    media = media.assign(when=iso_moments(media["timestamp"])).dropna(subset="when").sort_values("when")
    by_deployment = {name: part.set_index("when")["mediaid"] for name, part in media.groupby("deploymentid")}
    spans = zip(events["deploymentid"], iso_moments(events["eventstart"]), iso_moments(events["eventend"]), strict=True)
    within = [
        list(by_deployment[name][start:end]) if name in by_deployment and start <= end else []
        for name, start, end in spans
    ]
    events = events.assign(mediaid=pd.Series(within, events.index, object))
    return events.explode("mediaid").dropna(subset="mediaid").astype("str")


def _sightings(observations: pd.DataFrame, media: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """A row for each known animal in each photo, and the number of photos in which it cannot be told from another."""
    # A point, which has no size, marks where an animal is but gives no box.
    observations = observations.copy()
    observations.loc[~(pd.to_numeric(observations["bboxwidth"], errors="coerce") > 1e-6), BOX] = ""
    of_event = (observations["mediaid"] == "") | (observations["observationlevel"] == "event")
    of_animal = observations["observationtype"].isin(["animal", ""])
    of_photos = observations[~of_event]
    animals = observations[~of_event & of_animal]
    events = _by_photo(observations[of_event & of_animal], media)

    # A photo's own observations win. But a detector's single box may be all that they add to the event's identity.
    media_ids = of_photos["mediaid"]
    empty = of_photos["observationtype"].isin(["blank", "human", "vehicle"])
    settled = set(media_ids[of_photos["individualid"] != ""]) | set(media_ids[empty]) - set(media_ids[~empty])
    # A person's row and a detector's may be of one animal. So a box with no identity is not yet a second one.
    named = animals[animals["mediaid"].isin(settled) & ((animals["individualid"] != "") | (animals["bboxx"] == ""))]
    sightings = pd.concat([named, events[~events["mediaid"].isin(settled)]], ignore_index=True)

    boxes = animals[animals["bboxx"] != ""].drop_duplicates(["mediaid", *BOX])
    only_box = boxes.drop_duplicates("mediaid", keep=False).set_index("mediaid")[BOX]
    sightings["boxed"] = boxed = sightings["bboxx"] != ""
    sightings.loc[~boxed, BOX] = only_box.reindex(sightings["mediaid"][~boxed], fill_value="").to_numpy()
    sightings = sightings.sort_values("boxed", ascending=False, kind="stable")
    sightings = sightings.drop_duplicates(["mediaid", "individualid", "scientificname"])

    several = sightings["mediaid"].duplicated(keep=False) | (pd.to_numeric(sightings["count"], errors="coerce") > 1)
    several |= sightings["mediaid"].isin(boxes["mediaid"][boxes["mediaid"].duplicated()])
    known = sightings["individualid"] != ""
    unclear = several & ~sightings["boxed"]
    return sightings[known & ~unclear], sightings["mediaid"][known & unclear].nunique()


def _with_boxes(raw: Manifest, shares: pd.DataFrame) -> Manifest:
    """A box is given as shares of the photo, so the photo must be found for its size."""
    table = raw.table.assign(bbox="")
    to_find = table.assign(row=table.index, path=table["path"].str.replace("\\", "/"), mask="", plate="")
    paths = resolve_paths(replace(raw, table=to_find)).table["path"]
    faults = []
    for row, cells in shares[(shares != "").any(axis=1)].iterrows():
        if header := read_header(raw.locate(paths[row])):
            box = pd.to_numeric(cells, errors="coerce")
            pixels = box.to_numpy() * (header.upright * 2)
            if box.between(0, 1).all() and min(pixels[2:]) >= 2:
                table.at[row, "bbox"] = box_text(pixels)
            else:
                faults.append(fault("camtrap_box", [row]))
                table = table.drop(index=row)
    return replace(raw, table=table).with_issues(faults)


def convert(data: Path, settings: ReadSettings) -> Manifest | None:
    """The identity is `individualID`, the encounter `eventID`, and the site the deployment's location."""
    file = data / DESCRIPTOR if data.is_dir() else data
    if file.name.casefold() != DESCRIPTOR or not file.is_file():
        return None
    package = read_json(file, _Package, "a Camtrap DP package")
    deployments, media, observations = (_table(file, package, name) for name in TABLES)
    if not observations["individualid"].any():
        raise UserError(f"{file}: no observation has an `individualID`, so it does not say which animal is which.")
    named_as_photo = (media["filemediatype"] == "") & media["filepath"].str.casefold().str.endswith(PICTURES)
    photos = media[media["filemediatype"].str.startswith("image") | named_as_photo].drop_duplicates("mediaid")
    sightings, unclear = _sightings(observations, photos)
    joined = sightings.merge(photos, on="mediaid", suffixes=("_observation", ""))
    deployments = deployments.drop_duplicates("deploymentid")
    joined = joined.merge(deployments, "left", "deploymentid", suffixes=("", "_deployment")).fillna("")
    if joined.empty:
        raise UserError(f"{file}: no photo shows one animal with an `individualID`, or one with a box round it.")
    check_count(file, len(joined), "photos of known animals")

    def first_filled(*columns: pd.Series) -> pd.Series:
        return reduce(lambda first, second: first.where(first != "", second), columns)

    online = joined["filepath"].str.contains("://")
    file_names = first_filled(joined["filename"], joined["filepath"].map(lambda url: PurePosixPath(url).name))
    if photos["filename"][photos["filename"] != ""].duplicated().any():
        file_names = joined["deploymentid"] + "/" + file_names  # as Trapper's downloads are laid out
    told = [title for title in joined if title in map(heading, settings.columns.values())]
    table = joined[told].assign(
        path=joined["filepath"].mask(online, file_names),
        identity=joined["individualid"],
        date=joined["timestamp"].str.replace(r"(Z|[+-]\d\d:?\d\d)$", "", regex=True).str.replace("T", " "),
        site=first_filled(joined["locationid"], joined["locationname"], joined["deploymentid"]),
        species=joined["scientificname"],
        encounter=first_filled(joined["eventid"], joined["sequenceid"]),
        encounter_source=LINKED,  # an event ends at a pause of a minute or two
    )
    issue = note(
        "read_as_camtrap_dp",
        unclear=unclear,
        unidentified=len(photos) - joined["mediaid"].nunique() - unclear,
        online=int(online.sum()),
        lost=int((~observations["mediaid"].isin(["", *media["mediaid"]])).sum()),
    )
    raw = Manifest(file, table, (issue,), places=dict("observation " + joined["observationid"]))
    raw = standard_columns(raw, settings, users_header=False)
    return _with_boxes(replace(raw, species_column=""), joined[BOX])
