"""Time the project beside its peers. Each figure is the median of several runs, in which the two sides take turns."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.speed import (
    audits,
    costs,
    embedding,
    first_run,
    inference,
    interruptions,
    measuring,
    precision,
    ranking,
)
from benchmarks.speed.harness import Bench, hardware
from benchmarks.speed.sets import tidied
from jaguar_utils.runtime.errors import UserError

PARTS = {
    "embedding": embedding.against_wildlife_tools,
    "added": embedding.added_model,
    "map": ranking.mean_average_precision,
    "spearman": ranking.spearman,
    "null": measuring.shuffled_null,
    "duplicates": measuring.near_duplicates,
    "measuring": measuring.one_model,
    "install": first_run.install,
    "bare": first_run.bare_folder,
    "together": first_run.two_at_once,
    "repeat": audits.repeated,
    "scale": audits.tenfold,
    "steps": costs.each_photo,
    "many": costs.many_photos,
    "inference": inference.added_time,
    "unlabelled": inference.many_photos,
    "kills": interruptions.killed,
    "training-kills": interruptions.training_killed,
    "book-kills": interruptions.book_killed,
    "cluster": interruptions.worker_killed,
    "precision": precision.mixed,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Some of {', '.join(PARTS)}. By default, all.")
    parser.add_argument("--photos", type=Path, help="A manifest with mask files. By default, the simulated jaguars.")
    parser.add_argument("--runs", type=int, default=3, help="How often each timed part is repeated. By default, 3.")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}. Choose from {', '.join(PARTS)}.")
    if asked.runs < 1:
        parser.error("--runs must be 1 or more.")
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            bench = Bench(asked.photos and tidied(asked.photos, folder), folder, asked.runs)
        except UserError as error:
            parser.error(str(error))
        for name in asked.parts or PARTS:
            print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name](bench)


if __name__ == "__main__":
    main()
