"""Each published network, with random weights in its repository's own layout, against a forward pass written here.

Sizes, normalisations and file names are spelled out again on purpose: none is read from the records.
"""

import argparse
import json
import os
import re
from functools import partial

import cv2
import numpy as np
import open_clip
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.models._hub import save_for_hf
from torchvision import transforms

from helpers import ROOT, blocks
from jaguar_utils.imaging.frames import Normalisation
from jaguar_utils.models import checkpoints
from jaguar_utils.models.checkpoints import NetworkSpec
from jaguar_utils.models.inference import load_network
from jaguar_utils.models.loading import backbone_checkpoint, load_model, load_models, missing_models
from jaguar_utils.models.registry import MODELS
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import load_study
from jaguar_utils.study.training import Training
from jaguar_utils.train.backbones import TunedBackbone

NETWORKS = {name: spec for name, spec in MODELS.items() if isinstance(spec, NetworkSpec)}
PHOTO = blocks(0)
IMAGENET = (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
OPENAI = (open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
HALF = (0.5, 0.5)
NARROW_VIT = {"depth": 1, "embed_dim": 32, "num_heads": 16, "mlp_ratio": 2}
TINY_CLIP = {
    "embed_dim": 8,
    "vision_cfg": {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8},
    "text_cfg": {"context_length": 4, "vocab_size": 9, "width": 8, "heads": 1, "layers": 1},
}


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def pixels(size, normalisation=(0, 1), resizing="bicubic"):
    if resizing == "opencv":
        resized = cv2.resize(PHOTO, (size, size))
    else:
        resized = transforms.Resize((size, size), transforms.InterpolationMode(resizing))(Image.fromarray(PHOTO))
    return transforms.Normalize(*normalisation)(transforms.ToTensor()(resized))[None]


def perturbed(network):
    """A fresh network's layer scales are near 0 and its norms do nothing, which would hide a weight left unloaded."""
    for name, value in network.state_dict().items():
        if value.ndim == 1 and value.is_floating_point():
            value.add_(torch.rand_like(value) * 0.2 - (0 if "gamma" in name or "running_var" in name else 0.1))
    return network.eval()


def calibrated(network):
    """Without statistics of its own, a deep network of batch norms blows rounding errors up into the whole answer."""
    norms = {name: part for name, part in network.named_modules() if isinstance(part, torch.nn.BatchNorm2d)}
    for name, norm in norms.items():
        norm.momentum = 0.9  # a tenth of the fresh variance of 1 stays, so that no channel is divided by nearly 0
        norm.weight.mul_(0.2 if name.endswith("bn3") else 1)
    if norms:
        network.train()(pixels(160, IMAGENET))
    return network.eval()


def assert_embeds(name, expected, **settings):
    (model,) = load_models(load_study(models=[name], device="cpu", **settings))
    found, mirrored = model.extract([PHOTO, PHOTO[:, ::-1]])
    assert found.shape == expected[0].shape
    # Random networks answer much the same to every picture, so the yardstick is what a flip changes.
    assert np.linalg.norm(found - expected[0].numpy()) < 0.005 * np.linalg.norm(found - mirrored)
    return model


def write_json(file, **settings):
    file.write_text(json.dumps(settings))


# Each of these writes a repository, and returns the embedding that the photo should get from it.


def timm_repository(folder, name, size, normalisation=IMAGENET, class_token=False):
    network = calibrated(perturbed(timm.create_model(name)))
    save_for_hf(network, str(folder), safe_serialization=True)
    features = network.forward_features(pixels(size, normalisation))
    return features[:, 0] if class_token else network.forward_head(features, pre_logits=True)


def miewid(folder, architecture="efficientnetv2_rw_m", exponent="backbone.global_pool.p"):
    backbone = timm.create_model(architecture, num_classes=0, global_pool="")
    width = backbone.num_features
    parts = {"backbone": backbone, "bn": torch.nn.BatchNorm1d(width), "final": torch.nn.Linear(width, 10)}
    network = perturbed(torch.nn.ModuleDict(parts))
    calibrated(backbone)
    save_file(network.state_dict() | {exponent: torch.tensor([2.6])}, folder / "model.safetensors")
    code = {"AutoModel": "modeling_miewid.MiewIdNet"}
    write_json(folder / "config.json", model_type="miewid", model_name=architecture, auto_map=code)
    (folder / "modeling_miewid.py").write_text("raise SystemExit('remote code was run')")
    features = backbone(pixels(440, IMAGENET, "opencv")).clamp(min=1e-6)
    sums = torch.nn.functional.lp_pool2d(features, 2.6, features.shape[2:]).flatten(1)
    return network.bn(sums / features[0, 0].numel() ** (1 / 2.6))


def megadescriptor(folder, architecture, size):
    """A training checkpoint from timm 0.6, whose stages ended with the downsampling that now begins the next."""
    network = perturbed(timm.create_model(architecture, num_classes=0))
    old = {
        re.sub(r"layers\.(\d)\.downsample", lambda found: f"layers.{int(found[1]) - 1}.downsample", key): value
        for key, value in network.state_dict().items()
    }
    old |= {
        "layers.0.blocks.1.attn_mask": torch.zeros(4),
        "layers.0.blocks.0.attn.relative_position_index": torch.zeros(4),
    }
    saved = {"model": old, "optimizer": {"state": {}}, "epoch": 100, "args": argparse.Namespace(lr=0.001)}
    torch.save(saved, folder / "pytorch_model.bin")
    write_json(folder / "config.json", architecture=architecture, num_classes=0)
    return network.forward_features(pixels(size, IMAGENET, "bilinear")).mean(dim=(1, 2))


def mefem(folder, architecture, file):
    network = perturbed(timm.create_model(architecture, num_classes=0))
    torch.save(network.state_dict(), folder / file)
    return network.forward_features(pixels(224, IMAGENET))[:, 0]


def transformers_repository(folder, family, width, depth, heads, normalisation, class_token=True, **settings):
    shape = {"hidden_size": width, "num_hidden_layers": depth, "num_attention_heads": heads}
    network = perturbed(
        transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **shape, **settings))
    )
    network.save_pretrained(folder)
    # The record's values hold, whatever the processor says.
    transformers.ViTImageProcessor(size=96, image_mean=[0.1] * 3, image_std=[0.9] * 3).save_pretrained(folder)
    tokens = network(pixels(224, normalisation, "bicubic" if family == "dinov2" else "bilinear")).last_hidden_state
    return tokens[:, 0] if class_token else tokens.mean(dim=1)


def radio(folder, width, depth, hidden):
    """transformers writes NVIDIA's names for the weights, and is another implementation than the one under test."""
    config = transformers.RadioConfig(
        hidden_size=width, num_hidden_layers=depth, mlp_ratio=hidden / width, summary_idxs=[0, 2]
    )
    network = perturbed(transformers.RadioModel(config))
    for name, value in network.named_parameters():
        if "layer_scale" in name:  # NVIDIA's network has none
            value.fill_(1)
    network.save_pretrained(folder)
    weights = {key: value for key, value in load_file(folder / "model.safetensors").items() if "layer_scale" not in key}
    assert all(key.startswith("radio_model.") for key in weights)
    save_file(weights, folder / "nvidia.safetensors")
    (folder / "nvidia.safetensors").replace(folder / "model.safetensors")
    write_json(folder / "config.json", architectures=["RADIOModel"], auto_map={"AutoModel": "hf_model.RADIOModel"})
    return network(pixels(512)).summary


def clip(folder, config=None, size=224, normalisation=OPENAI, file="open_clip_model.safetensors"):
    config = config or open_clip.get_model_config("ViT-B-16") | {"quick_gelu": True}
    network = perturbed(open_clip.CLIP(**config))
    (save_file if file.endswith(".safetensors") else torch.save)(network.state_dict(), folder / file)
    preparation = dict(zip(("mean", "std"), normalisation, strict=True))
    write_json(folder / "open_clip_config.json", model_cfg=config, preprocess_cfg=preparation)
    write_json(folder / "config.json", architecture="vit_base_patch16_clip_224")
    return network.visual(pixels(size, normalisation))


def from_timm(name, size, normalisation=IMAGENET, class_token=False):
    write = partial(timm_repository, name=name, size=size, normalisation=normalisation, class_token=class_token)
    return f"timm/{name}", write


def from_bvra(variant, architecture, size):
    return f"BVRA/MegaDescriptor-{variant}", partial(megadescriptor, architecture=architecture, size=size)


SMALL = {
    "miewid-msv3": ("conservationxlabs/miewid-msv3", miewid),
    "megadescriptor-t": from_bvra("T-224", "swin_tiny_patch4_window7_224", 224),
    "dinov2-small": (
        "facebook/dinov2-small",
        lambda folder: transformers_repository(folder, "dinov2", 384, 12, 6, IMAGENET, image_size=518, patch_size=14),
    ),
    "dinov3-small": from_timm("vit_small_patch16_dinov3.lvd1689m", 256, class_token=True),
    "mefem-small": ("boretsyury/MeFEm", lambda folder: mefem(folder, "vit_small_patch16_224", "MeFEm-S.pth.tar")),
    "efficientnet-b0": from_timm("efficientnet_b0.ra_in1k", 224),
    "convnext-tiny": from_timm("convnext_tiny.fb_in22k_ft_in1k", 224),
    "swin-tiny": from_timm("swin_tiny_patch4_window7_224.ms_in1k", 224),
    "resnet18": from_timm("resnet18.a1_in1k", 224),
    "resnet50": from_timm("resnet50.a1_in1k", 224),
}
LARGE = {
    "miewid-msv2": ("conservationxlabs/miewid-msv2", partial(miewid, exponent="pooling.p")),
    "megadescriptor-s": from_bvra("S-224", "swin_small_patch4_window7_224", 224),
    "megadescriptor-b": from_bvra("B-224", "swin_base_patch4_window7_224", 224),
    "megadescriptor-l-224": from_bvra("L-224", "swin_large_patch4_window7_224", 224),
    "megadescriptor-l-384": from_bvra("L-384", "swin_large_patch4_window12_384", 384),
    "dinov3-base": from_timm("vit_base_patch16_dinov3.lvd1689m", 256, class_token=True),
    "dinov3-large": from_timm("vit_large_patch16_dinov3.lvd1689m", 256, class_token=True),
    "dinov3-convnext-base": from_timm("convnext_base.dinov3_lvd1689m", 224),
    "dinov3-convnext-large": from_timm("convnext_large.dinov3_lvd1689m", 224),
    "eva02-large": from_timm("eva02_large_patch14_448.mim_m38m_ft_in22k_in1k", 448, OPENAI),
    "efficientnetv2-m": from_timm("tf_efficientnetv2_m.in21k_ft_in1k", 480, HALF),
    "ijepa-huge": (
        "facebook/ijepa_vith14_1k",
        lambda folder: transformers_repository(
            folder, "ijepa", 1280, 32, 16, IMAGENET, class_token=False, patch_size=14, intermediate_size=5120
        ),
    ),
    "dinov2-base": (
        "facebook/dinov2-base",
        lambda folder: transformers_repository(folder, "dinov2", 768, 12, 12, IMAGENET, image_size=518, patch_size=14),
    ),
    "convnext-base": from_timm("convnext_base.fb_in22k_ft_in1k", 224),
    "convnextv2-base": from_timm("convnextv2_base.fcmae_ft_in22k_in1k", 224),
    "c-radiov4-so400m": ("nvidia/C-RADIOv4-SO400M", lambda folder: radio(folder, 1152, 27, 4304)),
    "c-radiov4-huge": ("nvidia/C-RADIOv4-H", lambda folder: radio(folder, 1280, 32, 5120)),
    "swin-base": from_timm("swin_base_patch4_window7_224.ms_in22k_ft_in1k", 224),
    "mefem-base": ("boretsyury/MeFEm", lambda folder: mefem(folder, "vit_base_patch16_224", "MeFEm-B.pth.tar")),
    "clip-vit-b16": ("timm/vit_base_patch16_clip_224.openai", clip),
    "vit-base": (
        "google/vit-base-patch16-224",
        lambda folder: transformers_repository(folder, "vit", 768, 12, 12, HALF),
    ),
}
MARKS = dict.fromkeys(SMALL, pytest.mark.slow) | dict.fromkeys(LARGE, pytest.mark.large) | {"resnet18": ()}
every_record = pytest.mark.parametrize("name", [pytest.param(name, marks=mark) for name, mark in MARKS.items()])


def test_no_record_goes_untested():
    assert {name: found[0] for name, found in (SMALL | LARGE).items()} == {n: MODELS[n].source for n in NETWORKS}


@every_record
def test_a_record_runs_its_real_architecture_from_the_hub_or_from_a_copy(name, fake_hub):
    repository, write = (SMALL | LARGE)[name]
    downloaded = assert_embeds(name, write(fake_hub.folder(repository)))
    assert not [file for file in fake_hub.downloads if file.endswith(".py")]
    copied = load_model(name, load_study(checkpoints={name: fake_hub.folder(repository)}))
    # One key means the same weights under the same recipe.
    assert (downloaded.kind, copied.kind, copied.key) == ("pretrained", "supplied", downloaded.key)


@every_record
def test_a_record_s_last_block_can_be_tuned(name, tmp_path):
    (tmp_path / "copy").mkdir()
    (SMALL | LARGE)[name][1](tmp_path / "copy")
    found = backbone_checkpoint(name, {name: tmp_path / "copy"})
    encoder = load_network(name, found, "cpu").encoder
    with torch.enable_grad():
        tuned = TunedBackbone(encoder, Training(tune="last", blocks=1), None, torch.device("cpu"), torch.float32).tuned
    share = sum(weight.numel() for weight in tuned.values()) / sum(w.numel() for w in encoder.module.parameters())
    assert 0.005 < share < 0.5
    assert tuned.keys() <= encoder.module.state_dict().keys()


@pytest.mark.parametrize(
    ("name", "write", "shape"),
    [
        ("c-radiov4-so400m", partial(radio, width=32, depth=1, hidden=64), NARROW_VIT),
        ("mefem-small", SMALL["mefem-small"][1], NARROW_VIT),
        ("dinov3-small", SMALL["dinov3-small"][1], NARROW_VIT | {"num_heads": 2}),
        ("megadescriptor-t", SMALL["megadescriptor-t"][1], {"embed_dim": 12, "depths": (2, 1, 1, 1)}),
        ("dinov2-small", lambda folder: transformers_repository(folder, "dinov2", 16, 1, 2, IMAGENET), {}),
    ],
)
def test_a_record_runs_a_narrow_copy_of_its_architecture(name, write, shape, fake_hub, monkeypatch):
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, **shape))
    assert_embeds(name, write(fake_hub.folder(MODELS[name].source)))


def test_a_radio_folder_for_transformers_gives_its_summary_too(tmp_path):
    config = transformers.RadioConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, max_img_size=64)
    network = perturbed(transformers.RadioModel(config))
    network.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size=32, do_normalize=False).save_pretrained(tmp_path)
    assert_embeds(tmp_path, network(pixels(32)).summary)


@pytest.mark.parametrize("exponent", ["backbone.global_pool.p", "pooling.p"])
def test_a_miewid_folder_runs_with_its_learned_exponent(tmp_path, exponent):
    assert_embeds(tmp_path, miewid(tmp_path, "test_efficientnet", exponent))


@pytest.mark.parametrize(
    ("key", "renamed", "message"),
    [
        ("backbone.global_pool.p", "final.p", "one exponent"),
        ("bn.running_mean", "final.mean", "Missing key.*running_mean"),
        ("backbone.conv_head.weight", "final.conv", "Missing key.*conv_head"),
        ("final.weight", "fc.weight", "do not fit MiewID, such as fc.weight"),
    ],
)
def test_miewid_neither_makes_up_a_weight_nor_ignores_one(tmp_path, key, renamed, message):
    expected = miewid(tmp_path, "test_efficientnet")
    weights = {name: value.clone() for name, value in load_file(tmp_path / "model.safetensors").items()}
    weights[renamed] = weights.pop(key)
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=message):
        assert_embeds(tmp_path, expected)


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


@pytest.mark.parametrize(
    ("name", "file"), [("mefem-small", "MeFEm-S.pth.tar"), ("megadescriptor-t", "pytorch_model.bin")]
)
def test_a_pickle_s_code_is_never_run(tmp_path, name, file):
    torch.save({"model": {}, "extra": Trap(tmp_path / "sprung")}, tmp_path / file)
    with pytest.raises(UserError, match="would run"):
        assert_embeds(name, None, checkpoints={name: tmp_path})
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("weights", "message"), [({}, "no state dict"), ({"conv1.weight": torch.zeros(64, 3, 7, 7)}, "Missing key")]
)
def test_a_record_never_makes_up_missing_weights(tmp_path, weights, message):
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=message):
        assert_embeds("resnet18", None, checkpoints={"resnet18": tmp_path})


def test_a_copy_is_run_by_its_record_and_the_same_folder_alone_by_its_config(tmp_path):
    expected = timm_repository(tmp_path, "resnet18", 224)
    config = json.loads((tmp_path / "config.json").read_text())
    config["pretrained_cfg"] |= {"input_size": [3, 64, 64], "mean": [0.5] * 3}
    write_json(tmp_path / "config.json", **config)
    copy = assert_embeds("resnet18", expected, checkpoints={"resnet18": tmp_path})
    alone = load_model(str(tmp_path), load_study(device="cpu"))
    assert alone.key != copy.key
    assert not np.allclose(alone.extract([PHOTO]), expected, rtol=0.01)


def tiny_timm(folder):
    network = timm.create_model("test_resnet")
    return timm_repository(folder, "test_resnet", network.pretrained_cfg["input_size"][1], HALF)


def shallow_dinov3(folder):
    network = perturbed(timm.create_model("vit_small_patch16_dinov3", depth=1))
    save_for_hf(network, str(folder), model_args={"depth": 1}, safe_serialization=True)
    return network(pixels(256, IMAGENET))


def tiny_ijepa(folder):
    config = transformers.IJepaConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=32)
    network = perturbed(transformers.IJepaModel(config))
    network.save_pretrained(folder)
    transformers.ViTImageProcessor(size=32, image_mean=IMAGENET[0], image_std=IMAGENET[1]).save_pretrained(folder)
    return network(pixels(32, IMAGENET)).last_hidden_state.mean(dim=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((name, tiny_timm) for name in ("miewid-msv2", "mefem-base", "c-radiov4-huge", "ijepa-huge", "clip-vit-b16")),
        ("dinov3-small", shallow_dinov3),
        ("ijepa-huge", tiny_ijepa),
        ("megadescriptor-l-384", tiny_ijepa),
        ("clip-vit-b16", partial(clip, config=TINY_CLIP, size=32, normalisation=IMAGENET)),
    ],
)
def test_a_stand_in_is_run_by_its_own_config(tmp_path, fake_hub, name, write):
    model = assert_embeds(name, write(tmp_path), checkpoints={name: tmp_path})
    assert (model.name, model.kind, fake_hub.requests) == (name, "supplied", [])


@pytest.fixture
def tiny_clip_tag(monkeypatch):
    """open_clip lists a tiny network as it lists OpenAI's: under two names, of which only one has the activation."""
    tag = open_clip.get_pretrained_cfg("ViT-B-16", "openai") | {"hf_hub": "some/clip/", "mean": IMAGENET[0]}
    for name, quick in (("Tiny", False), ("Tiny-quickgelu", True)):
        monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, name, TINY_CLIP | {"quick_gelu": quick})
        monkeypatch.setitem(open_clip.pretrained._PRETRAINED, name, {"openai": tag})
    return partial(clip, config=TINY_CLIP | {"quick_gelu": True}, size=32, normalisation=(IMAGENET[0], OPENAI[1]))


@pytest.mark.parametrize(
    ("architecture", "file"),
    [("Tiny", "open_clip_model.safetensors"), ("Tiny-quickgelu", "open_clip_pytorch_model.bin")],
)
def test_an_open_clip_tag_brings_its_activation_and_normalisation(fake_hub, tiny_clip_tag, architecture, file):
    assert_embeds(f"open_clip:{architecture}/openai", tiny_clip_tag(fake_hub.folder("some/clip"), file=file))
    assert fake_hub.downloads == [file]


def test_open_clip_never_makes_up_missing_weights(tmp_path):
    expected = clip(tmp_path, TINY_CLIP, 32)
    deeper = TINY_CLIP | {"vision_cfg": TINY_CLIP["vision_cfg"] | {"layers": 3}}
    write_json(tmp_path / "open_clip_config.json", model_cfg=deeper)
    with pytest.raises(UserError, match="Missing key"):
        assert_embeds(tmp_path, expected)


def test_open_clip_never_offers_to_run_a_text_model_s_code(tmp_path, monkeypatch):
    expected, asked = clip(tmp_path, TINY_CLIP, 32), []
    (text := tmp_path / "text").mkdir()
    write_json(text / "config.json", model_type="novel", auto_map={"AutoConfig": "code.Config"})
    write_json(tmp_path / "open_clip_config.json", model_cfg=TINY_CLIP | {"text_cfg": {"hf_model_name": str(text)}})
    monkeypatch.setattr("builtins.input", lambda question: asked.append(question) or "n")
    with pytest.raises(UserError, match="cannot be run by open_clip"):
        assert_embeds(tmp_path, expected)
    assert not asked


def test_a_copy_without_its_weights_names_the_file(tmp_path):
    study = load_study(models="mefem-base,resnet18", checkpoints={"mefem-base": tmp_path, "resnet18": tmp_path / "no"})
    missing = missing_models(study)
    assert "there is no MeFEm-B.pth.tar. Copy it from boretsyury/MeFEm" in missing["mefem-base"][0]
    assert "is not a folder" in missing["resnet18"][0]


@pytest.mark.parametrize("name", [name for name, record in NETWORKS.items() if record.recipe.loader == "timm"])
def test_a_record_agrees_with_what_timm_knows(name):
    record = NETWORKS[name]
    listed = record.source.startswith("timm/")
    known = timm.get_pretrained_cfg(record.source.removeprefix("timm/") if listed else record.recipe.architecture)
    assert (3, record.recipe.size, record.recipe.size) in (known.input_size, known.test_input_size)
    if listed:
        assert (known.hf_hub_id, known.license) == (record.source, record.licence.lower().replace(" ", "-"))
        assert record.recipe.normalisation == Normalisation(known.mean, known.std)


def test_the_clip_record_agrees_with_what_open_clip_knows():
    record = NETWORKS["clip-vit-b16"]
    known = open_clip.get_pretrained_cfg(record.recipe.architecture, "openai")
    assert known["hf_hub"] == f"{record.source}/"
    assert known["quick_gelu"] == open_clip.get_model_config(record.recipe.architecture)["quick_gelu"]
    assert record.recipe.normalisation == Normalisation(known["mean"], known["std"])


def test_the_guide_s_table_is_the_records():
    words = {
        checkpoints.IMAGENET: "ImageNet",
        checkpoints.CLIP: "CLIP",
        checkpoints.HALF: "0.5",
        checkpoints.UNCHANGED: "none",
    }
    expected = [
        f"| `{name}` | {r.description} | `{r.source}` | {r.recipe.size} | {words[r.recipe.normalisation]} "
        f"| {r.recipe.pooling} | {r.licence} |"
        for name, r in NETWORKS.items()
    ]
    lines = (ROOT / "book/guide/reference/models.md").read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if line.startswith("| `") and line.count("|") == 8] == expected
