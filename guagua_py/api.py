"""Runs a job from Python: the master in this process, and the workers in their own."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from guagua_py.config.resolve import resolve
from guagua_py.config.sources import from_file, from_mapping
from guagua_py.launch.local import LocalWorkers, private_folder, worker_count
from guagua_py.model.model import MODEL_FILE, Model, load_model
from guagua_py.programs.lookup import checked, find_program, name_of
from guagua_py.runtime.master import Hosting, run_master


@dataclass(frozen=True)
class Result:
    state: Any
    """The master's state after the last iteration."""
    summary: dict[str, Any]
    model: Model | None
    """None for a program that saves none."""
    output: Path | None


def run(job: str | os.PathLike[str] | None = None, /, *, overwrite: bool = False, **settings: Any) -> Result:
    """Run a job file, with keyword arguments over its keys: `run("job.yaml", model={"hidden": [64]})`.

    `program` may be a subclass of `Program`. Without `output`, nothing stays on disk.
    """
    given = settings.get("program", "")
    program_class = None if isinstance(given, str) else checked(given)
    if program_class:
        settings["program"] = name_of(program_class)
    resolved = resolve([*(from_file(job) if job else []), *from_mapping(settings, "run()")])
    workers = worker_count(resolved)
    with private_folder() as private_dir:
        hosting = Hosting(
            private_dir, workers, overwrite=overwrite, launch=partial(LocalWorkers, workers, private_dir)
        )
        finished = run_master(
            program_class or find_program(resolved.program),
            replace(resolved, output=resolved.output or str(private_dir / "output")),
            hosting,
        )
        model = load_model(finished.output) if (finished.output / MODEL_FILE).exists() else None
    return Result(finished.state, finished.summary, model, finished.output if resolved.output else None)
