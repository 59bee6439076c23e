from in_process import no_kernel  # noqa: F401
