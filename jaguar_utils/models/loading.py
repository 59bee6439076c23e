"""How a name, a hub checkpoint, a file or a folder becomes a `Model`. All are checked before any is loaded."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from jaguar_utils.models import checkpoints, exported
from jaguar_utils.models.base import Kind, Model
from jaguar_utils.models.callables import file_model
from jaguar_utils.models.checkpoints import NetworkSpec
from jaguar_utils.models.matchers import two_stage
from jaguar_utils.models.networks import network_model, weight_file_model
from jaguar_utils.models.options import WeightFile, WeightOptions
from jaguar_utils.models.registry import MODELS, UNTRAINED, ModelSpec, random_checkpoint
from jaguar_utils.models.trained import RECORD, Trained
from jaguar_utils.runtime.devices import missing_device
from jaguar_utils.runtime.errors import UnknownModelError, UserError, choices, missing_libraries, raise_any
from jaguar_utils.runtime.hub import grouped_by_cause
from jaguar_utils.runtime.model_names import CODE, JOIN_SCHEMES, VECTORS, ModelFile, model_file, split_label
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.study.settings import Study

ALLOW_MISSING = "With `allow_missing_models: true`, a study goes on without the models that are not available."


def _source(name: str, folders: Mapping[str, Path], known: Iterable[str]) -> checkpoints.Source:
    """Find a network's weights. A named network that is in `folders` is read from there, and not from the hub."""
    (scheme, _, rest), path = name.partition(":"), Path(name).expanduser()
    if isinstance(spec := MODELS.get(name.casefold()), NetworkSpec):
        if folder := folders.get(name.casefold()):
            return checkpoints.FolderSource(folder.expanduser().absolute(), spec)
        return checkpoints.HubSource(spec.source, spec.recipe, spec.weights)
    if scheme in checkpoints.HUB_SCHEMES:
        return checkpoints.HUB_SCHEMES[scheme](rest)
    if path.is_dir():
        return checkpoints.FolderSource(path.absolute())
    if path.is_file():
        fix = "A model's file ends in .pth, .pt, .ckpt or .safetensors for weights, .py for code, or .npy for vectors."
        raise UnknownModelError(f"{name} is not a kind of file that can be read as a model. {fix}")
    if name.startswith((".", "/", "~")):
        raise UnknownModelError(f"There is no model {name!r}: that folder does not exist. Check the path.")
    others = "Or give best.pth:ARCHITECTURE, model.py:FUNCTION, timm:NAME, hf:NAME, open_clip:ARCH/TAG or a folder."
    raise UnknownModelError(f"There is no model {name!r}. {choices(name, known)} {others}")


def _trained(name: str) -> Trained | None:
    folder = Path(name).expanduser().absolute()
    return Trained.read(folder) if name.casefold() not in MODELS and (folder / RECORD).is_file() else None


def _find_joined(name: str, label: str, study: Study) -> tuple[Callable[[], Model], list[str]]:
    scheme, _, rest = name.partition(":")
    first, _, second = (part.strip() for part in rest.rpartition("+"))  # a folder's name may hold a plus
    matchers = [known for known, spec in MODELS.items() if isinstance(spec, ModelSpec) and spec.pairwise]
    if not first or not second:
        raise UnknownModelError(f"{name!r} must name a global model and a matcher, as in {scheme}:dinov2-small+sift.")
    if first.casefold() in matchers or first.partition(":")[0] in JOIN_SCHEMES:
        fix = "Put first a model that gives one vector for each picture, such as dinov2-small or vlad."
        raise UnknownModelError(f"In {name!r}, {first!r} cannot pick the shortlist. {fix}")
    if second.casefold() not in matchers:
        raise UnknownModelError(f"In {name!r}, {second!r} is not a matcher. {choices(second, matchers)}")
    (load_first, missing), (load_second, also_missing) = _find(first, study), _find(second, study)
    missing = missing + also_missing + (two_stage.calibration_problems(study) if scheme == "fusion" else [])
    return lambda: two_stage.join_models(label, scheme, load_first(), load_second(), study), missing


def _find_weights(file: ModelFile, label: str, study: Study) -> tuple[Callable[[], Model], list[str]]:
    """Only an architecture that is built from a config needs its published checkpoint."""
    options, spec = WeightOptions.of(file), MODELS.get(target := file.target.casefold())
    recipe = spec.recipe if isinstance(spec, NetworkSpec) else checkpoints.timm_recipe(target.removeprefix("timm:"))
    recipe = replace(recipe, normalisation=options.normalisation or recipe.normalisation)
    if options.pool and recipe.loader != "timm":
        raise UserError(f"{file.path.name}: `pool` is for timm's architectures, and {target} has its own. Delete it.")
    base = None if recipe.loader in ("timm", "miewid") else _source(target, study.checkpoints, MODELS)

    def load() -> Model:
        published = base.fetch() if base else None
        found = WeightFile(file.path.absolute(), recipe, architecture=target, options=options, base=published)
        return weight_file_model(label, found, study.device, study.precision)

    return load, base.missing() if base else []


def _find_file(file: ModelFile, label: str, study: Study) -> tuple[Callable[[], Model], list[str]]:
    if not file.path.is_file():
        raise UnknownModelError(f"{file.path}: cannot be read (it does not exist). Check the path.")
    if file.suffix == VECTORS:
        if file.target or file.options:
            raise UnknownModelError(f"{file.path}: vectors are used as they are. Delete what follows the file's name.")
        return partial(exported.exported_model, label, file.path), exported.missing_export(file.path)
    if not file.target:
        what, example = ("function", "embed") if file.suffix == CODE else ("architecture", "resnet18")
        raise UnknownModelError(f"{file.path}: needs its {what} after a colon, as in {file.path.name}:{example}.")
    if file.suffix == CODE:
        return partial(file_model, label, file, study.frame_size), []
    return _find_weights(file, label, study)


def _find(entry: str, study: Study) -> tuple[Callable[[], Model], list[str]]:
    """A function that loads the model, and a list of what it lacks. Nothing is downloaded, and no user's code runs."""
    label, name = split_label(entry)
    name = name.casefold() if name.casefold() in MODELS else name
    label = label or name
    if isinstance(spec := MODELS.get(name), ModelSpec):
        return lambda: replace(spec.load(name, study), name=label), spec.missing(name, study)
    if name.partition(":")[0] in JOIN_SCHEMES:
        return _find_joined(name, label, study)
    if file := model_file(name):
        return _find_file(file, label, study)
    if trained := _trained(name):
        missing = missing_libraries(trained.backbone.recipe.library)
        return partial(trained.model, label, study.device, study.precision), missing
    source = _source(name, study.checkpoints, MODELS)
    kind: Kind = "supplied" if isinstance(source, checkpoints.FolderSource) else "pretrained"
    return lambda: network_model(label, kind, source.fetch(), study.device, study.precision), source.missing()


def load_model(name: str, study: Study) -> Model:
    """Load a named model, `timm:NAME`, `hf:NAME`, `open_clip:ARCH/TAG`, a file, a folder, or two models joined."""
    load, missing = _find(name, study)
    raise_any(missing)
    return load()


def _check(find: Callable[[], list[str]]) -> tuple[list[str], bool]:
    """What is missing, and whether that is because the name is unknown."""
    try:
        return find(), False
    except UserError as error:
        return [str(error)], isinstance(error, UnknownModelError)


def check_models(study: Study) -> tuple[dict[str, list[str]], list[str]]:
    """The result of `missing_models`, and the unknown names in it. A study may never go on without those."""
    with ThreadPoolExecutor(len(study.models)) as pool:  # they wait on the hub, not on the processor
        answers = pool.map(lambda name: _check(lambda: _find(name, study)[1]), study.models)
        found = dict(zip(study.models, answers, strict=True))
    return {name: why for name, (why, _) in found.items() if why}, [name for name in found if found[name][1]]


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
    return check_models(study)[0]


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
    missing, unknown = check_models(study)
    lines = grouped_by_cause(missing)
    if len(missing) > len(unknown) and len(missing) == len(study.models):
        raise_any([*lines, "None of the study's models is available."])
    if len(missing) > len(unknown) and not study.allow_missing_models:
        raise_any([*lines, ALLOW_MISSING])
    raise_any(lines if unknown else [])
    for line in lines:
        announce(f"Going on without {line}")
    return [load_model(name, study) for name in study.models if name not in missing]


def _backbone_source(name: str, folders: Mapping[str, Path]) -> checkpoints.Source:
    joined = name.partition(":")[0] in JOIN_SCHEMES
    if isinstance(MODELS.get(name.casefold()), ModelSpec) or joined or model_file(name) or _trained(name):
        raise UnknownModelError(f"{name!r} cannot be a backbone. Name a pretrained network, such as resnet18.")
    return _source(name, folders, (known for known, spec in MODELS.items() if isinstance(spec, NetworkSpec)))


def check_backbone(name: str, folders: Mapping[str, Path]) -> tuple[list[str], bool]:
    """What `backbone_checkpoint` would fail on, and whether the name is unknown. Nothing is downloaded."""
    return _check(lambda: [] if name.casefold() == UNTRAINED else _backbone_source(name, folders).missing())


def backbone_checkpoint(name: str, folders: Mapping[str, Path]) -> checkpoints.Checkpoint:
    return random_checkpoint() if name.casefold() == UNTRAINED else _backbone_source(name, folders).fetch()
