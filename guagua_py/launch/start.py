"""Runs a planned job for a caller in this process: on local workers, or without any where it is small."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from guagua_py.config.job import CheckpointSettings, Job
from guagua_py.data.files.splits import ShardPlan
from guagua_py.launch.local import worker_count
from guagua_py.launch.registry import open_launcher
from guagua_py.program import Program
from guagua_py.runtime.in_process import run_in_process
from guagua_py.runtime.master.lifecycle import Finished, Hosting, run_master
from guagua_py.runtime.output.folder import SUMMARY_VERSION
from guagua_py.runtime.output.lock import claim

_SMALL_INPUT_BYTES = 16 << 20


def run_on_workers(program: Program, shards: Sequence[ShardPlan], private_dir: Path, **how: Any) -> Finished:
    """`how` holds further fields of `Hosting`."""
    program.job = _with_output(program.job, private_dir)
    with open_launcher(program.job) as launcher:
        launch = partial(launcher.running, private_dir)
        return run_master(
            program, shards, Hosting(private_dir, launcher.workers, launcher.listen, launch=launch, **how)
        )


def run_anywhere(program: Program, shards: Sequence[ShardPlan], private_dir: Path) -> Finished:
    job = program.job
    if job.cluster.workers or (len(shards) > 1 and sum(shard.size for shard in shards) > _SMALL_INPUT_BYTES):
        workers = job.cluster.workers or min(len(shards), worker_count(job))
        program.job = replace(job, cluster=replace(job.cluster, workers=workers))
        return run_on_workers(program, shards, private_dir)
    return run_here(program, shards, private_dir)


def run_here(
    program: Program, shards: Sequence[ShardPlan], private_dir: Path, overwrite: bool = False
) -> Finished:
    with claim(job := _with_output(program.job, private_dir)) as output:
        output.begin(job, overwrite)
        outcome = run_in_process(program, shards, output)
        summary = {"version": SUMMARY_VERSION, "status": "done", **outcome.summary, "shards": len(shards)}
        output.finish(summary, None)
        return Finished(outcome.state, summary, output.metrics(), output.address)


def _with_output(job: Job, private_dir: Path) -> Job:
    """Without an output folder, the job writes into the private one, where no checkpoint would be of use."""
    return (
        job
        if job.output
        else replace(job, output=str(private_dir / "output"), checkpoint=CheckpointSettings(every=0))
    )
