"""Workers, and a master for them, as processes on this host."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from guagua_py import host
from guagua_py.config.job import Job
from guagua_py.config.resolve import job_yaml
from guagua_py.errors import GuaguaError, JobError
from guagua_py.launch import processes
from guagua_py.runtime.access import JOIN_FILE

_MAX_DEFAULT_WORKERS = 8
_REPLACEMENTS_PER_WORKER = 3


def worker_count(job: Job) -> int:
    """Beyond a few workers, more threads in each cost less memory and fewer messages."""
    if job.cluster.workers:
        return job.cluster.workers
    cores = host.cores()
    if job.cluster.threads:
        return max(1, cores // job.cluster.threads)
    return max((n for n in range(2, _MAX_DEFAULT_WORKERS + 1) if cores % n == 0), default=1)


@contextmanager
def private_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="guagua-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


class LocalWorkers:
    """Keeps `count` workers running, and calls `fail` once too many have died."""

    def __init__(self, count: int, private_dir: Path, fail: Callable[[GuaguaError], None]) -> None:
        self._count, self._fail = count, fail
        self._join_file = private_dir / JOIN_FILE
        self._processes: list[processes.Process] = []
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
        processes.stop(self._processes)

    def _start(self) -> None:
        process = processes.start("worker", "--join", str(self._join_file))
        self._processes.append(process)
        threading.Thread(target=self._watch, args=(process,), name="guagua-watch", daemon=True).start()

    def _watch(self, process: processes.Process) -> None:
        status = process.wait()
        with self._lock:
            if self._stopping or status == 0:
                return
            if len(self._processes) < self._count * (1 + _REPLACEMENTS_PER_WORKER):
                self._start()
                return
        self._fail(
            JobError(
                f"workers keep dying: the last (pid {process.pid}) {processes.describe_exit(status)}; "
                "if the host ran out of memory, lower memory.limit"
            )
        )


def supervise(job: Job, master_flags: list[str]) -> int:
    """Runs a master and its workers, and returns the master's exit status."""
    workers = worker_count(job)
    failures: list[GuaguaError] = []
    with private_folder() as private_dir:
        job_file = private_dir / "job.yaml"
        job_file.write_text(job_yaml(job), "utf-8")
        master = processes.start(
            "master",
            str(job_file),
            "--workers",
            str(workers),
            "--private-dir",
            str(private_dir),
            *master_flags,
        )

        def fail(error: GuaguaError) -> None:
            failures.append(error)
            master.terminate()

        with ExitStack() as running:
            running.callback(processes.stop, [master])
            running.enter_context(LocalWorkers(workers, private_dir, fail))
            # The master goes first, so that it does not report the stopped workers as lost.
            running.callback(processes.stop, [master])
            status = master.wait()
    if failures and status:
        raise failures[0]
    if status < 0:
        raise JobError(f"the master {processes.describe_exit(status)}")
    return status
