"""A scorecard's columns are chosen by their IV, their correlations, and what each adds to the others."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.scorecard.evidence import ColumnBins, chance_information

MAX_CORRELATION = 0.8
MAX_COLUMNS = 500

_USUAL_MIN_IV = 0.02
_LOWEST_MIN_IV = 0.002
_TIMES_CHANCE = 50
_FEW_SLOTS = 25
_LEAST_NEW_VARIANCE = 1e-8


def min_iv(bins: ColumnBins) -> float:
    """Return the IV that a column needs. Weak columns add up, and many rows tell them from chance."""
    if len(bins["bin_of_slot"]) > _FEW_SLOTS and not bins["cuts"]:  # each category adds what chance does
        return _USUAL_MIN_IV
    beyond_chance = _TIMES_CHANCE * chance_information(bins["counts"].sum(axis=1))
    return round(min(_USUAL_MIN_IV, max(_LOWEST_MIN_IV, beyond_chance)), 3)


def correlated_columns(covariance: Array) -> dict[int, tuple[int, float]]:
    """Return the columns that are too like an earlier, kept one, each with that one and the correlation."""
    deviations = np.sqrt(np.maximum(np.diag(covariance), np.finfo(np.float32).tiny))
    correlations = covariance / np.outer(deviations, deviations)
    kept: list[int] = []
    dropped = {}
    for column in range(len(covariance)):
        own = np.abs(correlations[column, kept])
        if own.max(initial=0) > MAX_CORRELATION:
            closest = kept[own.argmax()]
            dropped[column] = closest, float(correlations[column, closest])
        else:
            kept.append(column)
    return dropped


def forward_selection(covariance: Array, pull: Array, count: int) -> list[int]:
    """Add, up to `count` times, the column that lowers the quadratic loss most and has the right sign."""
    least_variances = _LEAST_NEW_VARIANCE * np.diag(covariance)
    chosen: list[int] = []
    while len(chosen) < count:
        variances = np.diag(covariance)
        useful = np.flatnonzero((variances > least_variances) & (pull > 0))
        if not len(useful):
            break
        column = int(useful[np.argmax(pull[useful] ** 2 / variances[useful])])
        chosen.append(column)
        shares = covariance[column] / variances[column]
        pull = pull - shares * pull[column]
        covariance = covariance - np.outer(shares, covariance[column])
    return sorted(chosen)
