"""This is the text that `guagua check` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from guagua_py.cli.text import aligned, counted
from guagua_py.config.job import Job
from guagua_py.config.resolve import job_yaml
from guagua_py.config.sizes import format_size

if TYPE_CHECKING:
    from guagua_py.check import Forecast, TableForecast

_MOST_SHARDS, _MOST_COLUMNS, _MOST_CLASSES = 10, 2000, 30


def forecast_text(job: Job, forecast: Forecast) -> str:
    shards, table = forecast.shards, forecast.table
    lines = ["Job", *(f"  {line}" for line in job_yaml(job).splitlines())]
    if table:
        lines += _table_lines(table)
    files = {split.file for shard in shards for split in shard.splits}
    size = format_size(sum(file.size for file in files))
    lines += ["", f"Shards: {len(shards):,}, from {counted(len(files), 'file')} of {size}"]
    lines += _shortened([f"  {shard}: {format_size(shard.size)}" for shard in shards], _MOST_SHARDS)
    lines += [
        "",
        f"Memory: {format_size(forecast.budget_bytes)} for {counted(forecast.workers, 'worker')}",
    ]
    if table:
        beyond = table.row_memory_bytes - forecast.budget_bytes
        fate = f"about {format_size(beyond)} will go to disk" if beyond > 0 else "they fit"
        lines += [f"  about {table.rows:,} rows need {format_size(table.row_memory_bytes)}; {fate}"]
        lines += ["", f"Rule: {forecast.rule}", f"Kernel: {table.kernel}"] if forecast.rule else []
        lines += [f"note: {notice}" for notice in table.notices]
    return "\n".join(lines)


def _table_lines(table: TableForecast) -> list[str]:
    form, dialect = table.layout.format, table.layout.dialect
    if dialect:
        header = "a header" if dialect.header else "no header"
        form = (
            f"separator {dialect.separator.text!r}, decimal mark {dialect.notation.decimal_marks!r}, {header}"
        )
    rows = [
        (
            f"  {'folder' if column['position'] is None else column['position']}",
            repr(column["name"])[1:-1],
            column["role"],
            column["kind"],
            "" if column["missing"] is None else f"{column['missing']:.1%}",
            column["values"],
        )
        for column in table.columns
    ]
    heading = f"Columns, from a sample of {table.sampled_rows:,} rows: {form}"
    return [
        "",
        heading,
        *_shortened(list(aligned([("", "name", "role", "type", "missing", "values"), *rows])), _MOST_COLUMNS),
    ]


def _shortened(lines: list[str], most: int) -> list[str]:
    return (
        lines
        if len(lines) <= most
        else [*lines[: most - 2], f"  … {len(lines) - most + 1:,} more", lines[-1]]
    )
