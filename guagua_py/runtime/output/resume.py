"""What a master makes of its output folder: a new start, a job to go on with, or one that is done."""

import logging
from typing import NamedTuple

from guagua_py.config.job import Job
from guagua_py.errors import ConfigError
from guagua_py.runtime.output import checkpoints
from guagua_py.runtime.output.checkpoints import Checkpoint
from guagua_py.runtime.output.folder import OutputFolder
from guagua_py.runtime.output.job_digest import HOW_LONG, Record, changes

log = logging.getLogger(__name__)


class Standing(NamedTuple):
    checkpoint: Checkpoint | None = None
    is_done: bool = False
    is_same_job: bool = False
    """Then the master stays the one that the workers know."""


def take_up(output: OutputFolder, job: Job, record: Record, resume: bool, overwrite: bool) -> Standing:
    """Leaves the folder ready for what it found."""
    checkpoint = checkpoints.latest(output.path) if resume else None
    if checkpoint and (changed := changes(checkpoint.record, record)):
        if not overwrite:
            raise ConfigError(
                f"cannot resume the job in {output.address}: {changed}; "
                "undo that, or start afresh with --overwrite"
            )
        checkpoint = None
    elif resume and not checkpoint and output.holds(job):
        if not output.has_succeeded:
            log.warning("there is no usable checkpoint, so the job starts from the beginning")
            output.rewind(job, 0)
        return Standing(None, output.has_succeeded, True)
    if not checkpoint:
        output.begin(job, overwrite)
        return Standing()

    progress, earlier = checkpoint.progress, checkpoint.record["settings"]
    if progress.iteration > job.iterations:
        raise ConfigError(
            f"cannot resume the job in {output.address}: iterations is {job.iterations}, "
            f"and it has run {progress.iteration}; set at least that"
        )
    if progress.stopped == "stop.seconds" and any(
        earlier[key] != record["settings"][key] for key in HOW_LONG
    ):
        progress.stopped = None
    if output.has_succeeded and (progress.stopped or progress.iteration == job.iterations):
        return Standing(checkpoint, True, True)
    output.rewind(job, progress.iteration)
    return Standing(checkpoint, False, True)
