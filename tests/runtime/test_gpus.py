"""What is decided from a card's answers, which are mocked here. No card is needed."""

import re
import subprocess
import warnings
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from hub_server import serving

from jaguar_utils import lab
from jaguar_utils.imaging.inpaint import missing_inpainter
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.models.registry import MODELS
from jaguar_utils.runtime import devices, gpus
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.train.training import _device_and_dtype

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(monkeypatch):
    def with_cards(*capabilities, driver=580, cuda="13.0"):
        starts = bool(cuda) and driver >= 580
        listed = "".join(f"Tesla X, {driver}.65.06, {major}.{minor}\n" for major, minor in capabilities)
        monkeypatch.setattr(gpus, "subprocess", Mock(wraps=subprocess, run=lambda *_, **__: Mock(stdout=listed)))
        monkeypatch.setattr(torch.version, "cuda", cuda)
        answers = {
            "is_available": lambda: starts and bool(capabilities),
            "device_count": lambda: len(capabilities) if cuda else 0,
            "get_device_capability": lambda which: capabilities[getattr(which, "index", which) or 0],
            "get_device_name": lambda which: "Tesla X",
            "get_arch_list": lambda: CUDA_13,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "listed_cards", gpus.listed_cards.__wrapped__)
    devices._announce_once.cache_clear()
    return with_cards


@pytest.mark.parametrize(
    ("card", "settings", "cause", "fix"),
    [
        ((7, 0), {}, "no kernels for its compute capability, 7.0", r"torch==[\d.]+\+cu126 .*/whl/cu126`"),  # a V100
        ((6, 0), {"driver": 535}, "driver, version 535", "/whl/cu126"),  # a P100
        ((8, 0), {"driver": 550}, "driver, version 550", "/whl/cu126"),
        ((12, 0), {"driver": 570}, "driver, version 570", "driver to version 580"),
        ((7, 5), {"driver": 470}, "driver, version 470", "driver to version 525"),
        ((3, 7), {"driver": 470}, "driver, version 470", "so old a card"),
        ((8, 9), {"cuda": None}, "for CPUs only", "/whl/cu130"),  # what pip gives Windows
    ],
)
def test_a_card_that_cannot_run_is_named_with_its_fix(machine, capsys, card, settings, cause, fix):
    machine(card, **settings)
    with pytest.raises(UserError, match=f"Tesla X.*{cause}.*{fix}"):
        devices.pick_device("cuda")
    assert [devices.pick_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert len(re.findall(f"Running on the CPU.*{cause}.*{fix}", capsys.readouterr().err)) == 1


@pytest.mark.parametrize("cards", [[(7, 5)], [(8, 9)], [(12, 1)], []])
def test_a_card_that_can_run_and_no_card_are_both_quiet(machine, capsys, cards):
    machine(*cards)
    assert (devices.pick_device("auto").type, capsys.readouterr().err) == ("cuda" if cards else "cpu", "")


def test_a_driver_that_fails_is_not_taken_for_no_card(machine, monkeypatch, capsys):
    machine()
    monkeypatch.setattr(
        torch.cuda, "is_available", lambda: warnings.warn("CUDA initialization: Error 803", stacklevel=1)
    )
    assert devices.pick_device("auto").type == "cpu"
    assert re.search("Error 803.*restart", capsys.readouterr().err)


def test_the_card_is_checked_before_anything_is_downloaded(machine, jaguar, manifest, tmp_path, monkeypatch):
    machine((8, 0), driver=550)
    with serving(tmp_path, monkeypatch) as hub:
        (hub.folder("timm/resnet18.a1_in1k") / "model.safetensors").write_text("weights")
        for command in (["audit", "--models", "resnet18"], ["train"], ["masks"]):
            status, said = jaguar(*command, manifest, "--device", "cuda", "--out", tmp_path / "out")
            assert (status, said.count("/whl/cu126")) == (2, 1)
        assert "/whl/cu126" in missing_inpainter(lab.load_study(inpainter="flux-fill"))[-1]
    assert not hub.downloads


@pytest.mark.parametrize(
    ("device", "backbone", "asked", "expected"),
    [
        ("cuda:0", "miewid-msv3", "auto", torch.float16),
        ("cuda:0", "dinov3-large", "auto", torch.float32),
        ("cuda:0", "dinov3-convnext-large", "auto", torch.float32),
        ("cuda:1", "dinov3-large", "auto", torch.bfloat16),
        ("cuda:0", "miewid-msv3", "Float32", torch.float32),
        ("cpu", "miewid-msv3", "auto", torch.float32),
    ],
)
def test_training_s_dtype_follows_the_study_s_card_and_the_model(machine, tmp_path, device, backbone, asked, expected):
    machine((7, 5), (8, 0))
    study = lab.load_study(device=device, training={"backbone": backbone, "tune": "last", "dtype": asked})
    assert _device_and_dtype(study.training, Checkpoint(tmp_path, MODELS[backbone].recipe), study)[1] == expected


def test_an_apple_gpu_is_taken_where_there_is_one_except_for_double_precision(monkeypatch, tmp_path):
    study, backbone = lab.load_study(device="MPS"), Checkpoint(tmp_path, MODELS["resnet18"].recipe)
    monkeypatch.setattr(torch.backends, "mps", SimpleNamespace(is_available=lambda: False))
    with pytest.raises(UserError, match="Apple silicon"):
        lab.load_models(study)
    monkeypatch.setattr(torch.backends, "mps", SimpleNamespace(is_available=lambda: True))
    runs = (study.training.replace(method=method) for method in ("arcface", "lorentz"))
    assert [_device_and_dtype(run, backbone, study)[0].type for run in runs] == ["mps", "cpu"]
