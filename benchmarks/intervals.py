"""How often each kind of 95% interval holds the truth: `python -m benchmarks.intervals [--sets N] [--out FILE]`.

Each simulated set is new vectors for new animals, measured by the audit's own code. The truth is the mean over all the
sets of one case and size. A kind with two cases gives half of its sets to each. The exit status is 1 if any interval
holds the truth less than 91% of the time, for any kind and size.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from jaguar_utils import lab
from jaguar_utils.auditing import diagnostics
from jaguar_utils.manifest.table import READ, Manifest
from jaguar_utils.measure.matrix import UnitVectors, cosines
from jaguar_utils.measure.protocols import verdict_protocol
from jaguar_utils.photos.collection import Photos

TARGET = 0.91
MIN_GIVEN = 0.25  # an interval that is withheld in more of the sets has no truth to speak of, and is not scored
WIDTH, RESAMPLES, SEEDS = 16, 1000, 3
STUDY = lab.load_study(resamples=RESAMPLES)
RATIO = ("inpainted", "foreground")
Vectors = NDArray[np.float64]


@dataclass(frozen=True)
class Case:
    """`signal` and `burst` are the sizes of what an animal's and an encounter's photos share. The noise has size 1."""

    kind: str
    signal: float
    burst: float = 0.0
    dominant: bool = False


CASES = (
    Case("no signal", 0),
    Case("real signal", 1),
    Case("bursts", 0, burst=1.2),
    Case("bursts", 1.3, burst=1.2),
    Case("one dominant animal", 0, dominant=True),
    Case("one dominant animal", 1, dominant=True),
)


def labels(case: Case, animals: int) -> pd.DataFrame:
    """Each animal has two photos of each side, or two such bursts. A dominant one has half of all the photos."""
    sizes = [4 * (animals - 1)] + [4] * (animals - 1) if case.dominant else [8 if case.burst else 4] * animals
    animal = np.arange(animals).repeat(sizes)
    encounter = np.arange(len(animal)) // 2
    table = pd.DataFrame("", index=range(len(animal)), columns=[*READ, "copy_of"])
    table = table.assign(
        name=table.index, identity=animal, side=np.array(["left", "right"])[encounter % 2], blank_background=False
    )
    return table.assign(encounter=encounter) if case.burst else table


def draw(case: Case, table: pd.DataFrame, ease: Vectors, rng: np.random.Generator, donors: Any) -> dict[str, Vectors]:
    """Each variant's vectors. Animals differ in their `ease`, and in how much a flip changes them."""
    animal, pair = table["identity"].to_numpy(), np.arange(len(table)) // 2

    def shared_by(group: NDArray[np.intp]) -> Vectors:
        return rng.normal(size=(group.max() + 1, WIDTH))[group]

    def part(strength: float) -> Vectors:
        own = 0.6 * shared_by(animal) + 0.8 * shared_by(2 * animal + pair % 2)  # partly the flank's own
        noise = rng.normal(size=own.shape) + case.burst * shared_by(pair)
        return case.signal * strength * (ease * rng.uniform(0.7, 1.3, len(ease)))[animal, None] * own + noise

    def flipped(vectors: Vectors) -> Vectors:
        kept = rng.uniform(0.4, 0.9, len(ease))[animal, None]
        return kept * vectors + np.sqrt(1 - kept**2) * part(1)

    coat, scene, outline = part(1), part(0.6), part(0.5)
    blurred = 0.6 * coat + 0.8 * part(0.3)
    pastes = diagnostics.pastes_of(Photos(STUDY, Manifest(Path()), table, (), ()))
    return {
        **{"blurred": blurred, "blurred_mirror": 0.9 * blurred + 0.4 * part(0)},
        "pasted": np.hstack([coat[pastes.animal], scene[pastes.scene]]),
        **{"foreground": coat, "mirror": flipped(coat), "silhouette": outline, "mirrored_silhouette": flipped(outline)},
        **{"inpainted": scene, "bg_silhouette": np.hstack([scene, outline / 2]), "mosaic": scene + part(0) / 2},
        "full": np.hstack([coat, scene]),
        "own_scene": np.hstack([coat, scene[donors.own]]),
        "stranger_scene": np.hstack([coat, scene[donors.stranger]]),
    }


def over_seeds(case: Case, photos: Photos, ease: Vectors, rng: np.random.Generator, donors: Any) -> dict[str, float]:
    """Two methods with three seeds each, on the same animals. A seed makes a run better or worse as a whole."""
    exclude, found = verdict_protocol(lab.protocols(photos.table)).exclude, []
    common = draw(case, photos.table, ease, rng, donors)
    for noise in [0.3] * SEEDS + [0.6] * SEEDS:
        blurred = (common[name] + rng.normal(0, noise * rng.uniform(0.5, 1.5), common[name].shape) for name in RATIO)
        found.append(tuple(lab.ap_by_identity(cosine(v, v), photos.identities, exclude) for v in blurred))
    maps = [foreground for _, foreground in found]
    estimates = {
        "seeds_map": lab.mean_over_seeds(maps[:SEEDS], (), RESAMPLES),
        "seeds_map_difference": lab.mean_over_seeds(maps[:SEEDS], maps[SEEDS:], RESAMPLES),
        "seeds_bg_fg": lab.mean_over_seeds(found[:SEEDS], (), RESAMPLES),
        "seeds_bg_fg_difference": lab.mean_over_seeds(found[:SEEDS], found[SEEDS:], RESAMPLES),
    }
    return {column: value for name, one in estimates.items() for column, value in one.columns(name).items()}


def cosine(queries: Vectors, gallery: Vectors) -> Any:
    return cosines(UnitVectors.of(queries), UnitVectors.of(gallery))


def one_set(case: Case, animals: int, number: int) -> list[dict[str, Any]]:
    """The audit's rows for one simulated set."""
    rng, table = np.random.default_rng([CASES.index(case), animals, number]), labels(case, animals)
    photos = Photos(STUDY, Manifest(Path()), table, (), ())
    donors, ease = lab.draw_donors(verdict_protocol(lab.protocols(table)), number), rng.gamma(4, 0.25, animals)
    vectors = draw(case, table, ease, rng, donors)
    scores = {name: cosine(vectors[name], vectors[diagnostics.GALLERIES.get(name, name)]) for name in vectors}
    rows = diagnostics.measure_scores(lab.planted_models()["noise"], scores, photos, donors)
    for row in rows:
        del row["by_identity"]
    return [*rows[:-1], rows[-1] | over_seeds(case, photos, ease, rng, donors)]


def truths(sets: pd.DataFrame) -> dict[str, float]:
    """A ratio's truth is the ratio of the means, where the table has them. Otherwise it is the mean estimate."""
    mean = sets.mean(numeric_only=True)
    scene, animal = mean["lead_inpainted"], mean["lead_foreground"]
    return mean.to_dict() | {
        "bg_fg": mean["map_inpainted"] / mean["map_foreground"],
        "bg_sil_fg": mean["map_bg_silhouette"] / mean["map_foreground"],
        "bg_fg_corrected": scene / animal,
        "scene_share": mean["scene_pull"] / (mean["scene_pull"] + mean["animal_pull"]),
        "pattern_share": 1 - mean["lead_blurred"] / animal,
    }


def hits(sets: pd.DataFrame) -> list[dict[str, Any]]:
    """For each interval, how often these sets give it, and how often it holds the truth."""
    found = []
    for name, truth in truths(sets).items():
        if f"{name}_low" in sets:
            low, high = sets[[f"{name}_low", f"{name}_high"]].dropna().to_numpy().T
            if len(low) >= MIN_GIVEN * len(sets):
                found.append({"interval": name, "given": len(low), "held": np.sum((low <= truth) & (truth <= high))})
    return found


def coverage(rows: pd.DataFrame) -> pd.DataFrame:
    """The share of intervals that hold the truth, for each interval, kind and size, over all protocols."""
    found = []
    for (kind, _, animals, _), sets in rows.groupby(["kind", "signal", "animals", "protocol"], sort=False):
        found += [{"kind": kind, "animals": animals} | row for row in hits(sets)]
    total = pd.DataFrame(found).groupby(["interval", "kind", "animals"], sort=False).sum()
    return total.assign(coverage=total["held"] / total["given"]).reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=400, help="Simulated sets of each kind and size.")
    parser.add_argument("--animals", type=int, nargs="+", default=[10, 20, 30])
    parser.add_argument("--kind", choices=sorted({case.kind for case in CASES}), help="By default, all.")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, help="A CSV file for the rows of every set.")
    asked, rows = parser.parse_args(), []
    with ProcessPoolExecutor(asked.processes, initializer=threadpool_limits, initargs=(1,)) as pool:
        for animals, case in product(asked.animals, [case for case in CASES if asked.kind in (None, case.kind)]):
            numbers = range(asked.sets // sum(other.kind == case.kind for other in CASES))
            about = {"kind": case.kind, "signal": case.signal, "animals": animals}
            rows += [row | about for found in pool.map(partial(one_set, case, animals), numbers) for row in found]
            print(f"{about}: done", flush=True)
            if asked.out:
                pd.DataFrame(rows).to_csv(asked.out, index=False)
    table = coverage(pd.DataFrame(rows))
    shown = 100 * table.pivot_table("coverage", "interval", ["kind", "animals"], sort=False)
    print(f"Coverage in %:\n{shown.round(1).to_string()}")
    raise SystemExit(int(table["coverage"].min() < TARGET))


if __name__ == "__main__":
    main()
