"""`guagua run`: a master as a child process, started again when it dies or freezes, and its workers."""

import logging
from contextlib import ExitStack

from guagua_py.config.job import Job
from guagua_py.config.resolve import brief_yaml
from guagua_py.errors import GuaguaError, JobError
from guagua_py.filenames import CLAIMED_LINK, checkpoint_files
from guagua_py.launch import processes
from guagua_py.launch.base import FUTILE_DEATHS, RestartLimit, private_folder
from guagua_py.launch.registry import open_launcher
from guagua_py.runtime.output.status import recorded_status

_MASTERS_GRACE_S = 120.0

log = logging.getLogger(__name__)


def supervise(job: Job, master_flags: list[str], started_at: float) -> int:
    """Returns the last master's exit status."""
    failures: list[GuaguaError] = []
    with open_launcher(job) as launcher, private_folder() as private_dir, ExitStack() as running:
        job_file, output = private_dir / "job.yaml", private_dir / CLAIMED_LINK
        job_file.write_text(brief_yaml(job), "utf-8")
        command = ["master", str(job_file), f"--workers={launcher.workers}", f"--private-dir={private_dir}"]
        command += [
            f"--started-at={started_at!r}",
            *([f"--listen={launcher.listen}"] if launcher.listen else []),
        ]
        masters = [processes.start(*command, *master_flags)]

        def stop_master() -> None:
            processes.stop(masters[-1], _MASTERS_GRACE_S)

        def fail(error: GuaguaError) -> None:
            failures.append(error)
            masters[-1].terminate()

        running.callback(stop_master)
        running.enter_context(launcher.running(private_dir, fail))
        # The master goes first, so that it can checkpoint and does not report the workers as lost.
        running.callback(stop_master)
        patience = RestartLimit(FUTILE_DEATHS, lambda: checkpoint_files(output))
        while (status := processes.wait_unless_frozen(masters[-1], job.cluster.timeout)) < 0 and not failures:
            if error := recorded_status(output).get("error"):  # it was on its way out
                raise JobError(error)
            if not patience.bears_another():
                raise JobError(f"the master keeps dying: the last {processes.describe_exit(status)}")
            log.warning(f"the master {processes.describe_exit(status)}; starting it again")
            again = ["--resume", "-o", job.output or str(output.resolve())]
            masters.append(processes.start(*command, *(again if output.is_symlink() else master_flags)))
    if failures and status:
        raise failures[0]
    return status
