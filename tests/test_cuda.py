"""Each kind of network gives on a GPU what it gives on a CPU. The weights are random, so nothing is downloaded.

Without a GPU, the slow tests run the same code with the CPU on both sides.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from tiny_backbone import save_tiny_dinov2
from tiny_sam import save_tiny_sam, save_tiny_sam2, save_tiny_sam3

from helpers import ROOT, blocks
from jaguar_utils import audit, lab
from jaguar_utils.imaging.dinov2 import SIZE, load_dinov2
from jaguar_utils.imaging.frames import resize
from jaguar_utils.measure import matrix

PICTURES = [blocks(seed) for seed in range(5)]
on_each_device = pytest.mark.parametrize(
    "device",
    [
        pytest.param("cpu", marks=pytest.mark.slow),
        pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")),
    ],
)


@on_each_device
@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_a_network_embeds_as_on_a_cpu(device, library, tmp_path):
    transformers.ViTImageProcessor(size=56).save_pretrained(save_tiny_dinov2(tmp_path))
    study = lab.load_study(models="resnet18-untrained" if library == "timm" else str(tmp_path))

    def vectors(**settings):
        return torch.tensor(np.array(lab.load_models(study.replace(**settings))[0].extract(PICTURES[:2])))

    exact = vectors(device="cpu")
    assert torch.cosine_similarity(exact, vectors(device=device)).min() > 0.99999
    assert torch.cosine_similarity(exact, vectors(device=device, precision="mixed")).min() > 0.999


@on_each_device
@pytest.mark.parametrize(
    ("name", "save"), [("sam-vit-base", save_tiny_sam), ("sam2.1-hiera-tiny", save_tiny_sam2), ("sam3", save_tiny_sam3)]
)
def test_a_segmenter_gives_the_cpu_s_mask(device, name, save, tmp_path):
    save(folder := tmp_path / "weights")
    study = lab.load_study(segmenter=name, checkpoints={name: folder})
    exact, mask = (lab.load_segmenter(study.replace(device=where)).segment(PICTURES[0]) for where in ("cpu", device))
    assert np.mean(exact == mask) > 0.98


@on_each_device
def test_dinov2_gives_the_cpu_s_tokens(device, tmp_path):
    folder, pictures = save_tiny_dinov2(tmp_path), [resize(picture, SIZE) for picture in PICTURES]
    np.testing.assert_allclose(*(load_dinov2(folder, where).tokens(pictures) for where in ("cpu", device)), atol=1e-3)


@on_each_device
def test_an_audit_gives_the_cpu_s_table(device, manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(matrix, "LARGE", 10)  # so that the GPU ranks too
    transformers.ViTImageProcessor(size=56).save_pretrained(folder := save_tiny_dinov2(tmp_path / "net"))
    tables = []
    for number, where in enumerate(("cpu", device)):
        monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path / f"store{number}"))
        tables.append(audit(manifest, str(folder), device=where)[["map_full", "map_foreground", "mirror_similarity"]])
    np.testing.assert_allclose(*tables, atol=0.02)


def make_test_gpu(*words):
    command = [sys.executable, "-m", "benchmarks.speed.gpu", *map(str, words)]
    settings = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)


@pytest.mark.slow
def test_without_a_gpu_nothing_passes_for_tested_but_the_program_can_be_tried(tmp_path):
    out = tmp_path / "gpu.json"
    ended = make_test_gpu("--out", out)
    assert (ended.returncode, "no GPU" in ended.stderr, out.exists()) == (1, True, False)
    ended = make_test_gpu("--out", out, "--device", "cpu")
    assert ended.returncode == 0, out.read_text()
    figures = json.loads(out.read_bytes())
    assert {*figures["tests"]["outcomes"].values()} == {"skipped"}
    assert figures["ranking"]["gap to the CPU's mAP"] < 1e-6
    assert figures["embedding by test_resnet"]["full"]["1 - cosine with the CPU's"] < 1e-6
