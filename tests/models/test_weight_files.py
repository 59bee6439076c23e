import argparse
import os
import pathlib
import re
from collections import defaultdict

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision import transforms

from helpers import blocks
from jaguar_utils import lab
from jaguar_utils.imaging.frames import resize
from jaguar_utils.models.registry import MODELS

ARCHITECTURE, PICTURES = "test_resnet", [blocks(1), blocks(2)]
OLD_FORMAT = {"_use_new_zipfile_serialization": False}


class AttributeDict(dict):
    """As Lightning keeps its hyperparameters."""


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def touch(file):
    file.touch()


def trained(seed=0, architecture=ARCHITECTURE, **arguments):
    """A network in which no weight and no batch statistic is at its starting value."""
    torch.manual_seed(seed)
    return shaken(timm.create_model(architecture, **{"num_classes": 7} | arguments))


def shaken(module):
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.1 * torch.rand(tensor.shape)
    return module.eval()


def features(network, size=(160, 160), mean=(0.5,) * 3, std=(0.5,) * 3):
    steps = transforms.Resize(size, transforms.InterpolationMode.BICUBIC), transforms.ToTensor()
    prepare = transforms.Compose([*steps, transforms.Normalize(mean, std)])
    with torch.no_grad():
        pixels = torch.stack([prepare(Image.fromarray(picture)) for picture in PICTURES])
        return network.forward_head(network.forward_features(pixels), pre_logits=True)


def under(prefix, module):
    return {prefix + name: tensor for name, tensor in module.state_dict().items()}


def load(saved, name=f"best.pth:{ARCHITECTURE}", **settings):
    file = name.partition(":")[0]
    (save_file if file.endswith("safetensors") else torch.save)(saved, file)
    return lab.load_models(lab.load_study(models=[name], device="cpu", **settings))[0]


def assumed(model):
    """The values of the one note on how the file is run."""
    (note,) = model.issues
    assert (note.kind, note.values["model"]) == ("weights_loaded", model.name)
    assert str(note).count(model.name) == 1
    return note.values


def assert_gives(model, expected):
    assert np.array(model.extract(PICTURES)) == pytest.approx(expected.detach().numpy(), rel=1e-3, abs=1e-4)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lightning(network):
    settings = AttributeDict(data=pathlib.Path("x"), loss=nn.CrossEntropyLoss(), kind=torch.optim.Adam, n=np.float64(1))
    return {
        "state_dict": under("model.backbone.", network),
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(3, 3)}}}],
        "callbacks": {"ModelCheckpoint": {"best_model_score": torch.tensor(0.5)}},
        "hyper_parameters": settings,
        "counts": defaultdict(list, a=[np.arange(3)]),
    }


LAYOUTS = {
    "best.pth": lambda network: network.state_dict(),
    "best.safetensors": lambda network: under("backbone.", network),
    "parallel.pt": lambda network: {"model": under("module.", network), "best": torch.tensor(0.3), "epoch": 3},
    "compiled.PTH": lambda network: {"model_state_dict": under("net._orig_mod.", network)},
    "timm.pth.tar": lambda network: {"state_dict": network.state_dict(), "args": argparse.Namespace(lr=1)},
    "twice.pth": lambda network: {"state_dict": network.state_dict(), "state_dict_ema": network.state_dict()},
    "epoch=9-step=90.ckpt": lightning,
    "model.pth.tar-60": lambda network: {"state_dict": network.state_dict(), "rank1": np.float32(0.5)},
    "checkpoint_best": lambda network: network.state_dict(),
    "weighted.ckpt": lambda network: {
        "state_dict": under("model.", network)
        | {"criterion.weight": torch.ones(7), "loss_fn.pos_weight": torch.ones(1), "balance": torch.ones(7)}
    },
}


@pytest.mark.parametrize("file", LAYOUTS)
def test_every_layout_gives_the_network_s_own_vectors_and_names_the_classifier_that_is_dropped(file):
    model = load(LAYOUTS[file](network := trained()), f"{file}:{ARCHITECTURE}")
    assert_gives(model, features(network))
    assert (model.name, model.kind) == (f"{file}:{ARCHITECTURE}", "supplied")
    assert assumed(model)["given"].startswith("pictures of 160 x 160 pixels")
    assert assumed(model)["classifier"] == {"fc": 7}


def test_children_in_a_sequential_and_a_margin_loss_s_weights_are_understood():
    network = trained()
    saved = under("features.", nn.Sequential(*[*network.children()][:-1])) | {"arcface.W": torch.ones(96, 5)}
    assert_gives(model := load(saved), features(network))
    assert assumed(model)["classifier"] == {"arcface": 5}


@pytest.mark.parametrize(
    ("options", "given"),
    [
        ("size=96x128", {"size": (96, 128)}),
        ("SIZE=64:norm=None", {"size": (64, 64), "mean": (0,) * 3, "std": (1,) * 3}),
        ("mean=0.1/0.2/0.3:std=0.4", {"mean": (0.1, 0.2, 0.3), "std": (0.4,) * 3}),
    ],
)
def test_the_size_and_normalisation_can_be_given(options, given):
    plain, changed = (
        load((network := trained()).state_dict(), f"best.pth:{ARCHITECTURE}{end}") for end in ("", f":{options}")
    )
    assert_gives(changed, features(network, **given))
    assert plain.key != changed.key


def test_a_transformer_that_was_trained_at_another_size_asks_for_it():
    network = trained(architecture="test_vit", img_size=96)
    with pytest.raises(ValueError, match=r"pos_embed has the shape.*`:size="):
        load(network.state_dict(), "best.pth:test_vit")
    assert_gives(load(network.state_dict(), "best.pth:test_vit:size=96"), features(network, (96, 96)))


def test_a_neck_is_refused_until_it_is_kept_or_ignored():
    network, neck = trained(num_classes=0), shaken(nn.Sequential(nn.Linear(96, 12), nn.Dropout(), nn.BatchNorm1d(12)))
    saved = {"state_dict": under("backbone.", network) | under("neck.", neck) | under("head.", nn.Linear(12, 7))}
    with pytest.raises(ValueError, match=r"also holds `neck.0`, `neck.2`, `head`.*`:keep=neck.0:keep=neck.2`"):
        load(saved)
    assert_gives(kept := load(saved, f"best.pth:{ARCHITECTURE}:keep=neck"), neck(features(network)))
    assert (assumed(kept)["kept"], assumed(kept)["classifier"]) == (["neck.0", "neck.2"], {"head": 7})
    assert_gives(bare := load(saved, f"best.pth:{ARCHITECTURE}:ignore=neck:ignore=head"), features(network))
    assert assumed(bare)["ignored"] == ["neck.0", "neck.2", "head"]


def test_a_last_layer_that_makes_the_embedding_can_be_kept():
    network = trained()
    assert_gives(load(network.state_dict(), f"best.pth:{ARCHITECTURE}:keep=fc"), network.fc(features(network)))


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ({"pool.p": torch.tensor([3.0])}, "", "also holds .*`pool`"),
        ({"embedding.weight": torch.ones(12, 96)}, "", "also holds .*`embedding`"),
        ({"head.weight": torch.ones(12, 96)}, "", "also holds `fc`, `head`"),
        (under("bottleneck.", nn.BatchNorm1d(96)), "", "`:keep=bottleneck`"),
        (under("mlp.", nn.Sequential(nn.Linear(96, 96), nn.ReLU(), nn.Linear(96, 8))), ":keep=mlp", "which activation"),
        ({}, ":keep=neck", "no layer `neck` is left over. Those that are: fc"),
        ({}, ":sizes=3", "Did you mean 'size'"),
        ({}, ":mean=0.5", "both `mean` and `std`"),
        ({"bn1.bias": torch.full([48], torch.nan)}, "", "NaN|has the shape"),
    ],
)
def test_what_would_be_lost_or_guessed_is_refused(extra, options, message):
    with pytest.raises(ValueError, match=message):
        load(dict(trained().state_dict()) | extra, f"best.pth:{ARCHITECTURE}{options}")


def test_missing_weights_and_a_wrong_or_absent_architecture_are_refused():
    saved = dict(trained().state_dict())
    for name, message in {
        ":resnet18": "does not fit resnet18",
        ":resnet81": "Did you mean",
        "": "best.pth:resnet18",
    }.items():
        with pytest.raises(ValueError, match=message):
            load(saved, f"best.pth{name}")
    del saved["bn1.running_var"]
    with pytest.raises(ValueError, match=r"it lacks 1 of that network's .* such as bn1.running_var"):
        load(saved)


def test_of_two_different_networks_the_user_chooses():
    student, teacher = trained(0), trained(1)
    saved = {"state_dict": under("student.net.", student) | under("teacher.net.", teacher)}
    with pytest.raises(ValueError, match=r"2 networks with different weights.*prefix=state_dict.teacher.net"):
        load(saved)
    assert_gives(load(saved, f"best.pth:{ARCHITECTURE}:prefix=teacher"), features(teacher))


def test_no_code_in_a_file_is_run(tmp_path):
    network, marker = trained(), tmp_path / "ran"
    assert_gives(load({"model": network.state_dict(), "x": Calls(touch, (marker,))}), features(network))
    with pytest.raises(ValueError, match="loading it would run"):
        load({"model": network.state_dict(), "x": Calls(os.mkdir, (str(marker),))})
    with pytest.raises(ValueError, match="holds no state dict"):
        load(network)
    assert not marker.exists()


def test_no_code_in_a_file_of_the_old_format_is_run(tmp_path):
    network, marker = trained(), tmp_path / "ran"
    study = lab.load_study(models=f"old.pth:{ARCHITECTURE}")
    torch.save({"model": network.state_dict(), "x": Calls(touch, (marker,))}, "old.pth", **OLD_FORMAT)
    assert_gives(lab.load_models(study)[0], features(network))
    torch.save({"model": network.state_dict(), "x": Calls(os.mkdir, (str(marker),))}, "old.pth", **OLD_FORMAT)
    with pytest.raises(ValueError, match="loading it would run"):
        lab.load_models(study)
    assert not marker.exists()


def test_a_file_is_known_by_its_content_and_found_beside_its_study(tmp_path):
    (tmp_path / "run 12:30").mkdir()
    save_file((network := trained()).state_dict(), "run 12:30/lr=1.best")
    pathlib.Path("run 12:30/study.yml").write_text(f"data: .\nmodels: lr=1.best:{ARCHITECTURE}")
    assert_gives(lab.load_models(lab.load_study("run 12:30/study.yml"))[0], features(network))


def advice(saved, option):
    """The options that a refusal offers."""
    with pytest.raises(ValueError, match="also holds") as refusal:
        load(saved)
    return re.findall(f"`(:{option}=[^`]*)`", str(refusal.value))


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 255])
def test_a_neck_beside_its_classifier_needs_one_answer_and_the_file_s_normalisation_is_used(scale):
    network, norm = trained(num_classes=0), shaken(nn.BatchNorm1d(96))
    given = {"mean": (0.2, 0.4, 0.6), "std": (0.1, 0.2, 0.3)}
    saved = {f"pixel_{part}": scale * torch.tensor(values).view(1, 3, 1, 1) for part, values in given.items()}
    saved |= under("backbone.", network) | {"heads.weight": torch.ones(4, 96)} | under("heads.bottleneck.0.", norm)
    for options in (*advice(saved, "keep"), ":keep=heads"):
        assert_gives(model := load(saved, f"best.pth:{ARCHITECTURE}{options}"), norm(features(network, **given)))
        assert assumed(model)["classifier"] == {"heads": 4}
    (ignore,) = advice(saved, "ignore")
    assert_gives(load(saved, f"best.pth:{ARCHITECTURE}{ignore}"), features(network, **given))
    assert_gives(load(saved, f"best.pth:{ARCHITECTURE}{ignore}:norm=half"), features(network))


@pytest.mark.parametrize("kind", [list, torch.tensor])
def test_a_mean_and_deviation_beside_the_state_dict_are_used(kind):
    network, given = trained(num_classes=0), {"mean": (0.2, 0.4, 0.6), "std": (0.1, 0.2, 0.3)}
    saved = {"state_dict": network.state_dict()} | {part: kind(values) for part, values in given.items()}
    assert_gives(load(saved, f"best.pth:{ARCHITECTURE}"), features(network, **given))


@pytest.mark.parametrize("head", [{}, {"head.weight": torch.ones(7, 12), "class_weights": torch.ones(7)}])
def test_the_layers_that_are_offered_make_the_embedding(head):
    network, first, norm = trained(num_classes=0), nn.Linear(96, 12), shaken(nn.BatchNorm1d(12))
    saved = under("backbone.", network) | under("fc.", first) | under("bn.", norm) | head
    (keep,) = advice(saved, "keep")
    assert_gives(load(saved, f"best.pth:{ARCHITECTURE}{keep}"), norm(first(features(network))))
    assert advice(saved | {"pool.p": torch.ones(1)}, "keep") == []


def test_new_weights_under_an_old_name_are_a_new_model():
    assert load(trained(0).state_dict()).key != load(trained(1).state_dict()).key


@pytest.mark.slow
@pytest.mark.parametrize("as_on_the_hub", [False, True])
@pytest.mark.parametrize(("name", "family"), [("dinov2-small", "Dinov2"), ("vit-base", "ViT")])
def test_weights_for_a_network_of_transformers(tmp_path, name, family, as_on_the_hub):
    import transformers
    from safetensors.torch import load_file

    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 56}
    for folder in ("published", "mine"):
        network = getattr(transformers, f"{family}Model")(getattr(transformers, f"{family}Config")(**shape))
        shaken(network).save_pretrained(folder)
        transformers.ViTImageProcessor().save_pretrained(folder)
    saved = load_file("mine/model.safetensors") if as_on_the_hub else network.state_dict()
    model = load(
        {f"encoder.{key}": value for key, value in saved.items()},
        f"best.pth:{name}:norm=half",
        checkpoints={name: "published"},
    )
    resized = [resize(picture, 224, method=MODELS[name].recipe.resizing) for picture in PICTURES]
    assert_gives(model, torch.tensor(np.array(lab.load_models(lab.load_study(models="./mine"))[0].extract(resized))))


def test_layers_with_the_names_of_the_backbone_s_own_are_not_lost():
    network, norm, last = trained(num_classes=96), shaken(nn.BatchNorm1d(96)), nn.Linear(96, 5)
    saved = under("backbone.", network) | under("bn1.", norm) | under("fc.", last)
    with pytest.raises(ValueError, match=r"also holds `backbone.fc`, `bn1`, `fc`"):
        load(saved)
    model = load(saved, f"best.pth:{ARCHITECTURE}:keep=backbone.fc:keep=bn1")
    assert_gives(model, norm(network.fc(features(network))))
    assert assumed(model)["pooling"] == "avg"


def test_the_order_of_named_layers_is_asked_for():
    parts = {"bn1": nn.BatchNorm1d(96), "fc": nn.Linear(96, 96), "bn2": nn.BatchNorm1d(96)}
    network, neck = trained(num_classes=0), shaken(nn.ModuleDict(parts))
    saved = under("backbone.", network) | under("neck.", neck)
    with pytest.raises(ValueError, match="order of the layers"):
        load(saved, f"best.pth:{ARCHITECTURE}:keep=neck")
    model = load(saved, f"best.pth:{ARCHITECTURE}" + "".join(f":keep=neck.{name}" for name in parts))
    assert_gives(model, nn.Sequential(*parts.values())(features(network)))


@pytest.mark.parametrize(("first", "second"), [("model.", "ema.model."), ("", "ema.")])
def test_networks_that_differ_only_in_their_necks_are_two_and_either_can_be_chosen(first, second):
    network, necks = trained(num_classes=0), {first: nn.Linear(96, 8), second: nn.Linear(96, 8)}
    saved = {
        key: value
        for name, neck in necks.items()
        for key, value in (under(name, network) | under(f"{name}neck.", neck)).items()
    }
    with pytest.raises(ValueError, match="2 networks"):
        load(saved, f"best.pth:{ARCHITECTURE}:keep=neck")
    assert_gives(load(saved, f"best.pth:{ARCHITECTURE}:keep=neck:prefix={first}"), necks[first](features(network)))


class Node(dict):
    """As yacs keeps settings."""


def test_other_containers_and_old_files_are_read():
    network = trained()
    assert_gives(load({"model": network.state_dict(), "settings": Node(a=Node(b=1))}), features(network))
    torch.save(
        {"model": network.state_dict(), "args": Node(a=argparse.Namespace()), "rank1": np.float32(0.5)},
        "old.pth",
        _use_new_zipfile_serialization=False,
    )
    assert_gives(lab.load_models(lab.load_study(models=f"old.pth:{ARCHITECTURE}"))[0], features(network))


def test_a_moving_average_beside_a_network_at_the_top_level_takes_its_classifier_with_it():
    network = trained(num_classes=0)
    saved = under("backbone.", network) | under("fc.", nn.Linear(96, 7))
    saved |= {f"ema.{key}": tensor + 1 for key, tensor in saved.items()}
    assert_gives(load(saved, f"best.pth:{ARCHITECTURE}:prefix=backbone"), features(network))
