"""Run an audit: load the models and the photos, check both, and compute every diagnostic."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from jaguar_utils.auditing import diagnostics, model_checks, photo_checks, preflight
from jaguar_utils.auditing.comparisons import compare_models
from jaguar_utils.curation.opening import open_photos
from jaguar_utils.models.base import Model
from jaguar_utils.models.callables import FrameFunction, callable_model
from jaguar_utils.models.exported import with_export_settings
from jaguar_utils.models.loading import load_models
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.validation import too_few
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.hub import recording_revisions
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.runtime.model_names import model_label, split_label
from jaguar_utils.study.settings import Study

AnyModel = str | os.PathLike[str] | FrameFunction


@dataclass(frozen=True)
class Audit:
    photos: Photos
    table: pd.DataFrame
    issues: list[Issue]
    worst: dict[str, pd.DataFrame]  # each model's most confident mistakes
    suspects: pd.DataFrame  # the photos whose identity may be wrong
    identities: pd.DataFrame  # the values behind `table`, for each model, protocol and identity
    time_gaps: pd.DataFrame  # how matching decays with time. It is empty without dates
    comparisons: pd.DataFrame
    models: list[Model]
    sources: dict[str, str]  # how each model was written, by its label. "" stands for a function given in Python
    side: str | None
    revisions: Mapping[str, str]  # the commit of each checkpoint from the hub

    @property
    def controls(self) -> bool:
        return "swap_gap" in self.table


def open_side(study: Study, side: str | None) -> Photos:
    """The study's photos, or only those that are known or inferred to show this side."""
    if side is not None and side.casefold() not in ("left", "right"):
        raise UserError(f"side is {side!r}, but it must be left or right.")
    photos = open_photos(study)
    if side is None:
        return photos
    chosen = photos.take(photos.table["side"] == side.casefold())
    if shortage := too_few(chosen.table["identity"]):
        raise UserError(f"{photos.manifest.file}: of the {side} side, it {shortage}")
    return replace(chosen, issues=(note("one_side", side=side, used=len(chosen), total=len(photos)), *photos.issues))


def run_audit(
    study: Study, controls: bool, chosen: Mapping[str, AnyModel] | None = None, side: str | None = None
) -> Audit:
    """Audit the study's models, or the `chosen` ones under their labels."""
    chosen = chosen or {name: name for name in study.models}
    names = {label: os.fspath(model).strip() for label, model in chosen.items() if not callable(model)}
    to_load = tuple(dict.fromkeys(names.values()))
    named = study.replace(models=to_load) if to_load and to_load != study.models else study
    with recording_revisions() as revisions:
        preflight.require(named, "photos", "checkpoints", "inpainter", *(["models"] if names else []))
        loaded = {model.name: model for model in load_models(named)} if names else {}
        models = []
        sources = {}
        for label, given in chosen.items():
            if callable(given):
                models.append(callable_model(label, given, study.frame_size))
                sources[label] = ""
                continue
            name = model_label(names[label])
            if model := loaded.get(name, loaded.get(name.casefold())):  # unless the study goes on without it
                models.append(model if label == names[label] else replace(model, name=label))
                sources[models[-1].name] = split_label(names[label])[1]
        if len(sources) < len(models):
            raise UserError("Two models have the same name. Give each only once, or label them, as in a=sift.")
        photos = open_side(with_export_settings(study, models), side)
        table, worst, suspects, identities, time_gaps = diagnostics.diagnose(models, photos, controls)

    issues = photo_checks.check_photos(photos)
    if names:
        issues += model_checks.check_study_models(named, list(loaded.values()), photos)
    effects = table.set_index("model")["batch_effect"].to_dict()
    for model in models:
        issues += model_checks.unstable_batches(model.name, effects[model.name])
        if not sources[model.name]:
            issues += model.issues
    if study.precision == "mixed":
        issues.append(note("mixed_precision"))
    comparisons = compare_models(table, identities, photos)
    return Audit(
        photos, table, issues, worst, suspects, identities, time_gaps, comparisons, models, sources, side, revisions
    )
