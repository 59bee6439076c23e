"""Every named model, one record each, and how a name becomes a model."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from jaguar_utils import machine, store
from jaguar_utils.data.frames import Picture
from jaguar_utils.errors import UserError, choices
from jaguar_utils.models import baselines, local, sources
from jaguar_utils.models.base import Model, embedder
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.models.embedders import checkpoint_model, network_model
from jaguar_utils.models.published import PUBLISHED, Published
from jaguar_utils.models.recipe import IMAGENET, Recipe
from jaguar_utils.models.record import Record
from jaguar_utils.models.sources import Folder, Source, UnknownModelError
from jaguar_utils.models.trained import RECORD, Trained
from jaguar_utils.progress import announce, in_parallel
from jaguar_utils.study import Study

Embed = Callable[[Picture], ArrayLike]


def _from_source(name: str, study: Study, source: Source) -> Model:
    return checkpoint_model(
        name, "supplied" if isinstance(source, Folder) else "pretrained", source.fetch(), study.device, study.precision
    )


def _untrained(name: str, study: Study, architecture: str) -> Model:
    return network_model(
        name,
        "untrained",
        architecture,
        "timm",
        lambda n: n.untrained(architecture, study.device),
        study.device,
        study.precision,
    )


def _descriptor(name: str, study: Study, describe: Embed) -> Model:
    code = store.code_digest("models/baselines.py", "imaging/resize.py", libraries=("pillow", "scikit-image"))
    key = store.digest(name, code, cv2.__version__)
    return embedder(name, "hand-made", key, lambda batch: np.array(in_parallel(describe, batch, name)))


def _published_source(name: str, study: Study) -> Source:
    folder, network = study.checkpoints.get(name), PUBLISHED[name]
    return Folder(folder.expanduser().absolute(), network) if folder else sources.published(network)


def _published_record(network: Published) -> Record:
    return Record(
        "pretrained",
        network.description,
        lambda name, study: _from_source(name, study, _published_source(name, study)),
        lambda name, study: _published_source(name, study).missing(),
        network.repository,
        network.licence,
    )


def _descriptor_record(description: str, describe: Embed) -> Record:
    return Record("hand-made", description, partial(_descriptor, describe=describe))


CATALOGUE: dict[str, Record] = {
    **{name: _published_record(network) for name, network in PUBLISHED.items()},
    "resnet18-untrained": Record(
        "untrained", "ResNet-18, random weights", partial(_untrained, architecture="resnet18")
    ),
    **local.RECORDS,
    "colour-histogram": _descriptor_record("counts colours", baselines.colour_histogram),
    "texture-histogram": _descriptor_record("counts kinds of fine grain", baselines.texture_histogram),
    "gradient-histogram": _descriptor_record("directions of edges, on a grid", baselines.gradient_histogram),
    "thumbnail": _descriptor_record("the picture at 16 x 16", baselines.thumbnail),
}


def _unlisted(name: str, known: Iterable[str] = CATALOGUE) -> Source:
    scheme, _, rest = name.partition(":")
    if scheme in sources.SCHEMES:
        return sources.SCHEMES[scheme](rest)
    if Path(name).expanduser().is_dir():
        return Folder(Path(name).expanduser().absolute())
    if Path(name).expanduser().is_file():
        mend = "Save it as a folder, or give the module to `audit` in Python. See the guide's page on extending."
        raise UnknownModelError(f"{name} is a file of weights, which does not say what network they fit. {mend}")
    if name.startswith((".", "/", "~")):
        raise UnknownModelError(f"There is no model {name!r}: that folder does not exist. Check the path.")
    others = "Or give timm:NAME, hf:NAME, open_clip:ARCH/TAG or a folder."
    raise UnknownModelError(f"There is no model {name!r}. {choices(name, known)} {others}")


def _trained(name: str) -> Trained | None:
    folder = Path(name).expanduser().absolute()
    return Trained.read(folder) if (folder / RECORD).is_file() else None


def _random_checkpoint(architecture: str) -> Checkpoint:
    """The untrained network's weights as a file, so that it can be a backbone like any other."""
    from safetensors.torch import save_file

    from jaguar_utils.models.networks import untrained

    key = store.digest(architecture, store.code_digest("models/loaders.py", libraries=("torch", "timm")))
    if not (file := store.location("untrained", key, ".safetensors")).exists():
        weights = untrained(architecture, "cpu").encoder.module.state_dict()
        with store.replacing(file) as temporary:
            save_file({name: value.contiguous() for name, value in weights.items()}, temporary)
    return Checkpoint(file, Recipe("timm", architecture, 224, IMAGENET, "mean"))


def _backbone_source(name: str, study: Study) -> Source | None:
    """None for the untrained network."""
    if name.casefold() in PUBLISHED:
        return _published_source(name.casefold(), study)
    if name.casefold() == "resnet18-untrained":
        return None
    if name.casefold() in CATALOGUE or name.partition(":")[0] in local.SCHEMES or _trained(name):
        raise UnknownModelError(
            f"{name!r} cannot be a backbone. Name a network that was not trained here, as resnet18."
        )
    return _unlisted(name, PUBLISHED)


def missing_backbone(name: str, study: Study, only_misnamed: bool = False) -> list[str]:
    """What `backbone_checkpoint` would fail on. Nothing is downloaded."""
    try:
        source = _backbone_source(name, study)
        return source.missing() if source and not only_misnamed else []
    except UserError as error:
        return [str(error)] if _misnamed([error]) or not only_misnamed else []


def backbone_checkpoint(name: str, study: Study) -> Checkpoint:
    source = _backbone_source(name, study)
    return source.fetch() if source else _random_checkpoint("resnet18")


def load_model(name: str, study: Study) -> Model:
    """A model from the catalogue, `timm:NAME`, `hf:NAME`, `open_clip:ARCH/TAG`, a folder, or two models joined."""
    if record := CATALOGUE.get(name.casefold()):
        return record.load(name.casefold(), study)
    if name.partition(":")[0] in local.SCHEMES:
        return local.load_composite(name, study, load_model)
    if trained := _trained(name):
        return trained.model(name, study.device, study.precision)
    return _from_source(name, study, _unlisted(name))


def _composite_faults(name: str, study: Study) -> list[UserError]:
    of_parts: dict[str, list[UserError]] = {}

    def missing(part: str, study: Study) -> list[str]:
        of_parts[part] = _faults(part, study)
        return list(map(str, of_parts[part]))

    sentences = local.missing_composite(name, study, missing)
    known = {str(fault): fault for faults in of_parts.values() for fault in faults}
    # A name that was refused before any of its parts was looked for is wrongly written.
    return [known.get(text) or (UserError if of_parts else UnknownModelError)(text) for text in sentences]


def _faults(name: str, study: Study) -> list[UserError]:
    """What `load_model` would fail on."""
    try:
        if record := CATALOGUE.get(name.casefold()):
            return list(map(UserError, record.missing(name.casefold(), study)))
        if name.partition(":")[0] in local.SCHEMES:
            return _composite_faults(name, study)
        if trained := _trained(name):
            return list(map(UserError, machine.missing_libraries(trained.backbone.recipe.library)))
        return list(map(UserError, _unlisted(name).missing()))
    except UserError as error:
        return [error]


def _all_faults(study: Study) -> dict[str, list[UserError]]:
    # A thread for each model: they wait on the hub, not on the processor.
    with ThreadPoolExecutor(len(study.models)) as pool:
        found = pool.map(partial(_faults, study=study), study.models)
        return {name: faults for name, faults in zip(study.models, found, strict=True) if faults}


def missing_models(study: Study) -> dict[str, list[str]]:
    """For each of the study's models that cannot be had, the causes and their mends. Nothing is downloaded."""
    return {name: list(map(str, faults)) for name, faults in _all_faults(study).items()}


def misnamed_models(study: Study) -> dict[str, list[str]]:
    """Those of `missing_models` whose name stands for nothing. No study may go on without them."""
    found = {name: faults for name, faults in _all_faults(study).items() if _misnamed(faults)}
    return {name: list(map(str, faults)) for name, faults in found.items()}


def _misnamed(faults: list[UserError]) -> bool:
    return any(isinstance(fault, UnknownModelError) for fault in faults)


def load_models(study: Study) -> list[Model]:
    """The study's models, less those that cannot be had if it allows that. All are checked before any is fetched."""
    if study.own_device.startswith("cuda"):
        machine.pick_device(study.own_device)
    missing = _all_faults(study)
    lines = [f"{name}: {fault}" for name, faults in missing.items() for fault in faults]
    mistyped = [_misnamed(faults) for faults in missing.values()]
    if len(missing) == len(study.models) and not all(mistyped):
        raise UserError("\n".join([*lines, "None of the study's models can be had."]))
    if not study.allow_missing_models and not all(mistyped):
        mend = "With `allow_missing_models: true`, a study goes on without the models that cannot be had."
        raise UserError("\n".join([*lines, mend]))
    if any(mistyped):
        raise UserError("\n".join(lines))
    for line in lines:
        announce(f"Going on without {line}")
    return [load_model(name, study) for name in study.models if name not in missing]
