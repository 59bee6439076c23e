"""Build a network that is ready to run. This imports torch, so it is imported only when the store lacks something."""

from dataclasses import replace

import numpy as np
import torch

from jaguar_utils.errors import UserError, one_line
from jaguar_utils.machine import pick_device
from jaguar_utils.models.blocks import ending_at
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.models.loaders import LOADERS, random_resnet
from jaguar_utils.models.running import Network
from jaguar_utils.models.trained import Record
from jaguar_utils.store import Arrays


def pretrained(name: str, checkpoint: Checkpoint, device_name: str) -> Network:
    device = pick_device(device_name)
    probe = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    try:
        network = Network(LOADERS[checkpoint.recipe.loader](checkpoint, device))
        first, second = network([probe, probe])
        if np.linalg.norm(first - second) > 0.01 * np.linalg.norm(first):
            raise ValueError("it gives two different answers for one picture")
    except Exception as error:  # whatever the library makes of files that are not an image encoder of its own
        cause = f"{checkpoint.recipe.library} ({one_line(error)})"
        raise UserError(f"The model {name!r} cannot be run by {cause}. Check {checkpoint.folder}.") from error
    return network


def tuned(name: str, checkpoint: Checkpoint, device_name: str, changed: Arrays, record: Record) -> Network:
    """A checkpoint with some of its weights replaced, perhaps cut short and at another size."""
    encoder = pretrained(name, checkpoint, device_name).encoder
    own = encoder.module.state_dict()
    for key, value in changed.items():
        if key not in own or own[key].shape != value.shape:
            mend = "Copy the whole folder again, or install the versions in its training.json."
            raise UserError(f"The model {name!r} holds weights that its backbone has no place for: {key}. {mend}")
        own[key].copy_(torch.tensor(value))
    encoder = replace(encoder, shape=record.size or encoder.shape)
    return Network(ending_at(encoder, record.last_block) if record.last_block else encoder)


def untrained(architecture: str, device_name: str) -> Network:
    return Network(random_resnet(architecture, pick_device(device_name)))
