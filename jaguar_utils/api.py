"""`audit`: every diagnostic for some models, from Python."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.auditing.audit import AnyModel, run_audit
from jaguar_utils.manifest.formats.data_frame import save_data_frame
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.issues import in_words
from jaguar_utils.study.loading import DEFAULT_MODELS, study_for, study_from_data
from jaguar_utils.study.settings import Study

Models = AnyModel | Sequence[AnyModel] | Mapping[str, AnyModel]


def _by_name(models: Models) -> dict[str, AnyModel]:
    """Label each model. In a list, a function's label is its name, and a module's is the name of its class."""
    if isinstance(models, str):
        models = list(filter(None, map(str.strip, models.split(","))))
    elif callable(models) or not isinstance(models, Iterable):
        models = [models]
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        pairs = [
            (getattr(model, "__name__", type(model).__name__) if callable(model) else str(model).strip(), model)
            for model in models
        ]
    for name, model in pairs:
        if isinstance(model, type):
            raise UserError(f"The model {name!r} is a class. Give an instance of it, with its weights loaded.")
        if not callable(model) and (not isinstance(model, str | os.PathLike) or model == ""):
            raise UserError(f'The model {name!r} is no name, folder, function or torch module. Try {{"mine": embed}}.')
    if not pairs or len(dict(pairs)) < len(pairs):
        raise UserError('Give at least one model, and each only once. To label them, write {"a": f, "b": g}.')
    return dict(pairs)


def audit(
    data: str | os.PathLike[str] | Study | pd.DataFrame | Any,
    models: Models | None = DEFAULT_MODELS,
    inpainter: str | None = None,
    controls: bool = False,
    *,
    split: str | None = None,
    seed: int | None = None,
    device: str | None = None,
    skip_bad: bool | None = None,
    out: str | os.PathLike[str] | None = None,
    precision: str | None = None,
    scheduler: str | None = None,
    show_places: bool = False,
) -> pd.DataFrame:
    """Test whether each model reads the coat or the background, and whether it knows left flank from right.

    An argument that is given always wins over a study's setting. None keeps that setting, or the default in brackets.
    A mistake in the input raises `ValueError`, with a message that says how to fix it.

    Parameters:
        data: A folder with a subfolder for each animal, a manifest, COCO annotations, the Kaggle folder or a study
            (its name, its file, or what `lab.load_study` returns). Or a DataFrame with a manifest's columns, whose
            paths are relative to the working folder, or a data set of wildlife-datasets.
        models: A list, or a dictionary that labels them. Each is a name, a file such as `best.pth:resnet18`, a folder,
            a torch module, or a function from whole frames, RGB uint8 (n, 448, 448, 3), to vectors (n, d). If none
            is given, a study's own `models` are used.
        inpainter: What fills the hole where the animal was (patches).
        controls: Whether to add the columns that cost extra passes, such as the background swap.
        split: Use only the photos with this `split`, or "all" (the test photos if there are training photos too).
        seed, device, precision: The seed of everything random (0); cpu, cuda or mps (auto); mixed for a GPU (full).
        skip_bad: Whether to go on without faulty photos (False). They are listed in the result's `attrs["skipped"]`.
        out: A folder for the files that `jaguar audit` writes, the report among them.
        scheduler: The address of a Dask cluster, or "none" to do without a study's (none).
        show_places: Whether the report may name sites, folders and every file. They are otherwise given numbers.
    Returns:
        The table of `diagnostics.csv`, one row for each model and protocol. `attrs["notes"]` lists its limits.
    Example:
        >>> audit("photos", {"mean colour": lambda frames: frames.mean(axis=(1, 2))})["protocol"].tolist()
        ['paper', 'cross_encounter', 'cross_site']
    """
    chosen = None if models is None or models is DEFAULT_MODELS else _by_name(models)
    if not isinstance(data, str | os.PathLike | Study):
        data = study_from_data(save_data_frame(data), name=type(data).__name__, models=DEFAULT_MODELS)
    study = study_for(
        data,
        models=chosen and DEFAULT_MODELS,  # what the study says of its own models does not hold for others
        inpainter=inpainter,
        split=split,
        skip_bad=skip_bad,
        seed=seed,
        device=device,
        precision=precision,
        scheduler=scheduler,
    )
    if out is not None:
        from jaguar_utils.present import audit_folder

        audit_folder.check_folder(Path(out).expanduser())
    result = run_audit(study, controls, chosen)
    issues = sorted(result.issues, key=lambda issue: issue.severity != "warning")
    if out is not None:
        issues += audit_folder.write_results(result, Path(out).expanduser(), data, show_places)
    for issue in issues:
        if issue.severity == "warning" and "model" in issue.values:
            warnings.warn(str(issue), stacklevel=2)
    result.table.attrs |= {"notes": in_words(issues), "skipped": in_words(result.photos.manifest.skipped)}
    return result.table
