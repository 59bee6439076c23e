"""Build the network of `best.pth:resnet18`. No weight is made up, and no layer is left out without a word."""

import re
from contextlib import suppress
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
LOSS = re.compile("loss|criterion", re.IGNORECASE)
NORM = {"weight", "bias", "running_mean", "running_var"}
AS_FUNCTION = "Any model can be given as a function, model.py:embed."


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
    layers = [layer for layer in leftovers if f"{layer}.".startswith(f"{name}.")]
    layers = layers or [layer for layer in leftovers if f".{name}." in f".{layer}."]
    if not layers:
        raise MisfitError(f"no layer `{name}` is left over. Those that are: {first_few(leftovers) or 'none'}.")
    return sorted(layers, key=lambda layer: [int(part) for part in layer.split(".") if part.isdigit()])


def _in_order(leftovers: Layers, name: str) -> list[str]:
    """As `_named`. Layers that have no numbers may run in another order than they are saved in.

    A matrix that lies beside the layers of a part, in none of them, is not one of that part's layers.
    """
    layers = [layer for layer in _named(leftovers, name) if layer != name] or [name]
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


def _matrices(tensors: Weights) -> list[torch.Tensor]:
    return [tensor for tensor in map(torch.squeeze, tensors.values()) if tensor.ndim > 1]


def _classifier(unused: Layers, width: int) -> dict[str, int] | None:
    """The one layer that may be left out unasked, if any, with its number of outputs. None if the user must choose.

    A classifier is one matrix that reads the vector. ArcFace's, in some libraries, lies the other way round. With a
    second such layer, one of the two may well make the embedding. One number for each class only weighs the loss.
    """
    classifiers = {}
    sizes: set[int] = set()
    for name, tensors in unused.items():
        matrices = _matrices(tensors)
        if CLASSIFIER.fullmatch(name) and len(matrices) == 1 and width in matrices[0].shape[:2]:
            classifiers[name] = matrices[0].numel() // width
        elif len(tensors) > 1 or matrices:
            return None
        else:
            sizes.update(tensor.numel() for tensor in tensors.values())
    return classifiers if len(classifiers) < 2 and sizes <= {*classifiers.values()} - {width} else None


def _which_layers(unused: Layers, width: int) -> MisfitError:
    """Ask what to do with these layers. Each answer that is offered has been tried, and settles them all."""
    keep = ""
    layers = [name for name, tensors in unused.items() if len(tensors) > 1 or _matrices(tensors)]
    for classifier in (None, *layers):
        neck = {name: unused[name] for name in layers if name != classifier}
        rest = {name: unused[name] for name in unused if name not in neck}
        with suppress(MisfitError):
            if _classifier(rest, _neck(neck, width)[1]) is not None:
                keep = f"To apply those that are not a classifier, in this order, add `:keep={':keep='.join(neck)}`. "
    parts = dict.fromkeys(name.split(".")[0] for name in unused)
    return MisfitError(
        f"it also holds {first_few(f'`{name}`' for name in unused)}, which may be part of the embedding. {keep}"
        f"To test the network without them, add `:ignore={':ignore='.join(parts)}`. {AS_FUNCTION}"
    )


def _take_normalisation(weights: Weights, ignored: tuple[str, ...]) -> Normalisation | None:
    """Move out the mean and deviation of the three colours, if the network kept them. They may be out of 255."""
    colours = [key for key in weights if weights[key].numel() == 3 and not {*key.split(".")} & {*ignored}]
    means, deviations = ([key for key in colours if key.endswith(part)] for part in ("mean", "std"))
    if not (means and deviations):
        return None
    values = torch.stack([weights.pop(keys[0]).flatten().double() for keys in (means, deviations)])
    return Normalisation(*map(tuple, (values / 255 if values.max() > 1 else values).tolist()))


@torch.no_grad()
def build(name: str, file: WeightFile, device: torch.device) -> tuple[Encoder, Issue]:
    """The network with the file's weights, and a note on how it is run."""
    options = file.options
    weights = {
        key: tensor for key, tensor in state_dicts.read_tensors(file.weights).items() if not UNUSED.fullmatch(key)
    }
    saved = _take_normalisation(weights, options.ignore)
    if saved and not options.normalisation:
        file = replace(file, recipe=replace(file.recipe, normalisation=saved))
    backbone, prefix = _load_backbone(file, weights, device)
    backbone = replace(backbone, shape=options.size or backbone.shape)
    has_pooler = bool(state_dicts.take(weights, f"{prefix}pooler.dense."))

    leftovers = state_dicts.group_by_layer(weights, prefix)
    ignored = [layer for option in options.ignore for layer in _named(leftovers, option)]
    asked = [layer for option in options.keep for layer in _in_order(leftovers, option)]
    kept = {layer: leftovers[layer] for layer in asked if layer not in ignored}
    unused = {layer: leftovers[layer] for layer in leftovers if layer not in asked + ignored}
    unused = {layer: tensors for layer, tensors in unused.items() if _matrices(tensors) or not LOSS.search(layer)}
    neck, width = _neck(kept, backbone.forward(architectures.blank_picture(backbone)).shape[1])
    neck.to(device)
    if (classifier := _classifier(unused, width)) is None:
        raise _which_layers(unused, width)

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
        classifier=classifier,
        has_pooler=has_pooler,
    )
    return replace(backbone, forward=lambda pixels: neck(backbone.forward(pixels))), how_it_is_run
