"""Vectors that were made elsewhere: `jaguar export` writes the pictures, and `DIR/mine.npy` holds their vectors."""

import json
from collections.abc import Mapping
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
from jaguar_utils.models.base import Feature, Features, Model, compare_by_cosine
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError, count, one_line
from jaguar_utils.runtime.files import replacing, write_together
from jaguar_utils.runtime.hub import read_config
from jaguar_utils.runtime.issues import warning
from jaguar_utils.runtime.parallel import in_parallel

FORMAT = 1
LIST = "pictures.csv"
ABOUT = "export.json"
SETTINGS = ("split", "banner_top", "banner_bottom", "frame_size", "inpainter", "dilation", "equalise", "seed")
MIN_SEPARATION = 3  # times what a random order gives


def export_pictures(photos: Photos, pictures: Mapping[str, Pictures], controls: bool, folder: Path) -> int:
    """Write each picture as the square frame that a user's function is given, and list them. Returns their number.

    The order has nothing to do with the labels, and the files sort in it, so that listing the folder gives it too.
    """
    rows = sorted(
        (digest, variant, index) for variant in pictures for index, digest in enumerate(pictures[variant].digests)
    )
    table = pd.DataFrame(rows, columns=["digest", "variant", "index"])
    table["path"] = table.index.map("pictures/{:07}.png".format)

    def write(row: Any) -> None:
        frame = resize(pictures[row["variant"]][row["index"]], photos.study.frame_size)
        with replacing(folder / row["path"]) as temporary:
            Image.fromarray(frame).save(temporary, compress_level=1)

    about = {"format_version": FORMAT, "controls": controls, **photos.study.model_dump(include=set(SETTINGS))}
    write_together({folder / ABOUT: json.dumps(about, indent=1)})  # first, since it marks the folder as no animal's
    in_parallel(write, table.to_dict("records"), "Writing pictures")
    write_together({folder / LIST: table[["path", "variant", "digest"]].to_csv(index=False, lineterminator="\n")})
    return len(rows)


@dataclass(frozen=True, kw_only=True)
class ExportedModel(Model):
    """Looks each picture's vector up by its pixels, so a picture that was not exported never gets another's."""

    file: Path
    about: dict[str, Any]
    vectors: dict[str, Feature]

    def embed(self, pictures: Pictures) -> Features:
        study = pictures.photos.study
        if absent := sum(digest not in self.vectors for digest in pictures.digests):
            raise UserError(
                f"{self.file}: has no vector for {absent:,} of {count(len(pictures), 'picture')}. "
                f"{self._likely_cause(dict(study))} "
                "Run `jaguar export` with the same photos and options as here, and embed its pictures again."
            )
        return Features(pictures.digests, [self.vectors[digest] for digest in pictures.digests], study.own_device)

    def _likely_cause(self, settings: dict[str, Any]) -> str:
        changes = [
            f"{name} is {settings[name]} here and {exported} there"
            for name, exported in self.about.items()
            if name in SETTINGS and exported != settings[name]
        ]
        if changes:
            return f"The export had other settings: {', '.join(changes)}."
        if self.about.get("controls"):
            return "The photos or masks are not those that were exported."
        return "The photos or masks are not those that were exported, or the export lacks --controls."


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


def _seem_shuffled(vectors: NDArray[np.float32], variants: pd.Series) -> bool:
    """Any model tells a silhouette from a photo. Vectors that do not are probably in another order than the rows."""
    unit = pd.DataFrame(UnitVectors.of(vectors).unit)
    groups = unit.groupby(variants)
    between = (groups.mean() - unit.mean()).pow(2).sum(axis=1) @ groups.size() / max(1, groups.ngroups - 1)
    return between < MIN_SEPARATION * unit.var().sum()


def exported_model(name: str, file: Path) -> ExportedModel:
    about = read_config(file.with_name(ABOUT))
    version = about.get("format_version", FORMAT)
    if version != FORMAT:
        raise UserError(f"{file.parent}: has format {version}, and this release reads {FORMAT}. Try upgrading.")
    listed = read_table(file.with_name(LIST), ("variant", "digest")).reset_index(drop=True)
    digests = list(listed["digest"])
    vectors = _read_vectors(file, len(digests))

    def extract(batch: Any) -> Any:
        raise UserError(f"{file}: has vectors only for the exported pictures. Give the model as model.py:embed.")

    return ExportedModel(
        name=name,
        kind="supplied",
        unit="cosine",
        key=store.digest(vectors, digests),
        extract=extract,
        compare=partial(compare_by_cosine, name=name),
        issues=(warning("vectors_out_of_order", model=name),) if _seem_shuffled(vectors, listed["variant"]) else (),
        file=file,
        about=about,
        vectors=dict(zip(digests, vectors, strict=True)),
    )
