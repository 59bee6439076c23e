"""How a name, a hub checkpoint, a file or a folder becomes a `Model`. All are checked before any is loaded."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jaguar_utils.models import checkpoints, exported
from jaguar_utils.models.base import Kind, Model
from jaguar_utils.models.callables import file_model
from jaguar_utils.models.checkpoints import NetworkSpec, Problem
from jaguar_utils.models.matchers import two_stage
from jaguar_utils.models.networks import network_model, weight_file_model
from jaguar_utils.models.options import WeightFile, WeightOptions
from jaguar_utils.models.registry import MODELS, UNTRAINED, ModelSpec, random_checkpoint
from jaguar_utils.models.trained import RECORD, Trained
from jaguar_utils.runtime.devices import missing_device
from jaguar_utils.runtime.errors import UnknownModelError, UserError, choices, missing_libraries, raise_any
from jaguar_utils.runtime.issues import Issue, fault
from jaguar_utils.runtime.model_names import CODE, JOIN_SCHEMES, VECTORS, ModelFile, model_file, split_label
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.study.settings import Study

Folders = Mapping[str, Path]  # a study's `checkpoints`
Unavailable = dict[str, Sequence[Problem]]  # by the model's name


class Plan(NamedTuple):
    """How to load a model, and what it lacks. Making a plan downloads nothing, and runs none of the user's code."""

    load: Callable[[], Model]
    problems: Sequence[Problem] = ()


def _source(name: str, folders: Folders, known: Iterable[str] = MODELS) -> checkpoints.Source:
    """Find a network's weights. A named network that is in `folders` is read from there, and not from the hub."""
    spec = MODELS.get(name.casefold())
    if isinstance(spec, NetworkSpec):
        if folder := folders.get(name.casefold()):
            return checkpoints.FolderSource(folder, spec)
        return checkpoints.HubSource(spec.source, spec.recipe, spec.weights)
    scheme, _, rest = name.partition(":")
    if scheme in checkpoints.HUB_SCHEMES:
        return checkpoints.HUB_SCHEMES[scheme](rest)
    path = Path(name).expanduser()
    if path.is_dir():
        return checkpoints.FolderSource(path.absolute())
    if path.is_file():
        raise UnknownModelError(
            f"{name} is a file. If it holds weights, add their architecture after a colon, as in {name}:resnet18. "
            "Code must be in a .py file, and vectors in a .npy file."
        )
    if name.startswith((".", "/", "~")):
        raise UnknownModelError(f"There is no model {name!r}: that folder does not exist. Check the path.")
    raise UnknownModelError(
        f"There is no model {name!r}. {choices(name, known)} "
        "Or give best.pth:ARCHITECTURE, model.py:FUNCTION, timm:NAME, hf:NAME, open_clip:ARCH/TAG or a folder."
    )


def _is_trained(name: str) -> bool:
    return name.casefold() not in MODELS and Path(name, RECORD).expanduser().is_file()


def _is_joined(name: str) -> bool:
    return name.partition(":")[0] in JOIN_SCHEMES


def _plan_joined(name: str, label: str, study: Study) -> Plan:
    scheme, _, rest = name.partition(":")
    first, _, second = map(str.strip, rest.rpartition("+"))  # a folder's name may hold a plus
    matchers = [known for known, spec in MODELS.items() if isinstance(spec, ModelSpec) and spec.pairwise]
    if not first or not second:
        raise UnknownModelError(f"{name!r} must name a global model and a matcher, as in {scheme}:dinov2-small+sift.")
    if first.casefold() in matchers or _is_joined(first):
        raise UnknownModelError(
            f"In {name!r}, {first!r} cannot pick the shortlist. "
            "Put first a model that gives one vector for each picture, such as dinov2-small or vlad."
        )
    if second.casefold() not in matchers:
        raise UnknownModelError(f"In {name!r}, {second!r} is not a matcher. {choices(second, matchers)}")
    global_model = _plan(first, study)
    matcher = _plan(second, study)
    problems = [*global_model.problems, *matcher.problems]
    if scheme == "fusion":
        problems += two_stage.calibration_problems(study)
    return Plan(lambda: two_stage.join_models(label, scheme, global_model.load(), matcher.load(), study), problems)


def _plan_weights(file: ModelFile, label: str, study: Study) -> Plan:
    """Only an architecture that is built from a config needs its published checkpoint."""
    options = WeightOptions.of(file)
    target = file.target.casefold()
    spec = MODELS.get(target)
    recipe = spec.recipe if isinstance(spec, NetworkSpec) else checkpoints.timm_recipe(target.removeprefix("timm:"))
    recipe = replace(recipe, normalisation=options.normalisation or recipe.normalisation)
    if options.pool and recipe.loader != "timm":
        raise UserError(f"{file.path.name}: `pool` is for timm's architectures, and {target} has its own. Delete it.")
    if checkpoints.is_dinov3_vit(target) and not options.pool:
        raise UserError(f"{file.path.name}: {checkpoints.WHICH_POOL}")
    base = None if recipe.loader in ("timm", "miewid") else _source(target, study.checkpoints)

    def load() -> Model:
        published = base.fetch() if base else None
        weights = WeightFile(file.path.absolute(), recipe, architecture=target, options=options, base=published)
        return weight_file_model(label, weights, study.device, study.precision)

    return Plan(load, base.missing() if base else [])


def _plan_file(file: ModelFile, label: str, study: Study) -> Plan:
    if not file.path.is_file():
        raise UnknownModelError(f"{file.path}: cannot be read (it does not exist). Check the path.")
    if file.suffix == VECTORS:
        if file.target or file.options:
            raise UnknownModelError(f"{file.path}: vectors are used as they are. Delete what follows the file's name.")
        if not file.path.with_name(exported.LIST).is_file():
            raise UserError(
                f"{file.path}: there is no {exported.LIST} beside it. "
                "Run `jaguar export`, embed the pictures that it lists, and save the vectors in its folder."
            )
        return Plan(partial(exported.exported_model, label, file.path))
    if not file.target:
        what, example = ("function", "embed") if file.suffix == CODE else ("architecture", "resnet18")
        raise UnknownModelError(f"{file.path}: needs its {what} after a colon, as in {file.path.name}:{example}.")
    if file.suffix == CODE:
        return Plan(partial(file_model, label, file, study.frame_size))
    return _plan_weights(file, label, study)


def _plan(entry: str, study: Study) -> Plan:
    label, name = split_label(entry)
    if name.casefold() in MODELS:
        name = name.casefold()
    label = label or name
    spec = MODELS.get(name)
    if isinstance(spec, ModelSpec):
        return Plan(lambda: replace(spec.load(name, study), name=label), spec.missing(name, study))
    if _is_joined(name):
        return _plan_joined(name, label, study)
    if file := model_file(name):
        return _plan_file(file, label, study)
    if _is_trained(name):
        trained = Trained.read(Path(name).expanduser().absolute())
        problems = missing_libraries(trained.backbone.recipe.library)
        return Plan(partial(trained.model, label, study.device, study.precision), problems)
    source = _source(name, study.checkpoints)
    kind: Kind = "supplied" if isinstance(source, checkpoints.FolderSource) else "pretrained"
    return Plan(lambda: network_model(label, kind, source.fetch(), study.device, study.precision), source.missing())


def load_model(name: str, study: Study) -> Model:
    """Load a named model, `timm:NAME`, `hf:NAME`, `open_clip:ARCH/TAG`, a file, a folder, or two models joined."""
    plan = _plan(name, study)
    raise_any(list(map(str, plan.problems)))
    return plan.load()


def unavailable_models(study: Study) -> Unavailable:
    """The study's models that have problems, with those problems."""

    def check(name: str) -> tuple[str, Sequence[Problem]]:
        try:
            return name, _plan(name, study).problems
        except UserError as error:
            return name, [error]

    with ThreadPoolExecutor(len(study.models)) as pool:  # they wait on the hub, not on the processor
        return {name: problems for name, problems in pool.map(check, study.models) if problems}


def grouped_by_cause(unavailable: Unavailable) -> list[tuple[Problem, list[str]]]:
    """Each distinct problem, with the models that have it. Checkpoints that fail in the same way count as one."""
    groups: dict[object, tuple[Problem, list[str]]] = {}
    for name, problems in unavailable.items():
        for problem in problems:
            cause = problem.values.get("cause") if isinstance(problem, Issue) else None
            _, names = groups.setdefault(cause or str(problem), (problem, []))
            names.append(name)
    return list(groups.values())


def why_it_cannot_start(unavailable: Unavailable, allow_missing_models: bool) -> list[str]:
    """A line for each problem that stops a study. A mistyped name always does."""
    lines = []
    could_be_allowed = False
    for problem, (model, *others) in grouped_by_cause(unavailable):
        mistyped = isinstance(problem, UnknownModelError)
        if mistyped or not allow_missing_models:
            lines.append(str(fault("model_unavailable", model=model, problem=problem, others=others)))
            could_be_allowed |= not mistyped
    if could_be_allowed:
        lines[-1] += "\nWith `allow_missing_models: true`, a study goes on without the models that are not available."
    return lines


def missing_models(study: Study) -> dict[str, list[str]]:
    """Find which of a study's models are not available, and why. Nothing is downloaded.

    Parameters:
        study: Its `models` are checked.
    Returns:
        For each model that is not available, a list of sentences that give the causes and their fixes.
    Example:
        >>> missing_models(study.replace(models=["thumbnail", "resnet-18"]))
        {'resnet-18': ["There is no model 'resnet-18'. Did you mean 'resnet18'? ..."]}
    """
    return {name: list(map(str, problems)) for name, problems in unavailable_models(study).items()}


def load_models(study: Study) -> list[Model]:
    """Load a study's models. All are checked before any is downloaded.

    Parameters:
        study: Its `models` are loaded. One that is not available is an error, unless it has `allow_missing_models`.
    Returns:
        The models, in order. Each has `name`, `kind`, `baseline`, `embed(pictures)` and `score(queries, gallery)`.
    Example:
        >>> [(model.name, model.unit) for model in load_models(study.replace(models=["thumbnail", "sift"]))]
        [('thumbnail', 'cosine'), ('sift', 'matches')]
    """
    raise_any(missing_device(study.own_device))
    unavailable = unavailable_models(study)
    raise_any(why_it_cannot_start(unavailable, study.allow_missing_models))
    reasons = [f"{', '.join(names)}: {problem}" for problem, names in grouped_by_cause(unavailable)]
    if len(unavailable) == len(study.models):
        raise_any([*reasons, "None of the study's models is available."])
    for reason in reasons:
        announce(f"Going on without {reason}")
    return [load_model(name, study) for name in study.models if name not in unavailable]


def _backbone_source(name: str, folders: Folders) -> checkpoints.Source:
    if isinstance(MODELS.get(name.casefold()), ModelSpec) or _is_joined(name) or model_file(name) or _is_trained(name):
        raise UnknownModelError(f"{name!r} cannot be a backbone. Name a pretrained network, such as resnet18.")
    networks = [known for known, spec in MODELS.items() if isinstance(spec, NetworkSpec)]
    return _source(name, folders, networks)


def check_backbone(name: str, folders: Folders) -> tuple[list[str], bool]:
    """What `backbone_checkpoint` would fail on, and whether the name is unknown. Nothing is downloaded."""
    try:
        problems = [] if name.casefold() == UNTRAINED else _backbone_source(name, folders).missing()
    except UserError as error:
        return [str(error)], isinstance(error, UnknownModelError)
    return list(map(str, problems)), False


def backbone_checkpoint(name: str, folders: Folders) -> checkpoints.Checkpoint:
    return random_checkpoint() if name.casefold() == UNTRAINED else _backbone_source(name, folders).fetch()
