"""How often equally good models are called different: `python -m benchmarks.comparisons [--sets N]`.

Each simulated set is three models' vectors for new animals, compared by the audit's own code. A false alarm is any
of the three pairs being called different. The exit status is 1 if that happens in over 5% of the sets, for a quantity.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.intervals import CASES, RESAMPLES, Case, cosine, draw, labels
from jaguar_utils import lab
from jaguar_utils.auditing.comparisons import LEVEL, RATIOS, compare_models
from jaguar_utils.manifest.table import Manifest
from jaguar_utils.measure.protocols import verdict_protocol
from jaguar_utils.photos.collection import Photos
from jaguar_utils.study.settings import Study

MODELS = 3
BETTER = 1.3  # the signal of the model that really is better, to show that differences are found


def one_set(case: Case, animals: int, number: int, signals: list[float], study: Study) -> pd.DataFrame:
    """The comparisons. An animal is easy or hard for all the models, and each model has its own luck with it too."""
    rng, table = np.random.default_rng([CASES.index(case), animals, number]), labels(case, animals)
    photos, protocol = Photos(study, Manifest(Path()), table, (), ()), verdict_protocol(lab.protocols(table))
    donors, shared, rows, parts = lab.draw_donors(protocol, number), rng.gamma(4, 0.25, animals), [], {}
    for model, signal in enumerate(signals):
        vectors = draw(case, table, signal * shared * rng.gamma(16, 1 / 16, animals), rng, donors)
        scores = {name: cosine(vectors[name], vectors[name]) for name in ("full", "foreground", "inpainted")}
        scores["mirror"] = cosine(vectors["mirror"], vectors["foreground"])
        own = {
            f"ap_{name}": lab.ap_by_identity(one, photos.identities, protocol.exclude) for name, one in scores.items()
        }
        mirrors = lab.mirror_table(scores["foreground"], scores["mirror"], photos.identities)
        own["mirror_gap"], own["own_gap"] = lab.mirror_by_identity(mirrors)
        parts[str(model), protocol.name] = pd.DataFrame(
            own | {"mirror_score": mirrors.groupby("identity")["mirror"].mean()}
        )
        # No model is taken to be at chance, which would spare its ratios the test.
        about = {"model": str(model), "protocol": protocol.name, "score": "cosine", "chance_map": 0}
        rows.append(dict.fromkeys(RATIOS, 1.0) | about)
    identities = pd.concat(parts, names=["model", "protocol", "identity"]).reset_index()
    return compare_models(pd.DataFrame(rows), identities, photos)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100, help="Simulated sets of each case and size.")
    parser.add_argument("--animals", type=int, nargs="+", default=[6, 10, 20, 30])
    asked, study, alarms, found = parser.parse_args(), lab.load_study(resamples=RESAMPLES), [], []
    for animals, case, number in product(asked.animals, CASES, range(asked.sets)):
        called = one_set(case, animals, number, [1] * MODELS, study).assign(called=lambda t: t["p_adjusted"] < LEVEL)
        alarms.append({"kind": case.kind, "animals": animals, **called.groupby("quantity")["called"].any()})
        if case.kind == "real signal":
            pairs = one_set(case, animals, number, [BETTER, 1], study).set_index("quantity")
            found.append({"animals": animals, "found": pairs.at["map_foreground", "higher"] == "0"})
    table = pd.DataFrame(alarms)
    for by in ("kind", "animals"):
        print(f"False alarms in %:\n{(100 * table.groupby(by, sort=False)[[*RATIOS]].mean()).round(1).to_string()}\n")
    print(f"All {len(table):,} sets:\n{(100 * table[[*RATIOS]].mean()).round(1).to_string()}\n")
    print(f"A model with {BETTER} times the signal is called better:\n{pd.DataFrame(found).groupby('animals').mean()}")
    raise SystemExit(int(table[[*RATIOS]].mean().max() > LEVEL))


if __name__ == "__main__":
    main()
