"""From `cluster.launcher` to a launcher. An engine's library is imported only when it is chosen."""

from contextlib import AbstractContextManager, closing

from guagua_py.config.job import Job
from guagua_py.errors import ConfigError
from guagua_py.launch.base import Launcher
from guagua_py.launch.local import Local

_SPARKS_OWN = ("cluster.queue", "cluster.ship", "cluster.staging")


def open_launcher(job: Job) -> AbstractContextManager[Launcher]:
    name = job.cluster.launcher
    unfit = {"local": (*_SPARKS_OWN, "cluster.address", "cluster.host"), "ray": _SPARKS_OWN}.get(name, ())
    if unused := job.changed(*unfit):
        raise ConfigError(f"{unused[0]} is set, but the launcher {name} has no use for it; see --launcher")
    if name == "ray":
        from guagua_py.launch.ray import Ray

        return closing(Ray(job))
    if name == "spark":
        from guagua_py.launch.spark import Spark

        return closing(Spark(job))
    return closing(Local(job))
