"""Workers as tasks on an existing Ray cluster."""

import logging
import re
import socket
from typing import Any

from guagua_py.config.job import Job
from guagua_py.errors import ConfigError
from guagua_py.launch.cluster_launcher import ClusterLauncher, Task
from guagua_py.storage.store import needing

_RETRIES, _ANSWER_S = 8, 8


class RayLauncher(ClusterLauncher):
    name = "Ray"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        ray = self._ray = needing("ray", "ray", "the launcher ray")
        self._is_ours = not ray.is_initialized()
        if self._is_ours:
            try:
                if address := re.fullmatch(r"(?:\w+://)?(.+):(\d+)", job.cluster.address or ""):
                    # Ray itself would try for many minutes.
                    socket.create_connection((address[1].strip("[]"), int(address[2])), _ANSWER_S).close()
                ray.init(job.cluster.address or "auto", logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError) as error:
                raise ConfigError(
                    f"found no Ray cluster ({str(error).partition('. ')[0]}); "
                    "start one, or set cluster.address"
                ) from None
        self.threads = job.cluster.threads or 1
        self.workers = job.cluster.workers or max(
            1, int(ray.available_resources().get("CPU", 0)) // self.threads
        )
        self.listen = f"{job.cluster.host or ray.util.get_node_ip_address()}:0"
        self._tasks: list[Any] = []

    def submit(self, task: Task) -> None:
        remote = self._ray.remote(
            num_cpus=self.threads,
            memory=self.job.cluster.memory,
            max_retries=_RETRIES,
            retry_exceptions=True,
            scheduling_strategy="SPREAD",
        )(task)
        self._tasks = waiting = [remote.remote("") for _ in range(self.workers)]
        while waiting:
            done, waiting = self._ray.wait(waiting)
            self._ray.get(done)

    def cancel(self) -> None:
        for task in self._tasks:
            self._ray.cancel(task, force=True)

    def slots(self) -> str:
        free, total = (
            found().get("CPU", 0) for found in (self._ray.available_resources, self._ray.cluster_resources)
        )
        return f"Ray has {total:g} CPUs, {free:g} of them idle, where each takes {self.threads}"

    def close(self) -> None:
        if self._is_ours:
            self._ray.shutdown()
