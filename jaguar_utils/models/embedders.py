"""A network as a model. It is built, and torch imported, only when the store lacks one of its embeddings."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from jaguar_utils import machine, store
from jaguar_utils.data.frames import Picture
from jaguar_utils.errors import UserError
from jaguar_utils.models.base import Kind, Model, Pace, embedder
from jaguar_utils.models.checkpoints import Checkpoint

# The installed packages whose versions a library's answers depend on, besides torch and Pillow.
PACKAGES = {"timm": ("timm",), "transformers": ("transformers",), "open_clip": ("open_clip_torch", "timm")}


def network_model(
    name: str, kind: Kind, weights: str, library: str, build: Callable[[Any], Any], device: str, precision: str = "full"
) -> Model:
    """`weights` is a key for all that `build` reads. It is given the module `networks`."""
    if faults := machine.missing_libraries(library):
        raise UserError(faults[0])
    modules = ("models/networks.py", "models/loaders.py", "models/running.py", "models/folding.py", "imaging/resize.py")
    key = store.digest(
        weights, precision, store.code_digest(*modules, libraries=("torch", "pillow", *PACKAGES[library]))
    )

    def network() -> Any:
        from jaguar_utils.models import networks

        return machine.resident((key, device), lambda: build(networks).for_scoring(precision))

    def embed(batch: list[Picture]) -> ArrayLike:
        with network() as running:
            return running(batch)

    def pace() -> Pace:
        with network() as running:
            return running.pace

    return embedder(name, kind, key, embed, pace)


def checkpoint_model(name: str, kind: Kind, found: Checkpoint, device: str, precision: str = "full") -> Model:
    def build(networks: Any) -> Any:
        return networks.pretrained(name, found, device)

    return network_model(name, kind, found.key, found.recipe.library, build, device, precision)
