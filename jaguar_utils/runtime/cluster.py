"""Share a step among the workers of a Dask cluster. Dask is imported only if a study names one."""

import asyncio
import logging
import os
import pickle
import site
import sys
import sysconfig
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from importlib import metadata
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
    *("torch", "timm", "transformers", "diffusers", "open_clip_torch", "kornia"),
    *("numpy", "pillow", "opencv-python-headless", "scikit-image"),
)
_one_task = threading.Lock()  # a task uses all of its worker's cores, and its GPU


def _software() -> dict[str, str]:
    found = {"jaguar-utils": package_digest()[:8]}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name).partition("+")[0]  # torch's builds for a CPU and a GPU are alike
    return found


@dataclass(frozen=True)
class Job:
    """`work` is a pickled function, and `token` a file that the client has just put in its store."""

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

    worker = f"The worker {get_worker().address}"
    if not os.path.exists(job.token):  # noqa: PTH110, which never raises
        fix = "Set JAGUAR_CACHE to a folder that has the same path on every machine."
        raise UserError(f"{worker} cannot see the store, {job.cache}. {fix}")
    for name, version in _software().items():
        if version != job.software.get(name, version):
            versions = f"has {name} {version}, and this machine {job.software[name]}"
            raise UserError(f"{worker} {versions}. Start the workers again, from the same environment.")
    with _one_task, ExitStack() as afterwards:
        os.environ["JAGUAR_CACHE"] = job.cache
        listeners.append(partial(get_worker().log_event, job.token))
        afterwards.callback(listeners.pop)
        return _unpacked(job)(items)


def _hide_reconnect_error(record: logging.LogRecord) -> bool:
    """A client that is closed while it seeks a lost scheduler logs a long traceback, which would bury our message."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)


def _check_tls(address: str) -> None:
    """Check the TLS settings first. A client that fails on them is left half made, and delays the process's exit."""
    from distributed.security import Security

    fix = "See https://distributed.dask.org/en/stable/tls.html."
    try:
        found = Security().get_connection_args("client")
    except OSError as error:
        raise UserError(f"Dask's TLS files cannot be read ({one_line(error)}). {fix}") from error
    if address.startswith("tls:") and not found["ssl_context"]:
        raise UserError(f"{address} needs a certificate and a key, and Dask's settings name none. {fix}")
    if found["require_encryption"] and not address.startswith("tls:"):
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


def _pickled(work: Callable[[Any], list[Any]]) -> bytes:
    """Pickle the user's own modules by value. By name, a worker would run whatever version it imported first."""
    import cloudpickle

    places = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"), PACKAGE
    installed = tuple(f"{place}{os.sep}" for place in places)
    with ExitStack() as registered:
        for name, module in sys.modules.copy().items():
            spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
            file = str(spec.origin) if spec and module.__name__ == name else ""
            if file.endswith(".py") and not file.startswith(installed):
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(work)


@contextmanager
def _packed(work: Callable[[Any], list[Any]], label: str) -> Iterator[Job]:
    token = store.root() / "cluster" / uuid.uuid4().hex
    try:
        job = Job(_pickled(work), str(store.root().parent), str(token), _software())
    except Exception as error:  # whatever a user's variant holds
        fix = "Make the variant refer to no lock, connection or open file, or leave `scheduler` out."
        raise UserError(f"{label}: this step cannot be sent to a cluster ({one_line(error)}). {fix}") from error
    token.parent.mkdir(parents=True, exist_ok=True)
    token.touch()
    try:
        yield job
    finally:
        token.unlink(missing_ok=True)


def _as_completed(client: Any, tasks: list[Any], scheduler: str) -> Iterator[Any]:
    """Yield each task as it ends, and drop it from the list, so that it is not run again if its worker dies."""
    from distributed import wait

    has_workers = True
    while tasks:
        had_workers, has_workers = has_workers, bool(client.nthreads())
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
    with connected(scheduler) as client, _packed(work, label) as packed, warnings.catch_warnings():
        say = cache(announce)  # each worker has the same to say
        client.subscribe_topic(packed.token, lambda event: say(event[1]))
        share = -(-len(items) // max(1, len(client.nthreads())))
        size = min(LARGEST_TASK, share, max(least, share // TASKS_PER_WORKER))
        # A task, and not scattered data, so that it outlives the worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")
        job = client.submit(copy, packed, pure=False)
        tasks = client.map(_run, [items[at : at + size] for at in range(0, len(items), size)], job=job, pure=False)
        places, found = {task.key: place for place, task in enumerate(tasks)}, {}
        with progress_bar(label, len(items), 0, "photo") as bar:
            for task in _as_completed(client, tasks, scheduler):
                found[places[task.key]] = task.result()
                bar.update(len(found[places[task.key]]))
    return [result for place in sorted(found) for result in found[place]]


def map_items(work: Callable[[Item], Result], items: Sequence[Item], label: str, scheduler: str | None) -> list[Result]:
    """Apply `work` to each item, in order, on the cluster if there is one. Each machine does its share in threads."""
    if not scheduler:
        return in_parallel(work, items, label)
    return map_chunks(lambda some: in_parallel(work, some, label), items, label, scheduler, least=64)
