"""A study: which photos, which models, which settings. Everything that a result depends on is named here."""

import ipaddress
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from jaguar_utils import bounds, paths
from jaguar_utils.errors import UserError, choices
from jaguar_utils.methods import METHODS, Training, method_name
from jaguar_utils.settings import Keyword, Number, Settings, Whole
from jaguar_utils.text import read_text

STUDIES = paths.PACKAGE / "studies"
INPAINTERS = ("telea", "patches", "flux-fill")
SEEDS = 3
ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?P<host>[\w.-]+|\[[\da-f:]+\]):\d{1,5}", re.IGNORECASE | re.ASCII)
# The settings that decide what a photo's frame and mask are, given its row.
FRAMING = (
    *("skip_bad", "banner_top", "banner_bottom", "detections", "detector", "crop_to_animal"),
    *("segmenter", "species", "checkpoints", "frame_size", "equalise"),
)
SWEEP = (
    "dinov2-small",
    "resnet50",
    "resnet18",
    "resnet18-untrained",
    "sift",
    "colour-histogram",
    "texture-histogram",
    "gradient-histogram",
    "thumbnail",
)


def _competition(data: str) -> str | None:
    scheme, _, name = data.strip().lower().partition(":")
    return name.strip() if scheme == "kaggle" else None


def _share(value: Any) -> Any:
    """`8%` is 0.08."""
    found = isinstance(value, str) and re.fullmatch(r"(\d+(?:\.\d+)?) *%", value.strip())
    return float(found[1]) / 100 if found else value


def _thin(share: float) -> float:
    if not 0 <= share <= 0.4:
        raise ValueError("must be a share of the photo's height up to 40%, such as 8% or 0.08")
    return share


Strip = Annotated[Number, BeforeValidator(_share), AfterValidator(_thin)]
Dial = Annotated[Number, Field(ge=0, le=1)]
Checked = TypeVar("Checked", bound=Settings)


class Simulation(Settings):
    """The simulator's dials: how well the scene predicts the animal, and how alike its two flanks are."""

    scene: Dial = 0.8
    flank: Dial = 0.0


class Study(Settings):
    """The guide's page on studies describes each setting."""

    version: Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)] = 1
    name: str = Field(min_length=1)
    species: str = Field("animal", min_length=1)
    credit: str = ""
    note: str = ""
    data: Path
    simulation: Simulation | None = None
    split: str | None = None
    exclude: tuple[str, ...] = ()
    skip_bad: bool = False
    banner_top: Strip = 0.0
    banner_bottom: Strip = 0.0
    masks: Path | None = None
    detections: Path | None = None
    detector: Annotated[Literal["auto", "detr-resnet-50", "none"], Keyword] = "auto"
    crop_to_animal: bool | None = None
    segmenter: Annotated[Literal["sam-vit-base", "sam3", "none"], Keyword] = "sam-vit-base"
    segment_sample: Whole = Field(12, ge=0)
    infer_encounters: bool = True
    encounter_minutes: Whole = Field(30, ge=0)
    models: tuple[str, ...] = SWEEP
    control_models: tuple[str, ...] | None = None
    allow_missing_models: bool = False
    checkpoints: dict[str, Path] = Field(default_factory=dict)
    inpainter: str = Field("telea", min_length=1)
    inpaint_prompt: str = "an empty natural scene"
    inpaint_steps: Whole = Field(50, ge=1, le=1000)
    dilation: Whole = Field(5, ge=0, le=56)
    frame_size: Whole = Field(448, ge=64, le=2048)
    equalise: bool = False
    sift_keypoints: Whole = Field(300, ge=8, le=4000)
    shortlist: Whole = Field(20, ge=1)
    calibration: Path | None = None
    training: Training = Training.model_validate({})
    methods: dict[str, Annotated[Whole, Field(ge=1, le=100)]] = dict.fromkeys(METHODS, SEEDS)
    antisymmetry_weights: tuple[Annotated[Number, Field(ge=0)], ...] = (0, 0.3, 1, 3, 10)
    hold_out: Annotated[Literal["encounters", "identities", "photos"], Keyword] = "encounters"
    leaky_backbone: str | None = None
    compare_to_paper: bool = False
    seed: Whole = Field(0, ge=0)
    resamples: Whole = Field(20_000, ge=10, le=1_000_000)
    device: Annotated[str, Keyword] = "auto"
    precision: Annotated[Literal["full", "mixed"], Keyword] = "full"
    scheduler: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _draw_the_demo_rows(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("simulation") is not None and "data" not in given:
            return {**given, "data": paths.demo_rows()}
        return given

    @field_validator("checkpoints")
    @classmethod
    def _spelled_as_names_are(cls, folders: dict[str, Path]) -> dict[str, Path]:
        return {name.lower().replace("_", "-"): folder for name, folder in folders.items()}

    @field_validator("models", "control_models", "exclude", "antisymmetry_weights", mode="before")
    @classmethod
    def _split_at_commas(cls, models: Any) -> Any:
        names = models.split(",") if isinstance(models, str) else models
        if not isinstance(names, list | tuple):
            return names
        return [os.fspath(name) if isinstance(name, Path) else name for name in names if str(name).strip()]

    @field_validator("methods", mode="before")
    @classmethod
    def _seeds_by_method(cls, methods: Any) -> Any:
        """In a list, `lorentz:1` has one seed, and a bare name the usual number."""
        given = methods.split(",") if isinstance(methods, str) else methods
        if not isinstance(given, list | tuple | dict):
            return given
        pairs: list[Any] = []
        for entry in [given] if isinstance(given, dict) else given:
            pairs += entry.items() if isinstance(entry, dict) else [str(entry).partition(":")[::2]]
        seeds = {method_name(name): SEEDS if number == "" else number for name, number in pairs}
        if len(seeds) < len(pairs):
            raise ValueError("must name each method only once")
        return seeds

    @field_validator("models")
    @classmethod
    def _each_once(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        if not models or len(set(models)) < len(models):
            raise ValueError("must name at least one model, and each only once")
        return models

    @field_validator("control_models")
    @classmethod
    def _among_the_models(cls, chosen: tuple[str, ...] | None, info: ValidationInfo) -> tuple[str, ...] | None:
        models = info.data.get("models")
        if models and (strays := [name for name in chosen or () if name not in models]):
            raise ValueError(f"{strays[0]!r} is not in `models`. {choices(strays[0], models).removesuffix('.')}")
        return chosen

    @field_validator("inpainter")
    @classmethod
    def _known_inpainter(cls, inpainter: str) -> str:
        if inpainter.lower() in INPAINTERS:
            return inpainter.lower()
        if not inpainter.startswith("diffusers:") and not Path(inpainter).expanduser().is_dir():
            raise ValueError(f"must be {', '.join(INPAINTERS)}, diffusers:OWNER/NAME or a folder")
        return inpainter

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if device not in ("auto", "cpu", "cuda") and not (device.startswith("cuda:") and device[5:].isdigit()):
            raise ValueError("must be auto, cpu, cuda or cuda:N")
        return device

    @field_validator("scheduler")
    @classmethod
    def _an_address(cls, address: str | None) -> str | None:
        if address is None or address.lower() == "none":
            return None
        if not ADDRESS.fullmatch(address) or int(address.rpartition(":")[2]) >= 2**16:
            raise ValueError("must be a Dask scheduler's address, such as tcp://127.0.0.1:8786, or none")
        return address.lower()

    @classmethod
    def checked(cls, settings: dict[str, Any], source: str) -> Self:
        return explained(cls, settings, source)

    @property
    def competition(self) -> str | None:
        """The Kaggle competition to download, if `data` is `kaggle:NAME`."""
        return _competition(str(self.data))

    @property
    def own_device(self) -> str:
        """The device of this machine. With a cluster, `device` names the workers', and this one may have no GPU."""
        return "auto" if self.scheduler and self.device != "cpu" else self.device

    def as_yaml(self, names: Iterable[str]) -> str:
        """These settings, as the text of a study file. Those that are not set are left out."""
        written = self.model_dump(mode="json", include=set(names), exclude_none=True)
        settings = {name: value for name, value in written.items() if value not in ("", [], {})}
        return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=1000)

    def has_controls(self, model: str) -> bool:
        """Whether the controls that cost extra passes are run on this model."""
        return self.control_models is None or model.casefold() in map(str.casefold, self.control_models)


def explained(kind: type[Checked], settings: dict[str, Any], source: str) -> Checked:
    """Typed settings, or an error that lists each wrong one."""
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise UserError("\n".join(f"{source}: {_explain(fault, kind)}" for fault in error.errors())) from None


def _explain(fault: Any, kind: type[Settings]) -> str:
    name = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        nested: dict[str, type[Settings]] = {"simulation": Simulation, "training": Training}
        known = (nested[fault["loc"][0]] if len(fault["loc"]) > 1 else kind).model_fields
        return f"there is no setting {name!r}. {choices(str(fault['loc'][-1]), known)}"
    if fault["type"] == "missing":
        return f"the setting {name!r} is missing. Add a line such as `data: photos/manifest.csv`."
    if fault["type"] == "string_type" and isinstance(fault["input"], dict) and len(fault["input"]) == 1:
        ((before, after),) = fault["input"].items()
        return f"{fault['loc'][0]} holds `{before}: {after}`. A name has no space after its colon: {before}:{after}."
    if name == "version":
        return f"version {fault['input']} is not one that this release reads. It reads version 1; try upgrading."
    return f"{name} is {fault['input']!r}, but {fault['msg'].removeprefix('Value error, ').replace('Input', 'it')}."


class _Loader(yaml.BaseLoader):
    """Reads every value as text, for the study to type: plain YAML would make `no` false and `010` eight."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        settings: dict[Any, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_object(key_node, deep=True)).strip().lower().replace("-", "_")
            if key in settings:
                raise yaml.MarkedYAMLError(problem=f"{key!r} is given twice", problem_mark=key_node.start_mark)
            settings[key] = self.construct_object(value_node, deep=True)
        return {key: value for key, value in settings.items() if value not in ("", "null", "~")}


def _too_deep(value: Any, levels: int = 2) -> bool:
    """No setting needs more. With anchors, a few lines could otherwise stand for billions of values."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return inner is not None and (not levels or any(_too_deep(part, levels - 1) for part in inner))


def _parse(file: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(read_text(file, bounds.MOST_STUDY_BYTES), _Loader)
    except RecursionError:
        raise UserError(f"{file}: its brackets are nested too deeply. Write each setting as `name: value`.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{file}, line {mark.line + 1}" if mark else file
        problem = getattr(error, "problem", None) or "unreadable characters"
        raise UserError(f"{place}: {problem}. Write each setting as `name: value`, indented with spaces.") from None
    if not isinstance(settings, dict):
        raise UserError(f"{file}: a study is a YAML file of `name: value` lines, such as `data: photos/manifest.csv`.")
    if deep := [name for name, value in settings.items() if _too_deep(value)]:
        raise UserError(f"{file}: {deep[0]} has lists within lists. Write one value, or one plain list.")
    return settings


def _located(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The settings with their paths, which are relative to the study file, made absolute."""

    def path(text: Any) -> Any:
        return (folder / Path(text.replace("\\", "/")).expanduser()).resolve() if isinstance(text, str) else text

    def name_or_folder(text: Any) -> Any:
        name = text.strip().replace("\\", "/") if isinstance(text, str) else ""
        return str(folder / name) if "/" in name and (folder / name).is_dir() else text

    found = dict(settings)
    for key, value in settings.items():
        if key in ("masks", "detections", "calibration") or (key == "data" and not _competition(str(value))):
            found[key] = path(value)
        elif key == "checkpoints" and isinstance(value, dict):
            found[key] = {name: path(text) for name, text in value.items()}
        elif key == "training" and isinstance(value, dict):
            found[key] = {name: name_or_folder(text) if name == "backbone" else text for name, text in value.items()}
        elif key in ("inpainter", "leaky_backbone"):
            found[key] = name_or_folder(value)
        elif key in ("models", "control_models") and isinstance(value, str | list):
            found[key] = [name_or_folder(name) for name in (value.split(",") if isinstance(value, str) else value)]
    return found


def _read(file: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The file's settings, over those of the study that it extends."""
    if file.resolve() in extended_by:
        raise UserError(f"{file}: extends itself. Name another study under `extends`, or delete that line.")
    settings, base = _located(_parse(file), file.parent), {}
    if parent := str(settings.pop("extends", "")):
        beside = file.parent / parent.replace("\\", "/")
        base = _read(study_file(beside if beside.is_file() else parent), (*extended_by, file.resolve()))
    # What was said of the other study's models or photos does not hold for new ones.
    for key, stale in (
        ("models", ("control_models", "note")),
        ("data", ("simulation", "credit", "masks", "exclude", "detections")),
    ):
        base = {name: value for name, value in base.items() if key not in settings or name not in stale}
    if isinstance(settings.get("training"), dict) and isinstance(base.get("training"), dict):
        settings["training"] = base["training"] | settings["training"]
    return {**base, "name": file.stem, **settings}


def study_file(study: str | os.PathLike[str]) -> Path:
    """The file of a study that is given by name or by path."""
    shipped = {file.stem: file for file in sorted(STUDIES.glob("*.yml"))}
    file = shipped.get(str(study), Path(study).expanduser())
    if file.is_dir() or (file.is_file() and file.suffix.lower() in (".csv", ".tsv", ".xlsx")):
        raise UserError(f"{file}: is photos, not a study. Write `data: {study}` in a YAML file, and give that.")
    if not file.is_file():
        raise UserError(f"There is no study {str(study)!r}. Give the path of a YAML file, or: {', '.join(shipped)}.")
    return file.absolute()


def _nearby(address: str) -> bool:
    """Whether a scheduler is on this machine or its own network: a private IP address, or a name with no domain."""
    host = (ADDRESS.fullmatch(address) or {"host": ""})["host"].strip("[]")
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host[:1].isalpha() and "." not in host


def load_study(study: str | os.PathLike[str] = "demo", **overrides: Any) -> Study:
    """The study with that name or in that YAML file. An override that is None keeps the study's own setting."""
    file = study_file(study)
    written = Study.checked(_read(file), str(file))
    changes = {name: value for name, value in overrides.items() if value is not None}
    # A scheduler can make its client run anything, and a study file may have come from anyone.
    if written.scheduler and "scheduler" not in changes and not _nearby(written.scheduler):
        mend = "If you trust it, give it as --scheduler, or by a private address or a name with no dots."
        raise UserError(f"{file}: its scheduler, {written.scheduler}, may be outside your own network. {mend}")
    # Models that are asked for by name all get their controls.
    settings = dict(written) | ({"control_models": None, "note": ""} if "models" in changes else {})
    return Study.checked(settings | changes, "Parameter")
