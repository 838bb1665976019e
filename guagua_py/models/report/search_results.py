"""The terminal and the report describe a search's trials and folds in the same words."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from guagua_py.learn.metrics import ALL_METRIC_NAMES
from guagua_py.models.report.leaderboard import Leaderboard, Trial, leaderboard_of

_LONGEST_VALUE = 40
_LONGEST_ERROR = 200
_STATUS_WORDS = {"stopped": "stopped as poor", "unfinished": "out of time"}


class FoldScores(NamedTuple):
    """One metric's figures are text here."""

    metric: str
    mean: str
    """It has the standard deviation after it."""
    folds: list[str]


def summarized_trials(summary: Mapping[str, Any]) -> Leaderboard | None:
    """Return the leaderboard in summary.json, if the job had trials to compare."""
    match summary.get("trials"):
        case [{"metric": metric}, *_] as trials:
            return leaderboard_of(metric, trials)
    return None


def fold_scores(summary: Mapping[str, Any]) -> list[FoldScores]:
    """Return the metrics of cross-validation. A user's `finish` may return anything else as `cv`."""
    by_metric = summary.get("cv")
    scores = []
    for metric, entry in by_metric.items() if isinstance(by_metric, Mapping) else ():
        match entry:
            case {"mean": int() | float() as mean, "std": spread, "folds": list(folds)}:
                text = _with_spread(figure(mean, metric), spread)
                scores.append(FoldScores(metric_name(metric), text, [figure(each, metric) for each in folds]))
    return scores


def ensemble_size(summary: Mapping[str, Any]) -> int | None:
    match summary.get("ensemble"):
        case {"models": int(models)}:
            return models
    return None


def metric_name(metric: str) -> str:
    return ALL_METRIC_NAMES.get(metric) or _printable(metric.replace("_", " "))


def figure(value: object, metric: str) -> str:
    """Write a share with fixed decimals, and any other number with five significant digits or more."""
    if not isinstance(value, int | float):
        return "-"
    if metric in ("auc", "pr_auc", "ks", "accuracy", "r2"):
        return f"{value:.4f}"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.5g}"


def status_words(trial: Trial) -> str:
    return _STATUS_WORDS.get(trial["status"]) or _printable(trial["status"])


def error_text(trial: Trial) -> str:
    return _shortened(_printable(str(trial.get("error", ""))), _LONGEST_ERROR)


def settings_text(trial: Trial) -> str:
    pairs = trial["settings"].items()
    words = [f"{key}={_shortened(_as_written(value), _LONGEST_VALUE)}" for key, value in pairs]
    return _printable(" ".join(words)) or "the job's own"


def repeating_options(trials: Sequence[Trial]) -> str:
    """Return the options that give a job the best trial's settings, as a shell takes them."""
    if trials[0]["value"] is None or trials[0]["status"] == "failed":
        return ""
    definitions = [_printable(f"{key}={_as_written(value)}") for key, value in trials[0]["settings"].items()]
    return " ".join(f"-D {shlex.quote(definition)}" for definition in definitions)


def status_counts(trials: Sequence[Trial]) -> str:
    words = [status_words(trial) for trial in trials]
    return ", ".join(f"{words.count(word):,} {word}" for word in sorted(set(words)))


def _with_spread(mean: str, spread: object) -> str:
    """The spread gets as many decimals as the mean has."""
    if not isinstance(spread, int | float):
        return mean
    decimals = len(mean.partition(".")[2])
    return f"{mean} ± {spread:.1e}" if "e" in mean else f"{mean} ± {spread:.{decimals}f}"


def _as_written(value: Any) -> str:
    """Return a value as `-D` takes it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(_as_written, value)) or "[]"
    if isinstance(value, Mapping):
        return ",".join(f"{key}:{_as_written(item)}" for key, item in value.items())
    return str(value)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def _printable(text: str) -> str:
    """Escape the characters that would steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
