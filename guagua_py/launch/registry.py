"""This module opens the launcher that `cluster.launcher` names. Only a chosen engine is imported."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from guagua_py.config.job import Job
from guagua_py.errors import ConfigError
from guagua_py.launch.base import Launcher
from guagua_py.launch.local import LocalLauncher

_SPARK_KEYS = ("cluster.queue", "cluster.ship", "cluster.staging")
_UNUSED_KEYS = {"local": (*_SPARK_KEYS, "cluster.address", "cluster.host"), "ray": _SPARK_KEYS, "spark": ()}


def open_launcher(job: Job) -> AbstractContextManager[Launcher]:
    name = job.cluster.launcher
    unused = job.changed(*_UNUSED_KEYS[name])
    if unused:
        raise ConfigError(f"{unused[0]} is set, but the launcher {name} has no use for it; see --launcher")
    if name == "local":
        return closing(LocalLauncher(job))
    from guagua_py.launch.ray import RayLauncher
    from guagua_py.launch.spark import SparkLauncher

    launcher_class = RayLauncher if name == "ray" else SparkLauncher
    with _keeping_signal_handlers():
        return closing(launcher_class(job))


@contextmanager
def _keeping_signal_handlers() -> Iterator[None]:
    """Take Ctrl-C and SIGTERM back from an engine, because both install their own handlers as they start."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                if handler is not None:
                    signal.signal(number, handler)
