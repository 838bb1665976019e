"""`guagua check` forecasts what a job would do, from its settings and a sample of its input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from guagua_py import host
from guagua_py.config.job import Job
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import ShardPlan, Split
from guagua_py.data.rows.read_counts import rows_read
from guagua_py.data.rows.reader import Reader
from guagua_py.data.stats import table_stats
from guagua_py.data.stats.column_stats import stats_by_column
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.data.table.descriptions import ColumnDescription, describe_columns
from guagua_py.data.table.encoders.fitting import FittedEncoding, fit_encoding
from guagua_py.data.table.label_counts import (
    LabelCounts,
    ShardLabels,
    all_labels,
    describe_labels,
    empty_label_counts,
    merge_label_counts,
)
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
_SAMPLED_SPLITS = 12
_BATCHES_PER_SPLIT = 3


@dataclass(frozen=True)
class TableForecast:
    layout: Layout
    columns: list[ColumnDescription]
    sampled_rows: int
    rows: int
    row_memory_bytes: int
    kernel: str
    notices: list[str]
    inputs: int
    labels: LabelCounts


@dataclass(frozen=True)
class ModelForecast:
    weights: int
    memory_bytes: int
    """The master and all the workers need this together, beside the rows."""
    host_bytes: int | None
    """It is None if the workers run elsewhere."""


@dataclass(frozen=True)
class Forecast:
    shards: list[ShardPlan]
    workers: int
    budget_bytes: int
    """The budget is that of all workers together."""
    table: TableForecast | None
    optimizer: str | None
    model: ModelForecast | None
    error: DataError | None
    """The job would stop with this. The rest of the forecast goes by the rows that can be read."""


@dataclass
class _SampledRows:
    stats: table_stats.TableStats | None
    labels: LabelCounts
    kept: int = 0
    read: int = 0
    skipped: int = 0


def forecast(job: Job) -> Forecast:
    program = create_program(job)
    shards = plan_job(program, job)
    workers = worker_count(job)
    splits = sorted((split for shard in shards for split in shard.splits), key=lambda split: split.number)
    table = error = optimizer = model = None
    if isinstance(program, TableProgram):
        try:
            table = _table_forecast(program.layout, splits, job)
        except DataError as found:
            error = found
            table = _forecast_without_bad_rows(program.layout, splits, job)
    if table and isinstance(program, NeuralNetwork):
        optimizer = program.optimizer_name
        model = _model_forecast(program, table, min(len(shards), workers * (job.cluster.threads or 1)))
    return Forecast(shards, workers, budget_bytes(job, workers) * workers, table, optimizer, model, error)


def _forecast_without_bad_rows(layout: Layout, splits: Sequence[Split], job: Job) -> TableForecast:
    """If that fails too, the columns' names and roles are all that is known."""
    skipping = replace(job, input=replace(job.input, bad_rows="skip"))
    try:
        return _table_forecast(layout, splits, skipping)
    except DataError:
        columns = describe_columns({}, FittedEncoding(list(layout.columns)))
        for description, column in zip(columns, layout.columns, strict=True):
            description["kind"] = column.kind if column.role == "feature" else ""
        return TableForecast(layout, columns, 0, 0, 0, "", list(layout.notices), 0, empty_label_counts())


def _model_forecast(program: NeuralNetwork, table: TableForecast, threads: int) -> ModelForecast:
    job = program.job
    label_count = len(all_labels(table.labels))
    are_classes = bool(table.labels["words"]) or program.needs_classes or job.model.task == "multiclass"
    outputs = label_count if are_classes and label_count > 2 else 1
    weights, memory_bytes = program.forecast_memory(table.inputs, outputs, threads)
    host_bytes = host.memory_bytes() if job.cluster.launcher == "local" else None
    return ModelForecast(weights, memory_bytes, host_bytes)


def _table_forecast(layout: Layout, splits: Sequence[Split], job: Job) -> TableForecast:
    sample = _sample_rows(layout, splits, job)
    if sample.stats is None and sample.skipped:
        raise DataError("every row of the sample is bad; set input.bad_rows=fail to see why")
    if sample.stats is None:
        raise DataError("the sample has no rows; check input.where, and that there are rows below the header")
    stats = stats_by_column(sample.stats, layout)
    encoding = fit_encoding(stats, layout, job.input.max_categories)
    columns = describe_columns(stats, encoding)
    label = layout.with_role("label")
    if label:
        columns[layout.columns.index(label)]["values"] = describe_labels(sample.labels)

    text_bytes = sum(split.size * (_USUAL_COMPRESSION if split.file.compression else 1) for split in splits)
    rows = round(text_bytes / layout.row_bytes * sample.kept / sample.read)
    row_bytes = (encoding.input_count + 2) * np.dtype(job.model.dtype).itemsize  # with target and weight
    memory_bytes = text_bytes if layout.is_sparse else rows * row_bytes
    notices = list(layout.notices)
    if sample.skipped:
        notices.append(
            f"{sample.skipped:,} of the sample's {sample.read:,} rows are bad, and not counted here"
        )
    if slow_kernel := kernels.why_only_numpy():
        notices.append(slow_kernel)
    kernel = "numpy" if layout.is_sparse else kernels.choose(job.model.dtype).name
    memory_bytes *= job.input.record_scale
    return TableForecast(
        layout, columns, sample.kept, rows, memory_bytes, kernel, notices, encoding.input_count, sample.labels
    )


def _sample_rows(layout: Layout, splits: Sequence[Split], job: Job) -> _SampledRows:
    sample = _SampledRows(None, empty_label_counts())
    label = layout.with_role("label")
    training_splits = [split for split in splits if split.file.subset == TRAIN]
    for split in layout.file_format.spread_sample(training_splits, _SAMPLED_SPLITS):
        shard_labels = ShardLabels(label, layout.notation) if label else None
        shard = FileShard(ShardPlan(0, (split,)), BlockStorage(0))
        reader = Reader(shard, layout, job.input, job.model.dtype)
        for batch in islice(reader, _BATCHES_PER_SPLIT):
            if shard_labels:
                shard_labels.read(batch)
            stats = table_stats.measure(batch.features, layout)
            if sample.stats:
                stats = table_stats.merge(sample.stats, stats, job.input.max_categories)
            sample.stats = stats
        if shard_labels:
            sample.labels = merge_label_counts(sample.labels, shard_labels.counts)
        sample.kept += reader.read_counts["kept"]
        sample.skipped += reader.read_counts["skipped"]
        sample.read += rows_read(reader.read_counts)
    return sample
