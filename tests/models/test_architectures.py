import json
import shutil
from functools import partial

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from timm.models._hub import save_for_hf

from helpers import blocks
from jaguar_utils import lab
from jaguar_utils.models.architectures import Encoder, block_names, in_order_of_use, truncate
from jaguar_utils.models.loading import load_model
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import load_study

PICTURES = [blocks(seed) for seed in range(3)]
CPU = load_study(device="cpu")
MEAN, STD = [0.2, 0.5, 0.7], [0.3, 0.2, 0.4]
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
SWIN = {"embed_dim": 8, "depths": (2, 2), "num_heads": (1, 1), "window_size": 4, "img_size": 32}


def embed(name, study=CPU):
    return np.array(load_model(str(name), study).extract(PICTURES))


def prepared(size, mean, std):
    from torchvision import transforms as t

    shape = size if isinstance(size, tuple) else (size, size)
    steps = t.Compose([t.Resize(shape, t.InterpolationMode.BICUBIC), t.ToTensor(), t.Normalize(mean, std)])
    return torch.stack([steps(Image.fromarray(picture)) for picture in PICTURES])


def save_timm(folder, seed=0):
    torch.manual_seed(seed)
    network = timm.create_model("test_resnet", num_classes=5).eval()
    network.pretrained_cfg |= {"input_size": (3, 48, 48), "mean": MEAN, "std": STD}
    save_for_hf(network, str(folder), safe_serialization=True)
    return network


def save_transformers(folder, network):
    network.save_pretrained(folder)
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=MEAN, image_std=STD)
    processor.save_pretrained(folder)
    return network.eval()


@torch.no_grad()
def test_a_timm_folder_gives_its_pooled_features_of_the_whole_frame(tmp_path):
    network = save_timm(tmp_path)
    expected = network.forward_head(network.forward_features(prepared(48, MEAN, STD)), pre_logits=True)
    np.testing.assert_allclose(embed(tmp_path), expected, atol=1e-5)


@torch.no_grad()
def test_a_vit_classifier_gives_its_class_token_and_no_random_pooler(tmp_path):
    network = save_transformers(tmp_path, transformers.ViTForImageClassification(transformers.ViTConfig(**TINY)))
    np.testing.assert_allclose(embed(tmp_path), network.vit(prepared(32, MEAN, STD)).last_hidden_state[:, 0], atol=1e-5)


@torch.no_grad()
def test_a_convolutional_transformers_folder_gives_its_pooled_map(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    network = save_transformers(tmp_path, transformers.ResNetModel(config))
    np.testing.assert_allclose(embed(tmp_path), network(prepared(32, MEAN, STD)).pooler_output[..., 0, 0], atol=1e-5)


@torch.no_grad()
def test_beit_gives_the_vector_that_its_classifier_reads(tmp_path):
    network = save_transformers(tmp_path, transformers.BeitForImageClassification(transformers.BeitConfig(**TINY)))
    np.testing.assert_allclose(embed(tmp_path), network.beit(prepared(32, MEAN, STD)).pooler_output, atol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_an_image_and_text_model_gives_its_image_embedding(tmp_path, family):
    text = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 9}
    config = getattr(transformers, f"{family}Config")(text_config=text, vision_config=TINY)
    network = save_transformers(tmp_path, getattr(transformers, f"{family}Model")(config))
    expected = network(input_ids=torch.ones(1, 2, dtype=int), pixel_values=prepared(32, MEAN, STD)).image_embeds
    np.testing.assert_allclose(torch.nn.functional.normalize(torch.tensor(embed(tmp_path))), expected, atol=1e-5)


@torch.no_grad()
def test_a_masked_autoencoder_sees_every_patch(tmp_path):
    network = save_transformers(tmp_path, transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY)))
    network.config.mask_ratio = 0.0
    np.testing.assert_allclose(embed(tmp_path), network(prepared(32, MEAN, STD)).last_hidden_state[:, 0], atol=1e-5)


def test_a_network_that_answers_at_random_is_refused(tmp_path, monkeypatch):
    save_transformers(tmp_path, transformers.ViTModel(transformers.ViTConfig(**TINY, hidden_dropout_prob=0.5)))
    monkeypatch.setattr(transformers.ViTModel, "eval", transformers.ViTModel.train)
    with pytest.raises(UserError, match="two different answers"):
        embed(tmp_path)


@torch.no_grad()
def test_the_image_processor_s_own_shape_and_channel_order_are_used(tmp_path):
    network = transformers.ViTModel(transformers.ViTConfig(**TINY | {"image_size": (16, 32)})).eval()
    network.save_pretrained(tmp_path)
    transformers.MobileViTImageProcessor(crop_size={"height": 16, "width": 32}).save_pretrained(tmp_path)
    blue_first = prepared((16, 32), 0, 1).flip(1)
    np.testing.assert_allclose(embed(tmp_path), network(blue_first).last_hidden_state[:, 0], atol=1e-5)


@torch.no_grad()
def test_a_timm_name_keeps_its_architecture_when_it_shares_another_s_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, depth=1))
    plain, quick = (timm.create_model(f"vit_base_patch32_clip{kind}_224.openai").eval() for kind in ("", "_quickgelu"))
    save_for_hf(plain, str(tmp_path), safe_serialization=True)
    quick.load_state_dict(plain.state_dict())
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: str(tmp_path / "config.json"))
    pixels = prepared(224, quick.pretrained_cfg["mean"], quick.pretrained_cfg["std"])
    expected = quick.forward_head(quick.forward_features(pixels), pre_logits=True)
    np.testing.assert_allclose(embed("timm:vit_base_patch32_clip_quickgelu_224.openai"), expected, atol=1e-4)


@pytest.mark.parametrize("rename", [lambda key: f"backbone.{key}", lambda key: key.replace("layer2.0.conv1", "other")])
def test_timm_never_makes_up_missing_weights(tmp_path, rename):
    weights = save_timm(tmp_path).state_dict()
    save_file({rename(key): value for key, value in weights.items()}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="Missing key"):
        embed(tmp_path)


def test_timm_is_never_left_to_choose_among_weights(tmp_path):
    save_timm(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "best.safetensors")
    with pytest.raises(UserError, match=r"Rename best\.safetensors"):
        embed(tmp_path)


def test_transformers_never_makes_up_missing_weights(tmp_path):
    save_transformers(tmp_path, transformers.ViTModel(transformers.ViTConfig(**TINY)))
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(UserError, match="weights are missing"):
        embed(tmp_path)


def test_the_hub_is_asked_only_when_its_cache_holds_less_than_the_whole(tmp_path, fake_hub):
    network = save_transformers(tmp_path, transformers.ViTModel(transformers.ViTConfig(**TINY)))
    network.save_pretrained(fake_hub.folder("some/model"), max_shard_size="100KB")
    shutil.copy(tmp_path / "preprocessor_config.json", fake_hub.folder("some/model"))
    np.testing.assert_array_equal(embed("hf:some/model"), embed(tmp_path))
    key = load_model("hf:some/model", CPU).key
    for lost in ("preprocessor_config.json", "model-00002-*", "*.index.json", "nothing"):
        for file in fake_hub.cache.glob(f"*/snapshots/*/{lost}"):
            file.unlink()
        fake_hub.requests.clear()
        assert load_model("hf:some/model", CPU).key == key, "the key covers the content of every file"
        assert bool(fake_hub.requests) == (lost != "nothing")


def test_a_folder_is_keyed_on_its_weights_and_not_its_name(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        save_timm(tmp_path / name, seed)
    a, b, c = (load_model(str(tmp_path / name), CPU).key for name in "abc")
    assert a == b != c


@pytest.mark.slow
@torch.no_grad()
def test_resnet18_has_its_real_weights():
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    expected = network(prepared(224, network.pretrained_cfg["mean"], network.pretrained_cfg["std"]))
    np.testing.assert_allclose(embed("resnet18"), expected, atol=1e-3)
    np.testing.assert_array_equal(embed("timm:resnet18.a1_in1k"), embed("resnet18"))


@pytest.mark.slow
@torch.no_grad()
def test_dinov2_has_its_real_weights():
    network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    expected = network(prepared(224, timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)).pooler_output
    np.testing.assert_allclose(embed("dinov2-small"), expected, atol=1e-3)


def test_the_untrained_network_is_always_the_same_and_leaves_the_caller_s_seed_alone():
    torch.manual_seed(1)
    state, first = torch.get_rng_state(), embed("resnet18-untrained")
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(2)
    np.testing.assert_array_equal(embed("resnet18-untrained"), first)


def test_a_gpu_that_is_not_there_is_an_error():
    with pytest.raises(UserError, match="CUDA devices"):
        lab.load_models(load_study(models="sift", device="cuda:99"))


@pytest.mark.slow
@torch.no_grad()
def test_dinov3_gives_its_class_token_under_any_name_or_asks(fake_hub, monkeypatch):
    name = "vit_small_patch16_dinov3.lvd1689m"
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, depth=1))
    network, folder = timm.create_model(name).eval(), fake_hub.folder(f"timm/{name}")
    save_for_hf(network, str(folder), safe_serialization=True)
    expected = network.forward_features(prepared(256, timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD))
    own = f"{folder}/model.safetensors:{name}"
    for written in ("dinov3-small", f"timm:{name}", f"hf:timm/{name}", f"{own}:pool=token"):
        np.testing.assert_allclose(embed(written), expected[:, 0], atol=1e-4)
    config = json.loads((folder / "config.json").read_text())
    del config["model_args"]  # which older versions of timm did not record
    (folder / "config.json").write_text(json.dumps(config))
    for written in (folder, own):
        with pytest.raises(UserError, match=":pool=token"):
            embed(written)


@pytest.mark.parametrize(
    ("name", "settings", "blocks", "ending", "index"),
    [
        ("resnet18", {}, 8, "layer3.1", 3),
        ("test_vit", {"img_size": 32}, 6, "blocks.3", 3),
        ("test_convnext", {}, 9, "stages.1.blocks.1", 1),
        ("swin_tiny_patch4_window7_224", SWIN, 4, "layers.0.blocks.1", 0),
    ],
)
@torch.no_grad()
def test_a_truncated_network_gives_the_mean_of_timm_s_own_intermediate_map(name, settings, blocks, ending, index):
    network = timm.create_model(name, num_classes=0, **settings).eval()
    if name == "test_vit":  # its map leaves out the class token
        network = timm.create_model(name, num_classes=0, class_token=False, global_pool="avg", **settings).eval()
    encoder = Encoder(lambda pixels: network(pixels / 255), (32, 32), network)
    names = block_names(in_order_of_use(encoder))
    assert (len(names), ending in names) == (blocks, True)
    pixels = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8)
    (expected,) = network.forward_intermediates(pixels / 255, indices=[index], intermediates_only=True)
    torch.testing.assert_close(truncate(encoder, ending).forward(pixels), expected.mean(dim=(2, 3)))
