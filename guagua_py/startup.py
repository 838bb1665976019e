"""What makes the command's own processes start sooner and load faster. A caller's process is left alone."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# One heap on huge pages, which keeps freed blocks for the next: page faults cost as much as parsing.
_HEAP = {
    "hugetlb": 1,
    "arena_max": 1,
    "mmap_threshold": 32 << 20,
    "trim_threshold": 64 << 20,
    "top_pad": 8 << 20,
}
DEFAULT_ENVIRONMENT = {
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{key}={value}" for key, value in _HEAP.items())
}


@contextmanager
def importing() -> Iterator[None]:
    """Modules last as long as the process, so looking for garbage among them is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def run_as_batch() -> None:
    """For threads started after it: one that is woken waits its turn, as it must for the GIL anyway."""
    with suppress(OSError):
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class _WithoutPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("built-in programs run without pandas", name=name)


def keep_pandas_out() -> None:
    """For a process that runs no user's code. Arrow imports it wherever it is installed, at some 0.2 s."""
    if _WithoutPandas not in sys.meta_path:
        sys.meta_path.insert(0, _WithoutPandas)
