"""Workers, and a master for them, as processes on this host. Both are replaced when they die or freeze."""

import logging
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
from guagua_py.filenames import CLAIMED_LINK, JOIN_FILE, checkpoint_files
from guagua_py.launch import processes
from guagua_py.runtime.status import recorded_status

_MAX_DEFAULT_WORKERS = 8
_FUTILE_DEATHS, _FUTILE_DEATHS_PER_WORKER = 8, 3
_MASTERS_GRACE_S = 120.0

log = logging.getLogger(__name__)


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


class _Patience:
    """Any number of deaths is fine while the job gets further between them."""

    def __init__(self, most: int, how_far: Callable[[], object]) -> None:
        self._most, self._how_far = most, how_far
        self._mark, self._deaths = how_far(), 0

    def bears_another(self) -> bool:
        if (mark := self._how_far()) != self._mark:
            self._mark, self._deaths = mark, 0
        self._deaths += 1
        return self._deaths < self._most


class LocalWorkers:
    """Keeps `count` workers running, and calls `fail` once they only die."""

    def __init__(self, job: Job, count: int, private_dir: Path, fail: Callable[[GuaguaError], None]) -> None:
        self._count, self._private_dir, self._fail = count, private_dir, fail
        self._timeout_s = job.cluster.timeout
        self._patience = _Patience(_FUTILE_DEATHS + count * _FUTILE_DEATHS_PER_WORKER, self._how_far)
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
        process = processes.start("worker", "--join", str(self._private_dir / JOIN_FILE))
        self._processes.add(process)
        threading.Thread(target=self._watch, args=(process,), name="guagua-watch", daemon=True).start()

    def _watch(self, process: processes.Process) -> None:
        status = processes.wait_unless_frozen(process, self._timeout_s)
        with self._lock:
            if self._stopping or status == 0:
                return
            self._processes.remove(process)
            if self._patience.bears_another():
                self._start()
                return
        self._fail(
            JobError(
                f"workers keep dying: the last (pid {process.pid}) {processes.describe_exit(status)}; "
                "if the host ran out of memory, lower memory.limit"
            )
        )

    def _how_far(self) -> object:
        status = recorded_status(self._private_dir / CLAIMED_LINK)
        return status.get("round"), status.get("shards_done")


def supervise(job: Job, master_flags: list[str], started_at: float) -> int:
    """Runs a master and its workers, and returns the last master's exit status."""
    workers = worker_count(job)
    failures: list[GuaguaError] = []
    with private_folder() as private_dir, ExitStack() as running:
        job_file, output = private_dir / "job.yaml", private_dir / CLAIMED_LINK
        job_file.write_text(job_yaml(job), "utf-8")
        common = [
            "--workers",
            str(workers),
            "--private-dir",
            str(private_dir),
            "--started-at",
            repr(started_at),
        ]
        masters = [processes.start("master", str(job_file), *common, *master_flags)]

        def stop_master() -> None:
            processes.stop(masters[-1], _MASTERS_GRACE_S)

        def fail(error: GuaguaError) -> None:
            failures.append(error)
            masters[-1].terminate()

        running.callback(stop_master)
        running.enter_context(LocalWorkers(job, workers, private_dir, fail))
        # The master goes first, so that it can checkpoint and does not report the workers as lost.
        running.callback(stop_master)
        patience = _Patience(_FUTILE_DEATHS, lambda: checkpoint_files(output))
        while (status := processes.wait_unless_frozen(masters[-1], job.cluster.timeout)) < 0 and not failures:
            if (ended := recorded_status(output)).get("error"):  # it was on its way out
                raise JobError(ended["error"])
            if not patience.bears_another():
                raise JobError(f"the master keeps dying: the last {processes.describe_exit(status)}")
            log.warning(f"the master {processes.describe_exit(status)}; starting it again")
            flags = ["--resume", "-o", str(output.resolve())] if output.is_symlink() else master_flags
            masters.append(processes.start("master", str(job_file), *common, *flags))
    if failures and status:
        raise failures[0]
    return status
