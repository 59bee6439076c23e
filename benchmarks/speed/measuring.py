"""The statistics of large sets: the shuffled null, near-duplicates, and a model's whole row of `diagnostics.csv`."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.harness import Bench, timed
from benchmarks.speed.ranking import PHOTOS_EACH
from jaguar_utils import cosine_scores, lab
from jaguar_utils.auditing import diagnostics
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.measure.matrix import UnitVectors, cosines
from jaguar_utils.photos.collection import Photos
from jaguar_utils.study.loading import study_from_data

VARIANTS = ("full", "foreground", "silhouette", *diagnostics.BACKGROUND, "mirror")


def _labels(photos: int, dominant: int = 0) -> pd.DataFrame:
    """Animals of 20 photos, in encounters of four. The first `dominant` photos are of one animal."""
    index = np.arange(photos)
    columns = {"identity": np.where(index < dominant, 0, index // PHOTOS_EACH), "encounter": index // 4}
    return pd.DataFrame(columns).astype(str).assign(site="", side=np.where(index // 4 % 2, "left", "right"))


def shuffled_null(bench: Bench) -> None:
    """One `permutation_test` of 4,000 photos across encounters: balanced, and with half of them of one animal."""
    scores = np.asarray(cosine_scores(np.random.default_rng(0).standard_normal((4000, 64))))
    protocols = [lab.protocols(_labels(4000, dominant))["cross_encounter"] for dominant in (0, 2000)]
    lab.permutation_test(scores, protocols[0])  # compiles

    def measure() -> dict[str, float]:
        balanced, skewed = (timed(lambda: lab.permutation_test(scores, protocol))[0] for protocol in protocols)  # noqa: B023
        return {"balanced, s": balanced, "one animal has half, s": skewed, "times as long": skewed / balanced}

    bench.report(measure)


def near_duplicates(bench: Bench) -> None:
    """100,000 photos with two hashes of 256 bits, at the book's limit. A tenth are near-copies of another."""
    rng = np.random.default_rng(0)
    hashes = rng.integers(2, size=(2, 100_000, 256), dtype=bool)
    hashes[:, :10_000] = hashes[:, -10_000:] ^ (rng.random((2, 10_000, 256)) < 0.1)

    def measure() -> dict[str, float]:
        seconds, pairs = timed(lambda: lab.near_duplicates([*hashes], _labels(100_000)["identity"], 0.25))
        return {"s": seconds, "pairs": len(pairs)}

    bench.report(measure)


def seconds_to_measure(number: int, width: int) -> float:
    rng, labels = np.random.default_rng(0), _labels(number).assign(encounter="")
    blank = dict.fromkeys(("side_source", "encounter_source", "copy_of", "origin"), "")
    table = labels.assign(**blank, blank_background=False)
    photos = Photos(study_from_data("."), Manifest(Path(), table), table, (), ())
    centres = rng.standard_normal((number // PHOTOS_EACH + 1, width))[labels["identity"].astype(int)]
    vectors = {name: UnitVectors.of(centres + 2 * rng.standard_normal((number, width))) for name in VARIANTS}
    scores = {name: cosines(vectors[name], vectors[diagnostics.GALLERIES.get(name, name)]) for name in vectors}
    return timed(
        lambda: diagnostics.measure_scores(lab.planted_models()["noise"], scores, photos, None, batch_effect=0)
    )[0]


def one_model(bench: Bench) -> None:
    """Every column for 20,000 photos with known sides, under one protocol, from the six variants' vectors."""
    bench.report(lambda: {f"{width} wide, s": seconds_to_measure(20_000, width) for width in (64, 512)})
