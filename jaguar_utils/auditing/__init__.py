"""The audit: every diagnostic, for some models, on one set of photos."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from jaguar_utils.auditing import caveats, diagnostics, model_checks, preflight
from jaguar_utils.data.photos import Photos, open_photos
from jaguar_utils.models.callables import FrameFunction, callable_model
from jaguar_utils.models.registry import load_models
from jaguar_utils.study import Study

AnyModel = str | os.PathLike[str] | FrameFunction


@dataclass(frozen=True)
class Audit:
    photos: Photos
    table: pd.DataFrame
    notes: list[str]
    worst: dict[str, pd.DataFrame]  # each model's worst queries
    suspects: pd.DataFrame  # the photos whose identity may be wrong
    identities: pd.DataFrame  # the values behind `table`, for each model, protocol and identity

    @property
    def warnings(self) -> list[str]:
        """The notes on models whose figures cannot be trusted."""
        effects = self.table.drop_duplicates("model")[["model", "batch_effect"]]
        return [note for pair in effects.to_numpy() for note in model_checks.batch_warnings(*pair)]


def run_audit(study: Study, controls: bool, chosen: Mapping[str, AnyModel] | None = None) -> Audit:
    """Audit the study's models, or the `chosen` ones under their labels."""
    chosen = chosen or {name: name for name in study.models}
    names = {label: os.fspath(model).strip() for label, model in chosen.items() if not callable(model)}
    listed = tuple(dict.fromkeys(names.values()))
    named = study.replace(models=listed) if listed and listed != study.models else study
    preflight.require(named, "photos", "checkpoints", "inpainter", *(["models"] if listed else []))
    loaded = {model.name: model for model in load_models(named)} if listed else {}
    models, assumptions = [], []
    for label, model in chosen.items():
        if callable(model):
            own, assumed = callable_model(label, model, study.frame_size)
            models.append(own)
            assumptions += assumed
        elif found := loaded.get(names[label], loaded.get(names[label].casefold())):  # unless it is left out
            models.append(found if label == names[label] else replace(found, name=label))
    photos = open_photos(study)
    table, worst, suspects, identities = diagnostics.diagnose(models, photos, controls)
    on_models = preflight.model_notes(named, list(loaded.values()), photos) if listed else []
    return Audit(photos, table, [*caveats.data_notes(photos), *on_models, *assumptions], worst, suspects, identities)
