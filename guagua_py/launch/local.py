"""Workers as processes on this host, replaced when they die or freeze."""

import logging
import os
import threading
from functools import partial
from pathlib import Path
from typing import Self

from guagua_py import host
from guagua_py.config.job import Job
from guagua_py.config.sizes import SMALLEST_DEFAULT_SHARD_BYTES
from guagua_py.errors import JobError
from guagua_py.filenames import JOIN_FILE
from guagua_py.launch import processes
from guagua_py.launch.base import FUTILE_DEATHS, Fail, Launcher, RestartLimit, how_far

_MAX_DEFAULT_WORKERS = 8
_FUTILE_DEATHS_PER_WORKER = 3

log = logging.getLogger(__name__)


def worker_count(job: Job) -> int:
    """Beyond a few workers, more threads in each cost less memory and fewer messages."""
    if job.cluster.workers:
        return job.cluster.workers
    if _is_one_shard(job):
        return 1
    cores = host.cores()
    if job.cluster.threads:
        return max(1, cores // job.cluster.threads)
    return max((n for n in range(2, _MAX_DEFAULT_WORKERS + 1) if cores % n == 0), default=1)


def _is_one_shard(job: Job) -> bool:
    """As far as that shows without listing folders. A second worker would only slow the start."""
    paths = job.input.paths
    return (
        not job.changed("input.shard_bytes", "input.combine_files", "update.strategy")
        and not (job.names_users_code or job.input.test_paths or job.input.validation_paths)
        and all(map(os.path.isfile, paths))
        and sum(map(os.path.getsize, paths)) <= SMALLEST_DEFAULT_SHARD_BYTES
    )


class LocalLauncher(Launcher):
    def __init__(self, job: Job) -> None:
        self.workers, self._timeout_s = worker_count(job), job.cluster.timeout

    def running(self, private_dir: Path, fail: Fail) -> "_Processes":
        return _Processes(self.workers, self._timeout_s, private_dir, fail)


class _Processes:
    """Keeps `count` workers running, and calls `fail` once they only die."""

    def __init__(self, count: int, timeout_s: float, private_dir: Path, fail: Fail) -> None:
        self._count, self._timeout_s, self._private_dir, self._fail = count, timeout_s, private_dir, fail
        self._patience = RestartLimit(
            FUTILE_DEATHS + count * _FUTILE_DEATHS_PER_WORKER, partial(how_far, private_dir)
        )
        self._processes: set[processes.Process] = set()
        self._lock = threading.Lock()
        self._stopping = False

    def __enter__(self) -> Self:
        try:
            with self._lock:
                for _ in range(self._count):
                    self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._stopping = True
        for process in self._processes:
            process.kill()  # a worker has nothing to save
        for process in self._processes:
            processes.reap(process)

    def _start(self) -> None:
        process = processes.start("worker", "--join", str(self._private_dir / JOIN_FILE), "--timeout=inf")
        self._processes.add(process)
        threading.Thread(target=self._watch, args=(process,), name="guagua-watch", daemon=True).start()

    def _watch(self, process: processes.Process) -> None:
        status = processes.wait_unless_frozen(process, self._timeout_s)
        with self._lock:
            if self._stopping or status == 0:
                return
            self._processes.remove(process)
            if status < 0:
                log.warning(f"the worker with pid {process.pid} {processes.describe_exit(status)}")
            if self._patience.bears_another():
                self._start()
                return
        self._fail(
            JobError(
                f"workers keep dying: the last (pid {process.pid}) {processes.describe_exit(status)}; "
                "if the host ran out of memory, lower memory.limit"
            )
        )
