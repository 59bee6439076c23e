"""Audits that are killed, and clusters that lose a worker."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.audits import audit
from benchmarks.speed.harness import Bench, run, start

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
