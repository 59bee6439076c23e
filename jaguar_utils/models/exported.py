"""Vectors that were made elsewhere: `jaguar export` writes the pictures, and `DIR/mine.npy` holds their vectors."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from jaguar_utils.imaging.frames import resize
from jaguar_utils.manifest.formats.spreadsheet import read_table
from jaguar_utils.measure.matrix import UnitVectors
from jaguar_utils.models.base import MAX_BATCH_EFFECT, Feature, Features, Model, compare_by_cosine, movement
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError, count, one_line
from jaguar_utils.runtime.files import replacing, write_together
from jaguar_utils.runtime.hub import read_config
from jaguar_utils.runtime.parallel import in_parallel
from jaguar_utils.study.settings import Study

FORMAT = 1
LIST = "pictures.csv"
ABOUT = "export.json"
SETTINGS = ("split", "banner_top", "banner_bottom", "frame_size", "inpainter", "dilation", "equalise", "seed")
REPEATS = 16  # pictures that are listed twice
MIN_SEPARATION = 3  # times what a random order gives


class NotExportedError(UserError):
    """Exported vectors were asked for a picture that they lack."""


def is_unfinished(folder: Path) -> bool:
    """Whether an export to this folder was cut short. Without its list, it cannot have been used."""
    return (folder / ABOUT).exists() and not (folder / LIST).exists()


def export_pictures(photos: Photos, pictures: Mapping[str, Pictures], folder: Path) -> int:
    """Write each picture as the square frame that a user's function is given, and list them. Returns their number.

    Some are listed twice, and any change to any picture gives a wholly new order. So only vectors that were made from
    this very list are equal at those places. The files sort in its order, so that listing the folder gives it too.
    """
    rows = sorted(
        (digest, variant, index) for variant in pictures for index, digest in enumerate(pictures[variant].digests)
    )
    table = pd.DataFrame(rows, columns=["digest", "variant", "index"])
    rng = np.random.default_rng(int(store.digest(*table["digest"]), 16))
    table = pd.concat([table, table.sample(REPEATS, replace=True, random_state=rng)])
    table = table.sample(frac=1, random_state=rng, ignore_index=True)
    table["path"] = table.index.map("pictures/{:07}.png".format)

    def write(row: Any) -> None:
        frame = resize(pictures[row["variant"]][row["index"]], photos.study.frame_size)
        with replacing(folder / row["path"]) as temporary:
            Image.fromarray(frame).save(temporary, compress_level=1)

    about = {"format_version": FORMAT, "repeats": REPEATS, **photos.study.model_dump(include=set(SETTINGS))}
    write_together({folder / ABOUT: json.dumps(about, indent=1)})  # first, since it marks the folder as no animal's
    for file in folder.glob("pictures/*"):
        if re.fullmatch(r"(\d{7}|\.\w{32})\.png", file.name):  # left, whole or in part, by an unfinished export
            file.unlink()
    in_parallel(write, table.to_dict("records"), "Writing pictures")
    write_together({folder / LIST: table[["path", "variant", "digest"]].to_csv(index=False, lineterminator="\n")})
    return len(table)


@dataclass(frozen=True, kw_only=True)
class ExportedModel(Model):
    """Looks each picture's vector up by its pixels, so a picture that was not exported never gets another's."""

    file: Path
    about: dict[str, Any]
    vectors: dict[str, Feature]

    def can_embed(self, pictures: Pictures) -> bool:
        return self.vectors.keys() >= set(pictures.digests)

    def embed(self, pictures: Pictures) -> Features:
        study = pictures.photos.study
        if absent := sum(digest not in self.vectors for digest in pictures.digests):
            changes = [
                f"{name} is {getattr(study, name)} here and {exported} there"
                for name, exported in self.about.items()
                if name in SETTINGS and exported != getattr(study, name)
            ]
            cause = "The photos or masks are not those that were exported, or --controls or --side differs"
            raise NotExportedError(
                f"{self.file}: has no vector for {absent:,} of {count(len(pictures), 'picture')}. "
                f"{'The export had other settings: ' + ', '.join(changes) if changes else cause}. "
                "Run `jaguar export` with the same photos and options as here, and embed its pictures again."
            )
        return Features(pictures.digests, [self.vectors[digest] for digest in pictures.digests], study.own_device)


def with_export_settings(study: Study, models: Iterable[Model]) -> Study:
    """Where the study leaves a setting to its default, use the one that any exported vectors were made with."""
    for model in models:
        if isinstance(model, ExportedModel):
            unset = model.about.keys() & set(SETTINGS) - study.model_fields_set
            study = study.replace(**{name: model.about[name] for name in unset})
    return study


def _read_vectors(file: Path, rows: int) -> NDArray[np.float32]:
    try:
        vectors = np.asarray(np.load(file, allow_pickle=False), dtype=np.float32)
    except (ValueError, TypeError, EOFError) as error:
        raise UserError(f"{file}: is not an array of numbers ({one_line(error)}). Save it with numpy.save.") from error
    if vectors.ndim != 2 or len(vectors) != rows or not vectors.size:
        raise UserError(
            f"{file}: has the shape {vectors.shape}, but {LIST} has {count(rows, 'row')}. "
            f"It needs the shape ({rows}, d): one vector for each row, in that order."
        )
    finite = np.isfinite(vectors).all(axis=1)
    if not finite.all():
        raise UserError(
            f"{file}: vector {finite.argmin()}, counting from 0, has NaN or infinity. Embed that picture again."
        )
    return vectors


def _repeats_differ(vectors: NDArray[np.float32], digests: pd.Series) -> bool:
    """Whether the pictures that are listed more than once have unequal vectors."""
    earlier = digests.index.to_series().groupby(digests).shift().dropna().astype(int)
    return movement(vectors[earlier.index], vectors[earlier], UnitVectors.of(vectors)) > MAX_BATCH_EFFECT


def _variants_are_alike(vectors: NDArray[np.float32], variants: pd.Series) -> bool:
    """The only sign in an export with no repeats: any model tells a silhouette from a photo."""
    unit = pd.DataFrame(UnitVectors.of(vectors).unit)
    between = (unit.groupby(variants).transform("mean") - unit.mean()).pow(2).sum().sum() / (variants.nunique() - 1)
    return between < MIN_SEPARATION * unit.var().sum()


def exported_model(name: str, file: Path) -> ExportedModel:
    about = read_config(file.with_name(ABOUT))
    version = about.get("format_version", FORMAT)
    if version != FORMAT:
        raise UserError(f"{file.parent}: has format {version}, and this release reads {FORMAT}. Try upgrading.")
    listed = read_table(file.with_name(LIST), ("variant", "digest")).reset_index(drop=True)
    digests = list(listed["digest"])
    vectors = _read_vectors(file, len(digests))
    if "repeats" in about:
        misplaced = _repeats_differ(vectors, listed["digest"])
    else:
        misplaced = _variants_are_alike(vectors, listed["variant"])
    if misplaced:
        raise UserError(
            f"{file}: its vectors do not belong to the rows of {LIST}. They may be from another export, or in another "
            "order. Embed the pictures that it lists again, in its order. A picture that is listed twice must get the "
            "same vector both times, so use no dropout, no random flips and no mean over a batch."
        )

    def extract(batch: Any) -> Any:
        raise UserError(f"{file}: has vectors only for the exported pictures. Give the model as model.py:embed.")

    return ExportedModel(
        name=name,
        kind="supplied",
        unit="cosine",
        key=store.digest(vectors, digests),
        extract=extract,
        compare=partial(compare_by_cosine, name=name),
        file=file,
        about=about,
        vectors=dict(zip(digests, vectors, strict=True)),
    )
