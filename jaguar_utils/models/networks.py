"""A network as a `Model`. It is built, and torch is imported, only when the store lacks one of its embeddings."""

from typing import Any

from numpy.typing import ArrayLike

from jaguar_utils.imaging.frames import Picture
from jaguar_utils.models.base import Batching, Kind, Model, embedding_model
from jaguar_utils.models.checkpoints import Checkpoint
from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import keep_loaded
from jaguar_utils.runtime.errors import missing_libraries, raise_any

EMBEDDINGS = store.Step("networks", 1, ("torch", "pillow"))
# The other installed packages that a library's embeddings depend on.
PACKAGES = {"timm": ("timm",), "transformers": ("transformers",), "open_clip": ("open_clip_torch", "timm")}


def network_model(name: str, kind: Kind, checkpoint: Checkpoint, device: str, precision: str = "full") -> Model:
    """Load a checkpoint as a model whose embeddings are scored by cosine."""
    raise_any(missing_libraries(library := checkpoint.recipe.library))
    key = EMBEDDINGS.key(checkpoint.key, precision, store.library_versions(PACKAGES[library]))

    def network() -> Any:
        from jaguar_utils.models.inference import load_network

        return keep_loaded((key, device), lambda: load_network(name, checkpoint, device).for_scoring(precision))

    def embed(batch: list[Picture]) -> ArrayLike:
        with network() as running:
            return running(batch)

    def batching() -> Batching:
        with network() as running:
            return running.batching

    return embedding_model(name, kind, key, embed, batching)
