"""The text that `run` and `check` print as their result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from guagua_py.config.job import Job
from guagua_py.config.resolve import job_yaml
from guagua_py.config.sizes import format_size

if TYPE_CHECKING:
    from guagua_py.check import Forecast, TableForecast

_METRIC_NAMES = {"auc": "AUC", "rmse": "RMSE"}
_MOST_SHARDS, _MOST_COLUMNS = 10, 200


def outcome_text(summary: Mapping[str, Any], output: Path) -> str:
    lines = []
    if "kernel" in summary:
        rows = summary["rows"]
        task = summary["task"] + (
            f", positive label {summary['positive']!r}" if "positive" in summary else ""
        )
        lines += [("task", task), ("rows", f"{rows['train']:,} train, {rows['test']:,} test")]
        lines += [
            (
                f"test {_METRIC_NAMES.get(name, name)}",
                "undefined: the test rows have one label"
                if value is None
                else f"{value:.4f}"
                if name != "rmse"
                else f"{value:.6g}",
            )
            for name, value in summary["test"].items()
        ]
    work = [
        _counted(summary["iterations"], "iteration"),
        _counted(summary["shards"], "shard"),
        _counted(summary["workers"], "worker"),
    ]
    work += [f"{summary['kernel']} kernel"] if "kernel" in summary else []
    work += [f"{format_size(summary['spilled_bytes'])} on disk"] if summary["spilled_bytes"] else []
    return "\n".join(_aligned([*lines, ("ran", ", ".join(work)), ("output", str(output))]))


def forecast_text(job: Job, forecast: Forecast) -> str:
    shards, table = forecast.shards, forecast.table
    lines = ["Job", *(f"  {line}" for line in job_yaml(job).splitlines())]
    if table:
        lines += _table_lines(table)
    files = {split.file for shard in shards for split in shard.splits}
    size = format_size(sum(file.size for file in files))
    lines += ["", f"Shards: {len(shards):,}, from {_counted(len(files), 'file')} of {size}"]
    lines += _shortened([f"  {shard}: {format_size(shard.size)}" for shard in shards], _MOST_SHARDS)
    lines += [
        "",
        f"Memory: {format_size(forecast.budget_bytes)} for {_counted(forecast.workers, 'worker')}",
    ]
    if table:
        beyond = table.row_memory_bytes - forecast.budget_bytes
        fate = f"about {format_size(beyond)} will go to disk" if beyond > 0 else "they fit"
        lines += [f"  about {table.rows:,} rows need {format_size(table.row_memory_bytes)}; {fate}"]
        lines += ["", f"Kernel: {table.kernel}", *(f"note: {notice}" for notice in table.notices)]
    return "\n".join(lines)


def _table_lines(table: TableForecast) -> list[str]:
    dialect = table.layout.dialect
    rows = [(f"  {column.position}", column.role, repr(column.name)[1:-1]) for column in table.layout.columns]
    return [
        "",
        f"Columns: {dialect.width:,}; separator {dialect.separator.text!r}; "
        f"decimal mark {dialect.notation.decimal_marks!r}; {'named by a' if dialect.header else 'no'} header",
        *_shortened(list(_aligned(rows)), _MOST_COLUMNS),
    ]


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _shortened(lines: list[str], most: int) -> list[str]:
    return (
        lines
        if len(lines) <= most
        else [*lines[: most - 2], f"  … {len(lines) - most + 1:,} more", lines[-1]]
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
