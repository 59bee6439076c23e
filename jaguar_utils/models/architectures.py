"""Build a network, with one function for each family, and find its blocks.

No function runs a checkpoint's own code, or makes up a weight that its files lack.
"""

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from jaguar_utils.imaging.frames import Normalisation, Resizing
from jaguar_utils.models.checkpoints import OPEN_CLIP_CONFIG, Checkpoint, Pooling, Recipe
from jaguar_utils.models.state_dicts import Weights, read_tensors, take
from jaguar_utils.runtime.hub import load_strictly, read_config

Forward = Callable[[Tensor], Tensor]
CLASSIFIER = re.compile(r"(head|head\.fc|fc|classifier)\.(weight|bias)")
TIMM_POOLS = {"class token": "token", "mean": "avg"}


@dataclass(frozen=True)
class Encoder:
    """`forward` takes uint8 (n, 3, *shape) on any device, normalises it as in training, and gives (n, d).

    `module` holds the weights that it uses.
    """

    forward: Forward
    shape: tuple[int, ...]
    module: Any
    resizing: Resizing = "bicubic"


def on_device(module: Any, device: torch.device) -> Any:
    return module.eval().to(device, memory_format=torch.channels_last)


def normalising(
    module: Any, encode: Forward, recipe: Recipe, defaults: dict[str, Any], device: torch.device
) -> Encoder:
    """`defaults` holds the library's `mean`, `std` and `input_size`, which are used where the recipe has none."""
    normalisation = recipe.normalisation or Normalisation(defaults["mean"], defaults["std"])
    mean, std = (torch.tensor(part, device=device)[:, None, None] for part in (normalisation.mean, normalisation.std))
    shape = (recipe.size, recipe.size) if recipe.size else tuple(defaults["input_size"][-2:])
    return Encoder(lambda pixels: encode((pixels.to(device) / 255 - mean) / std), shape, module)


def _read_weights(file: Path) -> Weights:
    """The file's tensors, without the wrappers that a training script puts round them."""
    weights = read_tensors(file)
    for wrapper in ("model.", "state_dict.", "module."):
        weights = take(weights, wrapper) or weights
    return weights


def _timm_backbone(architecture: str | None, weights: Weights, pool: str) -> Any:
    """A timm network with no classifier. timm translates older layouts of the weights, such as MegaDescriptor's.

    It loads strictly only if it expects as many classes as are asked for, so it is told to expect none.
    """
    import timm

    kept = {key: value for key, value in weights.items() if not CLASSIFIER.fullmatch(key)}
    if not kept:  # timm would take that for no source, and download the architecture's default weights
        raise ValueError("it holds no weights")
    overlay = {"state_dict": kept, "num_classes": 0}
    module = timm.create_model(
        architecture, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, global_pool=pool
    )
    module.pretrained_cfg.pop("state_dict", None)  # or a second copy of the weights stays in memory
    return module


def _timm(checkpoint: Checkpoint, device: torch.device) -> Encoder:
    import timm

    recipe = checkpoint.recipe
    if recipe.pooling:
        module = _timm_backbone(recipe.architecture, _read_weights(checkpoint.weights), TIMM_POOLS[recipe.pooling])
    else:
        # The classifier is dropped after loading. Asked for none, timm would also make up any other missing weight.
        name = recipe.architecture or f"local-dir:{checkpoint.folder}"
        overlay = {"file": str(checkpoint.weights), "custom_load": False} if recipe.architecture else None
        module = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay)
        module.reset_classifier(0)
    return normalising(module, on_device(module, device), recipe, module.pretrained_cfg, device)


def _miewid(checkpoint: Checkpoint, device: torch.device) -> Encoder:
    return miewid_encoder(_read_weights(checkpoint.weights), checkpoint.recipe, device)


def miewid_encoder(weights: Weights, recipe: Recipe, device: torch.device) -> Encoder:
    """A timm backbone, the generalised mean of its map, mean(x ** p) ** (1 / p), and a batch norm."""
    # The hub's code keeps the learned exponent under the first name, and the authors' training code under the second.
    exponents = [weights.pop(key) for key in ("backbone.global_pool.p", "pooling.p") if key in weights]
    if len(exponents) != 1:
        raise ValueError(f"it must hold one exponent for GeM pooling, and holds {len(exponents)}")
    exponent = exponents[0].float().to(device)
    backbone = on_device(_timm_backbone(recipe.architecture, take(weights, "backbone."), "avg"), device)
    norm = nn.BatchNorm1d(backbone.num_features).eval().to(device)
    norm.load_state_dict(take(weights, "bn."))
    if unknown := [key for key in weights if not key.startswith("final.")]:  # `final` is the training loss's head
        raise ValueError(f"it holds weights that do not fit MiewID, such as {unknown[0]}")

    def encode(pixels: Tensor) -> Tensor:
        powers = backbone.forward_features(pixels).clamp(min=1e-6) ** exponent
        return norm(powers.mean(dim=(2, 3)) ** (1 / exponent))

    return normalising(nn.ModuleDict({"backbone": backbone, "bn": norm}), encode, recipe, {}, device)


def _radio(checkpoint: Checkpoint, device: torch.device) -> Encoder:
    """NVIDIA's summary: the class tokens that its file lists, one for each teacher, joined end to end.

    timm reads NVIDIA's weights, but drops that list and the network's own normalisation, so both are applied here.
    transformers' RadioModel gives the same, but only from a config.json that was written for it.
    """
    weights = _read_weights(checkpoint.weights)
    chosen = weights["radio_model.summary_idxs"].long().to(device)
    mean, std = (weights[f"radio_model.input_conditioner.norm_{part}"].float().to(device) for part in ("mean", "std"))
    backbone = on_device(_timm_backbone(checkpoint.recipe.architecture, weights, "token"), device)

    def encode(pixels: Tensor) -> Tensor:
        return backbone.forward_features((pixels - mean) / std)[:, chosen].flatten(1)

    return normalising(backbone, encode, checkpoint.recipe, {}, device)


def _open_clip(checkpoint: Checkpoint, device: torch.device) -> Encoder:
    import open_clip

    if architecture := checkpoint.recipe.architecture:
        module = open_clip.create_model(architecture, pretrained=str(checkpoint.weights), require_pretrained=True)
    else:
        config = read_config(checkpoint.folder / OPEN_CLIP_CONFIG)
        if text_model := config["model_cfg"].get("text_cfg", {}).get("hf_model_name"):
            from transformers import AutoConfig

            # open_clip builds the text half too, and would offer to run its remote code. This refuses it first.
            AutoConfig.from_pretrained(text_model, trust_remote_code=False)
        module = open_clip.create_model(f"local-dir:{checkpoint.folder}", require_pretrained=True)
    defaults = open_clip.get_model_preprocess_cfg(module)
    shape = open_clip.utils.to_2tuple(defaults["size"])
    encode = on_device(module, device).encode_image
    return normalising(module, encode, checkpoint.recipe, defaults | {"input_size": shape}, device)


def _pooling(module: Any, asked: Pooling | None) -> Callable[[Any], Tensor]:
    """By default the library's pooled output, but not that of ViT's dense layer, which most checkpoints lack."""
    names = dict(module.named_parameters())
    pooled_outputs = () if asked or "pooler.dense.weight" in names else ("summary", "pooler_output")
    class_token = asked == "class token" if asked else any(name.endswith("cls_token") for name in names)

    def pool(output: Any) -> Tensor:
        for name in pooled_outputs:
            if name in output:
                return output[name].flatten(1)
        tokens = output.last_hidden_state
        if tokens.ndim != 3:
            raise ValueError("it gives a map of features, and no vector for the whole picture")
        return tokens[:, 0] if class_token else tokens.mean(dim=1)

    return pool


def _transformers(checkpoint: Checkpoint, device: torch.device) -> Encoder:
    from transformers import AutoImageProcessor, AutoModel

    recipe = checkpoint.recipe
    module = on_device(load_strictly(AutoModel, checkpoint.folder), device)
    module.config.mask_ratio = 0.0  # a masked autoencoder hides random patches even when it is not training
    processor = AutoImageProcessor.from_pretrained(checkpoint.folder, trust_remote_code=False)
    if recipe.normalisation:
        processor.do_normalize = True
        processor.image_mean = recipe.normalisation.mean
        processor.image_std = recipe.normalisation.std
    encode = getattr(module, "get_image_features", module)  # the image half of a model such as CLIP
    pool = _pooling(module, recipe.pooling)

    def forward(pixels: Tensor) -> Tensor:
        prepared = processor(
            pixels.to(device if processor.backend == "torchvision" else "cpu"),
            do_resize=False,
            do_center_crop=False,
            input_data_format="channels_first",
            return_tensors="pt",
        )
        return pool(encode(pixel_values=prepared["pixel_values"].to(device)))

    size = dict(processor.crop_size if processor.do_center_crop else processor.size)
    shape = tuple(recipe.size or size.get(axis) or size["shortest_edge"] for axis in ("height", "width"))
    return Encoder(forward, shape, module)


LOADERS = {"timm": _timm, "transformers": _transformers, "open_clip": _open_clip, "miewid": _miewid, "radio": _radio}


def blank_picture(encoder: Encoder) -> Tensor:
    return torch.zeros(1, 3, *encoder.shape, dtype=torch.uint8)


def in_order_of_use(encoder: Encoder) -> dict[str, nn.Module]:
    """The modules that a picture passes through, by name and in that order."""
    used: dict[str, nn.Module] = {}
    with ExitStack() as hooks, torch.no_grad():
        for name, module in encoder.module.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda part, _, name=name: used.update({name: part})))
        encoder.forward(blank_picture(encoder))
    return used


def block_names(used: dict[str, nn.Module]) -> list[str]:
    """Find a network's repeated blocks. Every library numbers them, as in `layer3.0` or `blocks.11`.

    A numbered module is a block if it has parts, unless it is a stage, which is one that holds such blocks.
    """
    numbered = [name for name, module in used.items() if name.rpartition(".")[2].isdigit() and list(module.children())]
    return [name for name in numbered if not any(other.startswith(f"{name}.") for other in numbered)]


class _BlockReached(Exception):
    """Carries a block's output out of a forward pass that has no other way to end early."""


def truncate(encoder: Encoder, block: str) -> Encoder:
    """End the network at `block` for good. That block's output is averaged over the picture."""
    last = encoder.module.get_submodule(block)
    convolutional = any(isinstance(part, nn.Conv2d) for part in last.modules())

    def stop(module: nn.Module, inputs: Any, output: Any) -> None:
        raise _BlockReached(output if isinstance(output, Tensor) else output[0])

    last.register_forward_hook(stop)

    def forward(pixels: Tensor) -> Tensor:
        try:
            encoder.forward(pixels)
        except _BlockReached as reached:
            (output,) = reached.args
            # A transformer has its channels last, whether its tokens lie in a row or on a grid.
            channels_last = output.movedim(1, -1) if convolutional and output.ndim == 4 else output
            return channels_last.float().flatten(1, -2).mean(dim=1)
        raise ValueError(f"it never runs {block}")

    return replace(encoder, forward=forward)
