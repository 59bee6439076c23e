"""Every model that has a name.

To add a model, add one record to `MODELS`: a `NetworkSpec` for a network on the hub, or a `ModelSpec` for any other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaguar_utils.imaging.frames import IMAGENET, Normalisation, Picture
from jaguar_utils.models import baselines, checkpoints
from jaguar_utils.models.base import Kind, Model, embedding_model
from jaguar_utils.models.checkpoints import CLIP, HALF, NetworkSpec, Pooling, Problem, Recipe
from jaguar_utils.models.matchers import learned, sift
from jaguar_utils.models.networks import network_model
from jaguar_utils.runtime import store
from jaguar_utils.runtime.parallel import in_parallel
from jaguar_utils.study.settings import ModelSettings

APACHE = "Apache-2.0"
NON_COMMERCIAL = "CC BY-NC 4.0"
DINOV3 = "DINOv3 License"
EITHER_FORMAT = (checkpoints.SAFETENSORS, "pytorch_model.bin")
UNTRAINED = "resnet18-untrained"
RANDOM_WEIGHTS = store.Step("random weights", 1, ("torch", "timm"))


@dataclass(frozen=True)
class ModelSpec:
    """The record of a model with its own `load`. `missing` lists what that lacks. A `pairwise` one is a matcher."""

    kind: Kind
    description: str
    load: Callable[[str, ModelSettings], Model]
    source: str = "this project"
    licence: str = "MIT"
    missing: Callable[[str, ModelSettings], list[Problem]] = lambda name, settings: []
    pairwise: bool = False


def _timm(about: str, name: str, licence: str, size: int, norm: Normalisation, pooling: Pooling) -> NetworkSpec:
    return NetworkSpec(about, f"timm/{name}", licence, Recipe("timm", name.partition(".")[0], size, norm, pooling))


def _miewid(version: str) -> NetworkSpec:
    about = "EfficientNetV2-M, trained to re-identify animals"
    return NetworkSpec(about, f"conservationxlabs/miewid-{version}", "none stated", checkpoints.MIEWID, EITHER_FORMAT)


def _megadescriptor(variant: str, architecture: str) -> NetworkSpec:
    # The cards' examples normalise by 0.5. Training, and the repositories' config.json, use ImageNet's values.
    recipe = Recipe("timm", architecture, int(variant[-3:]), IMAGENET, "mean", "bilinear")
    about = f"Swin-{variant[0]}, trained to re-identify animals"
    return NetworkSpec(about, f"BVRA/MegaDescriptor-{variant}", NON_COMMERCIAL, recipe, EITHER_FORMAT)


def _radio(variant: str, architecture: str, known_as: str) -> NetworkSpec:
    about = f"ViT-{variant}/16, distilled from several foundation models"
    recipe = Recipe("radio", architecture, 512, checkpoints.UNCHANGED, "summary")
    return NetworkSpec(about, f"nvidia/C-RADIOv4-{variant}", "NVIDIA Open Model License", recipe, known_as=known_as)


def _mefem(variant: str, architecture: str) -> NetworkSpec:
    recipe = Recipe("timm", architecture, 224, IMAGENET, "class token")
    about = f"ViT-{variant}/16, self-supervised on human faces"
    return NetworkSpec(about, "boretsyury/MeFEm", "CC BY 4.0", recipe, (f"MeFEm-{variant}.pth.tar",))


def _learned(about: str, load: Callable[..., Model], weights: learned.Weights, licence: str) -> ModelSpec:
    return ModelSpec("pretrained", about, load, ", ".join(weights.files), licence, weights.missing, pairwise=True)


def _baseline(about: str, describe: Callable[[Picture], ArrayLike], version: int = 1) -> ModelSpec:
    step = store.Step(describe.__name__, version, ("pillow", "scikit-image", store.OPENCV))

    def load(name: str, settings: ModelSettings) -> Model:
        key = step.key(name)  # two functions may have one `__name__`
        return embedding_model(name, "hand-made", key, lambda batch: np.array(in_parallel(describe, batch, name)))

    return ModelSpec("hand-made", about, load)


def random_checkpoint() -> checkpoints.Checkpoint:
    """A ResNet-18 with the same random weights every time, kept as a file in the store."""

    def write(file: Path) -> None:
        import timm
        import torch
        from safetensors.torch import save

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            # timm starts each residual branch at zero, which would leave nothing but the shortcuts.
            file.write_bytes(save(timm.create_model("resnet18", num_classes=0, zero_init_last=False).state_dict()))

    file = store.fetch_file("untrained", RANDOM_WEIGHTS.key(), ".safetensors", write)
    return checkpoints.Checkpoint(file, Recipe("timm", "resnet18", 224, IMAGENET, "mean"))


def _untrained(name: str, settings: ModelSettings) -> Model:
    return network_model(name, "untrained", random_checkpoint(), settings.device, settings.precision)


MODELS: dict[str, NetworkSpec | ModelSpec] = {
    "miewid-msv2": _miewid("msv2"),
    "miewid-msv3": _miewid("msv3"),
    "megadescriptor-t": _megadescriptor("T-224", "swin_tiny_patch4_window7_224"),
    "megadescriptor-s": _megadescriptor("S-224", "swin_small_patch4_window7_224"),
    "megadescriptor-b": _megadescriptor("B-224", "swin_base_patch4_window7_224"),
    "megadescriptor-l-224": _megadescriptor("L-224", "swin_large_patch4_window7_224"),
    "megadescriptor-l-384": _megadescriptor("L-384", "swin_large_patch4_window12_384"),
    "dinov2-small": NetworkSpec(
        "self-supervised ViT-S/14",
        "facebook/dinov2-small",
        APACHE,
        Recipe("transformers", None, 224, IMAGENET, "class token"),
        known_as="dinov2 384x12/14",
    ),
    "dinov2-base": NetworkSpec(
        "self-supervised ViT-B/14",
        "facebook/dinov2-base",
        APACHE,
        Recipe("transformers", None, 224, IMAGENET, "class token"),
        known_as="dinov2 768x12/14",
    ),
    # timm would average the patches. DINOv3's own code gives the class token.
    "dinov3-small": _timm(
        "self-supervised ViT-S/16", "vit_small_patch16_dinov3.lvd1689m", DINOV3, 256, IMAGENET, "class token"
    ),
    "dinov3-base": _timm(
        "self-supervised ViT-B/16", "vit_base_patch16_dinov3.lvd1689m", DINOV3, 256, IMAGENET, "class token"
    ),
    "dinov3-large": _timm(
        "self-supervised ViT-L/16", "vit_large_patch16_dinov3.lvd1689m", DINOV3, 256, IMAGENET, "class token"
    ),
    "dinov3-convnext-base": _timm(
        "ConvNeXt-B, distilled from DINOv3", "convnext_base.dinov3_lvd1689m", DINOV3, 224, IMAGENET, "mean"
    ),
    "dinov3-convnext-large": _timm(
        "ConvNeXt-L, distilled from DINOv3", "convnext_large.dinov3_lvd1689m", DINOV3, 224, IMAGENET, "mean"
    ),
    # It was trained with ImageNet's values. The 0.5 in its image processor is only transformers' default.
    "ijepa-huge": NetworkSpec(
        "self-supervised ViT-H/14",
        "facebook/ijepa_vith14_1k",
        NON_COMMERCIAL,
        Recipe("transformers", None, 224, IMAGENET, "mean", "bilinear"),
        known_as="ijepa 1280x32/14",
    ),
    "mefem-small": _mefem("S", "vit_small_patch16_224"),
    "mefem-base": _mefem("B", "vit_base_patch16_224"),
    "c-radiov4-so400m": _radio("SO400M", "vit_so400m_patch16_radio_v4", "radio 1152x27/16"),
    "c-radiov4-huge": _radio("H", "vit_huge_patch16_radio_v4", "radio 1280x32/16"),
    "clip-vit-b16": NetworkSpec(
        "OpenAI's ViT-B/16, trained on captions",
        "timm/vit_base_patch16_clip_224.openai",
        "MIT",
        Recipe("open_clip", "ViT-B-16-quickgelu", 224, CLIP, "projection"),
        checkpoints.OPEN_CLIP_FILES,
        known_as="open_clip 768x12/16 quickgelu",
    ),
    "eva02-large": _timm(
        "ImageNet EVA-02 ViT-L/14", "eva02_large_patch14_448.mim_m38m_ft_in22k_in1k", "MIT", 448, CLIP, "mean"
    ),
    "efficientnetv2-m": _timm(
        "ImageNet EfficientNetV2-M", "tf_efficientnetv2_m.in21k_ft_in1k", APACHE, 480, HALF, "mean"
    ),
    "efficientnet-b0": _timm("ImageNet EfficientNet-B0", "efficientnet_b0.ra_in1k", APACHE, 224, IMAGENET, "mean"),
    "convnext-tiny": _timm("ImageNet ConvNeXt-T", "convnext_tiny.fb_in22k_ft_in1k", APACHE, 224, IMAGENET, "mean"),
    "convnext-base": _timm("ImageNet ConvNeXt-B", "convnext_base.fb_in22k_ft_in1k", APACHE, 224, IMAGENET, "mean"),
    "convnextv2-base": _timm(
        "ImageNet ConvNeXt V2-B", "convnextv2_base.fcmae_ft_in22k_in1k", NON_COMMERCIAL, 224, IMAGENET, "mean"
    ),
    "swin-tiny": _timm("ImageNet Swin-T", "swin_tiny_patch4_window7_224.ms_in1k", "MIT", 224, IMAGENET, "mean"),
    "swin-base": _timm(
        "ImageNet Swin-B", "swin_base_patch4_window7_224.ms_in22k_ft_in1k", "MIT", 224, IMAGENET, "mean"
    ),
    "vit-base": NetworkSpec(
        "ImageNet ViT-B/16",
        "google/vit-base-patch16-224",
        APACHE,
        Recipe("transformers", None, 224, HALF, "class token", "bilinear"),
        known_as="vit 768x12/16",
    ),
    "resnet50": _timm("ImageNet ResNet-50", "resnet50.a1_in1k", APACHE, 224, IMAGENET, "mean"),
    "resnet18": _timm("ImageNet ResNet-18", "resnet18.a1_in1k", APACHE, 224, IMAGENET, "mean"),
    UNTRAINED: ModelSpec("untrained", "ResNet-18, random weights", _untrained),
    "sift": ModelSpec("hand-made", "matches local patches of pattern", sift.load_sift, pairwise=True),
    "aliked": _learned(
        "ALIKED keypoints, matched by LightGlue", learned.load_aliked, learned.ALIKED_WEIGHTS, f"BSD-3-Clause, {APACHE}"
    ),
    "aliked-mnn": _learned(
        "ALIKED keypoints, matched as mutual nearest neighbours",
        learned.load_aliked,
        learned.ALIKED_MNN_WEIGHTS,
        "BSD-3-Clause",
    ),
    "loftr": _learned("LoFTR, dense matching, outdoor weights", learned.load_loftr, learned.LOFTR_WEIGHTS, APACHE),
    "vlad": ModelSpec("hand-made", "pools local patches of pattern into one vector", sift.load_vlad),
    "colour-histogram": _baseline("counts colours", baselines.colour_histogram),
    "texture-histogram": _baseline("counts kinds of fine grain", baselines.texture_histogram),
    "gradient-histogram": _baseline("directions of edges, on a grid", baselines.gradient_histogram),
    "thumbnail": _baseline("the picture at 16 x 16", baselines.thumbnail),
}
