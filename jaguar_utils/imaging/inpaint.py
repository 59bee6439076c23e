"""The inpainters, one record each, and `inpaint`, which removes the animal and fills the hole."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
from pydantic import Field, field_validator

from jaguar_utils.imaging import diffusion
from jaguar_utils.imaging.cpu_inpainters import patch_fill, telea_fill
from jaguar_utils.imaging.frames import Frame, Mask, Picture, apply_mask, painted
from jaguar_utils.imaging.masks import dilate
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import Dtype, keep_loaded, missing_device, pick_device, why_unusable
from jaguar_utils.runtime.errors import UserError, missing_libraries, problems_of, raise_any
from jaguar_utils.runtime.hub import require_unchanged
from jaguar_utils.runtime.issues import in_words
from jaguar_utils.runtime.parallel import one_at_a_time
from jaguar_utils.runtime.settings import Integer, RunSettings

FLUX_SOURCE = "black-forest-labs/FLUX.1-Fill-dev"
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
        "Fills the hole with squares copied from the scene", "this project", "MIT", store.Step("patches", 2), patch_fill
    ),
    "flux-fill": InpainterSpec(
        "FLUX.1-Fill, the paper's diffusion model: gated, and for a GPU",
        FLUX_SOURCE,
        "FLUX.1 [dev] Non-Commercial License",
        diffusion.DIFFUSION,
    ),
}


class InpainterSettings(RunSettings):
    inpainter: str = Field("patches", min_length=1)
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
class WeightlessInpainter:
    """`fill` takes a blanked picture and its hole. `key` covers all that a fill depends on besides those."""

    name: str
    fill: Fill
    key: str
    weights = "none"
    costly = False


@dataclass(frozen=True)
class DiffusionInpainter:
    """The same for a diffusers checkpoint, whose `weights` are `real` from the hub, or `supplied` in `own_folder`.

    Its cached `folder` and `content` are sent with it to a cluster's workers.
    """

    name: str
    weights: str
    repository: diffusion.PipelineRepository
    own_folder: Path | None
    settings: InpainterSettings
    costly = True

    def missing(self) -> list[str]:
        """What its files and this machine lack. With a cluster, the GPU that matters is the worker's."""
        if self.own_folder:
            problems = problems_of(lambda: self.repository.fetch(self.own_folder))
        else:
            problems = in_words(self.repository.missing())
        return problems + self._missing_to_run("cpu" if self.settings.scheduler else self.settings.device)

    def _missing_to_run(self, device: str) -> list[str]:
        problems = missing_libraries("diffusers", "accelerate", "sentencepiece")
        is_real_flux = not self.own_folder and self.repository.name.casefold() == FLUX_SOURCE.casefold()
        if is_real_flux and device == "auto" and pick_device(device).type != "cuda":
            advice = why_unusable(0) or (
                "torch sees none. Use a machine with one, or set `inpainter: patches`. "
                "With `device: cpu` it needs 70 GB of memory."
            )
            problems.append(f"FLUX.1-Fill needs a CUDA GPU. {advice}")
        return problems

    @cached_property
    def folder(self) -> Path:
        if not self.own_folder and not self.repository.cached():  # before tens of gigabytes are fetched in vain
            raise_any(self.missing() + missing_device(self.settings.own_device))
        return self.repository.fetch(self.own_folder)

    @cached_property
    def content(self) -> str:
        return diffusion.pipeline_key(self.folder)

    @property
    def key(self) -> str:
        """Getting it downloads and reads the weights."""
        settings = self.settings
        with _one_download:
            content = self.content
        raise_any(missing_libraries("diffusers"))  # whose version is in the key
        return diffusion.DIFFUSION.key(
            content, settings.inpaint_prompt, settings.inpaint_steps, settings.seed, settings.inpaint_dtype
        )

    def _load(self) -> object:
        raise_any(self._missing_to_run(self.settings.device))
        pipeline = diffusion.load_pipeline(self.folder, self.settings.device, self.settings.inpaint_dtype)
        require_unchanged(self.folder, self.content, diffusion.pipeline_key(self.folder))
        return pipeline

    def fill(self, blanked: Picture, hole: Mask) -> Picture:
        settings = self.settings
        loaded_key = self.content, settings.device, settings.inpaint_dtype
        with one_at_a_time(), keep_loaded(loaded_key, self._load) as pipeline:
            return diffusion.diffusion_fill(
                pipeline, blanked, hole, settings.seed, settings.inpaint_prompt, settings.inpaint_steps
            )


Inpainter = WeightlessInpainter | DiffusionInpainter


def _weightless(name: str) -> WeightlessInpainter:
    spec = INPAINTERS.get(name)
    if not spec or not spec.fill:
        raise UserError(
            f"The inpainter {name!r} cannot be given by name. "
            "Pass load_inpainter(study), or the name of one with no weights, such as telea or patches."
        )
    return WeightlessInpainter(name, spec.fill, spec.step.key(name, cv2.__version__))


def missing_inpainter(settings: InpainterSettings) -> list[str]:
    """Each thing that the inpainter would fail without, and its fix. Nothing is downloaded."""
    inpainter = load_inpainter(settings)
    return inpainter.missing() if isinstance(inpainter, DiffusionInpainter) else []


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
    name = study.inpainter
    source = name.removeprefix("diffusers:").strip()
    folder = None
    if spec := INPAINTERS.get(name):
        if spec.fill:
            return _weightless(name)
        source = spec.source
        folder = study.checkpoints.get(name)
    elif not name.startswith("diffusers:"):
        folder = Path(name).expanduser().absolute()
    weights = "supplied" if folder else "real"
    return DiffusionInpainter(name, weights, diffusion.PipelineRepository(source), folder, study)


def inpaint(frame: Frame, inpainter: Inpainter | str, dilation: int) -> Picture:
    """Remove the animal and fill the hole. The inpainter never sees the animal, and can change only the hole.

    Parameters:
        frame, dilation: The photo, and how far its mask is dilated to make the hole, as in `dilate`.
        inpainter: The result of `load_inpainter`, or the name of an inpainter that has no weights.
    Returns:
        RGB uint8 (h, w, 3). The fill is kept in the store.
    Example:
        >>> changed = (inpaint(frame, "patches", 0) != frame.rgb).any(axis=2)
        >>> bool(changed[frame.mask].any()), bool(changed[~frame.mask].any())
        (True, False)
    """
    chosen = _weightless(inpainter) if isinstance(inpainter, str) else inpainter
    hole = dilate(frame.mask, dilation)
    picture = apply_mask(frame.rgb, ~hole)
    key = store.digest(picture, hole, chosen.key)
    fill = store.fetch("fills", key, lambda: {"fill": chosen.fill(picture, hole)[hole]})["fill"]
    return painted(picture, hole, fill)
