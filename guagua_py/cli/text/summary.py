"""This module writes the text that a finished job prints, from its summary.

A user's `finish` may return any entry under any name. So the entries of a table or a supervised program
count as such only if they all are there and have the right types.
"""

from collections.abc import Iterator, Mapping
from typing import cast

from guagua_py.cli.text import aligned, counted
from guagua_py.cli.text.evaluation import metric_rows, row_counts_text
from guagua_py.cli.text.explanation import coefficient_rows, selection_rows
from guagua_py.cli.text.leaderboard import failure_lines, leaderboard_lines
from guagua_py.cli.text.scorecard import scorecard_lines
from guagua_py.config.sizes import format_size
from guagua_py.errors import listing, quoted
from guagua_py.learn.metrics import ALL_METRIC_NAMES
from guagua_py.models.report import search_results
from guagua_py.models.report.network_settings import network_settings
from guagua_py.models.report.tree_settings import tree_settings
from guagua_py.runtime.output.summary import JobSummary, RunSummary, is_run_entry

_MOST_COUNTERS = 20
_SUPERVISED_ENTRIES = {"task", "label", "classes", "test_error", "test"}

# These numbers are left to summary.json. The test metrics say more than the errors.
_UNPRINTED = {"title_lines", "summary_lines", "zeroed_cells"}
_UNPRINTED_IF_SUPERVISED = {"positive", "train_error", "validation_error", "test_error", "best_train_error"}

Row = tuple[str, str]


def summary_text(summary: JobSummary, output: str) -> str:
    run = cast(RunSummary, summary)
    is_supervised = _is_supervised(summary)
    kernel = summary.get("kernel") if is_supervised else None
    rows = [
        *_program_rows(summary, is_supervised),
        *_run_rows(run),
        ("ran", _work_text(run, kernel)),
        ("output", output),
    ]
    return "\n".join([*_trial_lines(summary), *scorecard_lines(summary), *aligned(rows)])


def _trial_lines(summary: JobSummary) -> list[str]:
    leaderboard = search_results.summarized_trials(summary)
    return [*leaderboard_lines(leaderboard), *failure_lines(leaderboard), ""] if leaderboard else []


def _search_rows(summary: JobSummary) -> Iterator[Row]:
    leaderboard = search_results.summarized_trials(summary)
    if leaderboard and (options := search_results.repeating_options(leaderboard["trials"])):
        yield "best trial", options
    if models := search_results.ensemble_size(summary):
        yield "model", f"an ensemble of {counted(models, 'model')}"
    for scores in search_results.fold_scores(summary):
        yield f"{len(scores.folds)}-fold {scores.metric}", scores.mean


def _is_supervised(summary: JobSummary) -> bool:
    if not summary.keys() >= _SUPERVISED_ENTRIES:
        return False
    metrics = summary["test"]
    if not (isinstance(summary["task"], str) and isinstance(metrics, Mapping)):
        return False
    return all(isinstance(metrics.get(key), int | float | None) for key in ALL_METRIC_NAMES)


def _has_row_counts(summary: JobSummary) -> bool:
    rows = summary.get("rows")
    if "title_lines" not in summary or not isinstance(rows, Mapping):
        return False
    return all(isinstance(count, int | float) for count in rows.values())


def _program_rows(summary: JobSummary, is_supervised: bool) -> Iterator[Row]:
    unprinted = _UNPRINTED
    if is_supervised:
        unprinted = _UNPRINTED | _UNPRINTED_IF_SUPERVISED
        yield "task", _task_text(summary)
    if _has_row_counts(summary):
        counts = {kind: count for kind, count in summary["rows"].items() if kind != "read"}
        yield "rows", row_counts_text(counts)
    yield from _search_rows(summary)
    if is_supervised:
        for name, value in metric_rows(summary["test"]):
            yield f"test {name}", value
        yield from network_settings(summary).items()
    if is_supervised and (settings := tree_settings(summary)):
        unprinted = unprinted | {"loss_parameter"}
        yield from settings.items()
        if shares := summary.get("most_gain"):
            yield "most gain", ", ".join(f"{quoted(name, 24)} {share:.0%}" for name, share in shares.items())
    if is_supervised:
        yield from selection_rows(summary)
        yield from coefficient_rows(summary)
    for name, value in summary.items():
        if isinstance(value, int | float) and name not in unprinted and not is_run_entry(name):
            text = f"{value:.9g}" if isinstance(value, float) else str(value)
            yield name.replace("_", " "), text


def _task_text(summary: JobSummary) -> str:
    text = f"{summary['task']} on column {summary['label']!r}"
    if "positive" in summary:
        text += f", positive label {summary['positive']!r}"
    return text


def _run_rows(run: RunSummary) -> Iterator[Row]:
    counters = list(run["counters"].items())
    for name, count in counters[:_MOST_COUNTERS]:
        yield name, f"{count:,}"
    best = run.get("best")
    if best:
        yield "best", f"{best['metric']} {best['value']:.5g} in iteration {best['iteration']}, which is saved"
    if run["stopped"]:
        yield "stopped", run["stopped"]
    if run["dropped"]:
        late_results = counted(sum(run["dropped"].values()), "late result")
        yield "dropped", f"{late_results}, of shard {listing(run['dropped'])}"


def _work_text(run: RunSummary, kernel: object) -> str:
    parts = [
        counted(run["iterations"], "iteration"),
        counted(run["shards"], "shard"),
        counted(run.get("workers", 0), "worker"),
    ]
    if isinstance(kernel, str):
        parts.append(f"{kernel} kernel")
    if run.get("spilled_bytes"):
        parts.append(f"{format_size(run['spilled_bytes'])} on disk")
    return ", ".join(parts)
