"""Runs a job from Python: the master in this process, and the workers in their own."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guagua_py.config.resolve import resolve
from guagua_py.config.sources import Setting, from_file, from_mapping
from guagua_py.data.frames import naming_the_table, to_arrow, write_parquet
from guagua_py.filenames import MODEL_FILE
from guagua_py.jobs import run_on_workers
from guagua_py.launch.local import private_folder, worker_count
from guagua_py.model.model import Model, load_model
from guagua_py.model.report import write_report
from guagua_py.programs.lookup import checked, create, find_program, name_of
from guagua_py.runtime.master import Hosting, plan_job


@dataclass(frozen=True)
class Result:
    state: Any
    """The master's state after the last iteration."""
    summary: dict[str, Any]
    model: Model | None
    """None for a program that saves none."""
    output: Path | None


def run(job: Any = None, /, *, data: Any = None, overwrite: bool = False, **settings: Any) -> Result:
    """Run a job file, with keyword arguments over its keys: `run("job.yaml", model={"hidden": [64]})`.

    An Arrow table or a DataFrame, as `data` or in the job file's place, stands for `input.paths`.
    `program` may be a subclass of `Program`. Without `output`, nothing stays on disk.
    """
    if job is not None and not isinstance(job, str | os.PathLike):
        job, data = None, job
    given = settings.get("program", "")
    program_class = None if isinstance(given, str) else checked(given)
    if program_class:
        settings["program"] = name_of(program_class)
    with private_folder() as private_dir, naming_the_table(private_dir):
        sources = [*(from_file(job) if job else []), *from_mapping(settings, "run()")]
        if data is not None:
            sources.append(Setting("input.paths", write_parquet(to_arrow(data)[0], private_dir), "run()"))
        resolved = resolve(sources)
        program = create(program_class or find_program(resolved.program))
        hosting = Hosting(
            private_dir,
            worker_count(resolved),
            overwrite=overwrite,
            conclude=write_report if resolved.output else None,
        )
        finished = run_on_workers(program, plan_job(program, resolved), hosting)
        model = load_model(finished.output) if (finished.output / MODEL_FILE).exists() else None
    return Result(finished.state, finished.summary, model, finished.output if resolved.output else None)
