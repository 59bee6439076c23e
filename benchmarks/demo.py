"""Does the demo behave like real photos? `python -m benchmarks.demo [SEED ...] [DIAL=VALUE ...]`.

Across encounters, both networks must read the cut-out at twice chance or more, with BG/FG from 0.45 to 1, and the
matcher must beat both. The exit status is 1 if any seed misses a target.
"""

import sys

import pandas as pd

from jaguar_utils import lab

NETWORKS, MATCHER = ["resnet18", "dinov2-small"], "sift"
SEEDS = (0, 1, 2)  # the dials were set on seeds 10 and 11


def measure(seed: int, dials: dict[str, str]) -> pd.DataFrame:
    study = lab.load_study("demo", seed=seed, models=[*NETWORKS, MATCHER])
    assert study.simulation
    photos, rows = lab.open_photos(study.replace(simulation=study.simulation.replace(**dials))), []
    protocol = lab.protocols(photos.table)["cross_encounter"]
    for model in lab.load_models(study):
        rows.append({"seed": seed, "model": model.name, "chance": protocol.chance})
        for name in ("foreground", "inpainted") if model.name in NETWORKS else ("foreground",):
            features = model.embed(lab.Pictures(photos, lab.variants(study)[name]))
            scores = model.score(features, features)
            rows[-1][name] = lab.identity_balanced_map(scores, photos.identities, protocol.exclude)
    table = pd.DataFrame(rows).eval("times_chance = foreground / chance").eval("bg_fg = inpainted / foreground")
    met = (table["times_chance"] >= 2) & table["bg_fg"].between(0.45, 1)
    return table.assign(met=met.where(table["model"] != MATCHER, table["foreground"] == table["foreground"].max()))


if __name__ == "__main__":
    dials = dict(word.split("=") for word in sys.argv[1:] if "=" in word)
    seeds = [int(word) for word in sys.argv[1:] if "=" not in word] or SEEDS
    found = pd.concat(measure(seed, dials) for seed in seeds)
    print(found.round(3).to_string(index=False))
    raise SystemExit(int(not found["met"].all()))
