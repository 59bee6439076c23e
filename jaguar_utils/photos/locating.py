"""From a study's `data` to its manifest, which may first have to be downloaded or simulated."""

from pathlib import Path

import pandas as pd

from jaguar_utils.datasets.hugging_face import fetch_dataset, missing_dataset
from jaguar_utils.datasets.kaggle import fetch_competition, missing_competition
from jaguar_utils.datasets.public import missing_public_set, read_public_set
from jaguar_utils.datasets.simulator.simulation import simulate
from jaguar_utils.manifest.corrections import apply_corrections, apply_labels
from jaguar_utils.manifest.file_search import resolve_paths
from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.manifest.sampling import choose_photos
from jaguar_utils.manifest.table import PARTS, Manifest, split_names
from jaguar_utils.photos.annotations import fit_annotations
from jaguar_utils.photos.validation import too_few
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.settings import DataSettings, Study, download_of

EVERY_SPLIT = "all"
MISSING = {"public": missing_public_set, "kaggle": missing_competition, "hf": missing_dataset}
FETCHERS = {"kaggle": fetch_competition, "hf": fetch_dataset}


def missing_data(data: Path) -> list[str]:
    """What is needed to read this data and is not there. Nothing is downloaded."""
    scheme, name = download_of(data)
    if scheme:
        return MISSING[scheme](name)
    return [] if data.exists() else [f"{data}: cannot be read (it does not exist). Check the path."]


def read_rows(study: DataSettings, split: str | None) -> Manifest:
    """The rows of this split, or else all, before the study chooses among them or corrects them."""
    scheme, name = download_of(study.data)
    if scheme == "public":
        return read_public_set(name, split)
    data = FETCHERS[scheme](name) if scheme else study.data
    manifest = read_manifest(data, split, study)
    if study.simulation:  # its photos are not drawn yet
        return manifest
    return fit_annotations(resolve_paths(manifest), study.drawn_on)


def parts_of(splits: pd.Series) -> pd.Series:
    """Whether each row is for `train`, `validation` or `test`. If only the held-out rows are marked, the rest train."""
    parts = splits.map(PARTS)
    return parts.mask(splits == "", "train") if parts.notna().any() and "train" not in set(parts) else parts


def with_scored_split(study: Study) -> Study:
    """The study, with the rows to score as its `split`. Unless it says which, those that were held out of training."""
    if study.split is not None:
        return study.replace(split="") if study.split.casefold() == EVERY_SPLIT else study
    manifest = read_rows(study, None)
    table = manifest.table
    parts = parts_of(table["split"])
    held_out = parts == ("test" if "test" in set(parts) else "validation")
    if "train" not in set(parts) or not held_out.any():
        return study
    scored = held_out | (table["split"] == "database")  # a gallery, which is there for its queries to be matched with
    split = ",".join(sorted(set(table["split"][scored])))
    shortage = too_few(table["identity"][scored])
    if not shortage:
        return study.replace(split=split)
    manifest.raise_faults()
    raise UserError(
        f"{manifest.file}: its split {split!r} {shortage} To score the training photos too, add --split all "
        "(in a study, `split: all`). A model that was trained on them will then score too high."
    )


def study_manifest(study: DataSettings, with_training_side: bool = False) -> Manifest:
    """Read the study's manifest and apply its corrections. The photos are downloaded or simulated if necessary.

    If the study scores only a test split, `with_training_side` adds the rows for training and validation.
    """
    store.check()
    split = None if str(study.split).casefold() == EVERY_SPLIT else study.split
    manifest = read_rows(study, split)
    scored = split_names(split or "")
    adding = with_training_side and "test" in map(PARTS.get, scored)
    whole = read_rows(study, None) if split and (study.exclude or study.masks or study.relabel or adding) else manifest
    if adding:
        splits = whole.table["split"]
        manifest = whole.take(splits.isin(scored) | parts_of(splits).isin(["train", "validation"]))
    if study.photos_per_animal:
        manifest = choose_photos(manifest, study.photos_per_animal, study.seed)
    if study.exclude or study.masks:
        manifest = apply_corrections(manifest, whole, study.exclude, study.masks)
    if study.simulation:
        manifest = simulate(manifest, study.simulation, study.seed)
    return apply_labels(manifest, whole, study.relabel) if study.relabel else manifest
