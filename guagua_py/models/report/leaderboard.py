"""leaderboard.json lists the trials of a search, the best first, while it runs and after."""

import json
import math
from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from guagua_py.filenames import LEADERBOARD_FILE
from guagua_py.program import MasterContext

LEADERBOARD_VERSION = 1

TrialStatus = Literal["waiting", "running", "done", "stopped", "unfinished", "failed", "interrupted"]
"""A trial is stopped as a poor one, unfinished if the time ran out, and interrupted along with its job."""


class Trial(TypedDict):
    number: int
    """Trials are numbered from 1."""
    settings: dict[str, Any]
    """The keys are dotted."""
    value: float | None
    """It is the trial's figure on the validation rows."""
    iterations: int
    best_iteration: int | None
    status: TrialStatus
    error: NotRequired[str]
    """Only a failed trial has one."""
    weight: NotRequired[float]
    """Under `program=auto`, this is the trial's share of the blend."""
    curve: NotRequired[list[list[float]]]
    """It has up to 200 pairs of an iteration and a value. Only leaderboard.json has it."""
    metric: NotRequired[str]
    """Only summary.json has it."""


class Leaderboard(TypedDict):
    version: int
    metric: str
    trials: list[Trial]


def save_leaderboard(trials: Sequence[Trial], metric: str, context: MasterContext) -> None:
    """Write the trials, which come best first."""
    leaderboard: Leaderboard = {
        "version": LEADERBOARD_VERSION,
        "metric": metric,
        "trials": [_with_finite_values(trial) for trial in trials],
    }
    context.save(LEADERBOARD_FILE, json.dumps(leaderboard))


def parse_leaderboard(content: bytes | None) -> Leaderboard | None:
    """Return what leaderboard.json holds, if that is trials to compare. A program may save anything there."""
    try:
        stored = json.loads(content or b"")
    except (ValueError, RecursionError):
        return None
    match stored:
        case {"version": int(version), "metric": metric, "trials": trials} if version <= LEADERBOARD_VERSION:
            return leaderboard_of(metric, trials)
    return None


def leaderboard_of(metric: Any, trials: Any) -> Leaderboard | None:
    """Return None for what is no list of trials, and for the lone trial of a job that only has folds."""
    if not (isinstance(metric, str) and isinstance(trials, list) and all(map(_is_trial, trials))):
        return None
    if len(trials) < 2 and not any(trial["settings"] for trial in trials):
        return None
    return {"version": LEADERBOARD_VERSION, "metric": metric, "trials": trials}


def mark_interrupted(leaderboard: Leaderboard) -> None:
    """A job that was killed or has failed leaves its last trials written as running."""
    for trial in leaderboard["trials"]:
        if trial["status"] == "running":
            trial["status"] = "interrupted"


def _is_trial(value: Any) -> bool:
    match value:
        case {"number": int(), "settings": dict(), "iterations": int(), "status": str(), "value": _}:
            return isinstance(value.get("weight"), int | float | None)
    return False


def _with_finite_values(trial: Trial) -> Trial:
    """JSON has no NaN, which a trial that diverges may reach."""
    finite = trial.copy()
    finite["value"] = trial["value"] if _is_finite(trial["value"]) else None
    finite["curve"] = [point for point in trial.get("curve", []) if _is_finite(point[1])]
    return finite


def _is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)
