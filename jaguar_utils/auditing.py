"""The audit: every diagnostic, for some models, on one set of photos."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils import diagnostics, limits, needs
from jaguar_utils.data.photos import Photos, open_photos
from jaguar_utils.errors import UserError
from jaguar_utils.models.catalogue import load_models
from jaguar_utils.models.own import Embed, own_model
from jaguar_utils.study import STUDIES, Study, load_study

Named = str | os.PathLike[str]
Models = Named | Embed | Sequence[Named | Embed] | Mapping[str, Named | Embed]
DEFAULT_MODELS = ("resnet18", "dinov2-small")


@dataclass(frozen=True)
class Audit:
    photos: Photos
    table: pd.DataFrame
    notes: list[str]
    worst: dict[str, pd.DataFrame]


def study_of(data: str | os.PathLike[str], **settings: Any) -> Study:
    """The study that a command's arguments stand for, named after the manifest's folder."""
    if not isinstance(data, str | os.PathLike):
        raise UserError(f"data is the path of a manifest, not a {type(data).__name__}. Save the table as CSV.")
    if str(data).startswith("kaggle:"):
        return Study.checked({"name": str(data), "data": data, **settings}, "Argument")
    path = Path(data).expanduser().absolute()
    name = path.resolve().name if path.is_dir() else f"{path.resolve().parent.name}/{path.name}"
    return Study.checked({"name": name or "photos", "data": path, **settings}, "Argument")


def is_study(data: object) -> bool:
    if not isinstance(data, str | os.PathLike):
        return False
    path = Path(data)
    return path.suffix.lower() in (".yml", ".yaml") or (not path.exists() and (STUDIES / f"{data}.yml").is_file())


def study_for(data: Named, **options: Any) -> Study:
    """The study that `data` is or stands for. An option that is None keeps the study's own setting."""
    if is_study(data):
        return load_study(data, **options)
    return study_of(data, **{"models": DEFAULT_MODELS} | {k: v for k, v in options.items() if v is not None})


def run_audit(study: Study, controls: bool, chosen: Mapping[str, Named | Embed] | None = None) -> Audit:
    """The audit of the study's models, or of the `chosen` ones under those names."""
    named = {label: os.fspath(model) for label, model in (chosen or {}).items() if not callable(model)}
    listing = study.model_copy(update={"models": tuple(named.values())}) if chosen else study
    needs.require(listing, ["Photos", "Checkpoints", "Inpainter", *["Models"] * bool(listing.models)])
    loaded, notes = load_models(listing) if listing.models else [], list[str]()
    by_name, models = {model.name: model for model in loaded}, [] if chosen else loaded
    for label, model in (chosen or {}).items():
        if callable(model):
            own, assumed = own_model(label, model, study)
            models, notes = [*models, own], [*notes, *assumed]
        elif found := by_name.get(named[label], by_name.get(named[label].casefold())):  # unless it is left out
            models.append(found if label == named[label] else replace(found, name=label))
    photos = open_photos(study)
    table, worst = diagnostics.measure(models, photos, controls)
    return Audit(
        photos, table, [*limits.data_notes(photos), *needs.model_notes(listing, loaded, photos), *notes], worst
    )


def _by_name(models: Models) -> dict[str, Named | Embed]:
    """A function in a list goes by its own name, and a module by its class's."""
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        if isinstance(models, str):
            models = models.split(",")
        elif callable(models) or not isinstance(models, Iterable):
            models = [models]
        listed = [model.strip() if isinstance(model, str) else model for model in models]
        pairs = [(getattr(m, "__name__", type(m).__name__) if callable(m) else str(m), m) for m in listed if m != ""]
    if classes := [name for name, model in pairs if isinstance(model, type)]:
        raise UserError(f"The model {classes[0]!r} is a class. Give an instance of it, with its weights loaded.")
    if odd := [name for name, model in pairs if not callable(model) and not isinstance(model, str | os.PathLike)]:
        raise UserError(f'The model {odd[0]!r} is no name, folder, function or torch module. Try {{"mine": embed}}.')
    if not pairs or len(dict(pairs)) < len(pairs):
        raise UserError(
            'models must name at least one model, and each only once. To name them, write {"a": f, "b": g}.'
        )
    return dict(pairs)


def audit(
    data: str | os.PathLike[str],
    models: Models = DEFAULT_MODELS,
    inpainter: str = "telea",
    controls: bool = False,
    *,
    split: str | None = None,
    seed: int = 0,
    device: str = "auto",
    skip_bad: bool = False,
    out: Named | None = None,
    precision: str = "full",
    scheduler: str | None = None,
) -> pd.DataFrame:
    """The table of `diagnostics.csv`, one row a model and protocol. Its `attrs["notes"]` lists the data's limits.

    `data` is a folder with a subfolder for each animal, a manifest, COCO annotations, the Kaggle folder or a study.
    `models` is a list, or a dictionary that gives each a label. A model is a name, a folder, a torch module, or a
    function that takes whole frames as RGB uint8 (n, 448, 448, 3) and returns vectors (n, d). Vectors are scored by
    cosine. `controls` adds the columns that cost extra passes. `skip_bad` goes on without faulty photos, and lists them
    in `attrs["skipped"]`. `out` is a folder for the files that `jaguar audit` writes, the report among them.
    `precision` is `full`, or `mixed` for a GPU. `scheduler` is the address of a Dask cluster. A study's own setting
    stands wherever an argument other than `models` has its default.

    A mistake in any of these raises `ValueError`, with a message that says how to mend it.
    """
    chosen = _by_name(models)
    given = {"inpainter": inpainter, "split": split, "seed": seed, "device": device, "skip_bad": skip_bad}
    given |= {"precision": precision, "scheduler": scheduler}
    changed = {name: value for name, value in given.items() if repr(value) != repr(Study.model_fields[name].default)}
    study = study_for(data, models=list(chosen), **changed)
    result = run_audit(study, controls, chosen)
    if out is not None:
        from jaguar_utils.present.report import write_results

        write_results(result, Path(out).expanduser(), from_python=True)
    result.table.attrs |= {"notes": result.notes, "skipped": list(result.photos.manifest.skipped)}
    return result.table
