"""What the samples are given: pictures, photo sets and tiny random checkpoints.

Pictures are made with whole numbers only. Some steps take their seed from a picture's bytes, so no pixel may depend on
how a processor rounds. Each checkpoint seeds torch itself, since loading a network draws random numbers too.
"""

import json
import re

import numpy as np
import pandas as pd
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.models._hub import save_for_hf

from jaguar_utils import lab
from jaguar_utils.study.loading import study_from_data

TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
MEAN, STD = [0.2, 0.5, 0.7], [0.3, 0.2, 0.4]


def picture(seed, height=64, width=96):
    """Coloured blotches of three sizes, and grain."""
    rng = np.random.default_rng(seed)
    total = rng.integers(-6, 7, (height, width, 3)) - 64
    for cell in (4, 9, 30):
        coarse = rng.integers(256, size=(height // cell + 2, width // cell + 2, 3), dtype=np.uint8)
        total += np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)) // 2
    return total.clip(1, 255).astype(np.uint8)


def animal(seed, height=64, width=96):
    """A lopsided mask: a body, a head, and two legs whose length sets its solidity."""
    rows, columns = np.indices((height, width))
    y, x = 100 * rows // height, 100 * columns // width
    shift, reach = np.random.default_rng(seed).integers((-5, 62), (6, 92))
    body = 9 * (y - 45) ** 2 + 4 * (x - 46 - shift) ** 2 < 3200
    legs = (y > 45) & (y < reach) & ((abs(x - 33) < 5) | (abs(x - 60) < 4))
    return body | legs | ((y - 30) ** 2 + (x - 74 - shift) ** 2 < 130)


def frame(seed, height=64, width=96):
    return lab.Frame(picture(seed, height, width), animal(seed, height, width))


def saved(pixels, file, **options):
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, **options)
    return file


def write_manifest(folder, animals):
    """Four photos of each animal, in two encounters, at three sites in all. The last two animals are the test set."""
    folder.mkdir()
    rows = []
    for number, (identity, visit, moment) in enumerate(np.ndindex(animals, 2, 2)):
        mask = animal(number)
        coat = picture([1, identity]) // 2 + picture([2, number]) // 2
        saved(np.where(mask[..., None], coat, picture([3, identity, visit]) // (1 + moment)), folder / f"{number}.png")
        saved(mask, folder / f"mask-{number}.png")
        part = "test" if identity >= animals - 2 else "validation" if identity >= animals - 5 else "train"
        labels = f"cat{identity}", ("left", "right")[visit], f"e{identity}-{visit}", f"s{(identity + visit) % 3}", part
        rows.append((f"{number}.png", f"mask-{number}.png", *labels))
    table = pd.DataFrame(rows, columns=["path", "mask", "identity", "side", "encounter", "site", "split"])
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def study(data="unread.csv", **settings):
    return study_from_data(data, name="sample", device="cpu", **{"infer_sides": False, "check_masks": False} | settings)


def model(name, **settings):
    (loaded,) = lab.load_models(study(models=[str(name)], **settings))
    return loaded


@torch.no_grad()
def stirred(network):
    """A fresh network's norms and biases do nothing, which would hide whether they are applied."""
    for value in network.state_dict().values():
        if value.ndim == 1 and value.is_floating_point():
            value.add_(0.2 * torch.rand_like(value))
    return network.eval()


def save_timm(folder, architecture="test_resnet", size=32, **options):
    torch.manual_seed(0)
    network = stirred(timm.create_model(architecture, **options))
    network.pretrained_cfg |= {"input_size": (3, size, size), "mean": MEAN, "std": STD}
    save_for_hf(network, str(folder), safe_serialization=True)
    return folder


def save_transformers(folder, config):
    torch.manual_seed(0)
    stirred(transformers.AutoModel.from_config(config)).save_pretrained(folder)
    transformers.ViTImageProcessor(size=32, image_mean=MEAN, image_std=STD).save_pretrained(folder)
    return folder


def save_open_clip(folder):
    import open_clip

    torch.manual_seed(0)
    config = {
        "embed_dim": 8,
        "vision_cfg": {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8},
        "text_cfg": {"context_length": 4, "vocab_size": 9, "width": 8, "heads": 1, "layers": 1},
    }
    folder.mkdir()
    save_file(stirred(open_clip.CLIP(**config)).state_dict(), folder / "open_clip_model.safetensors")
    settings = {"model_cfg": config, "preprocess_cfg": {"mean": MEAN, "std": STD}}
    (folder / "open_clip_config.json").write_text(json.dumps(settings))
    return folder


def save_miewid(folder):
    torch.manual_seed(0)
    backbone = timm.create_model("test_efficientnet", num_classes=0, global_pool="")
    network = stirred(torch.nn.ModuleDict({"backbone": backbone, "bn": torch.nn.BatchNorm1d(backbone.num_features)}))
    folder.mkdir()
    save_file(network.state_dict() | {"pooling.p": torch.tensor([2.6])}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "miewid", "model_name": "test_efficientnet"}))
    return folder


def save_radio(folder, width):
    """transformers writes NVIDIA's names for the weights. NVIDIA's network has no layer scales."""
    torch.manual_seed(0)
    shape = {"hidden_size": width, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_ratio": 2.0}
    stirred(transformers.RadioModel(transformers.RadioConfig(**shape, summary_idxs=[0, 2]))).save_pretrained(folder)
    weights = {key: value for key, value in load_file(folder / "model.safetensors").items() if "layer_scale" not in key}
    save_file(weights, folder / "nvidia.safetensors")
    return folder / "nvidia.safetensors"


@torch.no_grad()
def save_detr(folder):
    """Its queries disagree, so that some pass for animals and some do not."""
    torch.manual_seed(0)
    kinds = ["bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"]
    labels = [*kinds, "person", "boat", *(f"thing {number}" for number in range(14))]
    backbone = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4] * 3, depths=[1] * 3, layer_type="basic")
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    heads = {"encoder_attention_heads": 1, "decoder_attention_heads": 1}
    config = transformers.DetrConfig(
        backbone_config=backbone, num_queries=40, id2label=dict(enumerate(labels)), **sizes, **heads
    )
    network = transformers.DetrForObjectDetection(config)
    for name, weights in network.named_parameters():
        if weights.ndim > 1:
            torch.nn.init.kaiming_uniform_(weights).mul_(8 if "query_position" in name else 1)
    network.save_pretrained(folder)
    transformers.DetrImageProcessor().save_pretrained(folder)
    return folder


@torch.no_grad()
def _fitted(network, pixels):
    """With its batch norms fitted to one picture, a random network gives each patch a descriptor of its own."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    network.train()(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)
    return network.state_dict()


def save_aliked(folder):
    """Layers that change little, and a sharp last projection, make LightGlue match descriptors that are alike."""
    from kornia.feature import ALIKED, LightGlue

    torch.manual_seed(0)
    detector, glue = _fitted(ALIKED(), picture(9)), {}
    detector["desc_head.agg_weights"] -= 0.5
    coarse = {name: 0 * detector[name] for name in ("conv3.weight", "conv4.weight")}
    torch.save(detector | coarse, folder / "aliked-n16.pth")
    for name, values in LightGlue(None, input_dim=128).named_parameters():
        values = values.detach() * (0.001 if re.search(r"ffn\.3|_proj\.bias", name) else 1)
        if re.search(r"(input|final)_proj\.weight", name):
            values = torch.eye(*values.shape) * (30 if "final" in name else 1)
        glue[re.sub(r"transformers\.(\d+)\.(\w+)", r"\2.\1", name)] = values + 5 * ("matchability.bias" in name)
    torch.save(glue, folder / "aliked_lightglue.pth")
    return folder


def save_loftr(folder):
    from kornia.feature import LoFTR

    torch.manual_seed(0)
    network = LoFTR(None)
    _fitted(network.backbone, picture(9)[..., :1])
    weights = {f"matcher.{name}": values for name, values in network.state_dict().items()}
    torch.save({"state_dict": weights}, folder / "loftr_outdoor.ckpt")
    return folder
