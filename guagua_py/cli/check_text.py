"""`guagua check` prints the columns first, and then the settings, the shards and the memory."""

from guagua_py.check import Forecast, ModelForecast, TableForecast
from guagua_py.cli.notices import as_note
from guagua_py.cli.text import aligned, counted
from guagua_py.config.job import Job
from guagua_py.config.resolve import brief_yaml, job_yaml
from guagua_py.config.sizes import format_size
from guagua_py.data.files.splits import ShardPlan
from guagua_py.data.table.descriptions import ColumnDescription, without_long_runs

_MAX_SHARDS = 10
_MAX_COLUMNS = 2000
_NOTABLE_MODEL_BYTES = 1 << 28


def forecast_text(job: Job, forecast: Forecast, all_keys: bool) -> str:
    table = forecast.table
    if table and not table.sampled_rows:
        return "\n".join(_column_lines(table))
    sections = [_column_lines(table)] if table else []
    sections += [_job_lines(job, all_keys), _shard_lines(forecast.shards), _memory_lines(forecast)]
    if table and forecast.optimizer:
        sections.append([f"Optimizer: {forecast.optimizer}", f"Kernel: {table.kernel}"])
    if table:
        sections[-1] += map(as_note, table.notices)
    return "\n\n".join("\n".join(lines) for lines in sections)


def _column_lines(table: TableForecast) -> list[str]:
    columns = without_long_runs(table.columns)
    rows = [("", "name", "role", "type", "missing", "values"), *map(_column_cells, columns)]
    heading = f"Columns, from a sample of {table.sampled_rows:,} rows: {table.layout.file_format.describe()}"
    return [heading, *_shortened(list(aligned(rows)), _MAX_COLUMNS)]


def _column_cells(column: ColumnDescription) -> tuple[str, ...]:
    position = "folder" if column["position"] is None else column["position"]
    printable_name = repr(column["name"])[1:-1]
    missing = "" if column["missing"] is None else f"{column['missing']:.1%}"
    return f"  {position}", printable_name, column["role"], column["kind"], missing, column["values"]


def _job_lines(job: Job, all_keys: bool) -> list[str]:
    if all_keys:
        heading, text = "Job", job_yaml(job)
    else:
        heading, text = "Job, where it differs from the defaults (--all shows every key)", brief_yaml(job)
    return [heading, *(f"  {line}" for line in text.splitlines())]


def _shard_lines(shards: list[ShardPlan]) -> list[str]:
    files = {split.file for shard in shards for split in shard.splits}
    size = format_size(sum(file.size for file in files))
    lines = [f"  {shard}: {format_size(shard.size)}" for shard in shards]
    return [
        f"Shards: {len(shards):,}, from {counted(len(files), 'file')} of {size}",
        *_shortened(lines, _MAX_SHARDS),
    ]


def _memory_lines(forecast: Forecast) -> list[str]:
    lines = [f"Memory: {format_size(forecast.budget_bytes)} for {counted(forecast.workers, 'worker')}"]
    table = forecast.table
    if table:
        beyond = table.row_memory_bytes - forecast.budget_bytes
        fate = f"about {format_size(beyond)} will go to disk" if beyond > 0 else "they fit"
        lines.append(f"  about {table.rows:,} rows need {format_size(table.row_memory_bytes)}; {fate}")
    if table and forecast.model:
        lines += _model_lines(forecast.model, table)
    return lines


def _model_lines(model: ModelForecast, table: TableForecast) -> list[str]:
    line = f"  beside them, training {model.weights:,} weights needs about {format_size(model.memory_bytes)}"
    if model.host_bytes and model.memory_bytes > model.host_bytes:
        line += f"; that does not fit in this host's {format_size(model.host_bytes)}"
    if not (table.layout.is_sparse and model.memory_bytes > _NOTABLE_MODEL_BYTES):
        return [line]
    advice = "number them without gaps, or use fewer hidden units"
    return [line, f"  every index up to {table.inputs - 1:,} has weights, used or not; {advice}"]


def _shortened(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 2], f"  … {len(lines) - most + 1:,} more", lines[-1]]
