"""The Jupyter kernel that a chapter runs in: how it is started, and the IPython extension that it loads."""

import os
from typing import Any

import zmq
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.parallel import CORE_LIMIT

# By itself, glibc hands each large array back to the system, and the next layer or picture must fault it in again.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(512 * 2**20)}
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "NUMBA_NUM_THREADS", CORE_LIMIT)
# Stopping a kernel interrupts it first, which it may log as an error. A cell's errors come another way.
ARGUMENTS = ("--IPKernelApp.log_level=CRITICAL", f"--IPKernelApp.extra_extensions={__name__}")


def manager_class(threads: int | None) -> type[AsyncKernelManager]:
    """The class that papermill starts a kernel with. The user's own environment variables overrule `threads`."""
    limits = dict.fromkeys(THREAD_LIMITS, str(threads)) if threads else {}

    class ThisInterpreter(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            super().__init__(
                kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),  # with none, Jupyter starts the running Python
                transport_encryption="auto" if zmq.has("curve") else "disabled",
                **options,
            )

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(env=KEEP_MEMORY | limits | os.environ, **options)

    return ThisInterpreter


def load_ipython_extension(shell: Any) -> None:
    """Make the kernel report any kind of `UserError` under that name, which is all that papermill passes on."""

    def show(shell: Any, kind: type, error: UserError, traceback: Any, **_: Any) -> None:
        shell.showtraceback((UserError, error, traceback))

    shell.set_custom_exc((UserError,), show)
