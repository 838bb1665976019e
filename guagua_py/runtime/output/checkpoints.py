"""A job's progress on disk: written whole and beside the job, checked when read, and pruned."""

import logging
import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from guagua_py.config.sizes import format_size
from guagua_py.errors import JobError
from guagua_py.filenames import checkpoint_file, checkpoint_files
from guagua_py.runtime.master.early_stopping import Best
from guagua_py.runtime.output.folder import OutputFolder
from guagua_py.runtime.output.job_digest import Record
from guagua_py.serialization.tensor_file import DamagedFile, FileKind, TensorFile
from guagua_py.serialization.values import plain
from guagua_py.storage.atomic import whole_file, writing

CHECKPOINT = FileKind("checkpoint", 1)

_KEPT = 2
_LEAST_INTERVAL_S, _INTERVAL_PER_WRITE = 2.0, 50

log = logging.getLogger(__name__)


@dataclass
class JobProgress:
    """All that a job needs to go on, as plain values."""

    schema: Any
    counters: dict[str, int]
    has_started: bool = False
    state: Any = None
    iteration: int = 0
    best: Best | None = None
    stopped: str | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    """Per shard, the iterations that went on without it."""


class Checkpoint(NamedTuple):
    progress: JobProgress
    record: Record
    fingerprints: list[str]


def latest(folder: Path) -> Checkpoint | None:
    for _, file in reversed(checkpoint_files(folder)):
        try:
            content = TensorFile.read(file, [CHECKPOINT], "checkpoint").value()
        except DamagedFile as error:
            log.warning(f"{error.fault}; it is passed over")
        else:
            return Checkpoint(JobProgress(**content["progress"]), content["record"], content["fingerprints"])
    return None


class Checkpoints:
    def __init__(
        self, output: OutputFolder, every: int | None, record: Record, fingerprints: dict[str, str]
    ) -> None:
        """With `every` at 0, nothing is written."""
        self._output, self._every, self._record, self._fingerprints = output, every, record, fingerprints
        self._writer = ThreadPoolExecutor(1, "guagua-checkpoint")
        self._writing: Future[None] | None = None
        self._taken: tuple[bool, int] | None = None
        self._due_s = 0.0

    def consider(self, progress: JobProgress) -> None:
        if self._writing and self._writing.done():
            self.wait()
        if self._every:
            is_due = progress.iteration % self._every == 0
        else:
            is_due = not self._writing and time.monotonic() >= self._due_s
        if is_due:
            self.take(progress)

    def take(self, progress: JobProgress) -> None:
        """Costs the job a copy of its state; the writing goes on beside it."""
        if self._every != 0 and self._taken != (progress.has_started, progress.iteration):
            self.wait()
            content = {"progress": plain(vars(progress), "the state", copy=True), "record": self._record}
            content["fingerprints"] = list(self._fingerprints)
            self._writing = self._writer.submit(self._write, content)
            self._taken = progress.has_started, progress.iteration

    def wait(self) -> None:
        """Raises what the writing raised."""
        if self._writing:
            try:
                self._writing.result()
            finally:
                self._writing = None if self._writing.done() else self._writing

    def _write(self, content: dict[str, Any]) -> None:
        began, progress, folder = time.monotonic(), content["progress"], self._output.path
        stored = TensorFile.of_value(CHECKPOINT, content).to_bytes()
        if progress["has_started"] and not progress["iteration"]:
            _check_room(folder, (_KEPT + 2) * len(stored))
        self._output.sync_metrics()
        with whole_file(checkpoint_file(folder, progress["iteration"])) as file:
            file.write(stored)
        with writing(folder):
            found = checkpoint_files(folder)
            kept = [iteration for iteration, _ in found if iteration <= progress["iteration"]][-_KEPT:]
            for iteration, path in found:
                if iteration not in kept:
                    path.unlink(missing_ok=True)
        self._output.push()
        if progress["has_started"]:
            self._due_s = began + max(_LEAST_INTERVAL_S, _INTERVAL_PER_WRITE * (time.monotonic() - began))


def _check_room(folder: Path, needed_bytes: int) -> None:
    """Now, rather than after hours. Some file systems do not say what they have."""
    disk = shutil.disk_usage(folder)
    if disk.total and disk.free < needed_bytes:
        raise JobError(
            f"the checkpoints and the model need about {format_size(needed_bytes)} in {folder}, which has "
            f"{format_size(disk.free)} free; make room, choose another output, or set checkpoint.every=0"
        )
