"""Early stopping watches one reported metric of any program, and remembers the state where it was best."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from guagua_py.config.job import StopSettings
from guagua_py.errors import ConfigError, JobError, listing, suggestion
from guagua_py.runtime.output.summary import BestIteration

_DEFAULT_PATIENCE = 10

_WELL_KNOWN_METRICS = {"error", "loss", "auc", "pr_auc", "ks", "accuracy", "log_loss", "rmse", "mae", "r2"}
_WELL_KNOWN_METRICS |= {"deviance", "pinball_loss", "huber_loss"}
_LIKELIHOODS = {"likelihood", "loglik", "loglikelihood", "elbo"}
_RISING_IN_VERSION_1 = {"auc", "accuracy", "ks", "r2", "score", "likelihood"}
_RISING = {"acc", "auroc", "f1", "mcc", "ndcg", "precision", "recall", "reward", "silhouette"}

log = logging.getLogger(__name__)


class EarlyStoppingState(BestIteration):
    """Checkpoints store this record, so its keys are part of their format."""

    state: Any
    mode: Literal["min", "max"]
    mark: float
    """The metric had this value when it last improved by more than the tolerance."""
    marked: int
    """That happened in this iteration, from which the patience counts."""


def updated(
    best: EarlyStoppingState | None,
    stop: StopSettings,
    metrics: Mapping[str, Any],
    iteration: int,
    state: Any,
    on_request: Sequence[str] = (),
) -> EarlyStoppingState | None:
    """Return the record after an iteration. The metrics describe `state`, which went into the iteration.

    The program would also report the metrics `on_request`, if `stop.metric` named one.
    """
    name = _watched_metric(stop, metrics, on_request)
    value = metrics[name]
    if value is None or not math.isfinite(value):
        return best
    if best is None:
        mode = _assume_mode(name) if stop.mode == "auto" else stop.mode
        return EarlyStoppingState(
            metric=name,
            mode=mode,
            value=value,
            mark=value,
            marked=iteration,
            iteration=iteration,
            state=state,
        )
    best = best.copy()
    # Multiplied by this sign, a lower value is always better.
    sign = -1 if best["mode"] == "max" else 1
    if sign * value < sign * best["value"]:
        best["value"] = value
        best["iteration"] = iteration
        best["state"] = state
    if sign * value < sign * best["mark"] - (stop.tolerance or 0):
        best["mark"] = value
        best["marked"] = iteration
    return best


def is_out_of_patience(best: EarlyStoppingState | None, stop: StopSettings, iteration: int) -> bool:
    if best is None:
        return False
    patience = stop.patience or _DEFAULT_PATIENCE
    return iteration - best["marked"] >= patience


def best_iteration(best: EarlyStoppingState) -> BestIteration:
    return {"metric": best["metric"], "value": best["value"], "iteration": best["iteration"]}


def never_finite(stop: StopSettings) -> JobError:
    return JobError(
        f"early stopping watches {stop.metric or 'error'}, which was not a finite number in any iteration, "
        "so no model is saved; look for a division by zero or too high a learning rate"
    )


def add_mode_of_version_1(best: EarlyStoppingState) -> None:
    """A checkpoint of format version 1 stores no mode, and its job goes on as it began."""
    if "mode" in best:
        return
    name = best["metric"]
    best["mode"] = "max" if name.rpartition("_")[2] in _RISING_IN_VERSION_1 else "min"
    if best["mode"] != _mode_by_name(name):
        log.warning(
            f"the job goes on to seek the {_extreme(best['mode'])} {name}, as it began; "
            "if that is wrong, set stop.mode and start it afresh with --overwrite"
        )


def _assume_mode(name: str) -> Literal["min", "max"]:
    mode = _mode_by_name(name)
    if name.removeprefix("validation_").removeprefix("train_") not in _WELL_KNOWN_METRICS:
        other = "min" if mode == "max" else "max"
        log.warning(
            f"early stopping takes the {_extreme(mode)} {name} for the best; "
            f"set stop.mode={mode} to confirm that, or stop.mode={other} for the {_extreme(other)}"
        )
    return mode


def _mode_by_name(name: str) -> Literal["min", "max"]:
    *first_words, last_word = re.split(r"[\W_]", name.lower())
    if last_word in _LIKELIHOODS:
        return "min" if {"neg", "negative"}.intersection(first_words) else "max"
    return "max" if last_word in _RISING_IN_VERSION_1 | _RISING else "min"


def _extreme(mode: str) -> str:
    return "highest" if mode == "max" else "lowest"


def _watched_metric(stop: StopSettings, metrics: Mapping[str, Any], on_request: Sequence[str]) -> str:
    """Return the name of the metric to watch: the one on the validation rows, if there is one."""
    wanted = stop.metric or "error"
    if wanted.startswith("test_"):
        raise ConfigError(
            f"stop.metric is {wanted}, but early stopping never sees test rows; leave test_ out"
        )
    for name in (f"validation_{wanted}", wanted):
        if name in metrics:
            return name
    others = f", or one of {listing(on_request, len(on_request))}" if on_request else ""
    advice = suggestion(wanted, [*metrics, *on_request])
    raise ConfigError(
        f"early stopping needs the figure validation_{wanted} or {wanted}, but the program reports "
        f"{listing(metrics) or 'none'}; name one in stop.metric{others}{advice}"
    )
