"""Before any long step, check that a study has everything that it needs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from jaguar_utils.imaging import detect
from jaguar_utils.imaging.inpaint import INPAINTERS, missing_inpainter
from jaguar_utils.imaging.segment import SEGMENTERS, missing_segmenter
from jaguar_utils.models.base import Model
from jaguar_utils.models.loading import check_backbone, grouped_by_cause, unavailable_models, why_it_cannot_start
from jaguar_utils.models.registry import MODELS
from jaguar_utils.photos.locating import missing_data
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import missing_device
from jaguar_utils.runtime.errors import choices, count, problems_of, raise_any
from jaguar_utils.runtime.issues import Issue, note
from jaguar_utils.runtime.model_names import model_label
from jaguar_utils.study.settings import Study


def _checkpoints(study: Study) -> list[str]:
    """A mistyped name would leave the folder unused, and the hub's checkpoint in its place."""
    known = [*SEGMENTERS, detect.DETECTOR]
    known += [name for name, record in INPAINTERS.items() if not record.fill]
    known += [name for name, record in MODELS.items() if record.kind == "pretrained"]
    unknown = [name for name in study.checkpoints if name not in known]
    return [f"`checkpoints` names {name!r}, which has no checkpoint. {choices(name, known)}" for name in unknown]


def _segmenter(study: Study) -> list[str]:
    if study.segmenter == "none" or not study.segment_sample:
        return []
    fix = "If every photo has a mask, set `segment_sample: 0` to run without it."
    return [f"{problem} {fix}" for problem in missing_segmenter(study)]


def _backbones(study: Study) -> list[str]:
    """With `allow_missing_models`, the chapters say what they leave out. A swept model is listed under Models."""
    problems = []
    for name in dict.fromkeys([study.training.backbone, study.leaky_backbone]):
        if study.methods and name and name not in study.models:
            missing, mistyped = check_backbone(name, study.checkpoints)
            if mistyped or not study.allow_missing_models:
                problems += missing
    return [f"{problem} To skip training, set `methods: []`." for problem in problems]


CHECKS: dict[str, Callable[[Study], list[str]]] = {
    "store": lambda study: problems_of(store.check),
    "device": lambda study: missing_device(study.own_device),
    "photos": lambda study: missing_data(study.data),
    "checkpoints": _checkpoints,
    "segmenter": _segmenter,
    "inpainter": missing_inpainter,
    "models": lambda study: why_it_cannot_start(unavailable_models(study), study.allow_missing_models),
    "backbone": _backbones,
}


def require(study: Study, *parts: str) -> None:
    """Run these `CHECKS`, by default all, and raise one error that lists every problem. Nothing is downloaded."""
    parts = ("store", "device", *parts) if parts else tuple(CHECKS)
    with ThreadPoolExecutor(len(parts)) as pool:  # each may wait on the network
        checks = {part: pool.submit(CHECKS[part], study) for part in parts}
    lines = []
    total = 0
    for part, check in checks.items():
        if problems := check.result():
            lines += ["", f"{part.capitalize()}:"]
            lines += [f"- {problem}" for problem in problems]
            total += len(problems)
    if total:
        if study.competition:
            lines += ["", "To change a setting, write a study that starts with `extends: paper`."]
        raise_any([f"The study {study.name} cannot start: {count(total, 'problem')} to fix.", *lines])


def to_be_left_out(study: Study) -> list[Issue]:
    """A note for each reason that the study would go on without some models."""
    if not study.allow_missing_models:
        return []
    return [
        note("model_will_be_left_out", model=model, problem=problem, others=others)
        for problem, (model, *others) in grouped_by_cause(unavailable_models(study))
    ]


def left_out(study: Study, models: Sequence[Model]) -> list[str]:
    """The study's models that were not loaded."""
    loaded = {model.name.casefold() for model in models}
    return [name for name in study.models if model_label(name).casefold() not in loaded]
