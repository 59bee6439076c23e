"""What a new user waits for: the installation, and a folder of bare photos."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd

from benchmarks.speed.harness import Bench, jaguar, megabytes_in, run, start, timed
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


def _without_masks(bench: Bench, folder: Path) -> Path:
    """Copy the photos alone into a subfolder for each animal."""
    for number, row in enumerate(pd.read_csv(bench.manifest, dtype=str).itertuples()):
        photo, own = bench.manifest.parent / row.path, folder / "photos" / row.identity
        own.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo, own / f"{number}{photo.suffix}")
    return folder / "photos"


def bare_folder(bench: Bench) -> None:
    """`jaguar audit --models resnet18 --controls` of a subfolder for each animal, with no masks and an empty store."""

    def measure() -> dict[str, float]:
        with bench.folder() as folder:
            photos = _without_masks(bench, folder)
            words = "audit", photos, "--models", "resnet18", "--controls", "--out", folder / "out"
            return {"s": run(jaguar(*words), folder / "store").seconds}

    bench.report(measure)


def two_at_once(bench: Bench) -> None:
    """`jaguar masks` of photos that have none, alone and then beside an audit of them. Each has its own empty store."""

    def measure() -> dict[str, float]:
        with bench.folder() as folder:
            photos = _without_masks(bench, folder)
            alone = run(jaguar("masks", photos, "--out", folder / "alone"), folder / "store-1").seconds
            with start(jaguar("audit", photos, "--out", folder / "audit"), folder / "store-2") as audit:
                beside = run(jaguar("masks", photos, "--out", folder / "beside"), folder / "store-3").seconds
                audit.kill()
            return {"alone, s": alone, "beside an audit, s": beside, "times as long": beside / alone}

    bench.report(measure)
