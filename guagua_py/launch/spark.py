"""Workers as tasks in the executors of a Spark session, and so on YARN or wherever else that runs."""

import logging
import os
import secrets
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from guagua_py.config.job import ClusterSettings, Job
from guagua_py.errors import ConfigError, JobError
from guagua_py.launch.cluster_launcher import ClusterLauncher, Task
from guagua_py.launch.packing import pack_environment
from guagua_py.storage.store import needing

_PACKAGES = "guagua-packages"

log = logging.getLogger(__name__)


def session_settings(cluster: ClusterSettings) -> dict[str, str]:
    """A worker lives beside the executor's JVM, so its memory is the container's overhead."""
    settings = {
        "spark.master": cluster.address,
        "spark.yarn.queue": cluster.queue,
        "spark.executor.instances": cluster.workers,
        "spark.executor.cores": cluster.threads,
        "spark.task.cpus": cluster.threads,
        "spark.executor.memoryOverhead": cluster.memory and f"{-(-cluster.memory >> 20)}m",
    }
    return {name: str(value) for name, value in settings.items() if value}


class SparkLauncher(ClusterLauncher):
    name = "Spark"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        pyspark, wanted = needing("pyspark", "spark", "the launcher spark"), session_settings(job.cluster)
        self._is_ours = pyspark.SparkContext._active_spark_context is None
        try:
            conf = pyspark.SparkConf().setAll(wanted.items()).set("spark.ui.showConsoleProgress", "false")
            self._context = context = pyspark.SparkContext.getOrCreate(conf.setAppName("guagua"))
        except Exception as error:
            raise ConfigError(f"cannot start Spark: {' '.join(str(error).splitlines()[:2])}") from None
        if self._is_ours and context.master.startswith("local") and "PYSPARK_PYTHON" not in os.environ:
            context.pythonExec = sys.executable
        conf = context.getConf()
        for name, value in wanted.items():
            if name != "spark.executor.instances" and conf.get(name, "1") != value:
                log.warning(
                    f"the running Spark session keeps its {name}; to have {value}, set it when Spark starts"
                )
        self.threads = int(conf.get("spark.task.cpus", "1"))
        self.workers = job.cluster.workers or max(1, context.defaultParallelism // self.threads)
        self.listen = f"{job.cluster.host or conf.get('spark.driver.host')}:0"
        self._files, self._group = pyspark.SparkFiles, f"guagua-{secrets.token_hex(4)}"

    def submit(self, task: Task) -> None:
        context, files = self._context, self._files
        if (
            context.master.partition("[")[0] == "local"
            and self.workers * self.threads > context.defaultParallelism
        ):
            raise JobError(f"{self.workers} workers do not fit: {self.slots()}; lower --workers")
        context.setJobGroup(self._group, "guagua workers", interruptOnCancel=True)
        archive = self._ship()
        self._on_each(lambda _: task(archive and files.get(archive)))

    def cancel(self) -> None:
        self._context.cancelJobGroup(self._group)

    def slots(self) -> str:
        return f"Spark has {self._context.defaultParallelism} cores in all, where each takes {self.threads}"

    def close(self) -> None:
        if self._is_ours:
            self._context.stop()

    def _on_each(self, function: Any) -> list[Any]:
        return list(self._context.parallelize(range(self.workers), self.workers).map(function).collect())

    def _ship(self) -> str:
        """The name under which executors have the packages, or nothing if they need none."""

        def installed(_: int) -> str | None:
            return next((found.version for found in metadata.distributions(name="guagua-py")), None)

        # In the session's own folder: it is sent once, and is still there for executors that come later.
        archive, when = Path(self._context._temp_dir, f"{_PACKAGES}.tar"), self.job.cluster.ship
        if when == "never":
            return ""
        if not archive.exists():
            if when == "auto" and set(self._on_each(installed)) == {installed(0)}:
                return ""
            log.warning("sending guagua-py and its libraries to the executors")
            pack_environment(archive)
            self._context.addArchive(f"{archive.as_uri()}#{_PACKAGES}")
        return _PACKAGES
