"""A master from start to end: plans the shards, listens for workers, drives the job and writes its output."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from guagua_py.config.job import Job
from guagua_py.data.listing import input_files
from guagua_py.data.sides import TRAIN
from guagua_py.data.splits import ShardPlan, plan_shards
from guagua_py.errors import GuaguaError, JobError, explain
from guagua_py.program import Program
from guagua_py.runtime.access import JOIN_FILE
from guagua_py.runtime.cluster import Cluster
from guagua_py.runtime.driver import Driver
from guagua_py.runtime.observer import Observer
from guagua_py.runtime.output import SUMMARY_VERSION, OutputFolder
from guagua_py.runtime.roster import Roster
from guagua_py.runtime.server import Server

log = logging.getLogger(__name__)

Launch = Callable[[Callable[[GuaguaError], None]], AbstractContextManager[object]]
"""Starts workers for as long as its context lasts. It is given a way to fail the job."""


@dataclass(frozen=True)
class Hosting:
    """Where and how a master runs. None of it changes the job's results."""

    private_dir: Path
    """Gets the socket and a copy of the join file."""
    workers: int
    listen: str | None = None
    overwrite: bool = False
    observer: Observer = field(default_factory=Observer)
    started_at: float = field(default_factory=time.time)
    launch: Launch | None = None
    conclude: Callable[[Path], object] | None = None
    """Adds to the output folder, after the summary and before _SUCCESS."""


@dataclass(frozen=True)
class Finished:
    state: Any
    summary: dict[str, Any]
    output: Path


def plan_job(program: Program, job: Job) -> list[ShardPlan]:
    """Gives the program its job and its files: all that can be known before a worker starts."""
    files = input_files(job.input)
    program.job = job
    try:
        program.configure(files)
        replicas = program.replicas(sum(file.size for file in files if file.side == TRAIN))
    except GuaguaError:
        raise
    except Exception as error:
        raise JobError(f"configure failed: {explain(error)}") from error
    return plan_shards(files, job.input.shard_bytes, replicas)


def run_master(program: Program, shards: Sequence[ShardPlan], hosting: Hosting) -> Finished:
    with (
        ExitStack() as launched,
        OutputFolder.claim(program.job, hosting.overwrite) as output,
        _logging_to(output),
    ):
        with _listening(hosting, output) as server:
            if hosting.launch:
                launched.enter_context(hosting.launch(server.inbox.put))
            log.info(f"{len(shards)} shards; listening on {server.ticket.address}")
            roster = Roster(output)
            program.job = replace(program.job, output=str(output.path))
            cluster = Cluster(program, shards, hosting.workers, server, roster, hosting.observer)
            outcome = Driver(program, cluster, output, hosting.observer, hosting.started_at).run()
            summary = {
                "version": SUMMARY_VERSION,
                "status": "done",
                **outcome.summary,
                "seconds": round(time.time() - hosting.started_at, 3),
                "worker_usage": roster.usage(),
                "shards": len(shards),
                "workers": len(roster.members),
                "lost_workers": roster.lost,
                "fingerprints": sorted(filter(None, roster.fingerprints)),
                "memory_bytes": sum(member.memory_bytes for member in roster.members.values()),
                "spilled_bytes": sum(member.spilled_bytes for member in roster.members.values()),
            }
        log.info("done")
        output.finish(summary, hosting.conclude)
    return Finished(outcome.state, summary, output.path)


@contextmanager
def _listening(hosting: Hosting, output: OutputFolder) -> Iterator[Server]:
    """However the job ends, the workers are told, and the join files go."""
    server = Server(hosting.listen, hosting.private_dir)
    join_files = [output.path / JOIN_FILE, hosting.private_dir / JOIN_FILE]
    ending = "the master was interrupted"
    try:
        for path in join_files:
            server.ticket.write(path)
        hosting.observer.listening(join_files[0], hosting.workers)
        yield server
        ending = ""
    except GuaguaError as error:
        ending = str(error)
        log.info(f"failed: {ending}")
        raise
    except Exception as error:
        ending = f"on the master: {explain(error)}"
        log.info(f"failed: {traceback.format_exc()}")
        raise JobError(ending) from error
    finally:
        for path in join_files:
            path.unlink(missing_ok=True)
        server.close(ending)


class _FolderHandler(logging.Handler):
    def __init__(self, output: OutputFolder) -> None:
        super().__init__()
        self._output = output

    def emit(self, record: logging.LogRecord) -> None:
        self._output.log("master", record.getMessage())
        if record.levelno >= logging.WARNING and logging.lastResort and self._is_alone():
            logging.lastResort.handle(record)

    def _is_alone(self) -> bool:
        """Being a handler at all must not hide warnings from a script that set up no logging."""
        return logging.getLogger("guagua_py").handlers == [self] and not logging.getLogger().handlers


@contextmanager
def _logging_to(output: OutputFolder) -> Iterator[None]:
    ours, handler = logging.getLogger("guagua_py"), _FolderHandler(output)
    level = ours.level
    ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    try:
        yield
    finally:
        ours.removeHandler(handler)
        ours.setLevel(level)
