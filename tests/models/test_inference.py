from dataclasses import replace

import cv2
import numpy as np
import pytest
import timm
import torch
from PIL import Image
from tiny_backbone import save_tiny_backbone
from torch import nn

from helpers import blocks, entries, photos_of
from jaguar_utils import audit, lab
from jaguar_utils.models.architectures import Encoder
from jaguar_utils.models.base import Batching, embedding_model
from jaguar_utils.models.checkpoints import read_checkpoint
from jaguar_utils.models.inference import Network, fuse_batch_norms, load_network
from jaguar_utils.models.registry import MODELS
from jaguar_utils.runtime.devices import for_inference, free_memory

PICTURES = [blocks(seed) for seed in range(11)]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def encoder_of(module):
    torch.manual_seed(0)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.weight.data, layer.bias.data, layer.running_mean, layer.running_var):
                values.uniform_(0.5, 1.5)
    return Encoder(lambda pixels: module(pixels / 255).flatten(1), (64, 96), module.eval())


class Shortcut(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)

    def forward(self, pixels):
        found = self.convolution(pixels)
        return self.norm(found) + found


@pytest.mark.parametrize(("name", "fused"), [("test_resnet", True), ("test_efficientnet", False), ("shortcut", False)])
@torch.no_grad()
def test_fusing_batch_norms_changes_no_answer(name, fused):
    encoder = encoder_of(Shortcut() if name == "shortcut" else timm.create_model(name, num_classes=0))
    pixels = torch.from_numpy(np.stack(PICTURES)).permute(0, 3, 1, 2)
    before = encoder.forward(pixels)
    fuse_batch_norms(encoder)
    torch.testing.assert_close(encoder.forward(pixels), before, rtol=1e-4, atol=1e-5)
    assert any(isinstance(layer, nn.BatchNorm2d) for layer in encoder.module.modules()) != fused


def test_the_number_of_cores_changes_no_bit_and_is_left_as_it_was():
    network, was = Network(encoder_of(timm.create_model("resnet26", num_classes=0))), torch.get_num_threads()
    found = []
    for cores in (1, 3):
        torch.set_num_threads(cores)
        found.append(network(PICTURES))
        assert torch.get_num_threads() == cores
    torch.set_num_threads(was)
    np.testing.assert_array_equal(*found)


def with_room_for(most, sizes):
    def forward(pixels):
        sizes.append(len(pixels))
        if len(pixels) > most:
            raise torch.OutOfMemoryError
        return pixels.flatten(1)

    return Network(Encoder(forward, (64, 96), nn.Linear(1, 1)))


def test_a_batch_is_halved_until_it_fits_and_stays_so():
    network = with_room_for(3, sizes := [])
    np.testing.assert_array_equal(network.within_memory(PICTURES), [p.transpose(2, 0, 1).ravel() for p in PICTURES])
    network.within_memory(PICTURES[:4])
    assert sizes == [11, 5, 2, 2, 2, 2, 2, 1, 2, 2]
    with pytest.raises(torch.OutOfMemoryError):
        with_room_for(0, []).within_memory(PICTURES)


def test_a_picture_that_overflows_half_precision_is_run_again_in_full():
    layer = nn.Linear(1, 1, bias=False).requires_grad_(False)
    layer.weight.fill_(1001.3)
    encoder = Encoder(lambda pixels: layer(pixels.float().mean(dim=(1, 2, 3))[:, None]), (4, 4), layer)
    dark, bright = Network(encoder, half=True)([np.full((4, 4, 3), shade, np.uint8) for shade in (1, 200)])[:, 0]
    assert (dark, bright) == (1001.5, pytest.approx(200_260))


def embedded(manifest, model, **settings):
    photos = photos_of(manifest, models=[model], **settings)
    return np.array(lab.load_models(photos.study)[0].embed(lab.Pictures(photos, lambda frame: frame.rgb)).values)


@pytest.mark.slow
def test_mixed_precision_is_close_and_is_stored_apart(few_photos, tmp_path):
    folder = save_tiny_backbone(tmp_path / "tiny")
    full, mixed = (embedded(few_photos, folder, precision=precision) for precision in ("full", "mixed"))
    assert 0 < np.abs(full - mixed).max() < 0.01 * np.abs(full).max()
    assert len(entries("features")) == 2 * len(full)
    assert audit(few_photos, folder, precision="mixed")["notes"].str.contains("Mixed precision").all()


def test_overlapping_batches_keep_each_vector_with_its_picture(manifest):
    pictures = lab.Pictures(photos_of(manifest), lambda frame: frame.rgb)
    batching = Batching(5, lambda picture: picture[0, :4], overlap=True)
    model = embedding_model(
        "corner", "hand-made", "key", lambda batch: np.reshape(batch, (len(batch), -1)), lambda: batching
    )
    for _ in ("made", "stored"):
        np.testing.assert_array_equal(model.embed(pictures).values, [pictures[i][0, :4].ravel() for i in range(32)])


@needs_cuda
def test_cuda_backs_off_when_its_memory_really_runs_out():
    free_memory()
    room = torch.cuda.mem_get_info()[0]

    def greedy(pixels):
        torch.empty(len(pixels) * (room // 4), dtype=torch.uint8, device="cuda")
        return pixels.flatten(1)

    network = Network(Encoder(greedy, (64, 96), nn.Linear(1, 1).cuda()))
    assert (len(network(PICTURES)), network.batch_size) == (11, 2)


@pytest.mark.parametrize("method", ["opencv-bilinear", "bilinear", "bicubic"])
def test_a_network_is_shown_the_picture_as_its_record_resizes_it(tmp_path, method):
    picture = np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8)
    if method == "opencv-bilinear":
        expected = cv2.resize(picture, (32, 32))
    else:
        expected = np.asarray(Image.fromarray(picture).resize((32, 32), getattr(Image, method.upper())))
    found = read_checkpoint(save_tiny_backbone(tmp_path))
    network = load_network("tiny", replace(found, recipe=replace(found.recipe, resizing=method)), "cpu")
    np.testing.assert_array_equal(network.batching.prepare(picture), expected)
    np.testing.assert_array_equal(network([picture]), network([expected]))
    assert MODELS["miewid-msv3"].recipe.resizing == "opencv-bilinear"


@pytest.mark.parametrize("shape", [(3, 16), (200, 16), (2, 9, 11, 16)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_linear_layer_gives_the_same_when_it_runs_as_a_convolution(shape, bias):
    layer, inputs = torch.nn.Linear(16, 24, bias), torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))
    torch.testing.assert_close(layer(inputs), for_inference(layer, "cpu")(inputs))
