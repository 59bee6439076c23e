"""From a study's `data` to its manifest, which may first have to be downloaded or simulated."""

from pathlib import Path

from jaguar_utils.datasets.hugging_face import fetch_dataset, missing_dataset
from jaguar_utils.datasets.kaggle import fetch_competition, missing_competition
from jaguar_utils.datasets.public import missing_public_set, read_public_set
from jaguar_utils.datasets.simulator.simulation import simulate
from jaguar_utils.manifest.corrections import apply_corrections
from jaguar_utils.manifest.file_search import resolve_paths
from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.manifest.sampling import choose_photos
from jaguar_utils.manifest.table import PARTS, Manifest
from jaguar_utils.photos.annotations import fit_annotations
from jaguar_utils.runtime import store
from jaguar_utils.study.settings import DataSettings, download_of

MISSING = {"public": missing_public_set, "kaggle": missing_competition, "hf": missing_dataset}
FETCHERS = {"kaggle": fetch_competition, "hf": fetch_dataset}


def missing_data(data: Path) -> list[str]:
    """What is needed to read this data and is not there. Nothing is downloaded."""
    scheme, name = download_of(data)
    if scheme:
        return MISSING[scheme](name)
    return [] if data.exists() else [f"{data}: cannot be read (it does not exist). Check the path."]


def _read_rows(study: DataSettings, split: str | None) -> Manifest:
    scheme, name = download_of(study.data)
    if scheme == "public":
        return read_public_set(name, split)
    data = FETCHERS[scheme](name) if scheme else study.data
    manifest = read_manifest(data, split, study)
    if study.simulation:  # its photos are not drawn yet
        return manifest
    return fit_annotations(resolve_paths(manifest), study.drawn_on)


def study_manifest(study: DataSettings, with_training_side: bool = False) -> Manifest:
    """Read the study's manifest and apply its corrections. The photos are downloaded or simulated if necessary.

    If the study scores only a test split, `with_training_side` adds the rows for training and validation.
    """
    store.check()
    manifest = _read_rows(study, study.split)
    scored = (study.split or "").casefold()
    adding = with_training_side and PARTS.get(scored) == "test"
    whole = _read_rows(study, None) if scored and (study.exclude or study.masks or adding) else manifest
    if adding:
        splits = whole.table["split"]
        manifest = whole.take((splits == scored) | splits.map(PARTS).isin(["train", "validation"]))
    if study.photos_per_animal:
        manifest = choose_photos(manifest, study.photos_per_animal, study.seed)
    if study.exclude or study.masks:
        manifest = apply_corrections(manifest, whole, study.exclude, study.masks)
    return simulate(manifest, study.simulation, study.seed) if study.simulation else manifest
