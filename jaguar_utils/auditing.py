"""The audit: every diagnostic, for some models, on one set of photos."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils import diagnostics, limits, needs
from jaguar_utils.data.photos import Photos, open_photos
from jaguar_utils.errors import UserError
from jaguar_utils.models.catalogue import Embed, from_callable, load_models
from jaguar_utils.study import Study

Models = str | Sequence[str | os.PathLike[str]] | Mapping[str, Embed]
DEFAULT_MODELS = ("resnet18", "dinov2-small")


@dataclass(frozen=True)
class Audit:
    photos: Photos
    table: pd.DataFrame
    notes: list[str]


def study_of(data: str | os.PathLike[str], **settings: Any) -> Study:
    """The study that a command's arguments stand for, named after the manifest's folder."""
    if not isinstance(data, str | os.PathLike):
        raise UserError(f"data is the path of a manifest, not a {type(data).__name__}. Save the table as CSV.")
    if str(data).startswith("kaggle:"):
        return Study.checked({"name": str(data), "data": data, **settings}, "Argument")
    path = Path(data).expanduser().absolute()
    name = path.resolve().name if path.is_dir() else f"{path.resolve().parent.name}/{path.name}"
    return Study.checked({"name": name or "photos", "data": path, **settings}, "Argument")


def run_audit(study: Study, controls: bool, functions: Mapping[str, Embed] | None = None) -> Audit:
    """The audit of the study's models, or of these functions in their place."""
    needs.require(study, ["Photos", "Checkpoints", "Inpainter", *([] if functions else ["Models"])])
    loaded = [from_callable(str(name), embed, study) for name, embed in (functions or {}).items()] or load_models(study)
    photos = open_photos(study)
    table = diagnostics.table_of(loaded, photos, controls)
    return Audit(photos, table, [*limits.data_notes(photos), *needs.model_notes(study, loaded, photos)])


def audit(
    data: str | os.PathLike[str],
    models: Models = DEFAULT_MODELS,
    inpainter: str = "telea",
    controls: bool = False,
    *,
    split: str | None = None,
    seed: int = 0,
    device: str = "auto",
) -> pd.DataFrame:
    """The table of `diagnostics.csv`, one row a model and protocol. Its `attrs["notes"]` lists the data's limits.

    `data` is a manifest or the Kaggle folder. `models` lists names, or maps names to functions that take whole frames
    as RGB uint8 (n, 448, 448, 3) and return vectors (n, d), which are scored by cosine. `controls` adds the columns
    that cost extra passes. A mistake in any of these raises `ValueError`, with a message that says how to mend it.
    """
    functions = models if isinstance(models, Mapping) else None
    if callable(models) or not all(map(callable, (functions or {}).values())):
        raise UserError('models is a list of names, or a dictionary from names to functions: {"mine": embed}.')
    names = models if functions is None else list(functions)
    study = study_of(data, models=names, inpainter=inpainter, split=split, seed=seed, device=device)
    result = run_audit(study, controls, functions)
    result.table.attrs["notes"] = result.notes
    return result.table
