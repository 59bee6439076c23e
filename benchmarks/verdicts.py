"""How often planted models get the right verdict: `python benchmarks/verdicts.py [--controls] [SEED ...]`.

Each seed draws new animals and sites, into a store that is then thrown away. The exit status is 1 if any model is
right on fewer than 95% of them.
"""

import os
import sys
from tempfile import TemporaryDirectory

import pandas as pd

from jaguar_utils import diagnostics, lab
from jaguar_utils.models.planted import planted_models

SEEDS = range(100, 120)  # the rules and the planted models were written on 0 to 2
# The simulator poses an animal anew at each encounter, so an outline finds only its own burst.
RIGHT = pd.DataFrame(
    [
        ("coat reader", "paper", "coat", {"yes"}),
        ("coat reader", "cross_encounter", "coat", {"yes"}),
        ("scene reader", "paper", "scene", {"no", "undetermined"}),
        ("scene reader", "cross_encounter", "scene", {"no", "undetermined"}),
        ("outline reader", "paper", "outline", {"no", "undetermined"}),
        ("flip-blind reader", "paper", "coat", {"no"}),
        ("flip-blind reader", "cross_encounter", "coat", {"no"}),
        ("noise", "paper", "nothing", {"undetermined"}),
        ("noise", "cross_encounter", "nothing", {"undetermined"}),
    ],
    columns=["model", "protocol", "reads", "flank_answers"],
)


def judged(seed: int, controls: bool) -> pd.DataFrame:
    """The rows of `RIGHT`, with what the audit found and whether that is `right`."""
    models = [model for name, model in planted_models().items() if name in set(RIGHT["model"])]
    table = RIGHT.merge(diagnostics.table_of(models, lab.open_photos(lab.load_study("demo", seed=seed)), controls))
    flanks = [row.flank_aware in row.flank_answers for row in table.itertuples()]
    return table.assign(seed=seed, right=(table["relies_on"] == table["reads"]) & pd.Series(flanks))


def main(*words: str) -> None:
    tables = []
    for seed in [int(word) for word in words if word != "--controls"] or SEEDS:
        with TemporaryDirectory() as os.environ["JAGUAR_CACHE"]:
            tables.append(table := judged(seed, "--controls" in words))
        wrong = table.loc[~table["right"], ["model", "protocol", "relies_on", "flank_aware"]].to_numpy().tolist()
        print(f"Seed {seed}: {wrong or 'all right'}", flush=True)
    counts = pd.concat(tables).groupby(["model", "protocol"], sort=False)["right"].agg(right="sum", seeds="size")
    print(counts.to_string())
    raise SystemExit(int((counts["right"] < 0.95 * counts["seeds"]).any()))


if __name__ == "__main__":
    main(*sys.argv[1:])
