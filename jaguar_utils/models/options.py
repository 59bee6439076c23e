"""The options after a model's file, as in `best.pth:resnet18:size=256x384:norm=clip`."""

import re
from dataclasses import astuple, dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from jaguar_utils.imaging.frames import IMAGENET, Normalisation
from jaguar_utils.models.checkpoints import CLIP, HALF, UNCHANGED, Checkpoint
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.model_names import ModelFile
from jaguar_utils.runtime.settings import Keyword, Number, Settings
from jaguar_utils.study.training import Size

NORMALISATIONS = {"imagenet": IMAGENET, "clip": CLIP, "half": HALF, "none": UNCHANGED}
REPEATED = ("keep", "ignore")


def _channels(text: str) -> list[str]:
    parts = re.split(r"[/\s]+", text)
    return parts * 3 if len(parts) == 1 else parts


Mean = Annotated[Number, Field(ge=0, le=1)]
Deviation = Annotated[Number, Field(gt=0, le=1)]


class InputOptions(Settings):
    """How pictures are prepared. What is not given is the architecture's own."""

    size: Size | None = None
    norm: Annotated[Literal["imagenet", "clip", "half", "none"], Keyword] | None = None
    mean: Annotated[tuple[Mean, Mean, Mean], BeforeValidator(_channels)] | None = None
    std: Annotated[tuple[Deviation, Deviation, Deviation], BeforeValidator(_channels)] | None = None

    @classmethod
    def of(cls, file: ModelFile) -> Self:
        given: dict[str, Any] = {}
        for name, value in file.options:
            if name in REPEATED:
                given.setdefault(name, []).append(value)
            elif name in given:
                raise UserError(f"{file.path.name}: `{name}` is given twice. Delete one.")
            else:
                given[name] = value
        options = cls.checked(given, file.path.name)
        if bool(options.mean) != bool(options.std) or (options.mean and options.norm):
            raise UserError(f"{file.path.name}: give `norm`, or else both `mean` and `std`, as in mean=0.5:std=0.5.")
        return options

    @property
    def normalisation(self) -> Normalisation | None:
        if self.mean and self.std:
            return Normalisation(self.mean, self.std)
        return NORMALISATIONS.get(self.norm or "")


class WeightOptions(InputOptions):
    """`prefix` chooses among several networks in one file. `keep` and `ignore` name layers that are left over."""

    pool: Annotated[Literal["avg", "max", "token"], Keyword] | None = None
    prefix: str | None = None
    keep: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class WeightFile(Checkpoint):
    """A user's state dict. `base` is the published checkpoint, for an `architecture` that is built from its config."""

    architecture: str
    options: WeightOptions
    base: Checkpoint | None = None

    @property
    def key(self) -> str:
        content = store.remembered_digest(self.weights)
        return store.digest(content, astuple(self.recipe), self.options, self.base and self.base.key)


def describe_input(size: tuple[int, ...], normalisation: Normalisation) -> str:
    """The size and normalisation of a network's pictures, in words."""
    words = {IMAGENET: "ImageNet's normalisation", CLIP: "CLIP's normalisation", UNCHANGED: "values from 0 to 1"}
    mean, std = ("/".join(f"{value:g}" for value in part) for part in (normalisation.mean, normalisation.std))
    return f"pictures of {size[0]} x {size[1]} pixels, with {words.get(normalisation, f'mean {mean} and std {std}')}"
