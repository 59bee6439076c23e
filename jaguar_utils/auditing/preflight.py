"""Before any long step, check that a study has everything that it needs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from jaguar_utils.datasets.locating import missing_data
from jaguar_utils.imaging import detect
from jaguar_utils.imaging.inpaint import INPAINTERS, missing_inpainter
from jaguar_utils.imaging.segment import SEGMENTERS, missing_segmenter
from jaguar_utils.models.base import Model
from jaguar_utils.models.loading import ALLOW_MISSING, check_backbone, check_models, missing_models
from jaguar_utils.models.registry import MODELS
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import missing_device
from jaguar_utils.runtime.errors import choices, count, problems_of, raise_any
from jaguar_utils.runtime.hub import grouped_by_cause
from jaguar_utils.runtime.model_names import model_label
from jaguar_utils.study.settings import Study


def _photos(study: Study) -> list[str]:
    return missing_data(study.data)


def _checkpoints(study: Study) -> list[str]:
    """A mistyped name would leave the folder unused, and the hub's checkpoint in its place."""
    known = [*SEGMENTERS, detect.DETECTOR, *(name for name, record in INPAINTERS.items() if not record.fill)]
    known += [name for name, record in MODELS.items() if record.kind == "pretrained"]
    unknown = [name for name in study.checkpoints if name not in known]
    return [f"`checkpoints` names {name!r}, which has no checkpoint. {choices(name, known)}" for name in unknown]


def _segmenter(study: Study) -> list[str]:
    missing = missing_segmenter(study) if study.segmenter != "none" and study.segment_sample else []
    return [f"{why} If every photo has a mask, set `segment_sample: 0` to run without it." for why in missing]


def _models(study: Study) -> list[str]:
    missing, misnamed = check_models(study)
    wanted = misnamed if study.allow_missing_models else missing
    return grouped_by_cause({name: missing[name] for name in wanted})


def _backbones(study: Study) -> list[str]:
    names = dict.fromkeys([study.training.backbone, study.leaky_backbone] if study.methods else [])
    # With `allow_missing_models`, the chapters say what they leave out. A swept model is listed under Models.
    checked = [check_backbone(name, study.checkpoints) for name in names if name and name not in study.models]
    found = [why for missing, misnamed in checked if misnamed or not study.allow_missing_models for why in missing]
    return [f"{sentence} To skip training, set `methods: []`." for sentence in found]


CHECKS: dict[str, Callable[[Study], list[str]]] = {
    "store": lambda study: problems_of(store.check),
    "device": lambda study: missing_device(study.own_device),
    "photos": _photos,
    "checkpoints": _checkpoints,
    "segmenter": _segmenter,
    "inpainter": missing_inpainter,
    "models": _models,
    "backbone": _backbones,
}


def require(study: Study, *parts: str) -> None:
    """Run these `CHECKS`, by default all, and raise one error that lists every problem. Nothing is downloaded."""
    parts = ("store", "device", *parts) if parts else tuple(CHECKS)
    with ThreadPoolExecutor(len(parts)) as pool:  # each may wait on the network
        found = dict(zip(parts, pool.map(lambda part: CHECKS[part](study), parts), strict=True))
    if "inpainter" in found:
        found["inpainter"] = [problem for problem in found["inpainter"] if problem not in found["device"]]
    if total := sum(map(len, found.values())):
        lines = [f"The study {study.name} cannot start: {count(total, 'problem')} to fix."]
        for part, sentences in found.items():
            lines += ["", f"{part.capitalize()}:", *(f"- {sentence}" for sentence in sentences)] if sentences else []
        if found.get("models") and not study.allow_missing_models and not check_models(study)[1]:
            lines.append(ALLOW_MISSING)
        if study.competition:
            lines += ["", "To change a setting, write a study that starts with `extends: paper`."]
        raise_any(lines)


def to_be_left_out(study: Study) -> list[str]:
    """A note for each model that the study would go on without."""
    missing = missing_models(study) if study.allow_missing_models else {}
    return [line.replace(": ", " will be left out, as the study allows. ", 1) for line in grouped_by_cause(missing)]


def left_out(study: Study, models: Sequence[Model]) -> list[str]:
    """The study's models that were not loaded."""
    loaded = {model.name.casefold() for model in models}
    return [name for name in study.models if model_label(name).casefold() not in loaded]
