"""Clocks, scratch folders and child processes."""

import multiprocessing
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from jaguar_utils.runtime.parallel import cores


@dataclass(frozen=True)
class Bench:
    given: Path | None
    scratch: Path
    runs: int

    @cached_property
    def manifest(self) -> Path:
        if not self.given:
            run(jaguar("simulate", self.scratch / "simulated"), self.scratch / "store")
        return self.given or self.scratch / "simulated/manifest.csv"

    @contextmanager
    def folder(self) -> Iterator[Path]:
        made = Path(tempfile.mkdtemp(dir=self.scratch))
        yield made
        shutil.rmtree(made)

    def report(self, measure: Callable[[], dict[str, float]]) -> None:
        """Print the median and the range of each thing that `measure` gives."""
        table = pd.DataFrame([measure() for _ in range(self.runs)]).agg(["median", "min", "max"]).T
        print(table.to_string(float_format="{:.4g}".format), flush=True)


def hardware() -> str:
    import torch

    described = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    names = [line.partition(":")[2].strip() for line in described.splitlines() if line.startswith("model name")]
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{names[0] if names else platform.processor()}, {cores()} cores, {gpu}, torch {torch.__version__}"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def megabytes_in(folder: Path) -> float:
    """On the disk, where a small file takes a whole block. Folders are not counted, since their number is bounded."""
    return sum(file.stat().st_blocks * 512 for file in folder.rglob("*") if file.is_file()) / 1e6


def afresh(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, which inherits no cache, thread or network from an earlier run."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def python(code: str, *words: object) -> list[str]:
    return [sys.executable, "-c", code, *map(str, words)]


def jaguar(*words: object, first: str = "") -> list[str]:
    """The command, after the statements in `first`."""
    return python(f"{first}\nfrom jaguar_utils.cli import main; main()", *words)


def start(
    command: list[str], store: Path, output: Any = subprocess.DEVNULL, own_group: bool = False
) -> subprocess.Popen[bytes]:
    settings = os.environ | {"JAGUAR_CACHE": str(store)}
    return subprocess.Popen(command, env=settings, stdout=output, stderr=output, start_new_session=own_group)


@dataclass(frozen=True)
class Ran:
    seconds: float
    megabytes: float
    printed: str


def run(command: list[str], store: Path) -> Ran:
    """`megabytes` is the peak of its resident memory, which Linux keeps for each process."""
    with tempfile.TemporaryFile() as output:
        began, child, peak = time.perf_counter(), start(command, store, output), 0
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak = max([peak, *(1024 * int(found) for found in re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        output.seek(0)
        printed = output.read().decode()
    if child.returncode:
        raise SystemExit(printed)
    return Ran(seconds, peak / 1e6, printed)
