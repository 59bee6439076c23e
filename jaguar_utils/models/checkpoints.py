"""Find a network's weights, on the hub or in a folder, and read how to run them. No torch is needed."""

import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, field, replace
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Literal

from jaguar_utils.imaging.frames import IMAGENET, Normalisation, Resizing
from jaguar_utils.runtime import hub, store
from jaguar_utils.runtime.errors import UnknownModelError, UserError, choices, missing_libraries, problems_of, raise_any
from jaguar_utils.runtime.hub import read_config
from jaguar_utils.runtime.issues import Issue

Loader = Literal["timm", "transformers", "open_clip", "miewid", "radio"]
Pooling = Literal["class token", "mean", "GeM", "summary", "projection"]
# Why a model is not available. An `UnknownModelError` is a mistyped name.
Problem = Issue | UserError | str
CONFIG = "config.json"
SAFETENSORS = "model.safetensors"
INDEX = "model.safetensors.index.json"
WHOLE_OR_IN_PARTS = (SAFETENSORS, CONFIG), (INDEX, CONFIG, "model-*.safetensors")
PROCESSOR = "*processor_config.json"
OPEN_CLIP_CONFIG = "open_clip_config.json"
# In the order in which open_clip itself chooses among them.
OPEN_CLIP_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.safetensors", "open_clip_pytorch_model.bin")
# timm records these among a saved network's arguments, even when they are the architecture's own or only set its use.
IGNORED_TIMM_ARGUMENTS = ("in_chans", "img_size", "num_classes", "global_pool", "drop_rate", "drop_path_rate")
# Names are checked in threads, and two threads that import one library at once can find it only partly loaded.
_import_lock = threading.Lock()
CLIP = Normalisation((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
HALF = Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
WHICH_POOL = (
    "these weights do not say how they are pooled. Add `:pool=token` if they are DINOv3's own, or were tuned on its "
    "class token. Add `:pool=avg` if they were tuned with timm's default, the mean of the patches."
)
UNCHANGED = Normalisation((0.0, 0.0, 0.0), (1.0, 1.0, 1.0))


@dataclass(frozen=True)
class Recipe:
    """How to run a network. None means the checkpoint's own setting, as transformers' architecture always is."""

    loader: Loader
    architecture: str | None = None
    size: int | None = None
    normalisation: Normalisation | None = None
    pooling: Pooling | None = None
    resizing: Resizing = "bicubic"

    @property
    def library(self) -> str:
        """The module that builds the network."""
        return "timm" if self.loader in ("miewid", "radio") else self.loader


MIEWID = Recipe("miewid", "efficientnetv2_rw_m", 440, IMAGENET, "GeM", "opencv-bilinear")


@dataclass(frozen=True)
class Checkpoint:
    """A file of weights, or the index of their parts, and how to run them.

    After fine-tuning, `tuned` holds the weights that replace the file's. The network may then take pictures of another
    `size`, and end at `last_block`.
    """

    weights: Path
    recipe: Recipe
    tuned: store.Arrays = field(default_factory=dict)
    size: tuple[int, int] | None = None
    last_block: str | None = None

    @property
    def folder(self) -> Path:
        return self.weights.parent

    @property
    def files(self) -> list[Path]:
        """Every file that is read to build the network."""
        files = {self.weights}
        if not self.recipe.architecture:
            files.update(self.folder.glob("*.json"))
        if self.recipe.loader == "transformers":
            files.update(self.folder.glob("*.safetensors"))
        return sorted(files)

    @property
    def key(self) -> str:
        """A digest of how the network is run, and of the content of its files but not their location."""
        settings = astuple(self.recipe), self.size, self.last_block
        return store.digest(hub.content_key(self.files), settings, *self.tuned, *self.tuned.values())

    def overflows_float16(self, name: str) -> bool:
        """Whether this is DINOv3, whose authors say that it does not support float16."""
        config = {} if self.recipe.architecture else read_config(self.folder / CONFIG)
        return "dinov3" in str([name, self.recipe.architecture, config]).casefold()


@dataclass(frozen=True)
class NetworkSpec:
    """The registry's record of a network. `source` is its repository, and the first of `weights` in it is used.

    `known_as` is what `architecture_of` returns for a copy of the repository, if not the recipe's `architecture`.
    """

    description: str
    source: str
    licence: str
    recipe: Recipe
    weights: tuple[str, ...] = (SAFETENSORS,)
    known_as: str | None = None
    kind: ClassVar[str] = "pretrained"


def _first_file(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _open_clip_weights(folder: Path) -> Path | None:
    """Many repositories hold one network for several libraries. open_clip, an optional one, is the last choice."""
    has_another_form = (folder / CONFIG).is_file() and _first_file(folder, (SAFETENSORS, INDEX))
    if has_another_form or not (folder / OPEN_CLIP_CONFIG).is_file():
        return None
    return _first_file(folder, OPEN_CLIP_FILES)


def is_dinov3_vit(architecture: str) -> bool:
    """timm averages the patches of these, whereas their authors' code gives the class token."""
    return bool(re.search(r"vit_\w+_dinov3", architecture))


def _is_miewid(config: dict[str, Any]) -> bool:
    return config.get("model_type") == "miewid" or "MiewIdNet" in (config.get("architectures") or ())


def architecture_of(folder: Path) -> str | None:
    """The architecture that the folder's config describes, if any: timm's name, or `family widthxdepth/patch`."""
    if _open_clip_weights(folder):
        model = read_config(folder / OPEN_CLIP_CONFIG).get("model_cfg", {})
        width, depth, patch = map(model.get("vision_cfg", {}).get, ("width", "layers", "patch_size"))
        return f"open_clip {width}x{depth}/{patch}{' quickgelu' if model.get('quick_gelu') else ''}"
    config = read_config(folder / CONFIG)
    if _is_miewid(config):
        return config.get("model_name", MIEWID.architecture)
    if "architecture" in config:
        changed = sorted(set(config.get("model_args") or ()).difference(IGNORED_TIMM_ARGUMENTS))
        return f"{config['architecture']} with its own {', '.join(changed)}" if changed else config["architecture"]
    # NVIDIA's config.json is written for its remote code, and need not give the network's shape.
    if not config.get("model_type") or "RADIOModel" in (config.get("architectures") or ()):
        return None
    width, depth, patch = map(config.get, ("hidden_size", "num_hidden_layers", "patch_size"))
    return f"{config['model_type']} {width}x{depth}/{patch}"


def _needs_processor(folder: Path) -> bool:
    """Whether this is a transformers network whose size and normalisation are still unknown."""
    config = read_config(folder / CONFIG)
    return "architecture" not in config and not _is_miewid(config) and not any(folder.glob(PROCESSOR))


def read_checkpoint(folder: Path) -> Checkpoint:
    """Read a folder that has its own config, as saved by timm, transformers, open_clip or MiewID's authors."""
    if weights := _open_clip_weights(folder):
        return Checkpoint(weights, Recipe("open_clip"))
    names = sorted(file.name for file in folder.glob("*.safetensors"))
    if not names or not (folder / CONFIG).is_file():
        raise UserError(f"{folder}: a model needs config.json and weights as .safetensors. Save it in that form.")
    hub.Repository(str(folder)).fetch(folder)  # which refuses weights that lack one of their parts
    if _needs_processor(folder):
        raise UserError(f"{folder}: there is no preprocessor_config.json. Save the model's image processor beside it.")
    config = read_config(folder / CONFIG)
    if _is_miewid(config):
        recipe = replace(MIEWID, architecture=architecture_of(folder))
    else:
        recipe = Recipe("timm" if "architecture" in config else "transformers")
    # Left to choose, timm would prefer a pickle beside the weights, which the key does not cover.
    weights = _first_file(folder, (SAFETENSORS, INDEX) if recipe.loader == "transformers" else (SAFETENSORS,))
    if not weights:
        raise UserError(f"{folder}: the weights must be named {SAFETENSORS}. Rename {names[0]}.")
    says_pooling = config.get("num_classes") or "global_pool" in config.get("model_args", ())
    if is_dinov3_vit(config.get("architecture", "")) and not says_pooling:
        raise UserError(f"Give the model as {weights}:{config['architecture']}, since {WHICH_POOL}")
    return Checkpoint(weights, recipe)


@dataclass(frozen=True)
class FolderSource:
    """A network on disk. With a `spec`, the folder is used in place of that named network's repository."""

    path: Path
    spec: NetworkSpec | None = None

    def missing(self) -> Sequence[Problem]:
        return problems_of(self.fetch) or missing_libraries(self.fetch().recipe.library)

    def fetch(self) -> Checkpoint:
        """A copy of the named network is run as its record says, and any other as its own config says."""
        if not self.path.is_dir():
            raise UserError(f"{self.path}: is not a folder. Correct it under `checkpoints` in the study.")
        spec = self.spec
        if not spec or architecture_of(self.path) not in (None, spec.known_as or spec.recipe.architecture):
            return read_checkpoint(self.path)
        if spec.recipe.loader == "transformers":
            return Checkpoint(read_checkpoint(self.path).weights, spec.recipe)
        if weights := _first_file(self.path, (*spec.weights, SAFETENSORS)):
            return Checkpoint(weights, spec.recipe)
        raise UserError(f"{self.path}: there is no {' or '.join(spec.weights)}. Copy it from {spec.source}.")


class _SelfDescribingRepository(hub.Repository):
    """A repository whose config.json decides whether a complete copy includes an image processor."""

    def absent_files(self, folder: Path) -> list[str]:
        return super().absent_files(folder) or ([PROCESSOR] if _needs_processor(folder) else [])


@dataclass(frozen=True)
class HubSource:
    """A network on the hub. Any one of the files `weights` will do. With no `recipe`, its own config is used."""

    repository: str
    recipe: Recipe | None = None
    weights: tuple[str, ...] = (SAFETENSORS,)

    def _choose(self) -> tuple[hub.Repository, list[Issue]]:
        """The first layout of the repository's files that is available. If none is, the first, and the reasons."""
        if self.recipe and self.recipe.loader != "transformers":
            layouts = [hub.Repository(self.repository, required=(file,), optional=()) for file in self.weights]
        else:
            layouts = [_SelfDescribingRepository(self.repository, required) for required in WHOLE_OR_IN_PARTS]
        with _import_lock:
            import_module("huggingface_hub.file_download")
        for layout in layouts:
            if layout.cached():
                return layout, []
        with ThreadPoolExecutor(len(layouts)) as pool:
            reasons = list(pool.map(hub.Repository.missing, layouts))
        chosen = reasons.index([]) if [] in reasons else 0
        return layouts[chosen], reasons[chosen]

    def missing(self) -> Sequence[Problem]:
        libraries = missing_libraries(self.recipe.library) if self.recipe else []
        return [*libraries, *self._choose()[1]]

    def fetch(self) -> Checkpoint:
        layout, _ = self._choose()
        folder = layout.fetch()
        return Checkpoint(folder / layout.required[0], self.recipe) if self.recipe else read_checkpoint(folder)


def _hf(repository: str) -> HubSource:
    if repository.startswith("timm/") and is_dinov3_vit(repository):
        return _timm(repository.removeprefix("timm/"))
    with _import_lock:
        from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(repository)
    except ValueError:
        raise UnknownModelError(f"{repository!r} is not the name of a repository. Write hf:OWNER/NAME.") from None
    return HubSource(repository)


def _timm(name: str) -> HubSource:
    with _import_lock:
        import timm

    try:
        settings = timm.get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture with an unknown tag
        settings = None
    if not settings or not settings.hf_hub_id:
        raise UnknownModelError(
            f"timm has no pretrained weights named {name!r}. `timm.list_pretrained()` lists its names."
        )
    # The name, not the repository's config.json, gives the architecture: timm gives one file to several.
    return HubSource(settings.hf_hub_id, Recipe("timm", name, pooling="class token" if is_dinov3_vit(name) else None))


def timm_recipe(architecture: str) -> Recipe:
    """How to run a user's weights for an architecture that need not have any published ones."""
    with _import_lock:
        import timm

    if not timm.is_model(architecture):
        near = get_close_matches(architecture, timm.list_models(), n=1)
        hint = f"Did you mean {near[0]!r}? " if near else ""
        raise UnknownModelError(
            f"There is no architecture {architecture!r}. {hint}"
            "Name a network from `jaguar models`, or one that `timm.list_models()` lists."
        )
    return Recipe("timm", architecture)


def _open_clip(name: str) -> HubSource:
    raise_any(missing_libraries("open_clip"))
    with _import_lock:
        import open_clip

    architecture, _, tag = name.rpartition("/")
    settings = open_clip.get_pretrained_cfg(architecture, tag)
    if not settings:
        tags = open_clip.list_pretrained_tags_by_model(architecture)
        fix = choices(tag, tags) if tags else "Write open_clip:ARCH/TAG, as `open_clip.list_pretrained()` lists them."
        raise UnknownModelError(f"open_clip has no pretrained weights named {name!r}. {fix}")
    if not settings.get("hf_hub"):
        raise UserError(f"open_clip's weights {name!r} are not on the hub. Download them, and give their folder.")
    # Given OpenAI's weights under the plain name, open_clip only warns, and runs them with the wrong activation.
    if settings.get("quick_gelu") and not open_clip.get_model_config(architecture).get("quick_gelu"):
        architecture += "-quickgelu"
    repository, _, file = settings["hf_hub"].rpartition("/")
    normalisation = Normalisation(tuple(settings["mean"]), tuple(settings["std"]))
    recipe = Recipe("open_clip", architecture, normalisation=normalisation)
    return HubSource(repository, recipe, (file,) if file else OPEN_CLIP_FILES)


Source = FolderSource | HubSource
HUB_SCHEMES = {"timm": _timm, "hf": _hf, "open_clip": _open_clip}
