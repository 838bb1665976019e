"""Runs a job from Python: the master in this process, and the workers in their own."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from guagua_py.compat.keys import translated
from guagua_py.config.job import Job
from guagua_py.config.keys import KEYS
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import Setting, from_file, from_mapping
from guagua_py.data.rows.dataframes import naming_the_table, to_arrow, write_parquet
from guagua_py.data.rows.spark_dataframes import is_spark_frame, staged
from guagua_py.errors import ConfigError
from guagua_py.launch.base import private_folder
from guagua_py.launch.start import run_on_workers
from guagua_py.models.loading import load_model
from guagua_py.models.report.page import write_report
from guagua_py.program import Program
from guagua_py.registry import create_program, name_of
from guagua_py.runtime.master.lifecycle import Finished, plan_job
from guagua_py.storage import remote


@dataclass(frozen=True)
class Result:
    state: Any
    """The master's state after the last iteration, or under early stopping the best one."""
    summary: dict[str, Any]
    metrics: list[dict[str, Any]]
    """The lines of `metrics.jsonl`."""
    model: Any
    """A `Model`, or else a `ProgramModel`."""
    output: Path | str | None
    """Text for a remote folder."""


def run(
    job: Any = None, /, *, data: Any = None, overwrite: bool = False, resume: bool = False, **settings: Any
) -> Result:
    """Run a job file, with keyword arguments over its keys: `run("job.yaml", model={"hidden": [64]})`.

    A table (Arrow, pandas or Spark), as `data` or in the job file's place, stands for `input.paths`.
    A key that names code also takes the class or function itself. Without `output`, nothing stays on disk.
    """
    with read_call(job, data, settings) as call:
        if resume and not call.job.output:
            raise ConfigError("resume needs the output folder of the job")
        program = call.program()
        how = {
            "overwrite": overwrite,
            "resume": resume,
            "conclude": write_report if call.job.output else None,
        }
        return call.result(
            run_on_workers(program, plan_job(program, call.job), call.private_dir, **how), program
        )


@dataclass(frozen=True)
class Call:
    job: Job
    code: dict[str, Any]
    private_dir: Path

    def program(self) -> Program:
        return create_program(self.job, self.code)

    def result(self, finished: Finished, program: Program) -> Result:
        metrics = [json.loads(line) for line in finished.metrics.splitlines()]
        model = load_model(finished.output, self.code.get(self.job.program, type(program)))
        output = finished.output if remote.is_remote(finished.output) else Path(finished.output)
        return Result(finished.state, finished.summary, metrics, model, output if self.job.output else None)


@contextmanager
def read_call(job: Any, data: Any, settings: Mapping[str, Any]) -> Iterator[Call]:
    if job is not None and not isinstance(job, str | os.PathLike):
        job, data = None, job
    code: dict[str, Any] = {}

    def named(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [named(item) for item in value]
        if isinstance(value, str | None):
            return value
        name = name_of(value)
        while code.setdefault(name, value) is not value:  # two lambdas, or two of one class
            name += "'"
        return name

    with private_folder() as private_dir, naming_the_table(private_dir), ExitStack() as staging:
        sources = [*(from_file(job) if job else [])]
        for setting in from_mapping(settings, "run()"):
            names_code = setting.key in KEYS and KEYS[setting.key].names_code
            sources.append(replace(setting, value=named(setting.value)) if names_code else setting)
        sources = translated(sources)
        if is_spark_frame(data):
            sources.insert(0, Setting("cluster.launcher", "spark", "run()"))
            folder = staging.enter_context(staged(data, resolve(sources).cluster.staging, private_dir))
            sources.append(Setting("input.paths", folder, "run()"))
        elif data is not None:
            if resolve(sources).cluster.launcher != "local":
                raise ConfigError(
                    "a table in memory reaches local workers only; save it where the cluster can read it"
                )
            sources.append(Setting("input.paths", write_parquet(to_arrow(data)[0], private_dir), "run()"))
        yield Call(resolve(sources), code, private_dir)
