"""Run work in threads, with progress bars for long steps."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")
listeners: list[Callable[[str], None]] = []  # also called with each announcement, as when a worker tells its client
_thread = threading.local()  # `pools` has a list for each pool that this thread works for, of the errors that ended it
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
    return min(16, (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1)


def sleep_when_idle() -> None:
    """Have torch's threads sleep while they wait for each other. Call this before it is imported.

    By default they keep their cores busy, so that two programs at once each take several times as long.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def _pools() -> tuple[list[BaseException], ...]:
    return getattr(_thread, "pools", ())


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    ended: list[BaseException] = []
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_thread, "pools", (*_pools(), ended)))
    try:
        yield pool
    finally:
        ended.append(CancelledError())
        pool.shutdown(cancel_futures=True)


def stop_if_cancelled() -> None:
    """In a pool's thread, raise once the pool has been interrupted or has failed. A long task calls this often."""
    for ended in filter(None, _pools()):
        raise ended[0]


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """For a long task. Threads that wait for their turn give up after Ctrl-C, or if one of them fails."""
    with _turn:
        stop_if_cancelled()
        try:
            yield
        except BaseException as error:
            for ended in _pools()[-1:]:
                ended.append(error)
            raise


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], label: str, **bar: Any) -> list[Result]:
    """Apply `work` to the items in threads, keeping their order. Pillow, OpenCV and hashlib release the GIL."""
    with _pool(cores()) as pool:
        return list(progress(pool.map(work, items), label, total=len(items), **bar))


def from_both_ends(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `work` forwards in this thread and backwards in another, until they meet. An error stops both."""
    waiting, lock = list(enumerate(items)), threading.Lock()
    results: dict[int, Result] = {}
    errors: list[Exception] = []

    def take_from(end: int) -> None:
        while True:
            with lock:
                if errors or not waiting:
                    return
                place, item = waiting.pop(end)
            try:
                results[place] = work(item)
            except Exception as error:
                errors.append(error)

    other = threading.Thread(target=take_from, args=(-1,), daemon=True)  # so that Ctrl-C need not wait for it
    other.start()
    try:
        take_from(0)
    finally:
        with lock:
            waiting.clear()
    other.join()
    if errors:
        raise errors[0]
    return [results[place] for place in range(len(items))]


def prefetch(results: Iterator[Result]) -> Generator[Result, None, None]:
    """Yield the same results, each made in another thread while the one before it is in use. Close it to stop that."""
    with _pool(1) as pool:
        coming = pool.submit(list, islice(results, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(results, 1))
            yield from made


def announce(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
    for listener in listeners:
        listener(message)
