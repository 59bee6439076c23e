"""Inpaint with a diffusers pipeline, such as FLUX.1-Fill. torch is imported by the first fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from jaguar_utils.imaging.frames import Mask, Picture, downscale_hole, upscale_fill
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import pick_device, pick_dtype
from jaguar_utils.runtime.errors import UserError, one_line
from jaguar_utils.runtime.hub import Repository, content_key, load_strictly, read_config
from jaguar_utils.runtime.parallel import announce, stop_if_cancelled

INDEX = "model_index.json"  # has the pipeline's class under `_class_name`, and each part's library and class
# Only what lies in a part's folder: beside those, repositories keep the same weights again as single files.
# Nor pickles, nor code. Of the variants of a part's weights, the first that it has is used.
WEIGHTS = {
    variant: (f"*model{tag}.safetensors", f"*model{tag}-*-of-*.safetensors")
    for variant, tag in ((None, ""), ("fp16", ".fp16"), ("bf16", ".bf16"))
}
FILES = {
    variant: tuple(f"*/{pattern}" for pattern in ("*.json", "*.txt", "*.model", "*.jinja", *weights))
    for variant, weights in WEIGHTS.items()
}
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
NETWORK_FILES = [("config.json",), sum(WEIGHTS.values(), ())]
DIFFUSION = store.Step("diffusion", 1, ("diffusers", "transformers", store.OPENCV))
FLUX_CLASS = "FluxFillPipeline"
FLUX_OPTIONS = {"guidance_scale": 30.0, "max_sequence_length": 512}  # those of the model's card
MULTIPLE = 16  # FLUX packs 2 x 2 latents of 8 x 8 pixels each
HEADROOM = 6e9  # bytes of GPU memory left for activations


def _parts(folder: Path) -> dict[str, str]:
    """Each part's class, by the part's name. The index lists a part that is left out as [null, null]."""
    entries = {name: entry for name, entry in read_config(folder / INDEX).items() if not name.startswith("_")}
    return {name: str(entry[1]) for name, entry in entries.items() if isinstance(entry, list) and any(entry[1:])}


def _variant(*parts: Path) -> str | None:
    """The variant of the weights to ask for, if one of these parts is published only as that."""
    for part in parts:
        present = [variant for variant, weights in WEIGHTS.items() if any(any(part.glob(name)) for name in weights)]
        if present and present[0]:
            return present[0]
    return None


@dataclass(frozen=True)
class PipelineRepository(Repository):
    """A diffusers repository. Its own index says which files make a whole copy."""

    required: tuple[str, ...] = (INDEX,)
    optional: tuple[str, ...] = FILES[None]
    fallbacks: tuple[tuple[str, ...], ...] = (FILES["fp16"], FILES["bf16"])

    def absent_files(self, folder: Path) -> list[str]:
        if "_class_name" not in read_config(folder / INDEX):
            return [INDEX]
        wanted = []
        for part, class_name in _parts(folder).items():
            groups = next((groups for word, groups in PART_FILES.items() if word in class_name), NETWORK_FILES)
            for group in groups:
                present = (pattern for pattern in group if any((folder / part).glob(pattern)))
                wanted.append(f"{part}/{next(present, group[0])}")
        return Repository(self.name, tuple(wanted)).absent_files(folder)

    def fetch(self, folder: Path | None = None) -> Path:
        """Also refuse a checkpoint that would run code of its own."""
        copy = super().fetch(folder)
        own_class = not isinstance(read_config(copy / INDEX)["_class_name"], str)
        if own_class or any(file.parent.name in _parts(copy) for file in copy.glob("*/*.py")):
            raise UserError(
                f"The inpainter in {copy} comes with code of its own, which is never run. "
                "Choose a checkpoint that diffusers' own classes can load."
            )
        return copy


def pipeline_key(folder: Path) -> str:
    """A key for the content of the files that the pipeline is built from."""
    parts = _parts(folder)
    patterns = FILES[None] + FILES[_variant(*map(folder.joinpath, parts))]
    files = [file for pattern in patterns for file in folder.glob(pattern) if file.parent.name in parts]
    return content_key([folder / INDEX, *files])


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
    if mode == "model":
        pipeline.enable_model_cpu_offload(device=device)
    else:
        pipeline.enable_sequential_cpu_offload(device=device)


def _encoders(folder: Path, dtype: Any) -> dict[str, Any]:
    """Load the pipeline's transformers networks strictly. Otherwise missing weights would get random values."""
    import transformers

    encoders = {}
    for part, class_name in _parts(folder).items():
        part_class = getattr(transformers, class_name, object)
        if issubclass(part_class, transformers.PreTrainedModel):
            encoders[part] = load_strictly(part_class, folder / part, dtype, _variant(folder / part))
    return encoders


def load_pipeline(folder: Path, device_name: str, dtype_name: str = "auto") -> Any:
    """Load the pipeline in this folder on to the device."""
    import diffusers

    diffusers.utils.logging.disable_progress_bar()
    device = pick_device(device_name)
    dtype = pick_dtype(dtype_name, device)
    # AutoPipelineForInpainting does not know FLUX.1-Fill.
    is_flux = read_config(folder / INDEX)["_class_name"] == FLUX_CLASS
    loader = diffusers.FluxFillPipeline if is_flux else diffusers.AutoPipelineForInpainting
    try:
        encoders = _encoders(folder, dtype)
        variant = _variant(*map(folder.joinpath, _parts(folder)))  # which holds only for the parts that have it
        pipeline = loader.from_pretrained(
            folder, dtype=dtype, variant=variant, use_safetensors=True, local_files_only=True, **encoders
        )
    except Exception as error:  # diffusers, transformers and safetensors each have errors of their own
        raise UserError(
            f"The inpainter in {folder} cannot be loaded ({one_line(error)}). "
            "Give a whole checkpoint that diffusers can inpaint with."
        ) from error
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


def _checked_picture(answer: Any, shown: Picture) -> Picture:
    picture = np.asarray(answer.images[0])
    if picture.shape != shown.shape:
        raise UserError(f"The inpainter turned shape {shown.shape} into {picture.shape}. Choose another.")
    if not np.isfinite(picture).all():
        raise UserError(
            "The inpainter returned NaN. Older cards run it in float16, which can overflow: "
            "set `inpaint_dtype: bfloat16`. Or check its weights."
        )
    if np.any(getattr(answer, "nsfw_content_detected", None)) or (shown.any() and not picture.any()):
        raise UserError(
            "The inpainter returned a black picture, as a safety checker does. "
            "Change `inpaint_prompt` or `seed`, or choose another inpainter."
        )
    return np.rint(picture * 255).astype(np.uint8)


def diffusion_fill(pipeline: Any, blanked: Picture, hole: Mask, seed: int, prompt: str, steps: int) -> Picture:
    """Run the pipeline, and return its whole picture. The noise depends only on the seed and the blanked picture."""
    import torch

    noise_seed = int(store.digest(seed, blanked, hole)[:15], 16)
    around, touched = downscale_hole(blanked, hole, _trained_side(pipeline))
    # Padding keeps the aspect and every pixel. The pipeline would reach its multiple by resizing.
    padding = [(0, -length % MULTIPLE) for length in touched.shape]
    shown = np.pad(around, [*padding, (0, 0)], "symmetric")
    options = FLUX_OPTIONS if type(pipeline).__name__ == FLUX_CLASS else {}
    try:
        answer = pipeline(
            prompt=prompt,
            image=Image.fromarray(shown),
            mask_image=Image.fromarray(np.pad(touched, padding, "symmetric") * np.uint8(255)),
            height=shown.shape[0],
            width=shown.shape[1],
            strength=1.0,
            num_inference_steps=steps,
            generator=torch.Generator("cpu").manual_seed(noise_seed),  # a GPU's generator would draw other noise
            output_type="np",  # a conversion to 8 bits would hide NaN
            **options,
        )
    except (TypeError, ValueError) as error:
        raise UserError(
            f"The inpainter failed ({one_line(error)}). "
            "Choose a checkpoint that takes a picture, a mask, a size and a strength."
        ) from error
    finally:
        pipeline.maybe_free_model_hooks()  # diffusers takes an offloaded network off the card only after a success
    return upscale_fill(_checked_picture(answer, shown)[: touched.shape[0], : touched.shape[1]], hole)
