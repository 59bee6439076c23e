"""The inpainters, one record each, and `inpaint`, which removes the animal and fills the hole."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import Field, field_validator

from jaguar_utils.imaging import diffusion
from jaguar_utils.imaging.cpu_inpainters import patch_fill, telea_fill
from jaguar_utils.imaging.diffusion import PipelineRepository, check_pipeline, pipeline_files
from jaguar_utils.imaging.frames import Frame, Mask, Picture, apply_mask
from jaguar_utils.imaging.masks import dilate
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import Dtype, keep_loaded, missing_device, pick_device, why_unusable
from jaguar_utils.runtime.errors import UserError, choices, missing_libraries, problems_of, raise_any
from jaguar_utils.runtime.hub import content_key, require_unchanged
from jaguar_utils.runtime.parallel import one_at_a_time
from jaguar_utils.runtime.settings import Integer, RunSettings

FLUX = "flux-fill"
Fill = Callable[[Picture, Mask], Picture]
_one_download = threading.Lock()


@dataclass(frozen=True)
class InpainterSpec:
    """An inpainter that has a name. Without a `fill` of its own, `source` is a diffusers checkpoint on the hub."""

    description: str
    source: str
    licence: str
    step: store.Step
    fill: Fill | None = None


INPAINTERS = {
    "telea": InpainterSpec(
        "Spreads the colours at the hole's edge inwards", "OpenCV", "Apache-2.0", store.Step("telea", 1), telea_fill
    ),
    "patches": InpainterSpec(
        "Fills the hole with squares copied from the scene", "this project", "MIT", store.Step("patches", 1), patch_fill
    ),
    FLUX: InpainterSpec(
        "FLUX.1-Fill, the paper's diffusion model: gated, and for a GPU",
        "black-forest-labs/FLUX.1-Fill-dev",
        "FLUX.1 [dev] Non-Commercial License",
        diffusion.DIFFUSION,
    ),
}


class InpainterSettings(RunSettings):
    inpainter: str = Field("telea", min_length=1)
    inpaint_prompt: str = "an empty natural scene"
    inpaint_steps: Integer = Field(50, ge=1, le=1000)
    inpaint_dtype: Dtype = "auto"

    @field_validator("inpainter")
    @classmethod
    def _known_inpainter(cls, inpainter: str) -> str:
        if inpainter.lower() in INPAINTERS:
            return inpainter.lower()
        if not inpainter.startswith("diffusers:") and not Path(inpainter).expanduser().is_dir():
            raise ValueError(f"must be {', '.join(INPAINTERS)}, diffusers:OWNER/NAME or a folder")
        return inpainter


@dataclass(frozen=True)
class Inpainter:
    """`fill` takes a blanked picture and its hole. `weights` are `real` from the hub, or `supplied` in a folder."""

    name: str
    weights: Literal["none", "real", "supplied"]
    fill: Fill
    make_key: Callable[[], str]

    @property
    def costly(self) -> bool:
        return self.weights != "none"

    @property
    def key(self) -> str:
        """A key for all that a fill depends on besides the picture. Getting it downloads and reads the weights."""
        with _one_download:
            return self.make_key()


def _weightless(name: str) -> Inpainter:
    fills = {known: spec.fill for known, spec in INPAINTERS.items() if spec.fill}
    if name not in fills:
        fix = f"Pass load_inpainter(study), or the name of one with no weights. {choices(name, fills)}"
        raise UserError(f"The inpainter {name!r} cannot be given by name. {fix}")
    return Inpainter(name, "none", fills[name], partial(INPAINTERS[name].step.key, name, cv2.__version__))


def _checkpoint(settings: InpainterSettings) -> Path | PipelineRepository | None:
    """Where the inpainter has its weights, if it has any."""
    name = settings.inpainter
    if spec := INPAINTERS.get(name):
        return None if spec.fill else settings.checkpoints.get(name) or PipelineRepository(spec.source)
    if name.startswith("diffusers:"):
        return PipelineRepository(name.removeprefix("diffusers:").strip())
    return Path(name).expanduser().absolute()


def _missing_to_run(checkpoint: Path | PipelineRepository, device: str) -> list[str]:
    missing = missing_libraries("diffusers", "accelerate", "sentencepiece")
    real_flux = not isinstance(checkpoint, Path) and checkpoint.name.casefold() == INPAINTERS[FLUX].source.casefold()
    if real_flux and device == "auto" and (why := why_unusable(0)):
        missing.append(f"FLUX.1-Fill needs a CUDA GPU. {why}")
    elif real_flux and device == "auto" and pick_device("auto").type != "cuda":
        fix = "Use a machine with one, or set `inpainter: patches`. With `device: cpu` it needs 70 GB of memory."
        missing.append(f"FLUX.1-Fill needs a CUDA GPU, and torch sees none. {fix}")
    return missing + missing_device(device)


def missing_inpainter(settings: InpainterSettings) -> list[str]:
    """Each thing that the inpainter would fail without, and its fix. Nothing is downloaded."""
    if (checkpoint := _checkpoint(settings)) is None:
        return []
    files = problems_of(lambda: check_pipeline(checkpoint)) if isinstance(checkpoint, Path) else checkpoint.missing()
    # With a cluster, the GPU that matters is the worker's.
    return files + _missing_to_run(checkpoint, "cpu" if settings.scheduler else settings.device)


@dataclass(frozen=True)
class _Diffusion:
    """A diffusers inpainter. Its cached folder and key are sent with it to a cluster's workers."""

    settings: InpainterSettings
    checkpoint: Path | PipelineRepository

    @cached_property
    def weights(self) -> tuple[Path, str]:
        checkpoint = self.checkpoint
        if not isinstance(checkpoint, Path) and not checkpoint.cached():
            raise_any(missing_inpainter(self.settings))  # before tens of gigabytes are fetched in vain
        folder = checkpoint if isinstance(checkpoint, Path) else checkpoint.fetch()
        check_pipeline(folder)
        return folder, content_key(pipeline_files(folder))

    @cached_property
    def key(self) -> str:
        content, settings = self.weights[1], self.settings
        raise_any(missing_libraries("diffusers"))
        options = settings.inpaint_prompt, settings.inpaint_steps, settings.seed, settings.inpaint_dtype
        return diffusion.DIFFUSION.key(content, *options)

    def build(self) -> object:
        raise_any(_missing_to_run(self.checkpoint, self.settings.device))
        folder, content = self.weights
        pipeline = diffusion.load_pipeline(folder, self.settings.device, self.settings.inpaint_dtype)
        require_unchanged(folder, content, content_key(pipeline_files(folder)))
        return pipeline

    def fill(self, blanked: Picture, hole: Mask) -> Picture:
        settings = self.settings
        options = settings.seed, settings.inpainter, settings.inpaint_prompt, settings.inpaint_steps
        loaded = "inpainter", self.weights[1], settings.device, settings.inpaint_dtype
        with one_at_a_time(), keep_loaded(loaded, self.build) as pipeline:
            return diffusion.diffusion_fill(pipeline, blanked, hole, *options)


def load_inpainter(study: InpainterSettings) -> Inpainter:
    """Get the study's inpainter. Its weights, if it has any, are not looked for until they are needed.

    Parameters:
        study: Its `inpainter`, the settings that start with `inpaint_`, `seed`, `checkpoints` and `device` are used.
    Returns:
        An inpainter to pass to `inpaint`. It has a `.name`, and is `.costly` if it runs a network.
    Example:
        >>> load_inpainter(study.replace(inpainter="patches")).costly
        False
    """
    if (checkpoint := _checkpoint(study)) is None:
        return _weightless(study.inpainter)
    model, local = _Diffusion(study, checkpoint), isinstance(checkpoint, Path)
    return Inpainter(study.inpainter, "supplied" if local else "real", model.fill, lambda: model.key)


def inpaint(frame: Frame, inpainter: Inpainter | str, dilation: int) -> Picture:
    """Remove the animal and fill the hole. The inpainter never sees the animal, and can change only the hole.

    Parameters:
        frame, dilation: The photo, and how far its mask is dilated to make the hole, as in `dilate`.
        inpainter: The result of `load_inpainter`, or the name of an inpainter that has no weights.
    Returns:
        RGB uint8 (h, w, 3). The fill is kept in the store.
    Example:
        >>> changed = (inpaint(frame, "telea", 0) != frame.rgb).any(axis=2)
        >>> bool(changed[frame.mask].any()), bool(changed[~frame.mask].any())
        (True, False)
    """
    chosen = _weightless(inpainter) if isinstance(inpainter, str) else inpainter
    hole = dilate(frame.mask, dilation)
    picture = apply_mask(frame.rgb, ~hole)
    key = store.digest(picture, hole, chosen.key)
    fill = store.fetch("fills", key, lambda: {"fill": chosen.fill(picture, hole)[hole]})["fill"]
    # `picture[hole] = fill`, with each pixel as one item, which is ten times quicker.
    picture.view("V3")[..., 0][hole] = np.ascontiguousarray(fill, np.uint8).view("V3")[:, 0]
    return picture
