"""A job's output folder. Everything that a job stores goes through here. See docs/output.md."""

import fcntl
import json
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from guagua_py.config.job import Cluster, Job, Memory
from guagua_py.config.resolve import job_yaml, resolve
from guagua_py.config.sources import from_file
from guagua_py.data.atomic import whole_file, writing
from guagua_py.data.files import DEFAULT_OUTPUT, is_hidden
from guagua_py.errors import ConfigError, GuaguaError, JobError
from guagua_py.filenames import (
    ATTEMPTS_FOLDER,
    DETAILS_FILE,
    JOB_FILE,
    METRICS_FILE,
    MODEL_FILE,
    REPORT_FILE,
    SUCCESS_FILE,
    SUMMARY_FILE,
)

SUMMARY_VERSION = 1

_RESULTS = (SUCCESS_FILE, SUMMARY_FILE, MODEL_FILE)
_DRAWN_FROM_RESULTS = (REPORT_FILE, DETAILS_FILE)
_JOB_HEADING = "# The job as guagua resolved it. To run it again: guagua run job.yaml\n"


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_model = False
        """Whether this run has saved one."""

    @classmethod
    @contextmanager
    def claim(cls, job: Job, overwrite: bool) -> Iterator["OutputFolder"]:
        """The job's folder, made ready and locked against a second master."""
        if job.output and "://" in job.output:
            raise ConfigError(f"output is {job.output}, but it must be a local or mounted folder")
        _refuse_inside_input(job)
        try:
            path = Path(job.output) if job.output else _fresh_folder(Path(DEFAULT_OUTPUT).absolute())
            path.mkdir(parents=True, exist_ok=True)
            lock = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise ConfigError(f"cannot use {error.filename} for output: {error.strerror}") from None
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConfigError(f"another job is running in {path}; choose another output folder") from None
            except OSError:
                pass  # some network file systems cannot lock a folder
            folder = cls(path)
            folder._begin(replace(job, output=str(path)), overwrite)
            try:
                yield folder
            except GuaguaError as error:
                folder._note_failure(error)
                raise
            finally:
                shutil.rmtree(path / ATTEMPTS_FOLDER, ignore_errors=True)
        finally:
            os.close(lock)

    def write(self, name: str, content: bytes) -> None:
        with whole_file(self._inside(name)) as file:
            file.write(content)
        self.has_model |= name == MODEL_FILE

    def publish(self, name: str, attempt: str) -> None:
        """Gives a file that a worker wrote its name."""
        source = self.path / ATTEMPTS_FOLDER / Path(attempt).name
        if not source.is_file():
            raise JobError(
                f"a worker wrote {name} where the master cannot see it; put output on a shared disk"
            )
        with writing(target := self._inside(name)):
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)

    def add_metrics(self, metrics: Mapping[str, Any]) -> None:
        self._append(METRICS_FILE, json.dumps(_for_json(metrics)))

    def log(self, name: str, text: str) -> None:
        self._append(f"logs/{name}.log", f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")

    def finish(self, summary: Mapping[str, Any], conclude: Callable[[Path], object] | None) -> None:
        self._write_summary(summary)
        if conclude:
            conclude(self.path)
        self.write(SUCCESS_FILE, b"")

    def _note_failure(self, error: GuaguaError) -> None:
        """A model that a failed job kept must not pass for a finished one's."""
        if self.has_model:
            with suppress(JobError):
                self._write_summary({"version": SUMMARY_VERSION, "status": "failed", "error": str(error)})

    def _write_summary(self, summary: Mapping[str, Any]) -> None:
        self.write(SUMMARY_FILE, json.dumps(_for_json(summary), indent=2).encode() + b"\n")

    def _has_failed(self) -> bool:
        try:
            return bool(json.loads((self.path / SUMMARY_FILE).read_bytes())["status"] == "failed")
        except (OSError, ValueError, KeyError, TypeError):
            return False

    def _inside(self, name: str) -> Path:
        if not (self.path / name).resolve().is_relative_to(self.path.resolve()):
            raise JobError(f"{name} is outside the output folder")
        return self.path / name

    def _append(self, name: str, line: str) -> None:
        with writing(self.path / name), open(self.path / name, "ab") as file:
            file.write(line.encode(errors="replace") + b"\n")

    def _begin(self, job: Job, overwrite: bool) -> None:
        results = [self.path / name for name in _RESULTS if (self.path / name).exists()]
        previous = self._previous_job()
        same = previous is not None and _essence(previous) == _essence(job)
        foreign = previous is None and any((self.path / name).exists() for name in (JOB_FILE, METRICS_FILE))
        if (foreign or (results and not same and not self._has_failed())) and not overwrite:
            raise ConfigError(
                f"{self.path} holds another job's files; choose another folder, or pass --overwrite"
            )
        with writing(self.path):
            # A job that runs again keeps its model until the new one replaces it.
            stale = [self.path / name for name in (SUCCESS_FILE, SUMMARY_FILE)] if same else results
            stale += [self.path / name for name in _DRAWN_FROM_RESULTS if previous]
            for path in (*stale, *self.path.glob("logs/master.log"), *self.path.glob("logs/worker-*.log")):
                path.unlink(missing_ok=True)
            (self.path / "logs").mkdir(exist_ok=True)
        self.write(JOB_FILE, (_JOB_HEADING + job_yaml(job)).encode())
        self.write(METRICS_FILE, b"")

    def _previous_job(self) -> Job | None:
        try:
            ours = (self.path / JOB_FILE).read_text("utf-8").startswith(_JOB_HEADING)
            return resolve(from_file(self.path / JOB_FILE)) if ours else None
        except (OSError, UnicodeError, ConfigError):
            return None


def _refuse_inside_input(job: Job) -> None:
    for path in (*job.input.paths, *job.input.validation_paths, *job.input.test_paths) if job.output else ():
        output, folder = Path(str(job.output)).resolve(), Path(path).resolve()
        if output.is_relative_to(folder) and not any(map(is_hidden, output.relative_to(folder).parts)):
            raise ConfigError(
                f"output is within the input {path}, so it would be read next time; choose another folder"
            )


def _essence(job: Job) -> str:
    """The settings that decide the results."""
    return job_yaml(replace(job, output=None, memory=Memory(), cluster=Cluster()))


def _fresh_folder(parent: Path) -> Path:
    parent.mkdir(exist_ok=True)
    number = 1
    while True:
        try:
            (path := parent / f"run-{number}").mkdir()
        except FileExistsError:
            number += 1
        else:
            return path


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
