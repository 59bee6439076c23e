"""The audit: every diagnostic, for some models, on one set of photos."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from jaguar_utils.auditing import caveats, diagnostics, model_checks, preflight
from jaguar_utils.auditing.comparisons import compare_models
from jaguar_utils.curation.opening import open_photos
from jaguar_utils.models.base import Model
from jaguar_utils.models.callables import FrameFunction, callable_model
from jaguar_utils.models.loading import load_models
from jaguar_utils.photos.collection import Photos
from jaguar_utils.photos.validation import why_too_few
from jaguar_utils.runtime.errors import UserError, count
from jaguar_utils.runtime.hub import recording_revisions
from jaguar_utils.runtime.issues import in_words
from jaguar_utils.runtime.model_names import model_label, split_label
from jaguar_utils.study.settings import Study

AnyModel = str | os.PathLike[str] | FrameFunction


@dataclass(frozen=True)
class Audit:
    photos: Photos
    table: pd.DataFrame
    notes: list[str]
    worst: dict[str, pd.DataFrame]  # each model's worst queries
    suspects: pd.DataFrame  # the photos whose identity may be wrong
    identities: pd.DataFrame  # the values behind `table`, for each model, protocol and identity
    comparisons: pd.DataFrame
    models: list[Model]
    sources: dict[str, str]  # how each model was written, by its label. "" stands for a function given in Python
    side: str | None = None
    revisions: Mapping[str, str] = field(default_factory=dict)  # the commit of each checkpoint from the hub

    @property
    def controls(self) -> bool:
        return "swap_gap" in self.table

    @property
    def warnings(self) -> list[str]:
        """The notes on models whose figures cannot be trusted."""
        effects = self.table.drop_duplicates("model")[["model", "batch_effect"]]
        batches = [note for pair in effects.to_numpy() for note in model_checks.batch_warnings(*pair)]
        return [*batches, *(str(one) for model in self.models for one in model.issues if one.severity == "warning")]


def open_side(study: Study, side: str | None) -> Photos:
    """The study's photos, or only those that are known or inferred to show this side."""
    if side is not None and side.casefold() not in ("left", "right"):
        raise UserError(f"side is {side!r}, but it must be left or right.")
    photos = open_photos(study)
    if side is None:
        return photos
    some = photos.take(photos.table["side"] == side.casefold())
    if why := why_too_few(replace(some.manifest, table=some.table)):
        raise UserError(f"{some.manifest.file}: of the {side} side, it {why}")
    note = f"Only the {side} side is used: {len(some):,} of {count(len(photos), 'photo')}."
    return replace(some, notes=(note, *some.notes))


def run_audit(
    study: Study, controls: bool, chosen: Mapping[str, AnyModel] | None = None, side: str | None = None
) -> Audit:
    """Audit the study's models, or the `chosen` ones under their labels."""
    with recording_revisions() as revisions:
        found = _run(study, controls, chosen or {name: name for name in study.models}, side)
    return replace(found, revisions=revisions)


def _run(study: Study, controls: bool, chosen: Mapping[str, AnyModel], side: str | None) -> Audit:
    names = {label: os.fspath(model).strip() for label, model in chosen.items() if not callable(model)}
    listed = tuple(dict.fromkeys(names.values()))
    named = study.replace(models=listed) if listed and listed != study.models else study
    preflight.require(named, "photos", "checkpoints", "inpainter", *(["models"] if listed else []))
    loaded = {model.name: model for model in load_models(named)} if listed else {}
    models, sources, assumptions = [], {}, list[str]()
    for label, model in chosen.items():
        if callable(model):
            models.append(callable_model(label, model, study.frame_size))
            sources[label] = ""
            assumptions += in_words(models[-1].issues)
        elif found := loaded.get(own := model_label(names[label]), loaded.get(own.casefold())):  # unless left out
            models.append(found if label == names[label] else replace(found, name=label))
            sources[models[-1].name] = split_label(names[label])[1]
    if len(sources) < len(models):
        raise UserError("Two models have the same name. Give each only once, or label them, as in a=sift.")
    photos = open_side(study, side)
    table, worst, suspects, identities = diagnostics.diagnose(models, photos, controls)
    on_models = caveats.model_notes(named, list(loaded.values()), photos) if listed else []
    notes, comparisons = (
        [*caveats.data_notes(photos), *on_models, *assumptions],
        compare_models(table, identities, photos),
    )
    return Audit(photos, table, notes, worst, suspects, identities, comparisons, models, sources, side)
