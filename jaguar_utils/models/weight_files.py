"""Build the network of `best.pth:resnet18`. No weight is made up, and none is left out without a note or an error."""

import re
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from jaguar_utils.models import architectures
from jaguar_utils.models.architectures import LOADERS, TIMM_POOLS, Encoder
from jaguar_utils.models.checkpoints import Normalisation
from jaguar_utils.models.options import WeightFile, describe_input
from jaguar_utils.models.state_dicts import Weights, find_network, layers, read_tensors, take_network
from jaguar_utils.runtime.errors import UserError, first_few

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


def _timm(file: WeightFile, device: torch.device) -> Encoder:
    import timm

    recipe, options = file.recipe, file.options
    arguments: dict[str, Any] = {"num_classes": 0}
    if pool := options.pool or TIMM_POOLS.get(recipe.pooling or ""):
        arguments["global_pool"] = pool
    defaults = timm.get_pretrained_cfg(recipe.architecture)
    if (size := options.size or recipe.size) and defaults and defaults.fixed_input_size:
        arguments["img_size"] = size
    module = architectures.on_device(timm.create_model(recipe.architecture, **arguments), device)
    return architectures.normalising(module, module, recipe, module.pretrained_cfg, device)


def _spellings(module: Any, names: list[str]) -> list[dict[str, str]]:
    """A file may name the weights as the network does, by number as `Sequential(*children)` does, or as on the hub."""
    places = {name: str(place) for place, (name, _) in enumerate(module.named_children())}
    numbered = {name: re.sub(r"^[^.]+(?=\.)", lambda first: places.get(first[0], first[0]), name) for name in names}
    found = [dict(zip(names, names, strict=True)), numbered]
    if hasattr(module, "save_pretrained"):
        from transformers.core_model_loading import revert_weight_conversion

        own = module.state_dict()
        saved = {tensor.data_ptr(): name for name, tensor in revert_weight_conversion(module, own).items()}
        found.append({name: saved.get(own[name].data_ptr(), name) for name in names})
    return found


def _named(left: dict[str, Weights], name: str, what: str) -> list[str]:
    """The leftover layers that an option names. Those of a `Sequential` are in their order."""
    if not (found := [name] if name in left else [layer for layer in left if f".{name}." in f".{layer}."]):
        raise UserError(f"{what}: no layer `{name}` is left over. Those that are: {first_few(left) or 'none'}.")
    return sorted(found, key=lambda layer: [int(part) for part in layer.split(".") if part.isdigit()])


def _kept(left: dict[str, Weights], name: str, what: str) -> list[str]:
    """Named layers may run in another order than they are saved in, so the user must give it."""
    found = _named(left, name, what)
    if len(found) > 1 and not all(layer.rpartition(".")[2].isdigit() for layer in found):
        each = "".join(f":keep={layer}" for layer in found)
        raise UserError(
            f"{what}: the order of the layers of `{name}` is not known. Name them in order, as in `{each}`."
        )
    return found


def _neck(kept: dict[str, Weights], width: int, what: str) -> nn.Sequential:
    """Batch norms and at most one linear layer, since a file does not show the activation between two."""
    neck, fix = nn.Sequential(), "Give the model as a function, model.py:embed."
    for name, tensors in kept.items():
        weight = tensors.get("weight", tensors.get("running_mean", torch.empty(0)))
        if {"running_mean"} <= tensors.keys() <= NORM and weight.shape == (width,):
            neck.append(nn.BatchNorm1d(width))
        elif tensors.keys() <= {"weight", "bias"} and weight.shape[1:] == (width,):
            if any(isinstance(layer, nn.Linear) for layer in neck):
                raise UserError(f"{what}: the file does not say which activation comes before `{name}`. {fix}")
            neck.append(nn.Linear(width, width := len(weight), bias="bias" in tensors))
        else:
            raise UserError(f"{what}: `{name}` is not a linear layer or a batch norm for {width} features. {fix}")
        neck[-1].load_state_dict(neck[-1].state_dict() | tensors)
    return neck.eval()


def _is_classifier(name: str, tensors: Weights, width: int) -> bool:
    """One matrix that reads the vector. ArcFace's, in some libraries, lies the other way round."""
    matrices = [tensor.squeeze() for tensor in tensors.values() if tensor.squeeze().ndim > 1]
    return bool(CLASSIFIER.fullmatch(name)) and len(matrices) == 1 and width in matrices[0].shape[:2]


def _with_leftovers(
    encoder: Encoder, left: dict[str, Weights], file: WeightFile, what: str
) -> tuple[Encoder, list[str]]:
    options, device = file.options, next(encoder.module.parameters()).device
    ignored = [layer for name in options.ignore for layer in _named(left, name, what)]
    kept = {layer: left[layer] for name in options.keep for layer in _kept(left, name, what) if layer not in ignored}
    with torch.no_grad():
        neck = _neck(kept, len((vector := encoder.forward(architectures.blank_picture(encoder)).cpu())[0]), what)
        width = len(neck(vector)[0])
    rest = {name: tensors for name, tensors in left.items() if name not in (*kept, *ignored)}
    classifiers = [name for name, tensors in rest.items() if _is_classifier(name, tensors, width)]
    # With a second such layer, one of the two may well make the embedding.
    if len(classifiers) < len(rest) or len(classifiers) > 1:
        reading = [name for name, tensors in rest.items() if any(width in tensor.shape for tensor in tensors.values())]
        first = min(reading or rest, key=lambda name: name in classifiers).split(".")[0]
        raise UserError(
            f"{what}: it also holds {first_few(f'`{name}`' for name in rest)}, which may be part of the embedding. "
            f"To apply a linear layer or a batch norm, add `:keep={first}`. To test the network without a layer, add "
            f"`:ignore={first}`. For any other model, give a function as model.py:embed."
        )
    notes = [f"Then come its layers {first_few(f'`{name}`' for name in kept)}, with no activation."] if kept else []
    notes += [f"Left out, as was asked: {first_few(f'`{name}`' for name in ignored)}."] if ignored else []
    for name in classifiers:
        outputs = max(tensor.numel() for tensor in rest[name].values()) // width
        notes.append(f"Its layer `{name}` ({outputs:,} outputs) is taken for a classifier, and is not used.")
        notes += [] if kept else [f"If that layer makes the embedding, add `:keep={name}`."]
    neck, forward = neck.to(device), encoder.forward
    return replace(encoder, forward=lambda pixels: neck(forward(pixels))), notes


def build(file: WeightFile, device: torch.device) -> tuple[Encoder, list[str]]:
    """The network with the file's weights, and sentences on how it is run."""
    weights = {key: tensor for key, tensor in read_tensors(file.weights).items() if not UNUSED.fullmatch(key)}
    recipe, options, pooler = file.recipe, file.options, []
    what = f"{file.weights} does not fit {file.architecture}"
    if recipe.loader == "miewid":
        stem = {"stem": "backbone.conv_stem.weight"}
        prefix = find_network(weights, [stem], options.prefix, file.weights)[0]
        parts = tuple(prefix + part for part in ("backbone.", "bn.", "pooling."))
        own = {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(parts)}
        encoder = architectures.miewid_encoder(own, recipe, device)
    else:
        encoder = (
            LOADERS[recipe.loader](replace(file.base, recipe=recipe), device) if file.base else _timm(file, device)
        )
        own = encoder.module.state_dict()
        names = [name for name in own if not (UNUSED.fullmatch(name) or name.startswith("pooler."))]
        prefix, spelling = find_network(weights, _spellings(encoder.module, names), options.prefix, file.weights)
        encoder.module.load_state_dict(own | take_network(weights, own, prefix, spelling, what))
        pooler = [key for key in weights if key.startswith(f"{prefix}pooler.dense.")]
    left = layers({key: tensor for key, tensor in weights.items() if key not in pooler}, prefix)
    encoder, notes = _with_leftovers(replace(encoder, shape=options.size or encoder.shape), left, file, what)
    defaults = getattr(encoder.module, "pretrained_cfg", {})
    normalisation = recipe.normalisation or Normalisation(tuple(defaults["mean"]), tuple(defaults["std"]))
    own_pool = getattr(pool := getattr(encoder.module, "global_pool", None), "pool_type", pool)
    pooling = own_pool if recipe.loader == "timm" and isinstance(own_pool, str) else recipe.pooling or "its own"
    notes += ["Its `pooler` is not used. If that makes the embedding, give a function."] if pooler else []
    given = describe_input(encoder.shape, normalisation)
    return encoder, [f"is {file.architecture}, with {pooling} pooling, and is given {given}.", *notes]
