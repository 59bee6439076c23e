"""Read a Camtrap DP package: observations, joined to their media and deployments."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pandas as pd
from pydantic import BaseModel

from jaguar_utils.manifest.cells import PICTURES, box_text
from jaguar_utils.manifest.columns import heading
from jaguar_utils.manifest.file_search import resolve_paths
from jaguar_utils.manifest.formats.coco import read_json
from jaguar_utils.manifest.formats.spreadsheet import read_rows
from jaguar_utils.manifest.headers import read_header
from jaguar_utils.manifest.table import AS_IT_IS, Fault, Manifest, from_rows
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.files import check_count
from jaguar_utils.study.settings import ReadSettings

DESCRIPTOR = "datapackage.json"
MAX_ROWS = 2_000_000  # most of a survey's media show no known animal
BOX = ["bboxx", "bboxy", "bboxwidth", "bboxheight"]
# For each table, the columns that it must have and those that it may have.
TABLES = {
    "deployments": (["deploymentid"], ["locationid", "locationname"]),
    "media": (["mediaid", "deploymentid", "timestamp", "filepath"], ["filename", "filemediatype"]),
    "observations": (
        ["observationid", "deploymentid"],
        [
            "mediaid",
            "eventid",
            "eventstart",
            "eventend",
            "observationlevel",
            "observationtype",
            "count",
            "individualid",
            *BOX,
        ],
    ),
}


class _Resource(BaseModel):
    name: str
    path: str | list[str] = []


class _Package(BaseModel):
    resources: list[_Resource]


def _table(file: Path, package: _Package, name: str) -> pd.DataFrame:
    paths = next((resource.path for resource in package.resources if resource.name == name), [])
    parts, (required, optional) = [], TABLES[name]
    for path in [paths] if isinstance(paths, str) else paths:
        if "://" in path:
            raise UserError(f"{file}: its table `{name}` is on the web. Download it, and give its file as the `path`.")
        header, rows = read_rows(file.parent / path, required, most=MAX_ROWS)
        parts.append(pd.DataFrame([dict(zip(header, cells, strict=False)) for _, cells in rows], dtype="str"))
    if not parts:
        raise UserError(f"{file}: lists no table `{name}`, so it is not a Camtrap DP package.")
    table = pd.concat(parts, ignore_index=True)
    table = table.reindex(columns=[*dict.fromkeys([*required, *optional, *table])])
    return table.astype("str").fillna("").replace(["NA", "NaN", "nan"], "")


def _of_events(observations: pd.DataFrame, media: pd.DataFrame) -> pd.DataFrame:
    """An observation of a whole event holds for the media of its deployment between its start and its end."""

    def moments(cells: pd.Series) -> pd.Series:
        return pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")

    taken = media.assign(when=moments(media["timestamp"])).dropna(subset="when").sort_values("when")
    by_deployment = {name: part.set_index("when")["mediaid"] for name, part in taken.groupby("deploymentid")}
    spans = zip(
        observations["deploymentid"],
        moments(observations["eventstart"]),
        moments(observations["eventend"]),
        strict=True,
    )
    within = [
        [*by_deployment[name][start:end]] if name in by_deployment and start <= end else []
        for name, start, end in spans
    ]
    found = observations.assign(mediaid=pd.Series(within, observations.index, object), **dict.fromkeys(BOX, ""))
    return found.explode("mediaid").dropna(subset="mediaid").astype("str")


def _sightings(observations: pd.DataFrame, media: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """A row for each known animal in each photo, and the number of photos in which it cannot be told from another."""
    of_event = (observations["mediaid"] == "") | (observations["observationlevel"] == "event")
    own, events = observations[~of_event], observations[of_event]
    events = _of_events(events[events["observationtype"].isin(["animal", ""])], media)
    empty = own["observationtype"].isin(["blank", "human", "vehicle"])
    # A photo's own observations win. But a detector's single box may be all that they add to the event's identity.
    settled = own["mediaid"][own["individualid"] != ""]
    settled = {*settled, *({*own["mediaid"][empty]} - {*own["mediaid"][~empty]})}
    events, animals = events[~events["mediaid"].isin(settled)], own[own["observationtype"].isin(["animal", ""])]
    boxes = animals[animals["bboxx"] != ""].drop_duplicates(["mediaid", *BOX])
    # A person's row and a detector's may be of one animal. So a box with no identity is not yet a second one.
    named = animals[animals["mediaid"].isin(settled) & ((animals["individualid"] != "") | (animals["bboxx"] == ""))]
    found = pd.concat([named, events], ignore_index=True).assign(boxed=lambda table: table["bboxx"] != "")
    only_box = boxes.drop_duplicates("mediaid", keep=False).set_index("mediaid")[BOX]
    for name in BOX:
        found[name] = found[name].where(found["boxed"], found["mediaid"].map(only_box[name]).astype("str").fillna(""))
    found = found.sort_values("boxed", ascending=False, kind="stable").drop_duplicates(["mediaid", "individualid"])
    several = found["mediaid"].duplicated(keep=False) | (pd.to_numeric(found["count"], errors="coerce") > 1)
    several |= found["mediaid"].isin(boxes["mediaid"][boxes["mediaid"].duplicated()])
    known, unclear = (found["individualid"] != "").to_numpy(), (several & ~found["boxed"]).to_numpy()
    return found[known & ~unclear], found["mediaid"][known & unclear].nunique()


def _with_boxes(manifest: Manifest, shares: dict[int, list[str]]) -> Manifest:
    """A box is given as shares of the photo, so its size is needed."""
    table, faults = manifest.table.copy(), []
    for row in table.itertuples():
        if any(shares[row.row]) and (header := read_header(manifest.locate(row.path))):
            box = pd.to_numeric(pd.Series(shares[row.row]), errors="coerce")
            if not (box.between(0, 1).all() and min((pixels := box * [*header.upright * 2])[2:]) >= 2):
                faults.append(Fault(row.row, "bboxX, bboxY, bboxWidth and bboxHeight must all be shares from 0 to 1."))
            else:
                table.at[row.Index, "bbox"] = box_text((*pixels,))
    kept = table[~table["row"].isin([fault.row for fault in faults])].reset_index(drop=True)
    return replace(manifest, table=kept, faults=(*manifest.faults, *faults))


def read_camtrap_dp(file: Path, split: str | None = None, how: ReadSettings = AS_IT_IS) -> Manifest:
    """The identity is `individualID`, the encounter `eventID`, and the site the deployment's location."""
    package = read_json(file, _Package, "a Camtrap DP package")
    deployments, media, observations = (_table(file, package, name) for name in TABLES)
    if not observations["individualid"].any():
        raise UserError(f"{file}: no observation has an `individualID`, so it does not say which animal is which.")
    named = media["filepath"].str.casefold().str.endswith(PICTURES)
    photos = media[media["filemediatype"].str.startswith("image") | ((media["filemediatype"] == "") & named)]
    found, unclear = _sightings(observations, photos)
    lost = int((~observations["mediaid"].isin(["", *media["mediaid"]])).sum())
    found = found.drop(columns="deploymentid").merge(
        photos.drop_duplicates("mediaid"), on="mediaid", suffixes=("", "_media")
    )
    found = found.merge(
        deployments.drop_duplicates("deploymentid"), how="left", suffixes=("", "_deployment"), on="deploymentid"
    ).fillna("")
    if found.empty:
        raise UserError(f"{file}: no photo shows one animal with an `individualID`, or one with a box round it.")
    check_count(file, len(found), "photos of known animals")
    online = found["filepath"].str.contains("://")
    local = found["filename"].where(found["filename"] != "", found["filepath"].map(lambda url: PurePosixPath(url).name))
    site = found["locationid"].where(found["locationid"] != "", found["locationname"])
    columns = {
        "path": found["filepath"].mask(online, local),
        "identity": found["individualid"],
        "date": found["timestamp"].map(lambda text: re.sub(r"(Z|[+-]\d\d:?\d\d)$", "", text).replace("T", " ")),
        "site": site.where(site != "", found["deploymentid"]),
        # If only some have an event, the others could never be matched. Then all are inferred from their times.
        "encounter": found["eventid"] if found["eventid"].all() else "",
    }
    table = found[[name for name in found if name in map(heading, how.columns.values())]].assign(**columns)
    rows = [(number, [*cells]) for number, cells in enumerate(table.to_numpy(), start=1)]
    places = {number: f"observation {name}" for number, name in enumerate(found["observationid"], start=1)}
    read = resolve_paths(from_rows(Manifest(file, places=places), [*table], rows, split, how, list_columns=False))
    counts = {
        "Left out, because several animals are present and no box says which is which": unclear,
        "Left out for having no identity": photos["mediaid"].nunique() - found["mediaid"].nunique() - unclear,
        "On the web, so looked for by name in the package's folder": int(online.sum()),
    }
    notes = [f"{why}: {count(number, 'photo')}." for why, number in counts.items() if number > 0]
    notes += (
        [f"Left out, because their `mediaID` is not among the media: {count(lost, 'observation')}."] if lost else []
    )
    read = replace(read, notes=("It is read as Camtrap DP, with `individualID` as the identity.", *notes, *read.notes))
    return _with_boxes(read, dict(enumerate(found[BOX].to_numpy().tolist(), start=1)))
