"""A network as a `Model`. It is built, and torch is imported, only when the store lacks one of its embeddings."""

from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from jaguar_utils.imaging.frames import Picture
from jaguar_utils.models.base import Batching, Kind, Model, embedding_model
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.models.options import WeightFile
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import keep_loaded
from jaguar_utils.runtime.errors import UserError, missing_libraries, one_line, raise_any
from jaguar_utils.runtime.hub import require_unchanged

EMBEDDINGS = store.Step("networks", 2, ("torch", "pillow"))
# The other installed packages that a library's embeddings depend on.
PACKAGES = {"timm": ("timm",), "transformers": ("transformers",), "open_clip": ("open_clip_torch", "timm")}


def network_model(name: str, kind: Kind, checkpoint: Checkpoint, device: str, precision: str = "full") -> Model:
    """Load a checkpoint as a model whose embeddings are scored by cosine."""
    library = checkpoint.recipe.library
    raise_any(missing_libraries(library))
    weights_key = checkpoint.key
    key = EMBEDDINGS.key(weights_key, precision, store.library_versions(PACKAGES[library]))

    def build() -> Any:
        from jaguar_utils.models.inference import load_network

        built = load_network(name, checkpoint, device)
        require_unchanged(checkpoint.weights, weights_key, checkpoint.key)
        return built.for_scoring("full" if checkpoint.overflows_float16(name) else precision)

    network = partial(keep_loaded, (key, device), build)

    def embed(batch: list[Picture]) -> ArrayLike:
        with network() as running:
            return running(batch)

    def batching() -> Batching:
        with network() as running:
            return running.batching

    return embedding_model(name, kind, key, embed, batching)


def weight_file_model(name: str, file: WeightFile, device: str, precision: str) -> Model:
    """The network is built once at the start, so that weights that do not fit are found before any photo is read."""
    import torch

    from jaguar_utils.models.state_dicts import MisfitError
    from jaguar_utils.models.weight_files import build

    try:
        with torch.random.fork_rng(devices=[]):
            _, how_it_is_run = build(name, file, torch.device("cpu"))
    except UserError:
        raise
    except MisfitError as error:
        raise UserError(f"{file.weights} does not fit {file.architecture}: {error}") from error
    except Exception as error:  # a library can raise anything for a size or a pooling that the network cannot have
        raise UserError(
            f"{file.weights} cannot be run as {file.architecture} ({one_line(error)}). "
            "Check the architecture and its options, or give a function as model.py:embed."
        ) from error
    return replace(network_model(name, "supplied", file, device, precision), issues=(how_it_is_run,))
