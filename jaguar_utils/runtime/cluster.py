"""Share a step among the workers of a Dask cluster. Dask is imported only if a study names one."""

import asyncio
import logging
import math
import os
import pickle
import site
import sys
import sysconfig
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from importlib import metadata
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import WORK_IS_KEPT, UserError, missing_libraries, one_line, raise_any
from jaguar_utils.runtime.files import PACKAGE, package_digest
from jaguar_utils.runtime.parallel import Item, Result, announce, in_parallel, listeners, progress_bar

CONNECT_TIMEOUT = 15  # seconds to wait for the scheduler
POLL_SECONDS = 5  # seconds without a result, after which the client checks whether any worker is left
TASKS_PER_WORKER = 16
LARGEST_TASK = 1024
# What a worker makes is stored under the client's keys, which name the versions of these.
LIBRARIES = (
    "torch",
    "timm",
    "transformers",
    "diffusers",
    "open_clip_torch",
    "kornia",
    "numpy",
    "pillow",
    store.OPENCV,
    "scikit-image",
)
_one_task = threading.Lock()  # a task uses all of its worker's cores, and its GPU


def _software() -> dict[str, str]:
    versions = {"jaguar-utils": package_digest()[:8]}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name).partition("+")[0]  # torch's builds for a CPU and a GPU are alike
    return versions


@dataclass(frozen=True)
class Job:
    """`work` is a pickled function, and `token` a folder that the client has just made in its store."""

    work: bytes = field(compare=False)
    cache: str
    token: str
    software: dict[str, str] = field(compare=False)


@lru_cache(maxsize=1)
def _unpacked(job: Job) -> Callable[[Any], list[Any]]:
    try:
        return pickle.loads(job.work)
    except (ImportError, AttributeError) as error:
        raise UserError(f"A worker lacks code that this step uses ({one_line(error)}). Install it there.") from error


def _run(items: Sequence[Any], job: Job) -> list[Any]:
    """One task, on a worker."""
    from distributed import get_worker

    worker = get_worker()
    if not os.path.exists(job.token):  # noqa: PTH110, which never raises
        raise UserError(
            f"The worker {worker.address} cannot see the store, {job.cache}. "
            "Set JAGUAR_CACHE to a folder that has the same path on every machine."
        )
    for name, version in _software().items():
        if version != job.software.get(name, version):
            raise UserError(
                f"The worker {worker.address} has {name} {version}, and this machine {job.software[name]}. "
                "Start the workers again, from the same environment."
            )
    with _one_task:
        os.environ["JAGUAR_CACHE"] = job.cache
        listeners.append(partial(worker.log_event, job.token))
        try:
            return _unpacked(job)(items)
        finally:
            listeners.pop()


def _hide_reconnect_error(record: logging.LogRecord) -> bool:
    """A client that is closed while it seeks a lost scheduler logs a long traceback, which would bury our message."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)


def _check_tls(address: str) -> None:
    """Check the TLS settings first. A client that fails on them is left half made, and delays the process's exit."""
    from distributed.security import Security

    fix = "See https://distributed.dask.org/en/stable/tls.html."
    try:
        security = Security().get_connection_args("client")
    except OSError as error:
        raise UserError(f"Dask's TLS files cannot be read ({one_line(error)}). {fix}") from error
    if address.startswith("tls:") and not security["ssl_context"]:
        raise UserError(f"{address} needs a certificate and a key, and Dask's settings name none. {fix}")
    if security["require_encryption"] and not address.startswith("tls:"):
        raise UserError(f"Dask's settings require encryption, so the address must begin with tls://, unlike {address}.")


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield a client of that scheduler. A failure of the cluster itself becomes a `UserError`."""
    raise_any(missing_libraries("distributed", extra="cluster"))
    from distributed import Client, KilledWorker
    from distributed.client import FutureCancelledError, FuturesCancelledError
    from distributed.comm import CommClosedError

    _check_tls(address)
    logging.getLogger("distributed.client").addFilter(_hide_reconnect_error)
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        fix = "Start one with `dask scheduler`, and give the address that it prints. Or set `scheduler` to none."
        raise UserError(f"No Dask scheduler answers at {address} ({one_line(error, 100)}). {fix}") from error
    try:
        with client:
            yield client
    except KilledWorker as error:
        raise UserError(f"Several workers died on one task. They may need more memory. {WORK_IS_KEPT}") from error
    except (FutureCancelledError, FuturesCancelledError, CommClosedError) as error:
        raise UserError(f"The scheduler at {address} was lost. {WORK_IS_KEPT}") from error


def _users_modules() -> Iterator[ModuleType]:
    """The imported modules that belong neither to Python, nor to an installed library, nor to this package."""
    folders = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"), PACKAGE
    installed = tuple(f"{folder}{os.sep}" for folder in folders)
    for name, module in sys.modules.copy().items():
        if isinstance(module, ModuleType) and module.__name__ == name:
            spec = vars(module).get("__spec__")  # asking for an attribute would make a lazy module load
            file = str(spec and spec.origin)
            if file.endswith(".py") and not file.startswith(installed):
                yield module


def _pickled(work: Callable[[Any], list[Any]], label: str) -> bytes:
    """Pickle the user's own modules by value. By name, a worker would run whatever version it imported first."""
    import cloudpickle

    with ExitStack() as registered:
        for module in _users_modules():
            cloudpickle.register_pickle_by_value(module)
            registered.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(work)
        except Exception as error:  # whatever a user's variant holds
            fix = "Make the variant refer to no lock, connection or open file, or leave `scheduler` out."
            raise UserError(f"{label}: this step cannot be sent to a cluster ({one_line(error)}). {fix}") from error


def _as_completed(client: Any, tasks: list[Any], scheduler: str) -> Iterator[Any]:
    """Yield each task as it ends, and drop it from the list, so that it is not run again if its worker dies."""
    from distributed import wait

    has_workers = True
    while tasks:
        had_workers = has_workers
        has_workers = client.nthreads()
        if had_workers and not has_workers:
            announce(f"Waiting for a worker to join {scheduler}.")
        with suppress(TimeoutError), client.as_current():
            wait(tasks, POLL_SECONDS, return_when="FIRST_COMPLETED")
        for task in [task for task in tasks if task.done()]:
            tasks.remove(task)
            yield task


def map_chunks(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], label: str, scheduler: str, least: int = 1
) -> list[Result]:
    """Apply `work` to chunks of the items, in order. A chunk has at least `least`, unless a worker would be idle."""
    if not items:
        return []
    root = store.root()
    root.mkdir(parents=True, exist_ok=True)
    with connected(scheduler) as client, TemporaryDirectory(dir=root) as token, warnings.catch_warnings():
        job = Job(_pickled(work, label), str(root.parent), token, _software())
        announce_once = cache(announce)  # each worker has the same to say
        client.subscribe_topic(token, lambda event: announce_once(event[1]))
        share = math.ceil(len(items) / max(1, len(client.nthreads())))
        size = min(LARGEST_TASK, share, max(least, share // TASKS_PER_WORKER))
        chunks = [items[start : start + size] for start in range(0, len(items), size)]
        # The job is a task, and not scattered data, so that it outlives the worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")
        tasks = client.map(_run, chunks, job=client.submit(copy, job, pure=False), pure=False)
        results: dict[str, list[Result]] = {task.key: [] for task in tasks}  # in the chunks' order
        with progress_bar(label, len(items), 0, "photo") as bar:
            for task in _as_completed(client, tasks, scheduler):
                results[task.key] = task.result()
                bar.update(len(results[task.key]))
    return [result for chunk in results.values() for result in chunk]


def map_items(work: Callable[[Item], Result], items: Sequence[Item], label: str, scheduler: str | None) -> list[Result]:
    """Apply `work` to each item, in order, on the cluster if there is one. Each machine does its share in threads."""
    if not scheduler:
        return in_parallel(work, items, label)
    return map_chunks(partial(in_parallel, work, label=label), items, label, scheduler, least=64)
