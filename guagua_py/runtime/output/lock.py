"""Finds a job's output folder, and holds it against a second master."""

import fcntl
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
from guagua_py.runtime.output.remote_mirror import Mirror, local_copy
from guagua_py.storage import remote

_LOCK_TRIES, _LOCK_RETRY_S = 20, 0.05

log = logging.getLogger(__name__)


@contextmanager
def claim(job: Job, resume: bool = False) -> Iterator[OutputFolder]:
    _refuse_inside_input(job)
    if job.output and job.model.init:
        folder, earlier = Path(job.output).resolve(), Path(job.model.init).resolve()
        if earlier in (folder, folder / names.MODEL_FILE):
            raise ConfigError("the job would replace model.init, which it starts from; choose another output")
    try:
        if job.output and remote.is_remote(job.output):
            mirror, path = Mirror(job.output, job.cluster.timeout), local_copy(job.output)
        else:
            mirror, path = None, Path(job.output or _fresh_folder(Path(DEFAULT_OUTPUT).absolute()))
        path.mkdir(0o700 if mirror else 0o777, parents=True, exist_ok=True)
        lock = open(path / names.LOCK_FILE, "ab")  # noqa: SIM115
    except OSError as error:
        raise ConfigError(f"cannot use {job.output or DEFAULT_OUTPUT} for output: {error.strerror}") from None
    with lock:
        _take_lock(lock, job.output or path)
        try:
            if mirror:
                mirror.pull(with_checkpoints=resume)
            yield OutputFolder(path, mirror)
        finally:
            if mirror:
                mirror.close()
            shutil.rmtree(path / names.ATTEMPTS_FOLDER, ignore_errors=True)


def _take_lock(lock: BinaryIO, folder: Path | str) -> None:
    """Tries for a moment, as `guagua status` may be looking at it."""
    for _ in range(_LOCK_TRIES):
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_LOCK_RETRY_S)
        except OSError as error:
            log.warning(
                f"{folder} cannot be locked ({error.strerror}); see to it that no second master uses it"
            )
            return None
    raise ConfigError(f"another job is running in {folder}; guagua status names its master")


def _refuse_inside_input(job: Job) -> None:
    for path in (*job.input.paths, *job.input.validation_paths, *job.input.test_paths) if job.output else ():
        output, folder = Path(str(job.output)).resolve(), Path(path).resolve()
        if output.is_relative_to(folder) and not any(map(is_hidden, output.relative_to(folder).parts)):
            raise ConfigError(
                f"output is within the input {path}, so it would be read next time; choose another folder"
            )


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
