"""The text that `run`, `check` and `evaluate` print as their result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from guagua_py.cli.text import aligned
from guagua_py.config.job import Job
from guagua_py.config.resolve import job_yaml
from guagua_py.config.sizes import format_size
from guagua_py.errors import listing
from guagua_py.learn.metrics import METRIC_NAMES
from guagua_py.runtime.output import RUN_ENTRIES

if TYPE_CHECKING:
    from guagua_py.check import Forecast, TableForecast

_MOST_SHARDS, _MOST_COLUMNS, _MOST_CLASSES = 10, 2000, 30
_MOST_COUNTERS = 20


def outcome_text(summary: Mapping[str, Any], output: str) -> str:
    lines, is_network = [], {"kernel", "rule", "task", "title_lines"} <= summary.keys()
    if is_network:
        positive = f", positive label {summary['positive']!r}" if "positive" in summary else ""
        lines += [("task", f"{summary['task']} on column {summary['label']!r}{positive}")]
    if "title_lines" in summary:
        lines += [("rows", _row_counts({kind: n for kind, n in summary["rows"].items() if kind != "read"}))]
    if is_network:
        lines += [(f"test {name}", figure) for name, figure in _figures(summary["test"])]
    else:
        lines += [
            (name.replace("_", " "), f"{value:.9g}" if isinstance(value, float) else str(value))
            for name, value in summary.items()
            if isinstance(value, int | float) and name not in RUN_ENTRIES | {"title_lines", "zeroed_cells"}
        ]
    lines += [(name, f"{count:,}") for name, count in summary["counters"].items()][:_MOST_COUNTERS]
    if best := summary.get("best"):
        lines += [
            (
                "best",
                f"{best['metric']} {best['value']:.5g} in iteration {best['iteration']}, which is saved",
            )
        ]
    lines += [("stopped", summary["stopped"])] if summary["stopped"] else []
    if dropped := summary["dropped"]:
        lines += [
            ("dropped", f"{_counted(sum(dropped.values()), 'late result')}, of shard {listing(dropped)}")
        ]
    work = [
        _counted(summary["iterations"], "iteration"),
        _counted(summary["shards"], "shard"),
        _counted(summary.get("workers", 0), "worker"),
    ]
    work += [f"{summary['kernel']} kernel"] if is_network else []
    work += [f"{format_size(summary['spilled_bytes'])} on disk"] if summary["spilled_bytes"] else []
    return "\n".join(aligned([*lines, ("ran", ", ".join(work)), ("output", output)]))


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
        lines += ["", f"Rule: {forecast.rule}", f"Kernel: {table.kernel}"] if forecast.rule else []
        lines += [f"note: {notice}" for notice in table.notices]
    return "\n".join(lines)


def evaluation_text(evaluation: Mapping[str, Any]) -> str:
    lines = list(aligned([("rows", _row_counts(evaluation["rows"])), *_figures(evaluation)]))
    classes = [repr(name) for name in evaluation["classes"]]
    if "confusion" in evaluation and len(classes) <= _MOST_CLASSES:
        counts = [
            (name, *(f"{count:,.0f}" for count in row))
            for name, row in zip(classes, evaluation["confusion"], strict=True)
        ]
        lines += ["", *aligned([("label \\ prediction", *classes), *counts])]
    if gains := evaluation.get("gains"):
        table = [
            (
                f"{row['top'] * 100:g}%",
                f"{row['score']:.4g}",
                f"{row['precision']:.1%}",
                f"{row['recall']:.1%}",
                f"{row['lift']:.2f}",
            )
            for row in gains
        ]
        lines += ["", *aligned([("top", "score from", "precision", "recall", "lift"), *table])]
    return "\n".join(lines)


def _row_counts(rows: Mapping[str, int]) -> str:
    return ", ".join(
        f"{count:,} {kind.replace('_', ' ')}" for kind, count in rows.items() if count or kind == "test"
    )


def _figures(metrics: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (
            name,
            "undefined: the rows have one label"
            if metrics[key] is None
            else format(metrics[key], ".6g" if key in ("rmse", "mae") else ".4f"),
        )
        for key, name in METRIC_NAMES.items()
        if key in metrics
    ]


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


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
