"""Inpaint with a diffusers pipeline, such as FLUX.1-Fill. torch is imported by the first fill."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jaguar_utils.imaging.frames import Mask, Picture, downscale_hole, upscale_fill
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import pick_device, pick_dtype
from jaguar_utils.runtime.errors import UserError, one_line
from jaguar_utils.runtime.hub import Repository, load_strictly
from jaguar_utils.runtime.parallel import announce, stop_if_cancelled

INDEX = "model_index.json"
# Only what lies in a part's folder: beside those, repositories keep the same weights again as single files.
# Nor `model.fp16.safetensors` and other variants, nor pickles, nor code.
WEIGHTS = ("*model.safetensors", "*model-*-of-*.safetensors")
FILES = tuple(f"*/{pattern}" for pattern in ("*.json", "*.txt", "*.model", "*.jinja", *WEIGHTS))
# What a part needs, by a word in its class's name: one file of each group. Any other part is a network.
PART_FILES: dict[str, list[tuple[str, ...]]] = {
    "Scheduler": [("scheduler_config.json",)],
    # With no vocabulary, transformers makes an empty tokenizer and says nothing.
    "Tokenizer": [
        ("tokenizer_config.json",),
        ("tokenizer.json", "vocab.*", "*.model"),
        ("tokenizer.json", "*.txt", "*.model"),
    ],
    "Processor": [("*processor_config.json",)],
    "FeatureExtractor": [("preprocessor_config.json",)],
}
NETWORK_FILES = [("config.json",), WEIGHTS]
DIFFUSION = store.Step("diffusion", 1, ("diffusers", "transformers", store.OPENCV))
FLUX_CLASS = "FluxFillPipeline"
FLUX_OPTIONS = {"guidance_scale": 30.0, "max_sequence_length": 512}  # those of the model's card
MULTIPLE = 16  # FLUX packs 2 x 2 latents of 8 x 8 pixels each
HEADROOM = 6e9  # bytes of GPU memory left for activations


def read_index(folder: Path) -> dict[str, Any]:
    """The pipeline's class under `_class_name`, and each part's library and class. Empty if it cannot be read."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
    except (OSError, ValueError):
        return {}
    return index if isinstance(index, dict) and "_class_name" in index else {}


def _parts(folder: Path) -> dict[str, str]:
    entries = {name: entry for name, entry in read_index(folder).items() if not name.startswith("_")}
    return {name: str(entry[1]) for name, entry in entries.items() if isinstance(entry, list) and any(entry[1:])}


@dataclass(frozen=True)
class PipelineRepository(Repository):
    """A diffusers repository. Its own index says which files make a whole copy."""

    required: tuple[str, ...] = (INDEX,)
    optional: tuple[str, ...] = FILES

    def absent_files(self, folder: Path) -> list[str]:
        if not read_index(folder):
            return [INDEX]
        wanted = []
        for part, kind in _parts(folder).items():
            for group in next((needs for word, needs in PART_FILES.items() if word in kind), NETWORK_FILES):
                found = [pattern for pattern in group if any((folder / part).glob(pattern))]
                wanted.append(f"{part}/{(found or group)[0]}")
        return Repository(self.name, tuple(wanted)).absent_files(folder)


def pipeline_files(folder: Path) -> list[Path]:
    """List the files that the pipeline is built from."""
    parts = _parts(folder)
    return [folder / INDEX, *(file for glob in FILES for file in folder.glob(glob) if file.parent.name in parts)]


def check_pipeline(folder: Path) -> None:
    """Refuse a folder that is not a whole checkpoint, or one that would run code of its own."""
    if absent := PipelineRepository(str(folder)).absent_files(folder):
        fix = "Give a whole diffusers checkpoint with safetensors weights, as `save_pretrained` writes it."
        raise UserError(f"The inpainter's folder {folder} has no readable {', '.join(absent)}. {fix}")
    own_class = not isinstance(read_index(folder)["_class_name"], str)
    if own_class or any(any((folder / part).glob("*.py")) for part in _parts(folder)):
        fix = "Choose a checkpoint that diffusers' own classes can load."
        raise UserError(f"The inpainter in {folder} comes with code of its own, which is never run. {fix}")


def offload(parts: Sequence[int], free: int) -> Literal["none", "model", "sequential"]:
    """How networks of these sizes in bytes fit a GPU: all at once, one at a time, or a layer at a time."""
    if sum(parts) + HEADROOM <= free:
        return "none"
    return "model" if max(parts) + HEADROOM <= free else "sequential"


def _move_to_device(pipeline: Any, device: Any) -> None:
    import torch

    networks = [part for part in pipeline.components.values() if isinstance(part, torch.nn.Module)]
    sizes = [sum(weights.nbytes for weights in network.parameters()) for network in networks]
    mode = offload(sizes, torch.cuda.mem_get_info(device)[0]) if device.type == "cuda" else "none"
    if mode == "none":
        pipeline.to(device)
        return
    announce(f"The inpainter's {sum(sizes) / 1e9:.0f} GB do not fit the GPU, so it runs with {mode} offload")
    enable = pipeline.enable_model_cpu_offload if mode == "model" else pipeline.enable_sequential_cpu_offload
    enable(device=device)


def _encoders(folder: Path, dtype: Any) -> dict[str, Any]:
    """Load the pipeline's transformers networks strictly. Otherwise missing weights would get random values."""
    import transformers

    found = {}
    for name, part in read_index(folder).items():
        network = getattr(transformers, part[1], None) if isinstance(part, list) and part[0] == "transformers" else None
        if isinstance(network, type) and issubclass(network, transformers.PreTrainedModel):
            found[name] = load_strictly(network, folder / name, dtype)
    return found


def load_pipeline(folder: Path, device_name: str, dtype_name: str = "auto") -> Any:
    """Load the pipeline in this folder on to the device."""
    import diffusers

    diffusers.utils.logging.disable_progress_bar()
    device = pick_device(device_name)
    dtype = pick_dtype(dtype_name, device)
    # AutoPipelineForInpainting does not know FLUX.1-Fill.
    is_flux = read_index(folder)["_class_name"] == FLUX_CLASS
    loader = diffusers.FluxFillPipeline if is_flux else diffusers.AutoPipelineForInpainting
    try:
        encoders = _encoders(folder, dtype)
        pipeline = loader.from_pretrained(folder, dtype=dtype, use_safetensors=True, local_files_only=True, **encoders)
    except Exception as error:  # diffusers, transformers and safetensors each have errors of their own
        fix = "Give a whole checkpoint that diffusers can inpaint with."
        raise UserError(f"The inpainter in {folder} cannot be loaded ({one_line(error)}). {fix}") from error
    pipeline.set_progress_bar_config(disable=True)
    if denoiser := getattr(pipeline, "transformer", None) or getattr(pipeline, "unet", None):
        denoiser.register_forward_pre_hook(lambda *_: stop_if_cancelled())  # so that Ctrl-C waits for only one step
    _move_to_device(pipeline, device)
    return pipeline


def _trained_side(pipeline: Any) -> float:
    """The side of the square that the checkpoint was made for. On a much larger picture, it repeats itself."""
    latents = pipeline.unet.config.sample_size if hasattr(pipeline, "unet") else None
    latents = latents or getattr(pipeline, "default_sample_size", 128)
    return float(np.mean(latents)) * getattr(pipeline, "vae_scale_factor", 8)


def _generate(pipeline: Any, picture: Picture, hole: Mask, seed: int, name: str, prompt: str, steps: int) -> Any:
    import torch
    from PIL import Image

    try:
        return pipeline(
            prompt=prompt,
            image=Image.fromarray(picture),
            mask_image=Image.fromarray(hole * np.uint8(255)),
            height=hole.shape[0],
            width=hole.shape[1],
            strength=1.0,
            num_inference_steps=steps,
            generator=torch.Generator("cpu").manual_seed(seed),  # a GPU's generator would draw other noise
            output_type="np",  # a conversion to 8 bits would hide NaN
            **(FLUX_OPTIONS if type(pipeline).__name__ == FLUX_CLASS else {}),
        )
    except torch.OutOfMemoryError as error:
        fix = "Stop other programs that use the GPU, or lower `frame_size`."
        raise UserError(f"The inpainter {name} ran out of memory. {fix}") from error
    except (TypeError, ValueError) as error:
        fix = "Choose a checkpoint that takes a picture, a mask, a size and a strength."
        raise UserError(f"The inpainter {name} failed ({one_line(error)}). {fix}") from error


def _checked_picture(answer: Any, shown: Picture, name: str) -> Picture:
    picture = np.asarray(answer.images[0])
    if picture.shape != shown.shape:
        raise UserError(f"The inpainter {name} turned shape {shown.shape} into {picture.shape}. Choose another.")
    if not np.isfinite(picture).all():
        fix = "Older cards run it in float16, which can overflow: set `inpaint_dtype: bfloat16`. Or check its weights."
        raise UserError(f"The inpainter {name} returned NaN. {fix}")
    if np.any(getattr(answer, "nsfw_content_detected", None)) or (shown.any() and not picture.any()):
        fix = "Change `inpaint_prompt` or `seed`, or choose another inpainter."
        raise UserError(f"The inpainter {name} returned a black picture, as a safety checker does. {fix}")
    return np.rint(picture * 255).astype(np.uint8)


def diffusion_fill(
    pipeline: Any, blanked: Picture, hole: Mask, seed: int, name: str, prompt: str, steps: int
) -> Picture:
    """Run the pipeline, and return its whole picture. The noise depends only on the seed and the blanked picture."""
    seed = int(store.digest(seed, blanked, hole)[:15], 16)
    around, touched = downscale_hole(blanked, hole, _trained_side(pipeline))
    # Padding keeps the aspect and every pixel. The pipeline would reach its multiple by resizing.
    padding = [(0, -length % MULTIPLE) for length in touched.shape]
    shown = np.pad(around, [*padding, (0, 0)], "symmetric")
    try:
        answer = _generate(pipeline, shown, np.pad(touched, padding, "symmetric"), seed, name, prompt, steps)
    except BaseException:
        pipeline.maybe_free_model_hooks()  # diffusers takes an offloaded network off the card only after a success
        raise
    return upscale_fill(_checked_picture(answer, shown, name)[: touched.shape[0], : touched.shape[1]], hole)
