"""A study's settings, in groups by the step that reads them. A step takes only its group."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, ValidationInfo, WrapValidator, field_validator, model_validator

from jaguar_utils.imaging.masks import DILATION
from jaguar_utils.imaging.segment import SegmenterSettings
from jaguar_utils.imaging.variants import VariantSettings
from jaguar_utils.runtime.errors import choices
from jaguar_utils.runtime.files import demo_rows
from jaguar_utils.runtime.model_names import VECTORS, model_file, model_label, split_label
from jaguar_utils.runtime.settings import AtCommas, Integer, Keyword, Names, Number, RunSettings, Settings, keyword
from jaguar_utils.study.reading import ReadSettings
from jaguar_utils.study.training import COMPARED_METHODS, SEEDS, Training, method_name

AUTO = "auto"
# The settings that decide what a photo's frame and mask are, given its row.
FRAMING = (
    *("skip_bad", "banner_top", "banner_bottom", "detections", "detector", "keep_undetected", "crop_to_animal"),
    *("segmenter", "species", "checkpoints", "frame_size", "equalise"),
)
SWEEP_MODELS = (
    *("dinov2-small", "resnet50", "resnet18", "resnet18-untrained", "sift"),
    *("colour-histogram", "texture-histogram", "gradient-histogram", "thumbnail"),
)


def download_of(data: object) -> tuple[str, str]:
    """Where a data set is downloaded from, and its name: `kaggle`, `hf` or `public`. Both are "" for a path."""
    scheme, colon, name = str(data).strip().partition(":")
    scheme = scheme.lower()
    if not colon or scheme not in ("kaggle", "hf", "public"):
        return "", ""
    name = name.strip().replace("\\", "/")
    return scheme, name if scheme == "hf" else name.lower()


def is_download(data: object) -> bool:
    return any(download_of(data))


def _from_percent(value: Any) -> Any:
    """`8%` is 0.08."""
    match = isinstance(value, str) and re.fullmatch(r"(\d+(?:\.\d+)?) *%", value.strip())
    return float(match[1]) / 100 if match else value


def _all_as_none(value: Any) -> Any:
    return None if keyword(value) == "all" else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _banner(given: Any, as_number: Callable[[Any], float]) -> float | str:
    if keyword(str(given)) == AUTO:
        return AUTO
    with suppress(ValueError):
        if 0 <= (share := as_number(_from_percent(given))) <= 0.4:
            return share
    raise ValueError("must be auto, or a share of the photo's height up to 40%, such as 8% or 0.08")


BannerShare = Annotated[Number | Literal["auto"], WrapValidator(_banner)]
Dial = Annotated[Number, Field(ge=0, le=1)]


class Simulation(Settings):
    """The simulator's dials, which the guide's page on studies explains. The first two set what the tests measure."""

    scene: Dial = 0.8
    flank: Dial = 0.0
    territory: Dial = 0.0
    size: Dial = 0.0
    coat: Dial = 0.0
    softness: Dial = 0.0
    shadow: Dial = 0.0
    night: Dial = 0.0


class FrameSettings(SegmenterSettings):
    """How a photo's file becomes a frame with a mask."""

    skip_bad: bool = False
    banner_top: BannerShare = "auto"
    banner_bottom: BannerShare = "auto"
    detections: Path | None = None
    keep_undetected: bool = False
    crop_to_animal: bool | None = None
    frame_size: Integer = Field(448, ge=64, le=2048)
    dilation: Integer = DILATION


class DataSettings(ReadSettings, RunSettings):
    """Where the photos are, which of them are used, and the corrections to them."""

    data: Path
    simulation: Simulation | None = None
    split: str | None = None
    photos_per_animal: Annotated[Annotated[Integer, Field(ge=2)] | None, BeforeValidator(_all_as_none)] = None
    exclude: Names = ()
    relabel: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    masks: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_to_demo_rows(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("simulation") is not None and "data" not in given:
            return {**given, "data": demo_rows()}
        return given

    @property
    def competition(self) -> str | None:
        """The Kaggle competition to download, if `data` is `kaggle:NAME`."""
        scheme, name = download_of(self.data)
        return name if scheme == "kaggle" else None

    @property
    def public_set(self) -> str | None:
        """The public set to download, if `data` is `public:NAME`."""
        scheme, name = download_of(self.data)
        return name if scheme == "public" else None


class CurationSettings(FrameSettings):
    """Which labels are inferred where they are missing, and what is checked against the pictures."""

    check_masks: bool = True
    infer_sides: bool = True
    infer_encounters: bool = True
    encounter_minutes: Integer = Field(30, ge=0)


class ModelSettings(RunSettings):
    """Which models are tested, and how they are run."""

    models: Names = SWEEP_MODELS
    control_models: Names | None = None
    allow_missing_models: bool = False
    precision: Annotated[Literal["full", "mixed"], Keyword] = "full"
    sift_keypoints: Integer = Field(300, ge=8, le=4000)
    shortlist: Integer = Field(20, ge=1)
    calibration: Path | None = None

    @field_validator("models")
    @classmethod
    def _each_once(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        if not models or len(set(map(model_label, models))) < len(models):
            raise ValueError("must name at least one model, and each only once. No two may have the same label")
        return models

    @field_validator("control_models")
    @classmethod
    def _among_the_models(cls, chosen: tuple[str, ...] | None, info: ValidationInfo) -> tuple[str, ...] | None:
        models = [*map(model_label, info.data.get("models", ()))]
        if models and (unknown := [name for name in chosen or () if model_label(name) not in models]):
            raise ValueError(f"{unknown[0]!r} is not in `models`. {choices(unknown[0], models).removesuffix('.')}")
        return chosen

    def can_run(self, model: str) -> bool:
        """Whether this model can be shown new pictures, as exported vectors cannot."""
        files = {model_label(entry): model_file(split_label(entry)[1]) for entry in self.models}
        file = files.get(model)
        return not (file and file.suffix == VECTORS)

    def has_controls(self, model: str) -> bool:
        """Whether the controls that cost extra passes are run on this model."""
        if not self.can_run(model):
            return False
        chosen = self.control_models
        return chosen is None or model.casefold() in (model_label(entry).casefold() for entry in chosen)


class TrainingSettings(Settings):
    """Which training runs are compared, and on what split."""

    training: Training = Training.model_validate({})
    methods: dict[str, Annotated[Integer, Field(ge=1, le=100)]] = dict.fromkeys(COMPARED_METHODS, SEEDS)
    antisymmetry_weights: Annotated[tuple[Annotated[Number, Field(ge=0)], ...], AtCommas] = (0, 0.3, 1, 3, 10)
    hold_out: Annotated[Literal["encounters", "identities", "photos"], Keyword] = "encounters"
    leaky_backbone: str | None = None

    @field_validator("methods", mode="before")
    @classmethod
    def _seeds_by_method(cls, methods: Any) -> Any:
        """In a list, `lorentz:1` has one seed, and a name alone has `SEEDS`."""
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


class BookSettings(Settings):
    """What the pages say about a study, and how its chapters are run."""

    name: str = Field(min_length=1)
    credit: str = ""
    note: str = ""
    segment_sample: Integer = Field(12, ge=0)
    show_places: bool = False
    compare_to_paper: bool = False
    parallel_chapters: bool = False


class Study(DataSettings, CurationSettings, VariantSettings, ModelSettings, TrainingSettings, BookSettings):
    """Every setting, as the study's file has them: side by side."""

    version: Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)] = 1
    resamples: Integer = Field(20_000, ge=10, le=1_000_000)

    def replace(self, **changes: Any) -> Self:
        """Change some settings, with the same checks as for a study file.

        Parameters:
            **changes: New values by name. New `models` also reset `control_models` and `note`.
        Returns:
            A copy of the study. An unknown name or an impossible value raises `ValueError`.
        Example:
            >>> study.replace(dilation=10).dilation, study.dilation
            (10, 5)
        """
        return super().replace(**({"control_models": None, "note": ""} if "models" in changes else {}) | changes)

    def as_yaml(self, names: Iterable[str]) -> str:
        """These settings, as the text of a study file. Those that are not set are left out."""
        written = self.model_dump(mode="json", exclude_none=True)
        settings = {name: written[name] for name in names if written.get(name, "") not in ("", [], {})}
        return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=1000)
