"""Scores and evaluates files with a saved model."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from guagua_py.config.job import ColumnName, Job, StopSettings
from guagua_py.data.files.job_files import input_files
from guagua_py.errors import ConfigError
from guagua_py.filenames import SUCCESS_FILE
from guagua_py.launch.base import private_folder
from guagua_py.launch.start import run_anywhere
from guagua_py.models.loading import ProgramModel, as_network
from guagua_py.models.network import Model
from guagua_py.program import Program
from guagua_py.runtime.master.lifecycle import plan_job
from guagua_py.scoring.programs import Evaluate, Predict, PredictLines
from guagua_py.storage import remote
from guagua_py.storage.atomic import whole_file, writing


def evaluate(model: Model | ProgramModel, job: Job) -> dict[str, Any]:
    evaluation: dict[str, Any] = _run(Evaluate(as_network(model, "evaluated")), job)["evaluation"]
    return evaluation


def predict(
    model: Model | ProgramModel, job: Job, output: str, carried: Sequence[ColumnName] = ()
) -> dict[str, int]:
    """Writes CSV to a file, to part files in a folder, or for `-` to stdout. Returns the counts of rows."""
    if remote.is_remote(output):
        return _predict_remotely(model, job, output, carried)
    target = Path(output).absolute()
    is_folder = output.endswith("/") or target.is_dir()
    is_stream = output == "-" or (target.exists() and not is_folder and not target.is_file())
    if not is_stream:
        _check_target(target, is_folder, job)
    with _staging(None if is_stream else target if is_folder else target.parent) as staging:
        rows: dict[str, int] = _run(_predicting(model, carried, staging), job)["rows"]
        parts = sorted(staging.glob("part-*.csv"))
        if is_folder and not is_stream:
            with writing(target):
                for part in parts:
                    part.rename(target / part.name)
                (target / SUCCESS_FILE).touch()
        elif output == "-":
            _join(parts, sys.stdout.buffer)
        else:
            with open(target, "wb") if is_stream else whole_file(target.resolve()) as file:
                _join(parts, file)
    return rows


def _predict_remotely(
    model: Model | ProgramModel, job: Job, uri: str, carried: Sequence[ColumnName]
) -> dict[str, int]:
    entry = remote.info(uri)
    is_folder = uri.endswith("/") or bool(entry and entry.is_folder)
    if is_folder and entry and (not entry.is_folder or remote.children(uri)):
        raise ConfigError(f"-o {uri} is not an empty folder; remove it, or name another")
    if entry and any(file.uri == entry.path for file in input_files(job.input)):
        raise ConfigError(f"-o {uri} is one of the input files; name another")
    with _staging(None) as staging:
        rows: dict[str, int] = _run(_predicting(model, carried, staging), job)["rows"]
        parts = sorted(staging.glob("part-*.csv"))
        if is_folder:
            for part in parts:
                remote.write(f"{uri}/{part.name}", part)
            remote.write(f"{uri}/{SUCCESS_FILE}", b"")
        else:
            with whole_file(staging / "all.csv") as file:
                _join(parts, file)
            remote.write(uri, staging / "all.csv")
    return rows


def _predicting(model: Model | ProgramModel, carried: Sequence[ColumnName], folder: Path) -> Program:
    if isinstance(model, ProgramModel):
        model.predictor  # noqa: B018 - found here, so that it travels to the workers with the model
        if not model.is_of_table:
            if carried:
                raise ConfigError(
                    f"--id needs columns, and {model.program} reads lines; return ids from predict"
                )
            return PredictLines(model, folder)
    return Predict(model, carried, folder)


def _run(program: Program, job: Job) -> dict[str, Any]:
    if job.cluster.launcher != "local":
        raise ConfigError("predict and evaluate run on this host; leave cluster.launcher out")
    whole = replace(job.cluster, min_ratio=1.0)
    shards = plan_job(program, replace(job, iterations=1, output=None, stop=StopSettings(), cluster=whole))
    with private_folder() as private_dir:
        return run_anywhere(program, shards, private_dir).summary


def _check_target(target: Path, is_folder: bool, job: Job) -> None:
    if is_folder:
        if target.exists() and not (target.is_dir() and not any(target.iterdir())):
            raise ConfigError(f"-o {target} is not an empty folder; remove it, or name another")
    elif target.exists() and any(
        not remote.is_remote(file.uri) and target.samefile(file.uri) for file in input_files(job.input)
    ):
        raise ConfigError(f"-o {target} is one of the input files; name another")


@contextmanager
def _staging(parent: Path | None) -> Iterator[Path]:
    """Beside the target, so that the parts need no other disk, and hidden from readers until all are done."""
    with writing(parent or Path(tempfile.gettempdir())):
        if parent:
            os.makedirs(parent, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".guagua-parts-", dir=parent)
    with folder:
        yield Path(folder.name)


def _join(parts: Sequence[Path], into: BinaryIO) -> None:
    into.write(b"" if parts else b"prediction\n")
    for number, part in enumerate(parts):
        with open(part, "rb") as file:
            header = file.readline()
            into.write(b"" if number else header)
            shutil.copyfileobj(file, into)
        part.unlink()
