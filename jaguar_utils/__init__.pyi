from .api import audit as audit
from .measure.correlation import spearman_bootstrap as spearman_bootstrap
from .measure.matrix import cosine_scores as cosine_scores
from .measure.retrieval import identity_balanced_map as identity_balanced_map
