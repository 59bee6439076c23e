import pytest
import timm
import torch

from jaguar_utils.models.architectures import Encoder, block_names, in_order_of_use, truncate

SWIN = {"embed_dim": 8, "depths": (2, 2), "num_heads": (1, 1), "window_size": 4, "img_size": 32}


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
def test_a_network_cut_short_gives_the_mean_of_timm_s_own_intermediate_map(name, settings, blocks, ending, index):
    network = timm.create_model(name, num_classes=0, **settings).eval()
    if name == "test_vit":  # its map leaves out the class token
        network = timm.create_model(name, num_classes=0, class_token=False, global_pool="avg", **settings).eval()
    encoder = Encoder(lambda pixels: network(pixels / 255), (32, 32), network)
    names = block_names(in_order_of_use(encoder))
    assert (len(names), ending in names) == (blocks, True)
    pixels = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8)
    (expected,) = network.forward_intermediates(pixels / 255, indices=[index], intermediates_only=True)
    torch.testing.assert_close(truncate(encoder, ending).forward(pixels), expected.mean(dim=(2, 3)))
    assert encoder.forward(pixels).shape == (2, network.num_features)
