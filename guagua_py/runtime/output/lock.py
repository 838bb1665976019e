"""This module finds a job's output folder, and locks it against a second master."""

import fcntl
import itertools
import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from guagua_py import filenames as names
from guagua_py.config.job import Job
from guagua_py.data.files.input_files import DEFAULT_OUTPUT, is_hidden
from guagua_py.errors import ConfigError
from guagua_py.runtime.output.folder import OutputFolder
from guagua_py.runtime.output.remote_mirror import RemoteMirror
from guagua_py.storage import store_for

_LOCK_TRIES = 20
_LOCK_RETRY_S = 0.05

log = logging.getLogger(__name__)


@contextmanager
def locked_output(job: Job, resume: bool) -> Iterator[OutputFolder]:
    """Make the job's output folder, and hold its lock. A remote folder is fetched into a local copy."""
    if job.output:
        _refuse_output_inside_input(job, job.output)
        _refuse_replacing_initial_model(job, job.output)
    try:
        output = _make_folder(job)
        lock = open(output.path / names.LOCK_FILE, "ab")  # noqa: SIM115
    except OSError as error:
        raise ConfigError(f"cannot use {job.output or DEFAULT_OUTPUT} for output: {error.strerror}") from None
    with lock:
        _take_lock(lock, job.output or output.path)
        try:
            if output.mirror:
                output.mirror.pull(with_checkpoints=resume)
            yield output
        finally:
            if output.mirror:
                output.mirror.close()
            shutil.rmtree(output.path / names.ATTEMPTS_FOLDER, ignore_errors=True)


def _make_folder(job: Job) -> OutputFolder:
    if not job.output:
        return OutputFolder(_make_numbered_folder(Path(DEFAULT_OUTPUT).absolute()))
    if store_for(job.output).is_local:
        Path(job.output).mkdir(parents=True, exist_ok=True)
        return OutputFolder(Path(job.output))
    mirror = RemoteMirror(job.output, job.cluster.timeout)
    mirror.local_path.mkdir(0o700, parents=True, exist_ok=True)
    return OutputFolder(mirror.local_path, mirror)


def _make_numbered_folder(parent: Path) -> Path:
    parent.mkdir(exist_ok=True)
    numbers = itertools.count(1)
    while True:
        path = parent / f"run-{next(numbers)}"
        try:
            path.mkdir()
        except FileExistsError:
            continue
        return path


def _take_lock(lock: BinaryIO, folder: Path | str) -> None:
    """Try for a moment, because `guagua status` takes the lock briefly to look at it."""
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_LOCK_RETRY_S)
            continue
        except OSError as error:
            log.warning(
                f"{folder} cannot be locked ({error.strerror}); see to it that no second master uses it"
            )
        return
    raise ConfigError(f"another job is running in {folder}; guagua status names its master")


def _refuse_output_inside_input(job: Job, address: str) -> None:
    output = Path(address).resolve()
    for path in (*job.input.paths, *job.input.validation_paths, *job.input.test_paths):
        input_folder = Path(path).resolve()
        if not output.is_relative_to(input_folder):
            continue
        is_skipped_by_readers = any(map(is_hidden, output.relative_to(input_folder).parts))
        if not is_skipped_by_readers:
            raise ConfigError(
                f"output is within the input {path}, so it would be read next time; choose another folder"
            )


def _refuse_replacing_initial_model(job: Job, address: str) -> None:
    output = Path(address).resolve()
    if job.model.init and Path(job.model.init).resolve() in (output, output / names.MODEL_FILE):
        raise ConfigError("the job would replace model.init, which it starts from; choose another output")
