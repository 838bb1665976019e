"""This module writes the best trials of a search, for the progress, the status and the summary."""

from guagua_py.cli.text import aligned
from guagua_py.models.report import search_results as words
from guagua_py.models.report.leaderboard import Leaderboard, Trial

_BEST_TRIALS = 5


def leaderboard_lines(leaderboard: Leaderboard) -> list[str]:
    """Return a table of the best trials, and of any others that are part of the blend."""
    trials = leaderboard["trials"]
    shown = [trial for rank, trial in enumerate(trials) if rank < _BEST_TRIALS or trial.get("weight")]
    has_weights = any(trial.get("weight") for trial in trials)
    metric = leaderboard["metric"]
    table = [
        ["trial", f"validation {words.metric_name(metric)}", "weight", "iterations", "status", "settings"]
    ]
    table += [_cells(trial, metric) for trial in shown]
    if not has_weights:
        table = [row[:2] + row[3:] for row in table]
    lines = list(aligned(table))
    if len(shown) < len(trials):
        lines.append(f"of {len(trials):,} trials: {words.status_counts(trials)}")
    return lines


def failure_lines(leaderboard: Leaderboard) -> list[str]:
    """Say why the first of the failed trials did, as those are seldom among the best."""
    failed = [trial for trial in leaderboard["trials"] if trial["status"] == "failed"]
    return [
        f"trial {trial['number']} ({words.settings_text(trial)}) failed: {words.error_text(trial)}"
        for trial in failed[:1]
    ]


def _cells(trial: Trial, metric: str) -> list[str]:
    weight = trial.get("weight")
    return [
        str(trial["number"]),
        words.figure(trial["value"], metric),
        f"{weight:.1%}" if weight else "",
        f"{trial['iterations']:,}",
        words.status_words(trial),
        words.settings_text(trial),
    ]
