"""The text that `run`, `check` and `evaluate` print as their result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from guagua_py.cli.text import aligned, counted
from guagua_py.config.sizes import format_size
from guagua_py.errors import listing
from guagua_py.learn.metrics import METRIC_NAMES
from guagua_py.runtime.output.folder import RUN_ENTRIES

if TYPE_CHECKING:
    pass

_MOST_CLASSES = 30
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
            ("dropped", f"{counted(sum(dropped.values()), 'late result')}, of shard {listing(dropped)}")
        ]
    work = [
        counted(summary["iterations"], "iteration"),
        counted(summary["shards"], "shard"),
        counted(summary.get("workers", 0), "worker"),
    ]
    work += [f"{summary['kernel']} kernel"] if is_network else []
    work += [f"{format_size(summary['spilled_bytes'])} on disk"] if summary["spilled_bytes"] else []
    return "\n".join(aligned([*lines, ("ran", ", ".join(work)), ("output", output)]))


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
