"""Child processes that cannot outlive their launcher.

A child's standard input is a pipe that nobody writes to. It closes when the launcher dies, however it dies.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeAlias

Process: TypeAlias = subprocess.Popen[bytes]

_GRACE_S = 5.0


def start(*arguments: str) -> Process:
    """Runs `guagua` on the modules that this process sees. Its own session keeps Ctrl-C from it."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path or os.getcwd() for path in sys.path)}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "guagua_py", *arguments, "--attached"],
        stdin=subprocess.PIPE,
        # A pool of BLAS threads would only spin at start-up; a shard computes on one.
        env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
    )


def stop(processes: Iterable[Process]) -> None:
    processes = list(processes)
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(_GRACE_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        if process.stdin:
            process.stdin.close()


def describe_exit(status: int) -> str:
    return f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"


def when_launcher_dies(action: Callable[[], None]) -> None:
    lifeline = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        with suppress(OSError):
            os.read(lifeline, 1)
        action()

    threading.Thread(target=watch, name="guagua-lifeline", daemon=True).start()
