"""The training methods that have a name, and the settings of one run. The guide's page on training describes both."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from jaguar_utils.errors import choices
from jaguar_utils.settings import Keyword, Number, Settings, Whole, keyword


@dataclass(frozen=True)
class Method:
    """A loss, and what is done to the pictures. `pictures` overrules the run's own setting."""

    description: str
    loss: str = "arcface"
    antisymmetry: float = 0.0
    flips: bool = False
    pictures: Literal["full", "swapped"] | None = None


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
}
SPELLINGS = {re.sub(r"\W", "", name): name for name in METHODS}


def method_name(typed: Any) -> str:
    """`Anti-symmetry` and `sub_center_arcface` are understood too."""
    if name := SPELLINGS.get(re.sub(r"[\W_]", "", keyword(str(typed)))):
        return name
    raise ValueError(f"there is no method {typed!r}. {choices(str(typed), METHODS).removesuffix('.')}")


def _sides(size: Any) -> Any:
    sides = re.split(r"\s*[x,\N{MULTIPLICATION SIGN}]\s*", keyword(str(size))) if isinstance(size, str | int) else size
    return sides * 2 if isinstance(sides, list) and len(sides) == 1 else sides


Side = Annotated[Whole, Field(ge=32, le=2048)]
# What a setting is when it is not given. The first that fits the run counts.
HEAD: dict[str, Any] = {"epochs": 30, "learning_rate": 1e-3}
TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("resnet18", "last"): {
        "epochs": 16, "learning_rate": 8e-3, "size": (192, 256), "depth": 6, "blocks": 2, "discriminant": True
    },
    ("resnet18", "all"): {"epochs": 20, "learning_rate": 1e-3},
}  # fmt: skip
UNTUNED: dict[str, Any] = {"epochs": 20, "learning_rate": 1e-4}


class Training(Settings):
    method: Annotated[str, BeforeValidator(method_name)] = "arcface"
    backbone: str = Field("resnet18", min_length=1)
    tune: Annotated[Literal["head", "last", "all"], Keyword] = "head"
    pictures: Annotated[Literal["foreground", "full"], Keyword] = "foreground"
    antisymmetry: Number | None = Field(None, ge=0)
    epochs: Whole | None = Field(None, ge=1)
    batch: Whole = Field(32, ge=8)
    learning_rate: Number | None = Field(None, gt=0, le=1)
    size: Annotated[tuple[Side, Side], BeforeValidator(_sides)] | None = None
    depth: Whole | None = Field(None, ge=1)
    blocks: Whole | None = Field(None, ge=1)
    discriminant: bool | None = None
    margin: Number = Field(0.3, ge=0, le=1.5)
    scale: Number = Field(16.0, gt=0)
    copies: Whole = Field(4, ge=0, le=100)

    @property
    def shown(self) -> str:
        """The pictures that it trains on: `foreground`, `full` or `swapped`."""
        return METHODS[self.method].pictures or self.pictures

    @property
    def summary(self) -> str:
        """The recipe in words."""
        parts = {"head": "A head on frozen", "last": "The end of", "all": "All of"}
        pictures = "cut-outs" if self.pictures == "foreground" else "whole photos"
        run = self.completed()
        sentences = [f"{parts[self.tune]} {self.backbone} is trained for {run.epochs} epochs, on {pictures}."]
        sentences += [f"Only its first {run.depth} blocks are kept."] if run.depth else []
        sentences += ["It sees them {} pixels high and {} wide.".format(*run.size)] if run.size else []
        sentences += (
            ["The head is narrowed to its discriminants if new animals validate that."] if run.discriminant else []
        )
        return " ".join(sentences)

    def completed(self) -> Self:
        """With every default filled in, and without what the run does not use, so that equal runs are equal."""
        defaults = HEAD if self.tune == "head" else TUNED.get((self.backbone.casefold(), self.tune), UNTUNED)
        defaults = {"antisymmetry": METHODS[self.method].antisymmetry, "discriminant": False, **defaults}
        filled = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        unused = dict.fromkeys(("size", "depth", "blocks")) if self.tune == "head" else {"copies": 0}
        same = {"method": "arcface"} if self.method == "antisymmetry" else {}
        return self.model_copy(update=filled | unused | same)
