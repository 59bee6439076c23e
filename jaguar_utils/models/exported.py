"""Vectors that were made elsewhere: `jaguar export` writes the pictures, and `DIR/mine.npy` holds their vectors."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from jaguar_utils.imaging.frames import resize
from jaguar_utils.manifest.formats.spreadsheet import read_rows
from jaguar_utils.measure.matrix import UnitVectors
from jaguar_utils.models.base import Features, Model, compare_by_cosine
from jaguar_utils.models.checkpoints import read_config
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.pictures import Pictures
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError, count, one_line
from jaguar_utils.runtime.files import replacing, write_together
from jaguar_utils.runtime.issues import warning
from jaguar_utils.runtime.parallel import in_parallel

FORMAT = 1
LIST, ABOUT = "pictures.csv", "export.json"
SETTINGS = ("split", "banner_top", "banner_bottom", "frame_size", "inpainter", "dilation", "equalise", "seed")
MIN_SEPARATION = 3  # times what a random order gives


def export_pictures(photos: Photos, pictures: Mapping[str, Pictures], controls: bool, folder: Path) -> int:
    """Write each picture as the square frame that a user's function is given, and list them. Returns their number.

    The order has nothing to do with the labels, and the files sort in it, so that listing the folder gives it too.
    """
    rows = sorted((digest, name, index) for name, one in pictures.items() for index, digest in enumerate(one.digests))
    paths = [f"pictures/{number:07}.png" for number in range(len(rows))]

    def write(number: int) -> None:
        _, name, index = rows[number]
        with replacing(folder / paths[number]) as temporary:
            Image.fromarray(resize(pictures[name][index], photos.study.frame_size)).save(temporary, compress_level=1)

    about = {"format_version": FORMAT, "controls": controls, **photos.study.model_dump(include={*SETTINGS})}
    write_together({folder / ABOUT: json.dumps(about, indent=1)})  # first, since it marks the folder as no animal's
    in_parallel(write, range(len(rows)), "Writing pictures")
    table = pd.DataFrame({"path": paths, "variant": [row[1] for row in rows], "digest": [row[0] for row in rows]})
    write_together({folder / LIST: table.to_csv(index=False, lineterminator="\n")})
    return len(rows)


@dataclass(frozen=True)
class ExportedModel(Model):
    """Looks each picture's vector up by its pixels, so a picture that was not exported never gets another's."""

    file: Path = field(kw_only=True)
    vectors: Mapping[str, NDArray[Any]] = field(kw_only=True)

    def embed(self, pictures: Pictures) -> Features:
        study, about = pictures.photos.study, read_config(self.file.with_name(ABOUT))
        if absent := sum(digest not in self.vectors for digest in pictures.digests):
            changed = [name for name in SETTINGS if about.get(name, getattr(study, name)) != getattr(study, name)]
            cause = "The photos or masks are not those that were exported"
            cause += "." if about.get("controls") else ", or the export lacks --controls."
            if changed:
                both = (f"{name} is {getattr(study, name)} here and {about[name]} there" for name in changed)
                cause = f"The export had other settings: {', '.join(both)}."
            fix = "Run `jaguar export` with the same photos and options as here, and embed its pictures again."
            lacks = f"has no vector for {absent:,} of {count(len(pictures), 'picture')}"
            raise UserError(f"{self.file}: {lacks}. {cause} {fix}")
        return Features(
            pictures.digests, [self.vectors[digest] for digest in pictures.digests], device=study.own_device
        )


def _read_vectors(file: Path, rows: int) -> NDArray[np.float32]:
    try:
        vectors = np.asarray(np.load(file, allow_pickle=False), dtype=np.float32)
    except (ValueError, TypeError, EOFError) as error:
        raise UserError(f"{file}: is not an array of numbers ({one_line(error)}). Save it with numpy.save.") from error
    if vectors.ndim != 2 or len(vectors) != rows or not vectors.size:
        fix = f"It needs the shape ({rows}, d): one vector for each row, in that order."
        raise UserError(f"{file}: has the shape {vectors.shape}, but {LIST} has {count(rows, 'row')}. {fix}")
    if len(bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        raise UserError(f"{file}: vector {bad[0]}, counting from 0, has NaN or infinity. Embed that picture again.")
    return vectors


def _order_warnings(name: str, vectors: NDArray[np.float32], variants: Sequence[str]) -> tuple[str, ...]:
    """Any model tells a silhouette from a photo. Vectors that do not are probably in another order than the rows."""
    unit = pd.DataFrame(UnitVectors.of(list(vectors)).unit)
    groups, centre = unit.groupby(np.array(variants)), unit.mean()
    between = (groups.mean() - centre).pow(2).sum(axis=1) @ groups.size() / max(1, groups.ngroups - 1)
    if not between < MIN_SEPARATION * unit.var().sum():
        return ()
    fault = f"The vectors of {name} hardly tell a silhouette from a photo, so its figures are probably meaningless."
    return (f"{fault} Check that they are in the order of {LIST}, and were made from this export.",)


def missing_export(file: Path) -> list[str]:
    fix = "Run `jaguar export`, embed the pictures that it lists, and save the vectors in its folder."
    return [] if file.with_name(LIST).is_file() else [f"{file}: there is no {LIST} beside it. {fix}"]


def exported_model(name: str, file: Path) -> ExportedModel:
    if (version := read_config(file.with_name(ABOUT)).get("format_version", FORMAT)) != FORMAT:
        raise UserError(f"{file.parent}: has format {version}, and this release reads {FORMAT}. Try upgrading.")
    header, rows = read_rows(file.with_name(LIST), ("variant", "digest"))
    listed = pd.DataFrame([dict(zip(header, cells, strict=False)) for _, cells in rows], columns=["variant", "digest"])
    vectors = _read_vectors(file, len(listed))

    def extract(batch: Any) -> Any:
        raise UserError(f"{file}: has vectors only for the exported pictures. Give the model as model.py:embed.")

    return ExportedModel(
        *(name, "supplied", "cosine", store.digest(vectors, [*listed["digest"]]), extract),
        partial(compare_by_cosine, name=name),
        issues=tuple(
            warning("model_warning", model=name, text=text)
            for text in _order_warnings(name, vectors, [*listed["variant"]])
        ),
        file=file,
        vectors=dict(zip(listed["digest"], vectors, strict=True)),
    )
