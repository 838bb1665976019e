"""Early stopping watches one reported metric of any program, and remembers the state where it was best."""

import math
from collections.abc import Mapping
from typing import Any

from guagua_py.config.job import StopSettings
from guagua_py.errors import ConfigError, listing
from guagua_py.runtime.output.summary import BestIteration

_HIGHER_IS_BETTER = {"auc", "accuracy", "ks", "r2", "score", "likelihood"}
_DEFAULT_PATIENCE = 10


class EarlyStoppingState(BestIteration):
    """Checkpoints store this record, so its keys are part of their format."""

    state: Any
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
) -> EarlyStoppingState | None:
    """Return the record after an iteration. The metrics describe `state`, which went into the iteration."""
    name = _watched_metric(stop, metrics)
    value = metrics[name]
    if value is None or math.isnan(value):
        return best
    # Multiplied by this sign, a lower value is always better.
    sign = -1 if name.rpartition("_")[2] in _HIGHER_IS_BETTER else 1
    if best is None:
        best = EarlyStoppingState(
            metric=name, value=value, mark=sign * math.inf, marked=iteration, iteration=iteration, state=state
        )
    best = best.copy()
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


def _watched_metric(stop: StopSettings, metrics: Mapping[str, Any]) -> str:
    """Return the name of the metric to watch: the one on the validation rows, if there is one."""
    wanted = stop.metric or "error"
    if wanted.startswith("test_"):
        raise ConfigError(
            f"stop.metric is {wanted}, but early stopping never sees test rows; leave test_ out"
        )
    for name in (f"validation_{wanted}", wanted):
        if name in metrics:
            return name
    raise ConfigError(
        f"early stopping needs the figure validation_{wanted} or {wanted}, but the program reports "
        f"{listing(metrics) or 'none'}; name one in stop.metric"
    )
