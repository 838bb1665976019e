"""From `cluster.launcher` to a launcher. An engine's library is imported only when it is chosen."""

import signal
import threading
from contextlib import AbstractContextManager, closing

from guagua_py.config.job import Job
from guagua_py.errors import ConfigError
from guagua_py.launch.base import Launcher
from guagua_py.launch.local import LocalLauncher

_SPARKS_OWN = ("cluster.queue", "cluster.ship", "cluster.staging")


def open_launcher(job: Job) -> AbstractContextManager[Launcher]:
    name = job.cluster.launcher
    unfit = {"local": (*_SPARKS_OWN, "cluster.address", "cluster.host"), "ray": _SPARKS_OWN}.get(name, ())
    if unused := job.changed(*unfit):
        raise ConfigError(f"{unused[0]} is set, but the launcher {name} has no use for it; see --launcher")
    if name == "local":
        return closing(LocalLauncher(job))
    from guagua_py.launch.ray import RayLauncher
    from guagua_py.launch.spark import SparkLauncher

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return closing(RayLauncher(job) if name == "ray" else SparkLauncher(job))
    finally:  # both engines take these signals for themselves when they start
        for number, handler in handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)
