"""Build the network of `best.pth:resnet18`. No weight is made up, and none is left out without a note or an error."""

import re
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from jaguar_utils.imaging.frames import Normalisation
from jaguar_utils.models import architectures, state_dicts
from jaguar_utils.models.architectures import Encoder
from jaguar_utils.models.options import WeightFile, describe_input
from jaguar_utils.models.state_dicts import MisfitError, Spelling, Weights
from jaguar_utils.runtime.errors import first_few
from jaguar_utils.runtime.issues import Issue, note

Layers = dict[str, Weights]
CLASSIFIER = re.compile(
    r"(?!.*(neck|embed|proj))(.*[._])?(fc|heads?|classifi\w+|cls|logits?|linear|final|arc\w*|\w+face|margin|metric|loss\w*|criterion)"
    r"([._].*)?",
    re.IGNORECASE,
)
# Some files hold these and others do not. None is a weight that scoring reads.
UNUSED = re.compile(
    r"(.*\.)?(num_batches_tracked|n_averaged|mask_token|relative_position_index|attn_mask|position_ids)"
)
NORM = {"weight", "bias", "running_mean", "running_var"}
AS_FUNCTION = "Give the model as a function, model.py:embed."


def _unloaded_encoder(file: WeightFile, device: torch.device) -> Encoder:
    """The architecture, with its published weights or random ones."""
    recipe = file.recipe
    if file.base:
        return architectures.LOADERS[recipe.loader](replace(file.base, recipe=recipe), device)
    import timm

    # timm leaves out the arguments that are None.
    pool = file.options.pool or architectures.TIMM_POOLS.get(recipe.pooling or "")
    defaults = timm.get_pretrained_cfg(recipe.architecture)
    size = (file.options.size or recipe.size) if defaults and defaults.fixed_input_size else None
    module = timm.create_model(recipe.architecture, num_classes=0, global_pool=pool, img_size=size)
    return architectures.normalising(
        module, architectures.on_device(module, device), recipe, module.pretrained_cfg, device
    )


def _spellings(module: Any) -> list[Spelling]:
    """A file may name the weights as the network does, by number as `Sequential(*children)` does, or as on the hub."""
    own = module.state_dict()
    names = [name for name in own if not UNUSED.fullmatch(name) and not name.startswith("pooler.")]
    numbers = {child: str(number) for number, (child, _) in enumerate(module.named_children())}
    numbered = {}
    for name in names:
        child, dot, rest = name.partition(".")
        numbered[name] = numbers.get(child, child) + dot + rest
    spellings = [{name: name for name in names}, numbered]
    if hasattr(module, "save_pretrained"):
        from transformers.core_model_loading import revert_weight_conversion

        on_hub = {tensor.data_ptr(): name for name, tensor in revert_weight_conversion(module, own).items()}
        spellings.append({name: on_hub.get(own[name].data_ptr(), name) for name in names})
    return spellings


def _load_backbone(file: WeightFile, weights: Weights, device: torch.device) -> tuple[Encoder, str]:
    """Move the backbone's tensors out of `weights` and into its network. Also return the prefix that they had."""
    if file.recipe.loader == "miewid":
        stem = {"stem": "backbone.conv_stem.weight"}
        prefix = state_dicts.choose_network(weights, [stem], file.options.prefix).prefix
        parts = tuple(prefix + part for part in ("backbone.", "bn.", "pooling."))
        own = {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(parts)}
        return architectures.miewid_encoder(own, file.recipe, device), prefix
    encoder = _unloaded_encoder(file, device)
    own = encoder.module.state_dict()
    place = state_dicts.choose_network(weights, _spellings(encoder.module), file.options.prefix)
    encoder.module.load_state_dict(own | state_dicts.take_network(weights, own, place))
    return encoder, place.prefix


def _named(leftovers: Layers, name: str) -> list[str]:
    """The leftover layers that an option names. Those of a `Sequential` are in their order."""
    if name in leftovers:
        return [name]
    layers = [layer for layer in leftovers if f".{name}." in f".{layer}."]
    if not layers:
        raise MisfitError(f"no layer `{name}` is left over. Those that are: {first_few(leftovers) or 'none'}.")
    return sorted(layers, key=lambda layer: [int(part) for part in layer.split(".") if part.isdigit()])


def _in_order(leftovers: Layers, name: str) -> list[str]:
    """As `_named`. Layers that have no numbers may run in another order than they are saved in."""
    layers = _named(leftovers, name)
    if len(layers) > 1 and not all(layer.rpartition(".")[2].isdigit() for layer in layers):
        raise MisfitError(
            f"the order of the layers of `{name}` is not known. "
            f"Name them in order, as in `:keep={':keep='.join(layers)}`."
        )
    return layers


def _neck(layers: Layers, width: int) -> tuple[nn.Sequential, int]:
    """Batch norms and at most one linear layer, since a file does not show the activation between two.

    They read vectors of this `width`. Also return the width of those that they give.
    """
    neck = nn.Sequential()
    for name, tensors in layers.items():
        weight = tensors.get("weight", tensors.get("running_mean", torch.empty(0)))
        if {"running_mean"} <= tensors.keys() <= NORM and weight.shape == (width,):
            neck.append(nn.BatchNorm1d(width))
        elif tensors.keys() <= {"weight", "bias"} and weight.shape[1:] == (width,):
            if any(isinstance(layer, nn.Linear) for layer in neck):
                raise MisfitError(f"the file does not say which activation comes before `{name}`. {AS_FUNCTION}")
            neck.append(nn.Linear(width, len(weight), bias="bias" in tensors))
            width = len(weight)
        else:
            raise MisfitError(f"`{name}` is not a linear layer or a batch norm for {width} features. {AS_FUNCTION}")
        neck[-1].load_state_dict(neck[-1].state_dict() | tensors)
    return neck.eval(), width


def _classifier(unused: Layers, width: int) -> dict[str, int]:
    """The one layer that may be left out unasked, if there is one, with its number of outputs.

    A classifier is one matrix that reads the vector. ArcFace's, in some libraries, lies the other way round.
    """
    classifiers = {}
    for name, tensors in unused.items():
        matrices = [tensor.squeeze() for tensor in tensors.values() if tensor.squeeze().ndim > 1]
        if CLASSIFIER.fullmatch(name) and len(matrices) == 1 and width in matrices[0].shape[:2]:
            classifiers[name] = matrices[0].numel() // width
    # With a second such layer, one of the two may well make the embedding.
    if len(unused) > 1 or len(classifiers) < len(unused):
        reading = [name for name in unused if any(width in tensor.shape for tensor in unused[name].values())]
        first = min(reading or unused, key=lambda name: name in classifiers).split(".")[0]
        raise MisfitError(
            f"it also holds {first_few(f'`{name}`' for name in unused)}, which may be part of the embedding. "
            f"To apply a linear layer or a batch norm, add `:keep={first}`. To test the network without a layer, add "
            f"`:ignore={first}`. For any other model, give a function as model.py:embed."
        )
    return classifiers


@torch.no_grad()
def build(name: str, file: WeightFile, device: torch.device) -> tuple[Encoder, Issue]:
    """The network with the file's weights, and a note on how it is run."""
    options = file.options
    weights = {
        key: tensor for key, tensor in state_dicts.read_tensors(file.weights).items() if not UNUSED.fullmatch(key)
    }
    backbone, prefix = _load_backbone(file, weights, device)
    backbone = replace(backbone, shape=options.size or backbone.shape)
    has_pooler = bool(state_dicts.take(weights, f"{prefix}pooler.dense."))

    leftovers = state_dicts.group_by_layer(weights, prefix)
    ignored = [layer for option in options.ignore for layer in _named(leftovers, option)]
    asked = [layer for option in options.keep for layer in _in_order(leftovers, option)]
    kept = {layer: leftovers[layer] for layer in asked if layer not in ignored}
    unused = {layer: leftovers[layer] for layer in leftovers if layer not in asked + ignored}
    neck, width = _neck(kept, backbone.forward(architectures.blank_picture(backbone)).shape[1])
    neck.to(device)

    defaults = getattr(backbone.module, "pretrained_cfg", {})
    normalisation = file.recipe.normalisation or Normalisation(tuple(defaults["mean"]), tuple(defaults["std"]))
    pool = getattr(backbone.module, "global_pool", None)  # timm's networks hold a name, or a layer that has one
    pooling = getattr(pool, "pool_type", pool)
    how_it_is_run = note(
        "weights_loaded",
        model=name,
        architecture=file.architecture,
        pooling=pooling if file.recipe.loader == "timm" and isinstance(pooling, str) else file.recipe.pooling,
        given=describe_input(backbone.shape, normalisation),
        kept=list(kept),
        ignored=ignored,
        classifier=_classifier(unused, width),
        has_pooler=has_pooler,
    )
    return replace(backbone, forward=lambda pixels: neck(backbone.forward(pixels))), how_it_is_run
