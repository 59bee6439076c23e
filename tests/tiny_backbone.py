"""Small networks with random weights, saved as folders."""

import timm
import torch
import transformers
from timm.models._hub import save_for_hf


def save_tiny_backbone(folder, seed=0):
    torch.manual_seed(seed)
    network = timm.create_model("test_resnet", zero_init_last=False)
    network.pretrained_cfg |= {"input_size": (3, 32, 32)}
    save_for_hf(network, str(folder), safe_serialization=True)
    return folder


def save_tiny_dinov2(folder, by_place=False):
    """As wide as DINOv2-small, with one block.

    `by_place` gives it a few large patches, whose tokens say mostly where they are. So equal masks get no flag.
    """
    torch.manual_seed(0)
    patches = {"patch_size": 35, "image_size": 140} if by_place else {}
    config = transformers.Dinov2Config(
        hidden_size=384, num_hidden_layers=1, num_attention_heads=2, mlp_ratio=1, **patches
    )
    network = transformers.Dinov2Model(config)
    if by_place:
        network.embeddings.position_embeddings.data *= 1000
    network.save_pretrained(folder)
    return folder
