"""This module writes the text of `guagua evaluate`: rows, metrics, the confusion matrix and the gains."""

from collections.abc import Mapping, Sequence
from typing import Any

from guagua_py.cli.text import aligned
from guagua_py.learn.metrics import ALL_METRIC_NAMES, LOSS_METRIC_NAMES

_MOST_CLASSES = 30
_METRICS_IN_THE_LABELS_UNIT = ("rmse", "mae", *LOSS_METRIC_NAMES)


def evaluation_text(evaluation: Mapping[str, Any]) -> str:
    facts = [("rows", row_counts_text(evaluation["rows"]))]
    if evaluation["task"] == "binary":
        facts.append(("positive label", repr(evaluation["classes"][1])))
    lines = list(aligned([*facts, *metric_rows(evaluation)]))
    if "confusion" in evaluation and len(evaluation["classes"]) <= _MOST_CLASSES:
        lines += ["", *aligned(_confusion_table(evaluation["classes"], evaluation["confusion"]))]
    if evaluation.get("gains"):
        lines += ["", *aligned(_gains_table(evaluation["gains"]))]
    return "\n".join(lines)


def row_counts_text(rows: Mapping[str, int]) -> str:
    """List the counts that are not 0. The test rows are always listed, as their absence is news."""
    shown = {kind: count for kind, count in rows.items() if count or kind == "test"}
    return ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in shown.items())


def metric_rows(metrics: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the name and the value of each known metric."""
    return [
        (name, _metric_text(key, metrics[key])) for key, name in ALL_METRIC_NAMES.items() if key in metrics
    ]


def _metric_text(key: str, value: float | None) -> str:
    if value is None:
        return "undefined: the rows have one label"
    if key in _METRICS_IN_THE_LABELS_UNIT:
        return f"{value:.6g}"
    return f"{value:.4f}"


def _confusion_table(classes: Sequence[Any], confusion: Sequence[Sequence[float]]) -> list[list[str]]:
    names = [repr(name) for name in classes]
    table = [["label \\ prediction", *names]]
    for name, counts in zip(names, confusion, strict=True):
        table.append([name, *(f"{count:,.0f}" for count in counts)])
    return table


def _gains_table(gains: Sequence[Mapping[str, float]]) -> list[list[str]]:
    table = [["top", "score from", "precision", "recall", "lift"]]
    for row in gains:
        table.append(
            [
                f"{row['top'] * 100:g}%",
                f"{row['score']:.4g}",
                f"{row['precision']:.1%}",
                f"{row['recall']:.1%}",
                f"{row['lift']:.2f}",
            ]
        )
    return table
