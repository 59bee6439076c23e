"""What a new user waits for: the installation, and a folder of bare photos."""

import os
import shutil
import subprocess

import pandas as pd

from benchmarks.speed.harness import Bench, jaguar, megabytes_in, run, timed
from jaguar_utils.runtime.files import SHIPPED


def install(bench: Bench) -> None:
    """`make install` in a fresh clone, with empty caches."""

    def measure() -> dict[str, float]:
        with bench.folder() as folder:
            subprocess.run(["git", "clone", "--quiet", SHIPPED, folder / "clone"], check=True)
            settings = os.environ | dict.fromkeys(("UV_CACHE_DIR", "PIP_CACHE_DIR"), str(folder / "cache"))
            seconds, _ = timed(lambda: subprocess.check_output(["make", "install"], cwd=folder / "clone", env=settings))
            return {"s": seconds, ".venv, MB": megabytes_in(folder / "clone/.venv")}

    bench.report(measure)


def bare_folder(bench: Bench) -> None:
    """`jaguar audit --models resnet18 --controls` of a subfolder for each animal, with no masks and an empty store."""

    def measure() -> dict[str, float]:
        with bench.folder() as folder:
            for number, row in enumerate(pd.read_csv(bench.manifest, dtype=str).itertuples()):
                photo, own = bench.manifest.parent / row.path, folder / "photos" / row.identity
                own.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(photo, own / f"{number}{photo.suffix}")
            words = "audit", folder / "photos", "--models", "resnet18", "--controls", "--out", folder / "out"
            return {"s": run(jaguar(*words), folder / "store").seconds}

    bench.report(measure)
