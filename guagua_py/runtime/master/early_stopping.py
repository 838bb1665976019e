"""Early stopping, for any program: watches one reported figure, and remembers the state where it was best."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

from guagua_py.config.job import StopSettings
from guagua_py.errors import ConfigError, listing

_HIGHER_IS_BETTER = {"auc", "accuracy", "ks", "r2", "score", "likelihood"}
_DEFAULT_PATIENCE = 10

Best: TypeAlias = dict[str, Any]
"""The best `value` of a `metric`, its `iteration` and `state`, and the last clear gain's `mark` and time."""


def watched(stop: StopSettings, metrics: Mapping[str, Any]) -> str:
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


def judged(
    best: Best | None, stop: StopSettings, metrics: Mapping[str, Any], iteration: int, state: Any
) -> Best | None:
    """`state` is the one that went into the iteration, as that is what its figures describe."""
    name = watched(stop, metrics)
    if (value := metrics[name]) is None or math.isnan(value):
        return best
    sign = -1 if name.rpartition("_")[2] in _HIGHER_IS_BETTER else 1
    best = dict(
        best or {"metric": name, "value": sign * math.inf, "mark": sign * math.inf, "marked": iteration}
    )
    if sign * value < sign * best["value"] or "state" not in best:
        best |= {"value": value, "iteration": iteration, "state": state}
    if sign * value < sign * best["mark"] - (stop.tolerance or 0):
        best |= {"mark": value, "marked": iteration}
    return best


def is_out_of_patience(best: Best | None, stop: StopSettings, iteration: int) -> bool:
    return best is not None and iteration - best["marked"] >= (stop.patience or _DEFAULT_PATIENCE)
