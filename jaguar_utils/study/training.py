"""The methods of training, and the settings of one run."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from jaguar_utils.runtime.devices import Dtype
from jaguar_utils.runtime.errors import choices
from jaguar_utils.runtime.issues import note
from jaguar_utils.runtime.settings import Integer, Keyword, Number, Settings, keyword


@dataclass(frozen=True)
class Method:
    """A loss, and what is done to the pictures. `pictures` overrules the run's own setting.

    With `mirror_classes`, a flipped picture counts as another animal. With `rerank`, the trained model includes SIFT.
    With `start_at_means`, each class's centre starts at the mean of its pictures, and not at random.
    """

    description: str
    loss: str = "arcface"
    antisymmetry: float = 0.0
    flips: bool = False
    pictures: Literal["full", "swapped", "mixed"] | None = None
    mirror_classes: bool = False
    rerank: bool = False
    start_at_means: bool = False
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
        flips=True, pictures="mixed", mirror_classes=True, rerank=True, start_at_means=True, head_rate=1e-3,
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
SEEDS = 3  # for a method that is named without a number


def method_name(typed: Any) -> str:
    """A method's standard name. `Anti-symmetry` and `sub_center_arcface` are understood too."""
    if name := SPELLINGS.get(re.sub(r"[\W_]", "", keyword(str(typed)))):
        return name
    raise ValueError(f"there is no method {typed!r}. {choices(str(typed), METHODS).removesuffix('.')}")


def _height_and_width(size: Any) -> Any:
    sizes = re.split(r"\s*[x,\N{MULTIPLICATION SIGN}]\s*", keyword(str(size))) if isinstance(size, str | int) else size
    return sizes * 2 if isinstance(sizes, list) and len(sizes) == 1 else sizes


Pixels = Annotated[Integer, Field(ge=32, le=2048)]
Size = Annotated[tuple[Pixels, Pixels], BeforeValidator(_height_and_width)]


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
        return str(note("training_summary", run=self.completed(), method=METHODS[self.method]))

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
