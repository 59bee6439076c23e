"""From embeddings to mAP, and Spearman's interval."""

from typing import Any

import numpy as np
from scipy import stats

from benchmarks.speed.harness import Bench, afresh, python, run, timed
from jaguar_utils import cosine_scores, identity_balanced_map, spearman_bootstrap
from jaguar_utils.measure.matrix import LazyMatrix

WIDTH, PHOTOS_EACH = 768, 20


def embeddings(photos: int) -> tuple[Any, Any]:
    """Noise round a centre for each animal, strong enough for mAP to be neither 0 nor 1."""
    rng, identities = np.random.default_rng(0), np.arange(photos) // PHOTOS_EACH
    centres = rng.standard_normal((identities.max() + 1, WIDTH), np.float32)
    return rng.standard_normal((photos, WIDTH), np.float32) + 0.35 * centres[identities], identities


def ours(photos: int) -> tuple[float, float]:
    vectors, identities = embeddings(photos)
    return timed(lambda: identity_balanced_map(cosine_scores(vectors), identities))


def _theirs(photos: int) -> tuple[float, float]:
    import torch
    from pytorch_metric_learning.distances import CosineSimilarity
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
    from pytorch_metric_learning.utils.inference import CustomKNN

    name, (vectors, identities) = "mean_average_precision", map(torch.from_numpy, embeddings(photos))
    peer = AccuracyCalculator(
        (name,), k=None, avg_of_avgs=True, knn_func=CustomKNN(CosineSimilarity()), device=torch.device("cpu")
    )
    return timed(lambda: peer.get_accuracy(vectors, identities)[name])


def _in_double_precision(photos: int) -> float:
    vectors, identities = embeddings(photos)
    unit = vectors / np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    return identity_balanced_map(LazyMatrix((photos, photos), lambda rows: unit[rows] @ unit.T), identities)


def mean_average_precision(bench: Bench) -> None:
    """Identity-balanced mAP from embeddings 768 wide, on the CPU. The matrix product counts."""
    exact = _in_double_precision(10_000)

    def measure() -> dict[str, float]:
        (seconds, found), (theirs, expected) = afresh(ours, 10_000), afresh(_theirs, 10_000)
        large = run(python(f"from {__name__} import ours; print(ours(50_000)[0])"), bench.scratch)
        return {
            "10,000 photos: ours, s": seconds,
            "pytorch-metric-learning, s": theirs,
            "times as fast": theirs / seconds,
            "mAP": found,
            "gap to theirs": abs(found - expected),
            "gap to double precision": abs(found - exact),
            "50,000 photos: s": float(large.printed.split()[-1]),
            "50,000 photos: peak MB": large.megabytes,
        }

    bench.report(measure)


def spearman(bench: Bench) -> None:
    """An interval for Spearman's rho, from 15 points and 20,000 resamples."""
    x, noise = np.random.default_rng(0).normal(size=(2, 15))

    def theirs() -> Any:
        rho = lambda x, y: stats.spearmanr(x, y).statistic  # noqa: E731
        return stats.bootstrap((x, x + noise), rho, n_resamples=20_000, paired=True, method="percentile", rng=0)

    def measure() -> dict[str, float]:
        (seconds, found), (peer, expected) = timed(lambda: spearman_bootstrap(x, x + noise)), timed(theirs)
        gap = np.abs(np.subtract((found.low, found.high), expected.confidence_interval)).max()
        return {"ours, s": seconds, "SciPy, s": peer, "times as fast": peer / seconds, "gap between the ends": gap}

    bench.report(measure)
