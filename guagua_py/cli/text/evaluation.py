"""This module writes the text of `guagua evaluate`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from guagua_py.cli.text import aligned
from guagua_py.errors import quoted
from guagua_py.learn.metrics import ALL_METRIC_NAMES, EVALUATION_NAMES, LOSS_METRIC_NAMES

_MOST_CLASSES = 30
_METRICS_IN_THE_LABELS_UNIT = ("rmse", "mae", "mean_prediction", "mean_label", *LOSS_METRIC_NAMES)
_METRICS_OF_GROUPS = {
    "binary": ("auc", "ks", "log_loss", "mean_score", "observed_rate"),
    "multiclass": ("accuracy", "log_loss"),
    "regression": (*LOSS_METRIC_NAMES, "rmse", "mae", "r2", "mean_prediction", "mean_label"),
}

_Table = list[list[str]]


def evaluation_text(evaluation: Mapping[str, Any]) -> str:
    """What was asked for by a flag, and any notice, come last, where a terminal still shows them."""
    parts: list[Iterable[str]] = [_fact_lines(evaluation)]
    if "confusion" in evaluation and len(evaluation["classes"]) <= _MOST_CLASSES:
        parts.append(aligned(_confusion_table(evaluation["classes"], evaluation["confusion"])))
    if evaluation.get("gains"):
        parts.append(aligned(_gains_table(evaluation["gains"])))
    if evaluation.get("cutoffs"):
        parts.append(aligned(_cutoffs_table(evaluation["cutoffs"], evaluation.get("threshold"))))
    if evaluation.get("bands"):
        parts.append(aligned(_bands_table(evaluation["bands"], evaluation["task"] == "binary")))
    if "groups" in evaluation:
        parts.append(aligned(_groups_table(evaluation)))
    if "against" in evaluation:
        parts.append(aligned(_differences_table(evaluation["against"])))
    parts += [[f"note: {notice}"] for notice in evaluation["notices"]]
    return "\n\n".join("\n".join(lines) for lines in parts)


def row_counts_text(rows: Mapping[str, int]) -> str:
    """List the counts that are not 0. The test rows are always listed, as their absence is news."""
    shown = {kind: count for kind, count in rows.items() if count or kind == "test"}
    return ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in shown.items())


def metric_rows(metrics: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the name and the value of each known metric."""
    return [
        (name, metric_text(key, metrics[key])) for key, name in ALL_METRIC_NAMES.items() if key in metrics
    ]


def _fact_lines(evaluation: Mapping[str, Any]) -> Iterable[str]:
    facts = [("rows", row_counts_text(evaluation["rows"]))]
    if evaluation["task"] == "binary":
        facts.append(("positive label", repr(evaluation["classes"][1])))
    if "threshold" in evaluation:
        facts.append(("threshold", str(evaluation["threshold"])))
    keys = [key for key in EVALUATION_NAMES if key in evaluation]
    figures = []
    for key in keys:
        interval = _interval_text(key, evaluation["intervals"].get(key))
        figures.append([metric_text(key, evaluation[key]), f"95%: {interval}" if interval else ""])
    return aligned([*facts, *zip(map(EVALUATION_NAMES.__getitem__, keys), aligned(figures), strict=True)])


def metric_text(key: str, value: float | None) -> str:
    return "undefined: the rows have one label" if value is None else _figure(key, value)


def _figure(key: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return "-"
    return format(value, f"{sign}.6g" if key in _METRICS_IN_THE_LABELS_UNIT else f"{sign}.4f")


def _interval_text(key: str, interval: Sequence[float] | None, sign: str = "") -> str:
    return " to ".join(_figure(key, end, sign) for end in interval or ())


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def _confusion_table(classes: Sequence[Any], confusion: Sequence[Sequence[float]]) -> _Table:
    names = [repr(name) for name in classes]
    table = [["label \\ prediction", *names]]
    for name, counts in zip(names, confusion, strict=True):
        table.append([name, *(f"{count:,.0f}" for count in counts)])
    return table


def _gains_table(gains: Sequence[Mapping[str, float]]) -> _Table:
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


def _cutoffs_table(cutoffs: Sequence[Mapping[str, float]], threshold: float | None) -> _Table:
    table = [["approve below", "approved", "bad among approved", "bad among declined", "bads declined", ""]]
    for row in cutoffs:
        keys = ("approval_rate", "bad_rate_approved", "bad_rate_declined", "bad_declined")
        mark = "threshold" if row["cutoff"] == threshold else ""
        table.append([f"{row['cutoff']:.15g}", *(_percent(row[key]) for key in keys), mark])
    if "min_points" in cutoffs[0]:
        points = ["-" if row["min_points"] is None else str(row["min_points"]) for row in cutoffs]
        for cells, cell in zip(table, ["or from points", *points], strict=True):
            cells.insert(1, cell)
    return table


def _bands_table(bands: Sequence[Mapping[str, Any]], is_binary: bool) -> _Table:
    written: Callable[[float], str] = _percent if is_binary else "{:.6g}".format
    table = [["score from" if is_binary else "prediction from", "rows", "predicted", "observed"]]
    for row in bands:
        start = "lowest" if row["from"] is None else f"{row['from']:.15g}"
        table.append([start, f"{row['rows']:,}", written(row["predicted"]), written(row["observed"])])
    return table


def _groups_table(evaluation: Mapping[str, Any]) -> _Table:
    """The first metric has its interval beside it."""
    first, *others = [key for key in _METRICS_OF_GROUPS[evaluation["task"]] if key in evaluation]
    names = [EVALUATION_NAMES[key] for key in others]
    table = [[_as_text(evaluation["by"]), "rows", EVALUATION_NAMES[first], "95%", *names]]
    for group in evaluation["groups"]:
        interval = _interval_text(first, group.get("intervals", {}).get(first))
        figure, *figures = (_figure(key, group.get(key)) for key in (first, *others))
        table.append([_as_text(group["group"]), f"{group['rows']:,}", figure, interval, *figures])
    return table


def _as_text(name: str) -> str:
    return name if name.isprintable() and len(name) <= 40 else quoted(name, 40)


def _differences_table(differences: Sequence[Mapping[str, Any]]) -> _Table:
    table = [["", "model", "against", "difference", "95%"]]
    for row in differences:
        key = row["metric"]
        figures = [
            _figure(key, row["model"]),
            _figure(key, row["against"]),
            _figure(key, row["difference"], "+"),
        ]
        table.append([EVALUATION_NAMES[key], *figures, _interval_text(key, row["interval"], "+")])
    return table
