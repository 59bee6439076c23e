"""Run work in threads, with progress bars for long steps."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")
CORE_LIMIT = "JAGUAR_KERNEL_CORES"  # an environment variable, set for a chapter that runs beside another
listeners: list[Callable[[str], None]] = []  # also called with each announcement, as when a worker tells its client
_thread = threading.local()
_turn = threading.RLock()


def _bar_options() -> dict[str, Any]:
    # A log file or a notebook keeps every update, so it gets few.
    return {"delay": 3, "mininterval": 0.2 if sys.stderr.isatty() else 5.0, "ncols": 100}


def progress(
    items: Iterable[Item], label: str, total: int | None = None, unit: str = "photo", leave: bool = True
) -> Iterable[Item]:
    return tqdm(items, desc=label, total=total, unit=unit, leave=leave, **_bar_options())


def progress_bar(label: str, total: int, done: int, unit: str, unit_scale: bool = False) -> Any:
    """Make a progress bar that the caller updates."""
    return tqdm(desc=label, total=total, initial=done, unit=unit, unit_scale=unit_scale, **_bar_options())


def cores() -> int:
    """How many threads are worth starting. On a shared machine, it counts only this job's own cores."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(os.environ.get(CORE_LIMIT, 16)), usable or 1)


def sleep_when_idle() -> None:
    """Have torch's threads sleep while they wait for each other. Call this before it is imported.

    By default they keep their cores busy, so that two programs at once each take several times as long.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def _pools() -> tuple[list[BaseException], ...]:
    """For each pool that this thread works for, the innermost last: the errors that have ended it."""
    return getattr(_thread, "pools", ())


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    errors: list[BaseException] = []
    pools = (*_pools(), errors)
    pool = ThreadPoolExecutor(threads, initializer=lambda: setattr(_thread, "pools", pools))
    try:
        yield pool
    finally:
        errors.append(CancelledError())
        pool.shutdown(cancel_futures=True)


def stop_if_cancelled() -> None:
    """In a pool's thread, raise once the pool has been interrupted or has failed. A long task calls this often."""
    for errors in _pools():
        if errors:
            raise errors[0]


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """For a long task. Threads that wait for their turn give up after Ctrl-C, or if one of them fails."""
    with _turn:
        stop_if_cancelled()
        try:
            yield
        except BaseException as error:
            if pools := _pools():
                pools[-1].append(error)
            raise


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], label: str, **bar: Any) -> list[Result]:
    """Apply `work` to the items in threads, keeping their order. Pillow, OpenCV and hashlib release the GIL."""
    with _pool(cores()) as pool:
        return list(progress(pool.map(work, items), label, total=len(items), **bar))


def from_both_ends(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `work` forwards in this thread and backwards in another, until they meet. An error stops both."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}
    errors: list[Exception] = []

    def work_through(take: Callable[[], tuple[int, Item]]) -> None:
        while not errors:
            try:
                place, item = take()
            except IndexError:  # none is left
                return
            try:
                results[place] = work(item)
            except Exception as error:
                errors.append(error)

    backwards = threading.Thread(target=work_through, args=[waiting.pop], daemon=True)  # Ctrl-C need not wait for it
    backwards.start()
    try:
        work_through(waiting.popleft)
    finally:
        waiting.clear()
    backwards.join()
    if errors:
        raise errors[0]
    return [results[place] for place in sorted(results)]


def prefetch(results: Iterator[Result]) -> Generator[Result, None, None]:
    """Yield the same results, each made in another thread while the one before it is in use. Close it to stop that."""
    with _pool(1) as pool:
        coming = pool.submit(list, islice(results, 1))  # a list of the next result, or at the end an empty one
        while made := coming.result():
            coming = pool.submit(list, islice(results, 1))
            yield from made


def announce(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
    for listener in listeners:
        listener(message)
