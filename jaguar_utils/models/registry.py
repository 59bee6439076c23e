"""Every model that has a name, and how a name, a hub checkpoint or a folder becomes a `Model`.

To add a model, add one record to `MODELS`: a `NetworkSpec` for a network on the hub, or a `ModelSpec` for any other.
"""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open

from jaguar_utils.imaging.frames import Picture
from jaguar_utils.models import baselines, checkpoints
from jaguar_utils.models.base import Kind, Model, embedding_model
from jaguar_utils.models.checkpoints import CLIP, HALF, IMAGENET, NetworkSpec, Normalisation, Pooling, Recipe
from jaguar_utils.models.matchers import learned, sift, two_stage
from jaguar_utils.models.networks import network_model
from jaguar_utils.models.trained import RECORD, Trained
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import pick_device
from jaguar_utils.runtime.errors import UnknownModelError, UserError, choices, missing_libraries, raise_any
from jaguar_utils.runtime.files import replacing
from jaguar_utils.runtime.parallel import announce, in_parallel
from jaguar_utils.study import ModelSettings, Study

APACHE, NON_COMMERCIAL, DINOV3 = "Apache-2.0", "CC BY-NC 4.0", "DINOv3 License"
EITHER_FORMAT = (checkpoints.SAFETENSORS, "pytorch_model.bin")
UNTRAINED = "resnet18-untrained"
ALLOW_MISSING = "With `allow_missing_models: true`, a study goes on without the models that are not available."
RANDOM_WEIGHTS = store.Step("random weights", 1, ("torch", "timm"))


@dataclass(frozen=True)
class ModelSpec:
    """The record of a model with its own `load`. `missing` lists what that lacks. A `pairwise` one is a matcher."""

    kind: Kind
    description: str
    load: Callable[[str, ModelSettings], Model]
    source: str = "this project"
    licence: str = "MIT"
    missing: Callable[[str, ModelSettings], list[str]] = lambda name, settings: []
    pairwise: bool = False


def _timm(about: str, name: str, licence: str, size: int, norm: Normalisation, pooling: Pooling) -> NetworkSpec:
    return NetworkSpec(about, f"timm/{name}", licence, Recipe("timm", name.partition(".")[0], size, norm, pooling))


def _transformers(about: str, name: str, licence: str, shape: str, norm: Normalisation, pool: Pooling) -> NetworkSpec:
    return NetworkSpec(about, name, licence, Recipe("transformers", None, 224, norm, pool), known_as=shape)


def _miewid(version: str) -> NetworkSpec:
    about = "EfficientNetV2-M, trained to re-identify animals"
    return NetworkSpec(about, f"conservationxlabs/miewid-{version}", "none stated", checkpoints.MIEWID, EITHER_FORMAT)


def _megadescriptor(variant: str, architecture: str) -> NetworkSpec:
    # The cards' examples normalise by 0.5. Training, and the repositories' config.json, use ImageNet's values.
    recipe = Recipe("timm", architecture, int(variant[-3:]), IMAGENET, "mean")
    about = f"Swin-{variant[0]}, trained to re-identify animals"
    return NetworkSpec(about, f"BVRA/MegaDescriptor-{variant}", NON_COMMERCIAL, recipe, EITHER_FORMAT)


def _dinov3_vit(scale: str) -> NetworkSpec:
    # timm would average the patches. DINOv3's own code gives the class token.
    name = f"vit_{scale}_patch16_dinov3.lvd1689m"
    return _timm(f"self-supervised ViT-{scale[0].upper()}/16", name, DINOV3, 256, IMAGENET, "class token")


def _dinov3_convnext(scale: str) -> NetworkSpec:
    about = f"ConvNeXt-{scale[0].upper()}, distilled from DINOv3"
    return _timm(about, f"convnext_{scale}.dinov3_lvd1689m", DINOV3, 224, IMAGENET, "mean")


def _radio(variant: str, architecture: str, known_as: str) -> NetworkSpec:
    about = f"ViT-{variant}/16, distilled from several foundation models"
    recipe = Recipe("radio", architecture, 512, checkpoints.UNCHANGED, "summary")
    return NetworkSpec(about, f"nvidia/C-RADIOv4-{variant}", "NVIDIA Open Model License", recipe, known_as=known_as)


def _mefem(variant: str, architecture: str) -> NetworkSpec:
    recipe = Recipe("timm", architecture, 224, IMAGENET, "class token")
    about = f"ViT-{variant}/16, self-supervised on human faces"
    return NetworkSpec(about, "boretsyury/MeFEm", "CC BY 4.0", recipe, (f"MeFEm-{variant}.pth.tar",))


def _learned(about: str, load: Callable[..., Model], weights: learned.Weights, licence: str) -> ModelSpec:
    return ModelSpec("pretrained", about, load, ", ".join(weights.files), licence, weights.missing, pairwise=True)


def _baseline(about: str, describe: Callable[[Picture], ArrayLike], version: int = 1) -> ModelSpec:
    step = store.Step(describe.__name__, version, ("pillow", "scikit-image", store.OPENCV))

    def load(name: str, settings: ModelSettings) -> Model:
        key = step.key(name)  # two functions may have one `__name__`
        return embedding_model(name, "hand-made", key, lambda batch: np.array(in_parallel(describe, batch, name)))

    return ModelSpec("hand-made", about, load)


def _random_checkpoint() -> checkpoints.Checkpoint:
    """A ResNet-18 with the same random weights every time, kept as a file in the store."""
    file = store.location("untrained", RANDOM_WEIGHTS.key(), ".safetensors")
    try:
        safe_open(file, "numpy")
    except (FileNotFoundError, SafetensorError):  # a file that was cut short is made again
        import timm
        import torch
        from safetensors.torch import save

        with torch.random.fork_rng(devices=[]), replacing(file) as temporary:
            torch.default_generator.manual_seed(0)
            # timm starts each residual branch at zero, which would leave nothing but the shortcuts.
            temporary.write_bytes(save(timm.create_model("resnet18", num_classes=0, zero_init_last=False).state_dict()))
    return checkpoints.Checkpoint(file, Recipe("timm", "resnet18", 224, IMAGENET, "mean"))


def _untrained(name: str, settings: ModelSettings) -> Model:
    return network_model(name, "untrained", _random_checkpoint(), settings.device, settings.precision)


MODELS: dict[str, NetworkSpec | ModelSpec] = {
    "miewid-msv2": _miewid("msv2"),
    "miewid-msv3": _miewid("msv3"),
    "megadescriptor-t": _megadescriptor("T-224", "swin_tiny_patch4_window7_224"),
    "megadescriptor-s": _megadescriptor("S-224", "swin_small_patch4_window7_224"),
    "megadescriptor-b": _megadescriptor("B-224", "swin_base_patch4_window7_224"),
    "megadescriptor-l-224": _megadescriptor("L-224", "swin_large_patch4_window7_224"),
    "megadescriptor-l-384": _megadescriptor("L-384", "swin_large_patch4_window12_384"),
    "dinov2-small": _transformers(
        "self-supervised ViT-S/14", "facebook/dinov2-small", APACHE, "dinov2 384x12/14", IMAGENET, "class token"
    ),
    "dinov3-small": _dinov3_vit("small"),
    "dinov3-base": _dinov3_vit("base"),
    "dinov3-large": _dinov3_vit("large"),
    "dinov3-convnext-base": _dinov3_convnext("base"),
    "dinov3-convnext-large": _dinov3_convnext("large"),
    # It was trained with ImageNet's values. The 0.5 in its image processor is only transformers' default.
    "ijepa-huge": _transformers(
        "self-supervised ViT-H/14", "facebook/ijepa_vith14_1k", NON_COMMERCIAL, "ijepa 1280x32/14", IMAGENET, "mean"
    ),
    "mefem-small": _mefem("S", "vit_small_patch16_224"),
    "mefem-base": _mefem("B", "vit_base_patch16_224"),
    "c-radiov4-so400m": _radio("SO400M", "vit_so400m_patch16_radio_v4", "radio 1152x27/16"),
    "c-radiov4-huge": _radio("H", "vit_huge_patch16_radio_v4", "radio 1280x32/16"),
    "clip-vit-b16": NetworkSpec(
        "OpenAI's ViT-B/16, trained on captions",
        "timm/vit_base_patch16_clip_224.openai",
        "MIT",
        Recipe("open_clip", "ViT-B-16-quickgelu", 224, CLIP, "projection"),
        checkpoints.OPEN_CLIP_FILES,
        known_as="open_clip 768x12/16 quickgelu",
    ),
    "eva02-large": _timm(
        "ImageNet EVA-02 ViT-L/14", "eva02_large_patch14_448.mim_m38m_ft_in22k_in1k", "MIT", 448, CLIP, "mean"
    ),
    "efficientnetv2-m": _timm(
        "ImageNet EfficientNetV2-M", "tf_efficientnetv2_m.in21k_ft_in1k", APACHE, 480, HALF, "mean"
    ),
    "convnext-base": _timm("ImageNet ConvNeXt-B", "convnext_base.fb_in22k_ft_in1k", APACHE, 224, IMAGENET, "mean"),
    "convnextv2-base": _timm(
        "ImageNet ConvNeXt V2-B", "convnextv2_base.fcmae_ft_in22k_in1k", NON_COMMERCIAL, 224, IMAGENET, "mean"
    ),
    "swin-base": _timm(
        "ImageNet Swin-B", "swin_base_patch4_window7_224.ms_in22k_ft_in1k", "MIT", 224, IMAGENET, "mean"
    ),
    "vit-base": _transformers(
        "ImageNet ViT-B/16", "google/vit-base-patch16-224", APACHE, "vit 768x12/16", HALF, "class token"
    ),
    "resnet50": _timm("ImageNet ResNet-50", "resnet50.a1_in1k", APACHE, 224, IMAGENET, "mean"),
    "resnet18": _timm("ImageNet ResNet-18", "resnet18.a1_in1k", APACHE, 224, IMAGENET, "mean"),
    UNTRAINED: ModelSpec("untrained", "ResNet-18, random weights", _untrained),
    "sift": ModelSpec("hand-made", "matches local patches of pattern", sift.load_sift, pairwise=True),
    "aliked": _learned(
        "ALIKED keypoints, matched by LightGlue", learned.load_aliked, learned.ALIKED_WEIGHTS, f"BSD-3-Clause, {APACHE}"
    ),
    "loftr": _learned("LoFTR, dense matching, outdoor weights", learned.load_loftr, learned.LOFTR_WEIGHTS, APACHE),
    "vlad": ModelSpec("hand-made", "pools local patches of pattern into one vector", sift.load_vlad),
    "colour-histogram": _baseline("counts colours", baselines.colour_histogram),
    "texture-histogram": _baseline("counts kinds of fine grain", baselines.texture_histogram),
    "gradient-histogram": _baseline("directions of edges, on a grid", baselines.gradient_histogram),
    "thumbnail": _baseline("the picture at 16 x 16", baselines.thumbnail),
}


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
        fix = "Save it as a folder, or give the module to `audit` in Python. See the guide's page on extending."
        raise UnknownModelError(f"{name} is a file of weights, which does not say what network they fit. {fix}")
    if name.startswith((".", "/", "~")):
        raise UnknownModelError(f"There is no model {name!r}: that folder does not exist. Check the path.")
    others = "Or give timm:NAME, hf:NAME, open_clip:ARCH/TAG or a folder."
    raise UnknownModelError(f"There is no model {name!r}. {choices(name, known)} {others}")


def _trained(name: str) -> Trained | None:
    folder = Path(name).expanduser().absolute()
    return Trained.read(folder) if name.casefold() not in MODELS and (folder / RECORD).is_file() else None


def _find_joined(name: str, study: Study) -> tuple[Callable[[], Model], list[str]]:
    scheme, _, rest = name.partition(":")
    first, _, second = (part.strip() for part in rest.rpartition("+"))  # a folder's name may hold a plus
    matchers = [known for known, spec in MODELS.items() if isinstance(spec, ModelSpec) and spec.pairwise]
    if not first or not second:
        raise UnknownModelError(f"{name!r} must name a global model and a matcher, as in {scheme}:dinov2-small+sift.")
    if first.casefold() in matchers or first.partition(":")[0] in two_stage.JOIN_SCHEMES:
        fix = "Put first a model that gives one vector for each picture, such as dinov2-small or vlad."
        raise UnknownModelError(f"In {name!r}, {first!r} cannot pick the shortlist. {fix}")
    if second.casefold() not in matchers:
        raise UnknownModelError(f"In {name!r}, {second!r} is not a matcher. {choices(second, matchers)}")
    (load_first, missing), (load_second, also_missing) = _find(first, study), _find(second, study)
    missing = missing + also_missing + (two_stage.calibration_problems(study) if scheme == "fusion" else [])
    return lambda: two_stage.join_models(name, scheme, load_first(), load_second(), study), missing


def _find(name: str, study: Study) -> tuple[Callable[[], Model], list[str]]:
    """A function that loads the model, and a list of what it lacks. Nothing is downloaded yet."""
    name = name.casefold() if name.casefold() in MODELS else name
    if isinstance(spec := MODELS.get(name), ModelSpec):
        return partial(spec.load, name, study), spec.missing(name, study)
    if name.partition(":")[0] in two_stage.JOIN_SCHEMES:
        return _find_joined(name, study)
    if trained := _trained(name):
        missing = missing_libraries(trained.backbone.recipe.library)
        return partial(trained.model, name, study.device, study.precision), missing
    source = _source(name, study.checkpoints, MODELS)
    kind: Kind = "supplied" if isinstance(source, checkpoints.FolderSource) else "pretrained"
    return lambda: network_model(name, kind, source.fetch(), study.device, study.precision), source.missing()


def load_model(name: str, study: Study) -> Model:
    """Load a named model, `timm:NAME`, `hf:NAME`, `open_clip:ARCH/TAG`, a folder, or two models joined."""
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
    if study.own_device.startswith("cuda"):
        pick_device(study.own_device)
    missing, unknown = check_models(study)
    lines = [f"{name}: {cause}" for name, causes in missing.items() for cause in causes]
    if len(missing) > len(unknown) and len(missing) == len(study.models):
        raise_any([*lines, "None of the study's models is available."])
    if len(missing) > len(unknown) and not study.allow_missing_models:
        raise_any([*lines, ALLOW_MISSING])
    raise_any(lines if unknown else [])
    for line in lines:
        announce(f"Going on without {line}")
    return [load_model(name, study) for name in study.models if name not in missing]


def _backbone_source(name: str, folders: Mapping[str, Path]) -> checkpoints.Source:
    joined = name.partition(":")[0] in two_stage.JOIN_SCHEMES
    if isinstance(MODELS.get(name.casefold()), ModelSpec) or joined or _trained(name):
        raise UnknownModelError(f"{name!r} cannot be a backbone. Name a pretrained network, such as resnet18.")
    return _source(name, folders, (known for known, spec in MODELS.items() if isinstance(spec, NetworkSpec)))


def check_backbone(name: str, folders: Mapping[str, Path]) -> tuple[list[str], bool]:
    """What `backbone_checkpoint` would fail on, and whether the name is unknown. Nothing is downloaded."""
    return _check(lambda: [] if name.casefold() == UNTRAINED else _backbone_source(name, folders).missing())


def backbone_checkpoint(name: str, folders: Mapping[str, Path]) -> checkpoints.Checkpoint:
    return _random_checkpoint() if name.casefold() == UNTRAINED else _backbone_source(name, folders).fetch()
