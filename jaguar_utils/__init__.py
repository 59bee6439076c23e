"""Does an animal re-identification model read the coat or the scenery, and does it know left flank from right?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaguar_utils.api import audit
    from jaguar_utils.measure.correlation import spearman_bootstrap
    from jaguar_utils.measure.matrix import cosine_scores
    from jaguar_utils.measure.retrieval import identity_balanced_map


__all__ = ["audit", "cosine_scores", "identity_balanced_map", "spearman_bootstrap"]

# Imported on first use, so that `jaguar --help` does not wait for pandas and SciPy.
_MODULES = {
    "audit": "api",
    "cosine_scores": "measure.matrix",
    "identity_balanced_map": "measure.retrieval",
    "spearman_bootstrap": "measure.correlation",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
