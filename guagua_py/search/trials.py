"""Trials advance in waves, and are compared at fixed iterations. So no result depends on the schedule."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import StopSettings
from guagua_py.models.report.leaderboard import TrialStatus
from guagua_py.runtime.master import early_stopping
from guagua_py.runtime.master.early_stopping import EarlyStoppingState

_HALVINGS = 3
_EARLIEST_COMPARISON = 8
_MOST_LEARNERS_AT_ONCE = 64


class TrialProgress(TypedDict):
    """A trial's learners advance in step, and stop together. Checkpoints hold this record."""

    candidate: int
    learners: list[int]
    status: TrialStatus
    iterations: int
    limit: int
    states: list[Any] | None
    """Each learner has one. A trial that is done keeps its best, and one that cannot win keeps none."""
    last_metrics: list[dict[str, Any]]
    has_halted: list[bool]
    best: EarlyStoppingState | None
    curve: Array
    """The watched metric had these values, for the state that went into each iteration."""
    value: float | None
    error: str | None


def new_trial(candidate: int, learners: Sequence[int], limit: int) -> TrialProgress:
    return TrialProgress(
        candidate=candidate,
        learners=list(learners),
        status="waiting",
        iterations=0,
        limit=limit,
        states=None,
        last_metrics=[{} for _ in learners],
        has_halted=[False] * len(learners),
        best=None,
        curve=np.empty(0),
        value=None,
        error=None,
    )


def is_open(trial: TrialProgress) -> bool:
    return trial["status"] in ("waiting", "running")


def chosen_states(trial: TrialProgress) -> list[Any] | None:
    """Return the best states so far under early stopping, and else the last ones."""
    return trial["best"]["state"] if trial["best"] and is_open(trial) else trial["states"]


def record_iteration(
    trial: TrialProgress, states_before: list[Any], stop: StopSettings, on_request: Sequence[str]
) -> None:
    """Note the learners' mean metric after an iteration."""
    trial["iterations"] += 1
    metrics = _mean_metrics(trial["last_metrics"])
    if "validation_error" not in metrics:  # it trains on all the rows, for a given number of iterations
        return
    name = "validation_error"
    if stop.is_early:
        best = early_stopping.updated(
            trial["best"], stop, metrics, trial["iterations"], states_before, on_request
        )
        trial["best"] = best
        name = best["metric"] if best else name
    trial["curve"] = np.append(trial["curve"], metrics[name])
    value = trial["best"]["value"] if trial["best"] else metrics[name]
    trial["value"] = value if math.isfinite(value) else None


def has_ended(trial: TrialProgress, stop: StopSettings) -> bool:
    if trial["iterations"] >= trial["limit"] or all(trial["has_halted"]):
        return True
    return early_stopping.is_out_of_patience(trial["best"], stop, trial["iterations"])


def close(trial: TrialProgress, status: TrialStatus) -> None:
    trial["states"] = chosen_states(trial) if status == "done" else None
    trial["status"] = status
    if trial["best"]:
        trial["best"]["state"] = None


def ranked(trials: Sequence[TrialProgress]) -> list[TrialProgress]:
    """Return the trials, the best first. One that was stopped or has failed cannot be the best."""

    def rank(trial: TrialProgress) -> tuple[bool, float]:
        value = trial["value"]
        return trial["status"] in ("stopped", "failed"), math.inf if value is None else _sign(trial) * value

    return sorted(trials, key=rank)


def comparisons(iterations: int) -> list[int]:
    """Return the iterations at which trials are compared: an eighth, a quarter and half of the way."""
    marks = [iterations >> halvings for halvings in range(_HALVINGS, 0, -1)]
    return [mark for mark in marks if mark >= _EARLIEST_COMPARISON]


def stop_poor_trials(trials: Sequence[TrialProgress]) -> None:
    """Stop the worse half, but for trials that would catch up with the leader at their present pace.

    That spares a low learning rate, which is behind at first and may well be best in the end.
    """
    contenders = [trial for trial in ranked(trials) if trial["status"] in ("running", "done")]
    if not contenders or contenders[0]["value"] is None:
        return
    leading_value = _sign(contenders[0]) * contenders[0]["value"]
    for trial in contenders[math.ceil(len(contenders) / 2) :]:
        if not is_open(trial):
            continue
        lowest = _sign(trial) * trial["curve"]
        if trial["best"]:  # only early stopping can go back to an earlier state
            lowest = np.fmin.accumulate(lowest)
        gain_of_a_doubling = lowest[len(lowest) // 2 - 1] - lowest[-1]
        doublings_left = (trial["limit"] // trial["iterations"]).bit_length() - 1
        if not lowest[-1] - doublings_left * gain_of_a_doubling <= leading_value:
            close(trial, "stopped")


def next_wave(
    trials: Sequence[TrialProgress], until: float, bytes_of: Callable[[int], int], budget_bytes: int
) -> list[int]:
    """Return the positions of the first open trials below an iteration that fit the memory, or one."""
    wave: list[int] = []
    learners = 0
    for position, trial in enumerate(trials):
        if is_open(trial) and trial["iterations"] < until:
            learners += len(trial["learners"])
            budget_bytes -= sum(map(bytes_of, trial["learners"]))
            if wave and (budget_bytes < 0 or learners > _MOST_LEARNERS_AT_ONCE):
                break
            wave.append(position)
    return wave


def _sign(trial: TrialProgress) -> int:
    """Multiplied by this, a lower value is better."""
    return -1 if trial["best"] and trial["best"]["mode"] == "max" else 1


def _mean_metrics(by_learner: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    means = {}
    for name in by_learner[0]:
        found = [metrics.get(name) for metrics in by_learner]
        if all(isinstance(value, int | float) for value in found):
            means[name] = float(np.mean(np.array(found)))
    return means
