"""A study's typed settings: which photos, which models, which training."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, ValidationInfo, WrapValidator, field_validator, model_validator

from jaguar_utils.imaging.masks import DILATION
from jaguar_utils.imaging.segment import SegmenterSettings
from jaguar_utils.imaging.variants import VariantSettings
from jaguar_utils.runtime.devices import Dtype
from jaguar_utils.runtime.errors import choices
from jaguar_utils.runtime.files import demo_rows
from jaguar_utils.runtime.model_names import VECTORS, model_file, model_label, split_label
from jaguar_utils.runtime.settings import Integer, Keyword, Number, RunSettings, Settings, keyword


@dataclass(frozen=True)
class Method:
    """A loss, and what is done to the pictures. `pictures` overrules the run's own setting.

    With `mirror_classes`, a flipped picture counts as another animal. With `rerank`, the trained model includes SIFT.
    """

    description: str
    loss: str = "arcface"
    antisymmetry: float = 0.0
    flips: bool = False
    pictures: Literal["full", "swapped", "mixed"] | None = None
    mirror_classes: bool = False
    rerank: bool = False
    head_rate: float = 1e-4  # the head's learning rate, beside a backbone that is tuned


METHODS = {
    "arcface": Method("an angular margin round each animal"),
    "antisymmetry": Method("ArcFace, with a penalty on resembling the mirror image", antisymmetry=1.0),
    "lorentz": Method("points on a hyperboloid, each with a variance, ordered by solidity", "lorentz"),
    "triplet": Method("a photo of the same animal is to be closer than one of another", "triplet"),
    "subcenter-arcface": Method("ArcFace with three centres for each animal", "subcenter"),
    "supcon": Method("supervised contrastive", "supcon"),
    "groupdro": Method("ArcFace, weighted towards the site or kind of scene where it does worst", "groupdro"),
    "random-flips": Method("a control: ArcFace, with half of the pictures flipped", flips=True),
    "full-photos": Method("a control: ArcFace on whole photos", pictures="full"),
    "background-swap": Method("a control: ArcFace on animals pasted into other photos' scenes", pictures="swapped"),
    "recommended": Method(
        "ArcFace with mirror images as other animals and half of the scenes swapped, re-ranked by SIFT",
        flips=True, pictures="mixed", mirror_classes=True, rerank=True, head_rate=1e-3,
    ),
}  # fmt: skip
RECOMMENDED = "recommended"
COMPARED_METHODS = [name for name in METHODS if name != RECOMMENDED]  # these share a network and a budget
RECOMMENDED_NETWORK = {"backbone": "dinov2-small", "tune": "last", "batch": 16}
RECOMMENDED_DEFAULTS: dict[str, Any] = {"epochs": 6, "size": (140, 224)}
SPELLINGS = {re.sub(r"\W", "", name): name for name in METHODS}
# The training settings that are not given come from the first of these that fits the run.
HEAD_DEFAULTS: dict[str, Any] = {"epochs": 30, "learning_rate": 1e-3}
TUNED_DEFAULTS: dict[tuple[str, str], dict[str, Any]] = {
    ("resnet18", "last"): {
        "epochs": 16, "learning_rate": 8e-3, "size": (192, 256), "depth": 6, "blocks": 2, "discriminant": True
    },
    ("resnet18", "all"): {"epochs": 20, "learning_rate": 1e-3},
}  # fmt: skip
OTHER_DEFAULTS: dict[str, Any] = {"epochs": 20, "learning_rate": 1e-4}
ANY_RUN_DEFAULTS: dict[str, Any] = {"discriminant": False, "validations": 10}
AUTO = "auto"
SEEDS = 3  # for a method that is named without a number
# The settings that decide what a photo's frame and mask are, given its row.
FRAMING = (
    *("skip_bad", "banner_top", "banner_bottom", "detections", "detector", "keep_undetected", "crop_to_animal"),
    *("segmenter", "species", "checkpoints", "frame_size", "equalise"),
)
READING = ("columns", "layout", "unidentified", "drawn_on")
TOLD_COLUMNS = (
    "path",
    "identity",
    "mask",
    "plate",
    "side",
    "encounter",
    "site",
    "date",
    "bbox",
    "corners",
    "theta",
    "split",
    "keypoints",
)
LAYOUT_NAMES = ("identity", "site", "side", "encounter", "date", "split", "species")
SWEEP_MODELS = (
    *("dinov2-small", "resnet50", "resnet18", "resnet18-untrained", "sift"),
    *("colour-histogram", "texture-histogram", "gradient-histogram", "thumbnail"),
)


def method_name(typed: Any) -> str:
    """A method's standard name. `Anti-symmetry` and `sub_center_arcface` are understood too."""
    if name := SPELLINGS.get(re.sub(r"[\W_]", "", keyword(str(typed)))):
        return name
    raise ValueError(f"there is no method {typed!r}. {choices(str(typed), METHODS).removesuffix('.')}")


def _height_and_width(size: Any) -> Any:
    sizes = re.split(r"\s*[x,\N{MULTIPLICATION SIGN}]\s*", keyword(str(size))) if isinstance(size, str | int) else size
    return sizes * 2 if isinstance(sizes, list) and len(sizes) == 1 else sizes


def kaggle_competition(data: str) -> str | None:
    scheme, _, name = data.strip().lower().partition(":")
    return name.strip() if scheme == "kaggle" else None


def hub_dataset(data: str) -> str | None:
    scheme, _, name = data.strip().replace("\\", "/").partition(":")
    return name.strip() if scheme.lower() == "hf" else None


def public_set(data: str) -> str | None:
    scheme, _, name = data.strip().lower().partition(":")
    return name.strip() if scheme == "public" else None


def is_download(data: object) -> bool:
    text = str(data)
    return bool(kaggle_competition(text) or public_set(text)) or hub_dataset(text) is not None


def _at_commas(given: Any) -> Any:
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, list | tuple):
        return names
    return [os.fspath(name) if isinstance(name, Path) else name for name in names if str(name).strip()]


def _from_percent(value: Any) -> Any:
    """`8%` is 0.08."""
    found = isinstance(value, str) and re.fullmatch(r"(\d+(?:\.\d+)?) *%", value.strip())
    return float(found[1]) / 100 if found else value


def _all_as_none(value: Any) -> Any:
    return None if keyword(value) == "all" else value


def _banner(given: Any, as_number: Callable[[Any], float]) -> float | str:
    if keyword(str(given)) == AUTO:
        return AUTO
    with suppress(ValueError):
        if 0 <= (share := as_number(_from_percent(given))) <= 0.4:
            return share
    raise ValueError("must be auto, or a share of the photo's height up to 40%, such as 8% or 0.08")


Pixels = Annotated[Integer, Field(ge=32, le=2048)]
Size = Annotated[tuple[Pixels, Pixels], BeforeValidator(_height_and_width)]
BannerShare = Annotated[Number | Literal["auto"], WrapValidator(_banner)]
Dial = Annotated[Number, Field(ge=0, le=1)]


class Training(Settings):
    """The settings of one training run. `completed` fills in those that are None."""

    method: Annotated[str, BeforeValidator(method_name)] = "arcface"
    backbone: str = Field("resnet18", min_length=1)
    tune: Annotated[Literal["head", "last", "all"], Keyword] = "head"
    pictures: Annotated[Literal["foreground", "full"], Keyword] = "foreground"
    antisymmetry: Number | None = Field(None, ge=0)
    epochs: Integer | None = Field(None, ge=1)
    batch: Integer = Field(32, ge=8)
    learning_rate: Number | None = Field(None, gt=0, le=1)
    size: Size | None = None
    depth: Integer | None = Field(None, ge=1)
    blocks: Integer | None = Field(None, ge=1)
    discriminant: bool | None = None
    margin: Number = Field(0.3, ge=0, le=1.5)
    scale: Number = Field(16.0, gt=0)
    copies: Integer = Field(4, ge=0, le=100)
    validations: Integer | None = Field(None, ge=1)
    dtype: Dtype = "auto"

    @model_validator(mode="before")
    @classmethod
    def _recommended_network(cls, given: Any) -> Any:
        typed = given.get("method") if isinstance(given, dict) else None
        return RECOMMENDED_NETWORK | given if keyword(str(typed)) == RECOMMENDED else given

    @property
    def shown(self) -> str:
        """The pictures that it trains on: `foreground`, `full`, `swapped`, or `mixed`."""
        return METHODS[self.method].pictures or self.pictures

    @property
    def summary(self) -> str:
        """These settings as a few sentences."""
        parts = {"head": "A head on frozen", "last": "The end of", "all": "All of"}
        shown = "mixed" if self.shown == "mixed" else self.pictures
        pictures = {"foreground": "cut-outs", "full": "whole photos", "mixed": "cut-outs and swapped scenes"}[shown]
        run = self.completed()
        sentences = [f"{parts[self.tune]} {self.backbone} is trained for {run.epochs} epochs, on {pictures}."]
        if run.depth:
            sentences.append(f"Only its first {run.depth} blocks are kept.")
        if run.size:
            sentences.append("The pictures are {} pixels high and {} wide.".format(*run.size))
        if run.discriminant:
            sentences.append("The head is reduced to its linear discriminants if that validates better on new animals.")
        if METHODS[self.method].mirror_classes:
            sentences.append("A mirror image counts as another animal.")
        if METHODS[self.method].rerank:
            sentences.append("The model re-ranks its best matches by SIFT, which validation leaves out.")
        return " ".join(sentences)

    def completed(self) -> Self:
        """A copy with every default filled in and unused settings removed, so that equal runs compare as equal."""
        tuned = TUNED_DEFAULTS.get((self.backbone.casefold(), self.tune), OTHER_DEFAULTS)
        defaults = HEAD_DEFAULTS if self.tune == "head" else tuned
        if self.method == RECOMMENDED:
            # Its epochs and picture size were chosen for its own network, and another may refuse that size.
            own = self.tune != "head" and self.backbone.casefold() == RECOMMENDED_NETWORK["backbone"]
            defaults = defaults | (RECOMMENDED_DEFAULTS if own else {}) | {"discriminant": True, "validations": 1}
        defaults = ANY_RUN_DEFAULTS | {"antisymmetry": METHODS[self.method].antisymmetry} | defaults
        filled = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        unused = dict.fromkeys(("size", "depth", "blocks")) if self.tune == "head" else {"copies": 0}
        same = {"method": "arcface"} if self.method == "antisymmetry" else {}
        return self.replace(**filled | unused | same)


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


class ReadSettings(Settings):
    """What the user says about their files, in place of a guess."""

    columns: dict[str, str] = Field(default_factory=dict)
    layout: str | None = None
    unidentified: Annotated[tuple[str, ...], BeforeValidator(_at_commas)] = ()
    drawn_on: Annotated[Literal["upright", "stored"], Keyword] | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _pairs(cls, given: Any) -> Any:
        if isinstance(given, str | list):
            given = dict(str(pair).partition("=")[::2] for pair in _at_commas(given))
        pairs = {keyword(name): title for name, title in given.items()} if isinstance(given, dict) else {}
        if unknown := [name for name in pairs if name not in TOLD_COLUMNS or not pairs[name]]:
            fix = choices(unknown[0], TOLD_COLUMNS).removesuffix(".")
            raise ValueError(f"must be written as identity=YOUR_COLUMN, with commas between several. {fix}")
        return pairs or given

    @field_validator("layout")
    @classmethod
    def _known_places(cls, layout: str | None) -> str | None:
        names = re.findall(r"\{(.*?)\}", layout or "")
        if layout is not None and (not names or len({*names} & {*LAYOUT_NAMES}) < len(names)):
            known = ", ".join(f"{{{name}}}" for name in LAYOUT_NAMES)
            form = 'must be like "{site}/{identity}", with * for any other folder'
            raise ValueError(f"{form}. Each of these may be used once: {known}")
        return layout


class FrameSettings(SegmenterSettings):
    """How a photo's file becomes a frame with a mask."""

    banner_top: BannerShare = 0.0
    banner_bottom: BannerShare = 0.0
    detections: Path | None = None
    keep_undetected: bool = False
    crop_to_animal: bool | None = None
    frame_size: Integer = Field(448, ge=64, le=2048)
    dilation: Integer = DILATION

    @property
    def auto_banners(self) -> list[str]:
        return [edge for edge, share in (("top", self.banner_top), ("bottom", self.banner_bottom)) if share == AUTO]


class ModelSettings(RunSettings):
    """How a model is run."""

    precision: Annotated[Literal["full", "mixed"], Keyword] = "full"
    sift_keypoints: Integer = Field(300, ge=8, le=4000)


class Study(ReadSettings, FrameSettings, VariantSettings, ModelSettings):
    """Every setting. A step that needs only some takes one of the groups that this inherits from."""

    version: Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)] = 1
    name: str = Field(min_length=1)
    credit: str = ""
    note: str = ""
    data: Path
    simulation: Simulation | None = None
    split: str | None = None
    photos_per_animal: Annotated[Annotated[Integer, Field(ge=2)] | None, BeforeValidator(_all_as_none)] = None
    exclude: tuple[str, ...] = ()
    skip_bad: bool = False
    masks: Path | None = None
    segment_sample: Integer = Field(12, ge=0)
    check_masks: bool = True
    infer_sides: bool = True
    infer_encounters: bool = True
    encounter_minutes: Integer = Field(30, ge=0)
    models: tuple[str, ...] = SWEEP_MODELS
    control_models: tuple[str, ...] | None = None
    allow_missing_models: bool = False
    shortlist: Integer = Field(20, ge=1)
    calibration: Path | None = None
    training: Training = Training.model_validate({})
    methods: dict[str, Annotated[Integer, Field(ge=1, le=100)]] = dict.fromkeys(COMPARED_METHODS, SEEDS)
    antisymmetry_weights: tuple[Annotated[Number, Field(ge=0)], ...] = (0, 0.3, 1, 3, 10)
    hold_out: Annotated[Literal["encounters", "identities", "photos"], Keyword] = "encounters"
    leaky_backbone: str | None = None
    compare_to_paper: bool = False
    parallel_chapters: bool = False
    resamples: Integer = Field(20_000, ge=10, le=1_000_000)

    @model_validator(mode="before")
    @classmethod
    def _default_to_demo_rows(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("simulation") is not None and "data" not in given:
            return {**given, "data": demo_rows()}
        return given

    @field_validator("models", "control_models", "exclude", "antisymmetry_weights", mode="before")
    @classmethod
    def _split_at_commas(cls, models: Any) -> Any:
        return _at_commas(models)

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

    @property
    def competition(self) -> str | None:
        """The Kaggle competition to download, if `data` is `kaggle:NAME`."""
        return kaggle_competition(str(self.data))

    @property
    def dataset(self) -> str | None:
        """The data set to download from the Hugging Face hub, if `data` is `hf:OWNER/NAME[/CONFIG]`."""
        return hub_dataset(str(self.data))

    @property
    def public_set(self) -> str | None:
        """The public set to download, if `data` is `public:NAME`."""
        return public_set(str(self.data))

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

    def has_controls(self, model: str) -> bool:
        """Whether the controls that cost extra passes are run on this model. Exported vectors cannot give them."""
        files = {model_label(entry): model_file(split_label(entry)[1]) for entry in self.models}
        if (file := files.get(model)) and file.suffix == VECTORS:
            return False
        chosen = self.control_models
        return chosen is None or model.casefold() in (model_label(entry).casefold() for entry in chosen)
