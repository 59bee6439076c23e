"""How often planted models get the right verdict: `python benchmarks/verdicts.py [--controls] [SEED ...]`.

Each seed draws new animals and sites, into a store that is then thrown away. The exit status is 1 if any model is
right on fewer than 95% of them under the paper's protocol, or is ever said to rely on something that it cannot read.
"""

import os
import sys
from tempfile import TemporaryDirectory

import pandas as pd

from jaguar_utils import lab
from jaguar_utils.auditing import diagnostics
from jaguar_utils.models.baselines import planted_models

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
    """The rows of `RIGHT`, with what the audit found and whether that is `right`, or names the `wrong` thing."""
    models = [model for name, model in planted_models().items() if name in set(RIGHT["model"])]
    table = RIGHT.merge(diagnostics.diagnose(models, lab.open_photos(lab.load_study("demo", seed=seed)), controls)[0])
    flanks = [row.flank_aware in row.flank_answers for row in table.itertuples()]
    named = table["relies_on"] == table["reads"]
    wrong = ~named & ~table["relies_on"].isin(["nothing", "undetermined"])
    return table.assign(seed=seed, right=named & pd.Series(flanks), wrong=wrong)


def main(*words: str) -> None:
    tables = []
    for seed in [int(word) for word in words if word != "--controls"] or SEEDS:
        with TemporaryDirectory() as os.environ["JAGUAR_CACHE"]:
            tables.append(table := judged(seed, "--controls" in words))
        missed = table.loc[~table["right"], ["model", "protocol", "relies_on", "flank_aware"]].to_numpy().tolist()
        print(f"Seed {seed}: {missed or 'all right'}", flush=True)
    counts = pd.concat(tables).groupby(["protocol", "model"])[["right", "wrong"]].sum()
    print(f"Of {len(tables)} seeds:\n{counts}")
    raise SystemExit(int(counts["wrong"].any() or counts["right"]["paper"].min() < 0.95 * len(tables)))


if __name__ == "__main__":
    main(*sys.argv[1:])
