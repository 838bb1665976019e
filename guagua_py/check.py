"""What a job would do, from its settings and the first rows of its input."""

from dataclasses import dataclass

import numpy as np

from guagua_py.config.job import Job
from guagua_py.data.layout import Layout
from guagua_py.data.splits import ShardPlan
from guagua_py.launch.local import worker_count
from guagua_py.learn import kernels
from guagua_py.programs.lookup import find_program
from guagua_py.programs.tabular import TabularProgram
from guagua_py.runtime.holder import budget_bytes
from guagua_py.runtime.master import plan_job

_USUAL_COMPRESSION = 3


@dataclass(frozen=True)
class TableForecast:
    layout: Layout
    rows: int
    row_memory_bytes: int
    kernel: str
    notices: list[str]


@dataclass(frozen=True)
class Forecast:
    shards: list[ShardPlan]
    workers: int
    budget_bytes: int
    """Of all workers together."""
    table: TableForecast | None


def forecast(job: Job) -> Forecast:
    program, shards = plan_job(find_program(job.program), job)
    workers = worker_count(job)
    table = None
    if isinstance(program, TabularProgram):
        layout = program.layout
        splits = [split for shard in shards for split in shard.splits]
        text_bytes = sum(
            split.size * (_USUAL_COMPRESSION if split.file.compression else 1) for split in splits
        )
        rows = round(text_bytes / layout.row_bytes)
        memory = rows * (len(layout.features) + 2) * np.dtype(job.model.dtype).itemsize
        notices = [*layout.notices, *filter(None, [kernels.why_only_numpy()])]
        table = TableForecast(layout, rows, memory, kernels.choose(job.model.dtype).name, notices)
    return Forecast(shards, workers, budget_bytes(job.memory, workers) * workers, table)
