"""A study's corrections to its manifest: photos that it excludes or relabels, and masks that it replaces."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

import pandas as pd

from jaguar_utils.manifest.cells import PICTURES, is_unidentified, parse_box
from jaguar_utils.manifest.formats.spreadsheet import read_table
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.manifest.validation import SORT_ORDER
from jaguar_utils.runtime.errors import UserError, listed, raise_any
from jaguar_utils.runtime.files import fold_case
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.runtime.settings import at_commas

EXCLUDE_FIX = "Write its path as the manifest does. If its row cannot be read, use --skip-bad in place of this."


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(fold_case(os.path.normpath(path).replace("\\", "/"))).parts


def box_tag(bbox: str) -> str:
    """What follows a photo's name to tell one of its animals from the others. It is empty if there is no box."""
    return bbox and "@" + "_".join(f"{number:.0f}" for number in parse_box(bbox))


def mask_names(table: pd.DataFrame) -> list[str]:
    """Where each row's mask goes in a folder of masks: the photo's path, without the folders that all photos share."""
    paths = [PurePosixPath(os.path.normpath(name).replace("\\", "/")) for name in table["name"]]
    shared = len(os.path.commonprefix([path.parts[:-1] for path in paths]))  # noqa: RUF071
    short_paths = [PurePosixPath(*(part for part in path.parts[shared:] if part.strip("./"))) for path in paths]
    boxes = table["bbox"].where(table["name"].duplicated(keep=False), "")
    tagged = list(zip(short_paths, map(box_tag, boxes), strict=True))
    stems = pd.Series([f"{path.with_suffix('')}{tag}" for path, tag in tagged], dtype="str")
    # Two photos that differ only in their suffix keep it.
    names = stems.mask(stems.str.casefold().duplicated(keep=False), [f"{path}{tag}" for path, tag in tagged])
    return [f"{name}.png" for name in names]


def listed_masks(folder: Path | None) -> dict[Path, dict[str, str]]:
    """What `jaguar masks` wrote about each mask in its folder, by the file's path without its suffix."""
    if folder:
        with suppress(UserError, OSError):  # a folder of the user's own has no such list
            table = read_table(folder / "masks.csv", ("mask", "mask_source", "flags", "solidity"))
            return {(folder / row["mask"]).with_suffix(""): row for row in table.to_dict("records")}
    return {}


class PhotoIndex:
    """Finds the rows that a name means: a photo's path, or any end of it that fits only that photo."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self.rows: dict[tuple[str, ...], set[int]] = defaultdict(set)
        for index, name, tag in zip(table.index, table["name"], map(box_tag, table["bbox"]), strict=True):
            *folders, file = _parts(name)
            for last in {file, PurePosixPath(file).stem}:
                for start in range(len(folders) + 1):
                    self.rows[(*folders[start:], last)].add(index)
                    self.rows[(*folders[start:], last + tag)].add(index)

    def names_in(self, entry: str) -> list[str]:
        """Commas divide names, unless they are part of one."""
        return [entry] if _parts(entry) in self.rows else [name.strip() for name in at_commas(entry)]

    def find(self, name: str, what: str, fix: str) -> list[int]:
        rows = sorted(self.rows.get(_parts(name), ()))
        exact = [row for row in rows if len(_parts(self.table.at[row, "name"])) == len(_parts(name))]
        photos = self.table.loc[exact or rows, "name"].unique()
        if len(photos) != 1:
            fit = f"several photos, such as {photos[0]} and {photos[1]}" if len(photos) else "no photo"
            raise UserError(f"{what} fits {fit}. {fix}")
        return exact or rows

    def find_one(self, name: str) -> int:
        """The row of one animal in one photo."""
        files = [PurePosixPath(path).name for path in self.table["name"]]
        near = get_close_matches(PurePosixPath(name).name, files, n=1)
        example = self.table["name"].iloc[files.index(near[0]) if near else 0]
        rows = self.find(name, repr(name), f"Write its path as the manifest does, such as {example}.")
        same_photo = self.table.loc[rows]
        if same_photo["bbox"].nunique() > 1:
            boxes = listed(name + box_tag(bbox) for bbox in same_photo["bbox"])
            raise UserError(f"{name!r} shows several animals. Add the box of the one that you mean: {boxes}.")
        return rows[0]


def _corrections(whole: Manifest, exclude: Sequence[str], masks: Path | None) -> pd.DataFrame:
    """`replacement` and `excluded`, by row and name: a row of Kaggle's pairs brings two photos."""
    if masks and not masks.is_dir():
        raise UserError(f"{masks}: `masks` must be a folder. `jaguar masks` writes one.")
    table = pd.concat([part.table for part in whole.parts], ignore_index=True).assign(excluded=False)
    index = PhotoIndex(table)
    problems = []
    for name in (name for entry in exclude for name in index.names_in(entry)):
        try:
            rows = index.find(name, f"`exclude` names {name!r}, which", EXCLUDE_FIX)
            table.loc[rows, "excluded"] = True
        except UserError as error:
            problems.append(str(error))
    files = sorted(masks.rglob("[!.]*")) if masks else []
    shared = os.path.commonprefix([_parts(name)[:-1] for name in table["name"]])  # noqa: RUF071
    for file in (file for file in files if file.suffix.casefold() in PICTURES):
        name = file.relative_to(masks or "").with_suffix("").as_posix()
        if (whole_path := (*shared, *_parts(name))) in index.rows:  # as `mask_names` has shortened it
            name = str(PurePosixPath(*whole_path))
        try:
            for row in index.find(name, f"{file}: its name", "Name it as `jaguar masks` does, or move it away."):
                if other := table.at[row, "replacement"]:
                    raise UserError(f"{file}: is a mask for the same photo as {other}. Move one of them away.")
                table.at[row, "replacement"] = str(file)
        except UserError as error:
            problems.append(str(error))
    raise_any(problems)
    return table[["row", "name", "replacement", "excluded"]]


def _without_faults(manifest: Manifest, mended: Callable[[Issue], bool]) -> Manifest:
    """Take back the faults of single rows that a correction has mended."""
    kept = [issue for issue in manifest.issues if not (issue.severity == "fault" and issue.rows and mended(issue))]
    return replace(manifest, issues=tuple(kept))


def apply_corrections(manifest: Manifest, whole: Manifest, exclude: Sequence[str], masks: Path | None) -> Manifest:
    """Drop the rows in `exclude`, and name each row's file in `masks` under `replacement`.

    `manifest` may be one split of `whole`. A correction to another split is not a mistake.
    """
    corrections = _corrections(whole, exclude, masks)
    parts = []
    excluded = []
    for part in manifest.parts:
        table = part.table.drop(columns="replacement").merge(corrections, how="left", on=["row", "name"])
        dropped = table.pop("excluded")
        excluded += table["name"][dropped].tolist()
        parts.append(replace(part, table=table).take(~dropped))
    labelled, *unlabelled = parts
    gone = set(manifest.table["row"]) - set(labelled.table["row"])
    return replace(
        _without_faults(labelled, lambda fault: gone.issuperset(fault.rows)),
        unlabelled=next((part for part in unlabelled if len(part.table)), None),
        excluded=tuple(excluded),
        excluded_labelled=len(manifest.table) - len(labelled.table),
    ).with_issues([note("excluded", names=excluded)] if excluded else [])


def split_relabelling(entry: str) -> tuple[str, str]:
    """The photo and the animal of `PHOTO=ANIMAL`. Either may have an `=` of its own."""
    match = re.fullmatch(r"(.+?\.[A-Za-z]{3,4}(?:@[\d_-]+)?) *=(.+)", entry) or re.fullmatch(r"(.+?)=(.+)", entry)
    if not match or not match[2].strip():
        raise UserError(f"`relabel` has {entry!r}. Write the photo, `=` and the right animal, as in IMG_17.JPG=Luna.")
    return match[1].strip(), match[2].strip()


def apply_labels(manifest: Manifest, whole: Manifest, entries: Sequence[str]) -> Manifest:
    """Give photos the identities in `entries`, of which the last for a photo counts. `whole` has every split."""
    index = PhotoIndex(whole.table)
    known = whole.table["identity"].value_counts(ascending=True).index  # so that the commonest spelling wins
    spellings = {name.casefold(): name for name in known}
    labels = {}
    for photo, animal in map(split_relabelling, entries):
        if is_unidentified(animal) and animal not in known:
            raise UserError(f"`relabel` calls {photo} {animal!r}, which names no animal. To leave it out, exclude it.")
        row = whole.table.at[index.find_one(photo), "row"]
        labels[row] = spellings.get(animal.casefold(), animal)
    table = manifest.table
    identities = table["row"].map(labels).fillna(table["identity"]).astype(table["identity"].dtype)
    changed = identities != table["identity"]
    renamed = set(table["row"][changed])
    new = sorted(set(identities) - set(known))

    def respelt(fault: Issue) -> bool:
        return fault.kind == "two_spellings" and fault.values["column"] == "identity" and fault.rows[0] in renamed

    manifest = _without_faults(manifest, respelt)
    relabelled = replace(manifest, table=table.assign(identity=identities).sort_values(SORT_ORDER, ignore_index=True))
    return relabelled.with_issues([note("relabelled", table["row"][changed], new=new)] if changed.any() else [])
