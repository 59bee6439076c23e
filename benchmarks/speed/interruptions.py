"""Runs that are killed, and clusters that lose a worker."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
import yaml
from bs4 import BeautifulSoup

from benchmarks.speed.audits import audit
from benchmarks.speed.harness import Bench, jaguar, python, run, start
from benchmarks.speed.sets import tiny

KILLS = 20
HERE = "127.0.0.1:0"  # Dask would otherwise open its status pages to the network
# Makes the audit add a byte to a file for each picture that it gives the network.
COUNTING = """
from jaguar_utils.models import base, networks
def counted(name, kind, key, embed, batching):
    def count(batch):
        with open({log!r}, "ab") as log:
            log.write(b"." * len(batch))
        return embed(batch)
    return base.embedding_model(name, kind, key, count, batching)
networks.embedding_model = counted
"""


def _stored(store: Path) -> int:
    return len(list(store.glob("*/features/*/[!.]*.npz")))


def _table(folder: Path) -> bytes:
    return (folder / "diagnostics.csv").read_bytes()


def killed(bench: Bench) -> None:
    """One audit is sent SIGKILL at random moments, and started again each time. If it ends early, another begins."""
    rng, lost, same = np.random.default_rng(0), list[int](), []
    with bench.folder() as unbroken:
        longest = run(audit(bench.manifest, unbroken), unbroken).seconds / 4
        while len(lost) < KILLS:
            with bench.folder() as folder:
                (log := folder / "shown").touch()
                command, wasted = audit(bench.manifest, folder, first=COUNTING.format(log=str(log))), 0
                while True:
                    child = start(command, folder)
                    try:
                        child.wait(rng.uniform(0, longest) if len(lost) < KILLS else None)
                        break
                    except subprocess.TimeoutExpired:
                        child.kill()
                        child.wait()
                    lost.append(log.stat().st_size - _stored(folder) - wasted)
                    wasted += lost[-1]
                assert log.stat().st_size == _stored(unbroken) + wasted, "a stored picture was embedded again"
                same.append(_table(folder) == _table(unbroken))
    print(
        f"Pictures repeated after each kill: {lost}\nAudits with the unbroken one's bytes: {sum(same)} of {len(same)}"
    )


def _resumed(bench: Bench, command: Callable[[Path], list[str]], result: Callable[[Path], object]) -> None:
    """Kill the command and its children at random moments, and compare each run that ends with an unbroken one."""
    rng, kills, same = np.random.default_rng(0), 0, []
    with bench.folder() as unbroken:
        longest, expected = run(command(unbroken), unbroken / "store").seconds / 2, result(unbroken)
    while kills < KILLS:
        with bench.folder() as folder:
            for attempt in count():
                child = start(command(folder), folder / "store", own_group=True)
                try:  # the waits grow, or a slow start would never be outlived
                    child.wait(rng.uniform(0, longest * (1 + attempt / 10)) if kills < KILLS else None)
                    break
                except subprocess.TimeoutExpired:
                    os.killpg(child.pid, signal.SIGKILL)
                    child.wait()
                    kills += 1
            same.append(result(folder) == expected)
    print(f"After {kills} kills, runs with the unbroken one's results: {sum(same)} of {len(same)}")


def training_killed(bench: Bench) -> None:
    """`jaguar train`, which here saves after every epoch. The weights and the record are compared, byte for byte."""

    def command(folder: Path) -> list[str]:
        saving = "from jaguar_utils.train import loop; loop.SAVE_EVERY = 0"
        return jaguar("train", study, "--out", folder / "model", first=saving)

    with bench.folder() as photos:
        settings = "infer_sides: false\ncheck_masks: false\ntraining: {size: 64, epochs: 12}"
        (study := photos / "study.yml").write_text(f"data: {tiny(photos, 160).name}\n{settings}")
        files = "model.safetensors", "training.json", "split.csv"
        _resumed(bench, command, lambda folder: [(folder / "model" / name).read_bytes() for name in files])


def book_killed(bench: Bench) -> None:
    """The build of a book from `jaguar new`, cut down to three chapters. The text of its pages is compared."""

    def command(folder: Path) -> list[str]:
        if not (folder / "book").exists():
            shutil.copytree(photos / "new", folder, dirs_exist_ok=True)
        return python("from jupyter_book.cli.main import main; main()", "build", folder / "book")

    def pages(folder: Path) -> dict[str, str]:
        built = folder.glob("_build/html/**/*.html")
        return {page.name: BeautifulSoup(page.read_bytes(), "html.parser").get_text() for page in built}

    with bench.folder() as photos:
        run(jaguar("new", photos / "new", "--photos", tiny(photos, 80)), photos / "store")
        settings = "models: thumbnail, colour-histogram\nmethods: []\nresamples: 200\nsegment_sample: 0"
        quick = "infer_sides: false\ncheck_masks: false\nparallel_chapters: true"
        (photos / "new/study.yml").write_text(f"data: {photos / 'manifest.csv'}\n{settings}\n{quick}")
        chapters = [{"file": f"chapters/{name}"} for name in ("data", "frozen_sweep", "laterality")]
        (photos / "new/book/_toc.yml").write_text(
            yaml.dump({"format": "jb-book", "root": "intro", "chapters": chapters})
        )
        shutil.rmtree(photos / "new/book/guide")
        (photos / "new/book/status.md").unlink()  # which gives the times
        _resumed(bench, command, pages)


def worker_killed(bench: Bench) -> None:
    """An audit on two worker processes. One is sent SIGKILL when a third of the pictures are embedded."""
    from distributed import Client, LocalCluster

    with bench.folder() as alone, bench.folder() as shared:
        run(audit(bench.manifest, alone), alone)
        with (
            LocalCluster(
                n_workers=2, threads_per_worker=1, dashboard_address=HERE, worker_dashboard_address=HERE
            ) as cluster,
            Client(cluster) as client,
        ):
            child = start(audit(bench.manifest, shared, "--scheduler", cluster.scheduler_address), shared)
            while child.poll() is None and _stored(shared) < _stored(alone) / 3:
                time.sleep(0.2)
            before = client.run(os.getpid)
            os.kill(min(before.values()), signal.SIGKILL)
            child.wait()
            gone = len({*before.values()} - {*client.run(os.getpid).values()})
        print(f"Workers lost: {gone}. The same bytes as without a cluster: {_table(shared) == _table(alone)}")
