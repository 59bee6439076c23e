"""What is decided from a card's answers, which are mocked here. No card is needed."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from hub_server import serving

from jaguar_utils import lab
from jaguar_utils.imaging.inpaint import missing_inpainter
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.models.registry import MODELS
from jaguar_utils.runtime import devices
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.train.training import _device_and_dtype

ADVICE = "install a build of torch"


@pytest.fixture
def machine(monkeypatch):
    def with_cards(*capabilities, error=None, counted=True):
        """`error` is what starting CUDA raises. A build of torch for CPUs has not `counted` the cards."""

        def capability(device):
            if error:
                raise error
            return capabilities[device if isinstance(device, int) else device.index or 0]

        monkeypatch.setattr(devices, "shutil", Mock(which=lambda name: name if capabilities else None))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: counted and bool(capabilities))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities) if counted else 0)
        monkeypatch.setattr(torch.cuda, "get_device_capability", capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_60", "sm_70", "sm_80", "sm_90a", "compute_120"])

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    devices._announce_once.cache_clear()
    return with_cards


@pytest.mark.parametrize(
    ("error", "counted"),
    [
        (RuntimeError("The NVIDIA driver on your system is too old"), True),
        (AssertionError("Torch not compiled with CUDA enabled"), False),  # what pip gives Windows
    ],
)
def test_a_card_that_cannot_run_is_not_lost_in_silence(machine, capsys, error, counted):
    machine((7, 0), error=error, counted=counted)
    with pytest.raises(UserError, match=f"{error}.*{ADVICE}"):
        devices.pick_device("cuda")
    assert [devices.pick_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert capsys.readouterr().err.count(str(error)) == 1


@pytest.mark.parametrize(("card", "runs"), [((5, 2), False), ((8, 6), True), ((10, 0), False), ((13, 0), True)])
def test_a_card_needs_kernels_of_its_generation_or_earlier_ptx(machine, card, runs):
    machine(card)
    assert devices.pick_device("auto").type == ("cuda" if runs else "cpu")


@pytest.mark.parametrize("cards", [[(7, 5)], []])
def test_a_card_that_can_run_and_no_card_are_both_quiet(machine, capsys, cards):
    machine(*cards)
    assert (devices.pick_device("auto").type, capsys.readouterr().err) == ("cuda" if cards else "cpu", "")


def test_a_card_that_the_user_has_hidden_is_not_missed(machine, monkeypatch, capsys):
    machine((8, 0), error=RuntimeError("No CUDA GPUs are available"), counted=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (devices.pick_device("auto").type, capsys.readouterr().err) == ("cpu", "")


def test_the_card_is_checked_before_anything_is_downloaded(machine, jaguar, manifest, tmp_path, monkeypatch):
    machine((8, 0), error=RuntimeError("The driver is too old"))
    with serving(tmp_path, monkeypatch) as hub:
        (hub.folder("timm/resnet18.a1_in1k") / "model.safetensors").write_text("weights")
        for command in (["audit", "--models", "resnet18"], ["train"], ["masks"]):
            status, said = jaguar(*command, manifest, "--device", "cuda", "--out", tmp_path / "out")
            assert (status, said.count(ADVICE)) == (2, 1)
        assert ADVICE in missing_inpainter(lab.load_study(inpainter="flux-fill"))[-1]
    assert not hub.downloads


@pytest.mark.parametrize(
    ("device", "backbone", "asked", "expected"),
    [
        ("cuda:0", "miewid-msv3", "auto", torch.float16),
        ("cuda:0", "dinov3-large", "auto", torch.float32),
        ("cuda:0", "dinov3-convnext-large", "auto", torch.float32),
        ("cuda:1", "dinov3-large", "auto", torch.bfloat16),
        ("cuda:0", "miewid-msv3", "Float32", torch.float32),
    ],
)
def test_training_s_dtype_follows_the_study_s_card_and_the_model(machine, tmp_path, device, backbone, asked, expected):
    machine((7, 5), (8, 0))
    study = lab.load_study(device=device, training={"backbone": backbone, "tune": "last", "dtype": asked})
    assert _device_and_dtype(study.training, Checkpoint(tmp_path, MODELS[backbone].recipe), study.device)[1] == expected


@pytest.mark.parametrize(
    ("native", "tune", "expected"),
    [(True, "last", torch.bfloat16), (False, "last", torch.float32), (True, "head", torch.float32)],
)
def test_a_cpu_tunes_in_bfloat16_only_if_it_has_that_type(monkeypatch, tmp_path, native, tune, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    training = lab.load_study(training={"tune": tune}).training
    assert _device_and_dtype(training, Checkpoint(tmp_path, MODELS["resnet18"].recipe), "cpu")[1] == expected


def test_an_apple_gpu_is_taken_where_there_is_one_except_for_double_precision(monkeypatch, tmp_path):
    study, backbone = lab.load_study(device="MPS"), Checkpoint(tmp_path, MODELS["resnet18"].recipe)
    monkeypatch.setattr(torch.backends, "mps", SimpleNamespace(is_available=lambda: False))
    with pytest.raises(UserError, match="Apple silicon"):
        lab.load_models(study)
    monkeypatch.setattr(torch.backends, "mps", SimpleNamespace(is_available=lambda: True))
    runs = (study.training.replace(method=method) for method in ("arcface", "lorentz"))
    assert [_device_and_dtype(run, backbone, study.device)[0].type for run in runs] == ["mps", "cpu"]
