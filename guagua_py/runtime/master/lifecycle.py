"""A master from start to end: plans the shards, listens for workers, drives the job and writes its output."""

import logging
import shutil
import signal
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from guagua_py.config.job import Job
from guagua_py.data.files.job_files import input_files
from guagua_py.data.files.locality import bytes_by_host
from guagua_py.data.files.splits import ShardPlan, plan_shards
from guagua_py.data.table.train_test_split import TRAIN
from guagua_py.errors import GuaguaError, JobError, explain
from guagua_py.filenames import CLAIMED_LINK, IDENTITY_FILE, JOIN_FILE
from guagua_py.program import Program
from guagua_py.runtime.master import prometheus
from guagua_py.runtime.master.cluster import Cluster
from guagua_py.runtime.master.driver import Driver
from guagua_py.runtime.master.progress_listener import ProgressListener
from guagua_py.runtime.master.server import Server
from guagua_py.runtime.master.signals import Interrupts
from guagua_py.runtime.master.worker_registry import WorkerRegistry
from guagua_py.runtime.output.checkpoints import Checkpoints
from guagua_py.runtime.output.folder import SUMMARY_VERSION, OutputFolder
from guagua_py.runtime.output.job_digest import digest_of, record_of
from guagua_py.runtime.output.lock import claim
from guagua_py.runtime.output.logs import logging_to
from guagua_py.runtime.output.resume import take_up
from guagua_py.runtime.output.status import StatusFile
from guagua_py.runtime.protocol.certificates import Credentials
from guagua_py.runtime.protocol.join_file import Identity
from guagua_py.runtime.scheduler.coordinator import Policy

log = logging.getLogger(__name__)

Launch = Callable[[Callable[[GuaguaError], None]], AbstractContextManager[object]]
"""Starts workers for as long as its context lasts. It is given a way to fail the job."""


@dataclass(frozen=True)
class Hosting:
    """Where and how a master runs. None of it changes the job's results."""

    private_dir: Path
    """Gets the socket, a copy of the join file and a link to the output folder."""
    workers: int
    listen: str | None = None
    credentials: Credentials | None = None
    overwrite: bool = False
    resume: bool = False
    workers_outlive_it: bool = False
    observer: ProgressListener = field(default_factory=ProgressListener)
    started_at: float = field(default_factory=time.time)
    launch: Launch | None = None
    conclude: Callable[[Path], object] | None = None
    """Adds to the output folder, after the summary and before _SUCCESS."""


@dataclass(frozen=True)
class Finished:
    state: Any
    summary: dict[str, Any]
    metrics: bytes
    """The content of metrics.jsonl."""
    output: str


def plan_job(program: Program, job: Job) -> list[ShardPlan]:
    """Gives the program its job and its files: all that can be known before a worker starts."""
    files = input_files(job.input)
    program.job = job
    try:
        program.configure(files)
        replicas = program.replicas(sum(file.size for file in files if file.subset == TRAIN))
    except GuaguaError:
        raise
    except Exception as error:
        raise JobError(f"configure failed: {explain(error)}") from error
    return plan_shards(files, job.input.shard_bytes, replicas, job.input.combine_files, program.usual_shards)


def run_master(program: Program, shards: Sequence[ShardPlan], hosting: Hosting) -> Finished:
    with (
        ExitStack() as launched,
        claim(program.job, hosting.resume) as output,
        ExitStack() as running,
    ):
        program.job = job = replace(program.job, output=output.address)
        record = record_of(job, shards)
        checkpoint, is_done, is_same_job = take_up(output, job, record, hosting.resume, hosting.overwrite)
        progress = checkpoint and checkpoint.progress
        if is_done:
            state = progress and (progress.best["state"] if progress.best else progress.state)
            return Finished(state, output.summary(), output.metrics(), output.address)

        running.enter_context(logging_to(output))
        status, interrupts = StatusFile(output.path, job.iterations), running.enter_context(Interrupts())
        status.update(
            iteration=progress.iteration if progress else 0, has_own_workers=not hosting.workers_outlive_it
        )
        server = running.enter_context(_listening(hosting, job, output, is_same_job, status, interrupts))
        if job.cluster.metrics_port:
            running.enter_context(prometheus.serving(job.cluster.metrics_port, status))
        if hosting.launch:
            launched.enter_context(hosting.launch(server.inbox.put))
        log.info(f"{len(shards)} shards; listening on {server.ticket.address}")
        roster = WorkerRegistry(output, hosting.observer, shards, digest_of(record))
        if checkpoint:
            log.warning(f"resuming after iteration {checkpoint.progress.iteration}")
            roster.fingerprints = dict.fromkeys(checkpoint.fingerprints, "the job before its resume")
        resumed_from = progress and progress.iteration

        def note(entries: dict[str, Any]) -> None:
            status.update(**entries, **output.standing())

        settings, blocks = job.cluster, bytes_by_host(shards) if hosting.listen else ()
        policy = Policy(hosting.workers, settings.balance, settings.min_ratio, settings.round_timeout, blocks)
        cluster = Cluster(program, shards, policy, server, roster, note)
        checkpoints = Checkpoints(output, job.checkpoint.every, record, roster.fingerprints)
        driver = Driver(
            program, cluster, output, hosting.observer, hosting.started_at, checkpoints, interrupts
        )
        outcome, usage = driver.run(progress), roster.usage()
        summary = {
            "version": SUMMARY_VERSION,
            "status": "done",
            **outcome.summary,
            "seconds": round(time.time() - hosting.started_at, 3),
            "worker_usage": usage,
            "shards": len(shards),
            "workers": len(usage),
            "resumed_from": resumed_from,
            **cluster.counts(),
            "fingerprints": sorted(filter(None, roster.fingerprints)),
            **{
                key: sum(worker[key] for worker in usage)
                for key in ("memory_bytes", "spilled_bytes", "cached_shards")
            },
        }
        # The workers stay until this is done: a master that dies here needs them again.
        output.finish(summary, hosting.conclude)
        log.info("done")
        return Finished(outcome.state, summary, output.metrics(), output.address)


def _remove_leftovers(private_dir: Path, output: Path) -> None:
    """Of a master that was killed. The link shows that the folder was this job's."""
    if (private_dir / CLAIMED_LINK).is_symlink() and (
        private_dir / CLAIMED_LINK
    ).resolve() == output.resolve():
        shutil.rmtree(private_dir, ignore_errors=True)


@contextmanager
def _listening(
    hosting: Hosting,
    job: Job,
    output: OutputFolder,
    is_same_job: bool,
    status: StatusFile,
    interrupts: Interrupts,
) -> Iterator[Server]:
    """Tells the workers and the status how the job ended. After SIGTERM, workers wait for the next master."""
    identity_file = output.path / IDENTITY_FILE
    join_files = [output.path / JOIN_FILE, hosting.private_dir / JOIN_FILE]
    server, ending, error_text = None, "interrupted", "the master was interrupted"
    try:
        earlier = Identity.read(identity_file) if is_same_job else Identity()
        if earlier.private_dir not in (None, str(hosting.private_dir)):
            _remove_leftovers(Path(str(earlier.private_dir)), output.path)
        server = Server(
            earlier, hosting.listen, hosting.credentials, hosting.private_dir, job.cluster.timeout
        )
        server.start(output.first_unused_worker())
        replace(server.identity, private_dir=str(hosting.private_dir)).write(identity_file)
        if not (link := hosting.private_dir / CLAIMED_LINK).is_symlink():
            link.symlink_to(output.path)
        for path in join_files:
            server.ticket.write(path)
        hosting.observer.listening(join_files[0], hosting.workers, bool(output.mirror))
        yield server
        ending, error_text = "done", ""
    except GuaguaError as error:
        ending, error_text = "failed", str(error)
        log.info(f"failed: {error_text}")
        output.note_failure(error_text)
        raise
    except Exception as error:
        ending, error_text = "failed", f"on the master: {explain(error)}"
        log.info(f"failed: {traceback.format_exc()}")
        output.note_failure(error_text)
        raise JobError(error_text) from error
    finally:
        will_return = (
            ending == "interrupted" and interrupts.received == signal.SIGTERM and hosting.workers_outlive_it
        )
        status.update(
            status=ending, error=error_text or None, waiting_for=None, workers=[], **output.standing()
        )
        if server:
            for path in join_files if will_return else [*join_files, identity_file]:
                path.unlink(missing_ok=True)
            server.close(None if will_return else error_text)
