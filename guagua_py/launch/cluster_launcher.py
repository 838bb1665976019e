"""What Ray and Spark have in common: each worker is a child process of one of the engine's tasks."""

import logging
import os
import re
import subprocess
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from guagua_py.config.job import Job
from guagua_py.errors import GuaguaError, JobError
from guagua_py.filenames import CLAIMED_LINK, JOIN_FILE
from guagua_py.launch.base import Fail, Launcher, RestartLimit, how_far
from guagua_py.runtime.output.status import recorded_status
from guagua_py.startup import DEFAULT_ENVIRONMENT

_FUTILE_SUBMISSIONS, _POLL_S, _LEAVING_S = 2, 0.05, 5.0
_FORWARDED = re.compile(
    r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|\w*REGION|ENDPOINT_URL\w*)|HADOOP_USER_NAME"
)

log = logging.getLogger(__name__)

Task = Callable[[str], None]
"""Takes a folder of packages, or nothing. Returns when the job ends, and raises if its worker dies."""


class ClusterLauncher(Launcher):
    name: str
    threads: int

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def submit(self, task: Task) -> None:
        """Runs `workers` tasks with the engine's retries. Returns when all are done, or raises."""

    @abstractmethod
    def cancel(self) -> None: ...

    @abstractmethod
    def slots(self) -> str:
        """What the engine has, in words."""

    @contextmanager
    def running(self, private_dir: Path, fail: Fail) -> Iterator[None]:
        ended = threading.Event()
        threads = [
            threading.Thread(target=work, args=(private_dir, fail, ended), name="guagua-engine", daemon=True)
            for work in (self._keep_submitted, self._watch_the_start)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            ended.set()
            if recorded_status(private_dir / CLAIMED_LINK).get("status") == "done":
                threads[0].join(_LEAVING_S)  # workers leave by themselves, and the engine reports no failure
            deadline = time.monotonic() + _LEAVING_S
            while threads[0].is_alive() and time.monotonic() < deadline:
                with suppress(Exception):  # the engine itself may be gone
                    self.cancel()
                threads[0].join(0.5)

    def _keep_submitted(self, private_dir: Path, fail: Fail, ended: threading.Event) -> None:
        patience = RestartLimit(_FUTILE_SUBMISSIONS, lambda: how_far(private_dir))
        while not ended.wait(_POLL_S):
            try:
                ticket = (private_dir / JOIN_FILE).read_bytes()
            except FileNotFoundError:
                continue
            try:
                return self.submit(_worker_task(ticket, self.threads))
            except GuaguaError as error:
                return fail(error)
            except Exception as error:
                cause = (re.findall(r"\b\w+Error: (.+)", str(error)) or [str(error)[:300]])[-1]
                if ended.wait(_LEAVING_S):  # the same signal may have hit the engine and the job
                    return None
                if not patience.bears_another():
                    return fail(JobError(f"workers keep dying on {self.name}: {cause}"))
                log.warning(f"{self.name} gave a worker up ({cause}); submitting them again")
                with suppress(Exception):  # the engine itself may be gone
                    self.cancel()
        return None

    def _watch_the_start(self, private_dir: Path, fail: Fail, ended: threading.Event) -> None:
        """An engine queues tasks for ever, so a job without enough workers is failed here."""
        limit_s, short_since = self.job.cluster.start_timeout, None
        while not ended.wait(0.5):
            status = recorded_status(private_dir / CLAIMED_LINK)
            if status.get("can_work", True):
                short_since = None
            elif time.monotonic() - (short_since := short_since or time.monotonic()) >= limit_s:
                joined = f"{len(status['workers'])} of {self.workers} workers joined in {limit_s:g} s"
                advice = "lower --workers, raise cluster.start_timeout, or check cluster.host"
                fail(JobError(f"{joined}, and {self.slots()}; {advice}"))
                return


def _worker_task(ticket: bytes, threads: int) -> Task:
    """It travels by value, by the engine's own channel, and uses the standard library alone."""
    forwarded = DEFAULT_ENVIRONMENT | {
        name: value for name, value in os.environ.items() if _FORWARDED.fullmatch(name)
    }

    def task(packages: str) -> None:
        with open(os.memfd_create("join"), "wb", buffering=0) as join_file:  # on no disk, in no command line
            join_file.write(ticket)
            command = [
                "worker",
                "--join",
                f"/proc/self/fd/{join_file.fileno()}",
                f"--threads={threads}",
                "--attached",
            ]
            path = os.pathsep.join(filter(None, [packages, *sys.path]))
            with subprocess.Popen(
                [sys.executable, "-P", "-m", "guagua_py", *command],
                env=forwarded | dict(os.environ) | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
                pass_fds=[join_file.fileno()],
                stdin=subprocess.PIPE,  # the worker ends when this closes
                stdout=subprocess.DEVNULL,  # Spark's own protocol may run over the task's
                stderr=subprocess.PIPE,
            ) as worker:
                last_words = b""
                for line in worker.stderr or ():
                    last_words = line.strip() or last_words
                if status := worker.wait():
                    raise RuntimeError(
                        f"a worker ended with status {status} {last_words.decode(errors='replace')}"
                    )

    return task
