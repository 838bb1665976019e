"""Child processes that cannot outlive their launcher.

A child's standard input is a pipe that nobody writes to. It closes when the launcher dies, however it dies.
"""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired
from typing import TypeAlias

import psutil

from guagua_py.startup import DEFAULT_ENVIRONMENT

Process: TypeAlias = Popen[bytes]

_LOOKS = 10

log = logging.getLogger(__name__)


def start(*arguments: str) -> Process:
    """Runs `guagua` on the modules that this process sees. Its own session keeps Ctrl-C from it."""
    environment = (
        DEFAULT_ENVIRONMENT
        | dict(os.environ)
        | {"PYTHONPATH": os.pathsep.join(path or os.getcwd() for path in sys.path)}
    )
    return Popen(
        [sys.executable, "-P", "-m", "guagua_py", *arguments, "--attached"],
        stdin=PIPE,
        # A pool of BLAS threads would only spin at start-up; a shard computes on one.
        env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
    )


def wait_unless_frozen(process: Process, timeout_s: float) -> int:
    """Its exit status. A process that stays stopped, as by SIGSTOP, is killed."""
    ended = threading.Event()

    def watch() -> None:
        still, spent = 0, None
        with suppress(psutil.Error):
            watched = psutil.Process(process.pid)
            while not ended.wait(timeout_s / _LOOKS):
                # One that is stopped at each look but spends time in between is only throttled.
                spent, before = watched.cpu_times(), spent
                still = still + 1 if watched.status() == psutil.STATUS_STOPPED and spent == before else 0
                if still >= _LOOKS:
                    log.warning(f"pid {process.pid} has been stopped for {timeout_s:g} s; killing it")
                    return process.kill()
        return None

    threading.Thread(target=watch, name="guagua-watch", daemon=True).start()
    try:
        return reap(process)
    finally:
        ended.set()


def stop(process: Process, grace_s: float) -> None:
    process.terminate()
    process.send_signal(signal.SIGCONT)
    try:
        process.wait(grace_s)
    except TimeoutExpired:
        process.kill()
    reap(process)


def reap(process: Process) -> int:
    status = process.wait()
    if process.stdin:
        process.stdin.close()
    return status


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
