"""Remove the animal and fill the hole from what is around it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from jaguar_utils import machine, store
from jaguar_utils.data.frames import Frame, Mask, Picture, only
from jaguar_utils.errors import UserError, choices
from jaguar_utils.hub import content_key
from jaguar_utils.imaging import diffusion, pipelines
from jaguar_utils.imaging.masks import widen
from jaguar_utils.imaging.patches import quilt
from jaguar_utils.imaging.telea import smear
from jaguar_utils.study import Study

FLUX = "flux-fill"
Fill = Callable[[Picture, Mask], Picture]
_one_download = threading.Lock()


@dataclass(frozen=True)
class Record:
    """A named inpainter. One with no weights has its `fill` here, and the modules that this is written in."""

    description: str
    source: str
    licence: str
    fill: Fill | None = None
    code: tuple[str, ...] = ()


SHARED_CODE = ("imaging/inpaint.py", "imaging/holes.py")
INPAINTERS = {
    "telea": Record(
        "Smears the colours at the hole's edge inwards", "OpenCV", "Apache-2.0", smear, ("imaging/telea.py",)
    ),
    "patches": Record(
        "Quilts the hole with squares copied from the scene",
        "this project",
        "MIT",
        quilt,
        ("imaging/patches.py", "imaging/telea.py"),
    ),
    FLUX: Record(
        "FLUX.1-Fill, the paper's diffusion model: gated, and for a GPU",
        "black-forest-labs/FLUX.1-Fill-dev",
        "FLUX.1 [dev] Non-Commercial License",
    ),
}


@dataclass(frozen=True)
class Inpainter:
    """`fill` takes a blanked picture and its hole. `weights` are `real` from the hub, or `supplied` in a folder."""

    name: str
    weights: Literal["none", "real", "supplied"]
    fill: Fill
    identify: Callable[[], str]

    @property
    def costly(self) -> bool:
        return self.weights != "none"

    @property
    def key(self) -> str:
        """Covers all that a fill depends on besides the picture. Asking for it downloads and reads the weights."""
        with _one_download:
            return self.identify()


def _weightless(name: str) -> Inpainter:
    fills = {known: record.fill for known, record in INPAINTERS.items() if record.fill}
    if name not in fills:
        mend = f"Pass load_inpainter(study), or the name of one with no weights. {choices(name, fills)}"
        raise UserError(f"The inpainter {name!r} cannot be given by name. {mend}")
    code = store.code_digest(*SHARED_CODE, *INPAINTERS[name].code)
    return Inpainter(name, "none", fills[name], lambda: store.digest(name, code, cv2.__version__))


def _checkpoint(study: Study) -> Path | pipelines.PipelineRepository | None:
    """Where the study's inpainter has its weights, if it has any."""
    if study.inpainter == FLUX:
        return study.checkpoints.get(FLUX) or pipelines.PipelineRepository(INPAINTERS[FLUX].source)
    if study.inpainter.startswith("diffusers:"):
        return pipelines.PipelineRepository(study.inpainter.removeprefix("diffusers:").strip())
    return None if study.inpainter in INPAINTERS else Path(study.inpainter).expanduser().absolute()


def _refusal(check: Callable[[], object]) -> list[str]:
    try:
        check()
    except UserError as error:
        return [str(error)]
    return []


def _missing_to_run(study: Study, checkpoint: Path | pipelines.PipelineRepository) -> list[str]:
    missing = machine.missing_libraries("diffusers", "accelerate", "sentencepiece")
    if study.scheduler:  # the GPU that matters is the worker's
        return missing
    if study.device.startswith("cuda"):
        return missing + _refusal(lambda: machine.pick_device(study.device))
    real_flux = not isinstance(checkpoint, Path) and checkpoint.name.casefold() == INPAINTERS[FLUX].source.casefold()
    if real_flux and study.device == "auto" and machine.pick_device("auto").type != "cuda":
        mend = "Use a machine with one, or set `inpainter: patches`. `device: cpu` insists, and needs 70 GB of memory."
        missing.append(f"FLUX.1-Fill needs a CUDA GPU, and torch sees none. {mend}")
    return missing


def missing_inpainter(study: Study) -> list[str]:
    """Each thing that the study's inpainter would fail without, with its mend. Nothing is downloaded."""
    checkpoint = _checkpoint(study)
    if checkpoint is None:
        return []
    files = _refusal(lambda: pipelines.check(checkpoint)) if isinstance(checkpoint, Path) else checkpoint.missing()
    return [*files, *_missing_to_run(study, checkpoint)]


def _require(missing: list[str]) -> None:
    if missing:
        raise UserError("\n".join(missing))


@dataclass(frozen=True)
class _Diffusion:
    """What it has found out about its weights travels with it to a cluster's workers."""

    study: Study
    checkpoint: Path | pipelines.PipelineRepository

    @cached_property
    def weights(self) -> tuple[Path, str]:
        checkpoint = self.checkpoint
        if not isinstance(checkpoint, Path) and not checkpoint.cached():
            _require(missing_inpainter(self.study))  # before tens of gigabytes are fetched in vain
        folder = checkpoint if isinstance(checkpoint, Path) else checkpoint.fetch()
        pipelines.check(folder)
        return folder, content_key(pipelines.files(folder))

    @cached_property
    def key(self) -> str:
        content, study = self.weights[1], self.study
        _require(machine.missing_libraries("diffusers"))
        code = store.code_digest(*SHARED_CODE, "imaging/diffusion.py", libraries=("diffusers", "transformers"))
        return store.digest(content, study.inpaint_prompt, study.inpaint_steps, study.seed, code, cv2.__version__)

    def build(self) -> object:
        _require(_missing_to_run(self.study.model_copy(update={"scheduler": None}), self.checkpoint))
        return diffusion.build(self.weights[0], self.study.device)

    def fill(self, blanked: Picture, hole: Mask) -> Picture:
        with machine.resident(("inpainter", self.weights[1], self.study.device), self.build) as pipeline:
            return diffusion.diffuse(pipeline, blanked, hole, self.study)


def load_inpainter(study: Study) -> Inpainter:
    """The study's inpainter. This costs nothing: weights are not looked for until a fill or the key is asked for."""
    checkpoint = _checkpoint(study)
    if checkpoint is None:
        return _weightless(study.inpainter)
    model = _Diffusion(study, checkpoint)
    return Inpainter(
        study.inpainter, "supplied" if isinstance(checkpoint, Path) else "real", model.fill, lambda: model.key
    )


def inpaint(frame: Frame, inpainter: Inpainter | str, dilation: int) -> Picture:
    """The frame with the widened mask filled in. An inpainter that has no weights may be given by its name.

    The inpainter is never shown the animal, and only the hole is taken from its answer.
    """
    chosen = _weightless(inpainter) if isinstance(inpainter, str) else inpainter
    hole = widen(frame.mask, dilation)
    picture = only(frame.rgb, ~hole)
    key = store.digest(picture, hole, chosen.key)
    fill = store.fetch("fills", key, lambda: {"fill": chosen.fill(picture, hole)[hole]})["fill"]
    # `picture[hole] = fill`, with each pixel as one item, which is ten times quicker.
    picture.view("V3")[..., 0][hole] = np.ascontiguousarray(fill, np.uint8).view("V3")[:, 0]
    return picture
