"""A job's output folder. Everything that a job stores goes through here. See docs/output.md."""

import json
import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from guagua_py import filenames as names
from guagua_py.config.job import Job
from guagua_py.config.resolve import job_yaml, resolve
from guagua_py.config.sources import from_file
from guagua_py.errors import ConfigError, JobError
from guagua_py.runtime.output.job_digest import settings_of
from guagua_py.runtime.output.remote_mirror import Mirror
from guagua_py.runtime.output.status import recorded_status
from guagua_py.storage.atomic import whole_file, writing

SUMMARY_VERSION = 1
RUN_ENTRIES = {"version", "status", "iterations", "stopped", "best", "counters", "dropped", "resumed_from"}
RUN_ENTRIES |= {"shards", "workers", "lost_workers", "moved_shards", "backup_shards", "ignored_results"}
RUN_ENTRIES |= {"seconds", "load_seconds", "iteration_seconds", "worker_usage", "fingerprints"}
RUN_ENTRIES |= {"memory_bytes", "spilled_bytes", "local_bytes", "cached_shards"}
"""The summary's entries that are not the program's."""

_VERDICTS = (names.SUCCESS_FILE, names.SUMMARY_FILE)
_JOB_HEADING = "# The job as guagua resolved it. To run it again: guagua run job.yaml\n"

log = logging.getLogger(__name__)


class OutputFolder:
    def __init__(self, path: Path, mirror: Mirror | None = None) -> None:
        self.path, self.mirror = path, mirror
        """With a mirror, `path` is the local copy of a remote folder."""
        self.address = mirror.uri if mirror else str(path)
        self.has_model = False
        """Whether this run has saved one."""
        self._last_metrics: dict[str, Any] = {}
        self._published: set[str] = set()

    @property
    def has_succeeded(self) -> bool:
        return (self.path / names.SUCCESS_FILE).exists() and bool(self.summary())

    def summary(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / names.SUMMARY_FILE).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def metrics(self) -> bytes:
        return (self.path / names.METRICS_FILE).read_bytes()

    def holds(self, job: Job) -> bool:
        previous = self._previous_job()
        return previous is not None and settings_of(previous) == settings_of(job)

    def begin(self, job: Job, overwrite: bool) -> None:
        """Clears the folder for a job that starts afresh."""
        is_ours, is_same = self._previous_job() is not None, self.holds(job)
        if not overwrite:
            self._refuse_to_lose_work(is_ours, is_same)
        # A job that runs again keeps its model until the new one replaces it.
        stale = [*_VERDICTS, *([] if is_same else [names.MODEL_FILE]), names.IDENTITY_FILE, "logs/master.log"]
        stale += [names.REPORT_FILE, names.DETAILS_FILE] if is_ours else []
        stale += [*self._earlier_parts(), names.PARTS_FILE]
        if self.mirror:
            self.mirror.delete([names.SUCCESS_FILE, *self._earlier_parts()])
        with writing(self.path):
            checkpoints = [path for _, path in names.checkpoint_files(self.path)]
            for path in (
                *checkpoints,
                *(self.path / name for name in stale),
                *self.path.glob("logs/worker-*.log"),
            ):
                path.unlink(missing_ok=True)
        self.rewind(job, 0)

    def rewind(self, job: Job, iteration: int) -> None:
        """Forgets what came after an iteration, and what a killed master left half written."""
        metrics, kept = self.path / names.METRICS_FILE, 0
        with writing(self.path):
            halves = (
                *self.path.glob(".*.partial"),
                *self.path.glob(f"{names.CHECKPOINTS_FOLDER}/.*.partial"),
            )
            for path in (*(self.path / name for name in _VERDICTS), *halves):
                path.unlink(missing_ok=True)
            (self.path / "logs").mkdir(exist_ok=True)
            self.write(names.JOB_FILE, (_JOB_HEADING + job_yaml(job)).encode())
            with open(metrics, "a+b") as file, suppress(ValueError, KeyError, TypeError):
                file.seek(0)
                for line in file:
                    if not line.endswith(b"\n") or (figures := json.loads(line))["iteration"] > iteration:
                        break
                    self._last_metrics, kept = figures, kept + len(line)
            os.truncate(metrics, kept)
        if (found := self.standing()["iteration"]) < iteration:
            log.warning(f"{names.METRICS_FILE} has lost the lines of iterations {found + 1} to {iteration}")
        self.push()

    def push(self, with_logs: bool = False) -> None:
        if self.mirror:
            self.mirror.push(with_logs)

    def write(self, name: str, content: bytes) -> None:
        with whole_file(self._inside(name)) as file:
            file.write(content)
        self.has_model |= name == names.MODEL_FILE

    def publish(self, name: str, attempt: str) -> None:
        """Gives a file that a worker wrote its name."""
        source = self.path / names.ATTEMPTS_FOLDER / Path(attempt).name
        if not (self.mirror or source.is_file()):
            raise JobError(
                f"a worker wrote {name} where the master cannot see it; put output on a shared disk"
            )
        with writing(target := self._inside(name)):
            if name not in self._published:
                self._published.add(name)
                self._append(names.PARTS_FILE, json.dumps(name))
            if self.mirror:
                self.mirror.publish(name, source.name)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)

    def add_metrics(self, metrics: Mapping[str, Any]) -> None:
        self._append(names.METRICS_FILE, json.dumps(line := _for_json(metrics)))
        self._last_metrics = line

    def sync_metrics(self) -> None:
        """A checkpoint must not outlive the lines of its iterations."""
        with writing(path := self.path / names.METRICS_FILE), open(path, "ab") as file:
            os.fsync(file.fileno())

    def standing(self) -> dict[str, Any]:
        return {"iteration": self._last_metrics.get("iteration", 0), "metrics": self._last_metrics}

    def log(self, name: str, text: str) -> None:
        with suppress(JobError):  # on a full disk, the files that matter raise the alarm
            self._append(f"logs/{name}.log", f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")

    def first_unused_worker(self) -> int:
        numbers = (path.stem.removeprefix("worker-") for path in self.path.glob("logs/worker-*.log"))
        return max((int(number) + 1 for number in numbers if number.isdecimal()), default=0)

    def finish(self, summary: Mapping[str, Any], conclude: Callable[[Path], object] | None) -> None:
        self._write_summary(summary)
        if conclude:
            conclude(self.path)
        self.write(names.SUCCESS_FILE, b"")
        self.push(with_logs=True)

    def note_failure(self, error: str) -> None:
        """A model that a failed job kept must not pass for a finished one's."""
        if self.has_model:
            with suppress(JobError):
                (self.path / names.SUCCESS_FILE).unlink(missing_ok=True)
                self._write_summary({"version": SUMMARY_VERSION, "status": "failed", "error": error})

    def _write_summary(self, summary: Mapping[str, Any]) -> None:
        self.write(names.SUMMARY_FILE, json.dumps(_for_json(summary), indent=2).encode() + b"\n")

    def _refuse_to_lose_work(self, is_ours: bool, is_same: bool) -> None:
        def has(*files: str) -> bool:
            return any((self.path / name).exists() for name in files)

        if self.mirror and self.mirror.is_occupied and not is_ours:  # such as a table, after a slip in -o
            raise ConfigError(f"{self.address} holds other files; choose another folder, or pass --overwrite")
        is_foreign = not is_ours and has(names.JOB_FILE, names.METRICS_FILE)
        has_results = has(*_VERDICTS, names.MODEL_FILE) and self.summary().get("status") != "failed"
        if is_foreign or (has_results and not is_same):
            raise ConfigError(
                f"{self.address} holds another job's files; choose another folder, or pass --overwrite"
            )
        reached = max((iteration for iteration, _ in names.checkpoint_files(self.path)), default=0)
        is_being_mended = recorded_status(self.path).get("status") == "failed" and not is_same
        if reached and not (has(names.SUCCESS_FILE) or is_being_mended):
            raise ConfigError(
                f"{self.address} holds a job that was cut short after iteration {reached}; "
                "pass --resume to go on with it, or --overwrite"
            )

    def _earlier_parts(self) -> Iterator[str]:
        """By their list, as a pattern could match files that no job wrote."""
        with suppress(OSError, ValueError, TypeError, JobError):
            for line in (self.path / names.PARTS_FILE).read_bytes().splitlines():
                self._inside(name := json.loads(line))
                yield name

    def _inside(self, name: str) -> Path:
        if not (self.path / name).resolve().is_relative_to(self.path.resolve()):
            raise JobError(f"{name} is outside the output folder")
        return self.path / name

    def _append(self, name: str, line: str) -> None:
        """It runs in every iteration, so it does without Path and a buffered file's set-up."""
        rest = line.encode(errors="replace") + b"\n"
        try:
            descriptor = os.open(f"{self.path}/{name}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            try:
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
            finally:
                os.close(descriptor)
        except OSError:
            with writing(self.path / name):
                raise

    def _previous_job(self) -> Job | None:
        try:
            ours = (self.path / names.JOB_FILE).read_text("utf-8").startswith(_JOB_HEADING)
            return resolve(from_file(self.path / names.JOB_FILE)) if ours else None
        except (OSError, UnicodeError, ConfigError):
            return None


def _for_json(value: Any) -> Any:
    """JSON has no arrays, no bytes and no NaN."""
    if isinstance(value, Mapping):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return _for_json(value.tolist())
    if isinstance(value, list):
        return [_for_json(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    return None if isinstance(value, float) and not math.isfinite(value) else value
