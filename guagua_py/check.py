"""What a job would do, from its settings and a sample of its input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from guagua_py.config.job import Job
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import ShardPlan, Split
from guagua_py.data.rows.reader import Reader, rows_read
from guagua_py.data.stats import column_stats
from guagua_py.data.table import labels
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.data.table.train_test_split import TRAIN
from guagua_py.errors import DataError
from guagua_py.launch.local import worker_count
from guagua_py.learn import kernels
from guagua_py.programs.nn.program import NeuralNetwork
from guagua_py.registry import create_program
from guagua_py.runtime.master.lifecycle import plan_job
from guagua_py.runtime.worker.shard_store import budget_bytes
from guagua_py.tabular.table_program import TableProgram

_USUAL_COMPRESSION = 3
_SAMPLED_SPLITS, _BATCHES_PER_SPLIT = 12, 3


@dataclass(frozen=True)
class TableForecast:
    layout: Layout
    columns: list[dict[str, Any]]
    sampled_rows: int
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
    rule: str | None


def forecast(job: Job) -> Forecast:
    program = create_program(job)
    shards, workers = plan_job(program, job), worker_count(job)
    splits = sorted((split for shard in shards for split in shard.splits), key=lambda split: split.number)
    table = _table_forecast(program.layout, splits, job) if isinstance(program, TableProgram) else None
    rule = program.rule_name if isinstance(program, NeuralNetwork) else None
    return Forecast(shards, workers, budget_bytes(job, workers) * workers, table, rule)


def _table_forecast(layout: Layout, splits: Sequence[Split], job: Job) -> TableForecast:
    label = layout.with_role("label")
    measures, census, kept, read = None, labels.empty_census(), 0, 0
    for split in _spread([split for split in splits if split.file.subset == TRAIN], layout):
        seen = label and labels.ShardLabels(label, layout.notation)
        reader = Reader(
            FileShard(ShardPlan(0, (split,)), BlockStorage(0)), layout, job.input, job.model.dtype
        )
        for batch in islice(reader, _BATCHES_PER_SPLIT):
            if seen:
                seen.read(batch)
            measures = column_stats.merge(measures, column_stats.measure(batch.features, layout), job.input)
        census = labels.merge_census(census, seen.census) if seen else census
        kept += reader.tally["kept"]
        read += rows_read(reader.tally)
    if measures is None:
        raise DataError("the sample has no rows; check input.where, and that there are rows below the header")
    findings = column_stats.conclude(measures, layout, job.input)
    if label:
        findings.descriptions[layout.columns.index(label)]["values"] = labels.describe(census)

    text_bytes = sum(split.size * (_USUAL_COMPRESSION if split.file.compression else 1) for split in splits)
    rows = round(text_bytes / layout.row_bytes * kept / read)
    inputs = len(findings.encoding["mean"]) + sum(
        len(column) + 1 for column in findings.encoding["categories"]
    )
    is_sparse = layout.format == "libsvm"
    memory = text_bytes if is_sparse else rows * (inputs + 2) * np.dtype(job.model.dtype).itemsize
    memory *= job.input.record_scale
    notices = [*layout.notices, *filter(None, [kernels.why_only_numpy()])]
    kernel = "numpy" if is_sparse else kernels.choose(job.model.dtype).name
    return TableForecast(layout, findings.descriptions, kept, rows, memory, kernel, notices)


def _spread(splits: list[Split], layout: Layout) -> list[Split]:
    """From all over the input, which may be sorted."""
    step = -(-len(splits) // _SAMPLED_SPLITS)
    chosen = range(0, len(splits), step)
    if layout.format != "parquet":
        return [splits[n] for n in chosen]
    # A split may hold no row group's start, so each reaches up to the next.
    return [
        replace(splits[n], end=max(each.end for each in splits[n : n + step] if each.file == splits[n].file))
        for n in chosen
    ]
