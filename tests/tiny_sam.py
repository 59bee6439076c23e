"""SAM, SAM 2 and SAM 3 with a few random weights, saved as their repositories are."""

import string

import torch
import transformers
from safetensors.torch import save_file


def save_tiny_sam(folder):
    torch.manual_seed(0)
    vision = {"hidden_size": 16, "output_channels": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.SamConfig(
        vision_config=vision
        | {"global_attn_indexes": [1], "mlp_dim": 16, "num_pos_feats": 16, "initializer_range": 0.5},
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 16, "num_attention_heads": 2, "iou_head_hidden_dim": 8},
    )
    transformers.SamModel(config).save_pretrained(folder)
    transformers.SamImageProcessor().save_pretrained(folder)
    return folder


def save_tiny_sam2(folder):
    torch.manual_seed(0)
    widths = [8, 16, 32, 64]
    backbone = {"hidden_size": 8, "embed_dim_per_stage": widths, "blocks_per_stage": [1, 1, 2, 1]}
    backbone |= {"model_type": "sam2_hiera_det_model", "global_attention_blocks": [3]}
    config = transformers.Sam2Config(
        vision_config={"backbone_config": backbone, "backbone_channel_list": widths[::-1], "fpn_hidden_size": 32},
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 16, "num_attention_heads": 2, "iou_head_hidden_dim": 8},
    )
    network = transformers.Sam2Model(config)
    for weights in network.parameters():
        if weights.ndim > 1:
            torch.nn.init.kaiming_normal_(weights)
    network.save_pretrained(folder)
    transformers.Sam2ImageProcessor().save_pretrained(folder)
    return folder


def save_tiny_sam3(folder, finds=True):
    """The real repository holds the video model, whose `detector_model` is the one for photos."""
    torch.manual_seed(0)
    layer = {"hidden_size": 32, "intermediate_size": 16, "num_attention_heads": 2}
    backbone = {
        "model_type": "sam3_vit_model",
        "num_hidden_layers": 2,
        "image_size": 112,
        "window_size": 4,
        "global_attn_indexes": [1],
    }
    ends = {"bos_token_id": 52, "eos_token_id": 53}
    config = transformers.Sam3Config(
        vision_config={"backbone_config": layer | backbone | {"pretrain_image_size": 56}, "fpn_hidden_size": 32},
        text_config=layer | {"num_hidden_layers": 1, "vocab_size": 54, "projection_dim": 8} | ends,
        geometry_encoder_config=layer | {"num_layers": 1},
        detr_encoder_config=layer | {"num_layers": 1},
        detr_decoder_config=layer | {"num_layers": 1, "num_queries": 4},
        mask_decoder_config={"hidden_size": 32, "num_attention_heads": 2},
    )
    network = transformers.Sam3Model(config)
    with torch.no_grad():
        for weights in network.parameters():
            if weights.ndim > 1:
                torch.nn.init.kaiming_normal_(weights)
        network.detr_decoder.presence_head.layer3.bias.fill_(50 if finds else -50)
        network.dot_product_scoring.text_proj.bias.fill_(3)
        network.dot_product_scoring.query_proj.bias.fill_(3)
    folder.mkdir(parents=True)
    weights = {f"detector_model.{name}": value.contiguous() for name, value in network.state_dict().items()}
    save_file(weights | {"tracker_model.unused": torch.zeros(1)}, folder / "model.safetensors", {"format": "pt"})
    transformers.Sam3VideoConfig(detector_config=config.to_dict()).save_pretrained(folder)

    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    vocabulary = {token: number for number, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    pictures = transformers.Sam3ImageProcessor(size={"height": 112, "width": 112})
    processor = transformers.Sam3Processor(pictures, transformers.CLIPTokenizer(vocab=vocabulary, merges=[]))
    processor.save_pretrained(folder)
    return network.eval(), processor
