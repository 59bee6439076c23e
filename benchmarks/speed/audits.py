"""Whole audits: a second time, and with ten times the photos."""

from pathlib import Path

from benchmarks.speed.harness import Bench, jaguar, megabytes_in, run
from benchmarks.speed.sets import multiplied

TELL = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))"


def audit(manifest: Path, out: Path, *options: str, first: str = TELL) -> list[str]:
    return jaguar("audit", manifest, "--models", "resnet18", "--out", out, *options, first=first)


def repeated(bench: Bench) -> None:
    """`jaguar audit --models resnet18` with an empty store, and then again. The weights are on the disk."""

    def measure() -> dict[str, float]:
        with bench.folder() as folder:
            cold, again = (run(audit(bench.manifest, folder / "out"), folder) for _ in range(2))
        times = {"cold, s": cold.seconds, "again, s": again.seconds, "share": again.seconds / cold.seconds}
        return times | {"again, loads torch": float(again.printed.endswith("True\n"))}

    bench.report(measure)


def tenfold(bench: Bench) -> None:
    """The same audit of the photos, and of ten differently cropped copies of them. Each starts with an empty store."""

    def measure() -> dict[str, float]:
        with bench.folder() as folder:
            few, many = (
                run(audit(multiplied(bench.manifest, folder, n), folder / "out"), folder / str(n)) for n in (1, 10)
            )
            stored = megabytes_in(folder / "10")
        return {
            "few, s": few.seconds,
            "many, s": many.seconds,
            "times as long": many.seconds / few.seconds,
            "few, peak MB": few.megabytes,
            "many, peak MB": many.megabytes,
            "times the memory": many.megabytes / few.megabytes,
            "many, store MB": stored,
        }

    bench.report(measure)
