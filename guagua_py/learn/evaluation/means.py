"""A weighted mean and its standard error follow from six sums, which add up across shards.

Weights count as sampling weights: a row is one observation whatever it weighs, so their unit does not matter.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from guagua_py.arrays import Array

_Z = NormalDist().inv_cdf(0.975)


def sums_of(weights: Array, values: Mapping[str, Array]) -> dict[str, Array]:
    """Return the sums for each of some figures that every row has."""
    weights = weights.astype(np.float64)
    of_weights = [np.count_nonzero(weights), weights.sum(), np.square(weights).sum()]
    sums = {}
    for name, own in values.items():
        weighted = own * weights
        sums[name] = np.array(
            [*of_weights, weighted.sum(), (weighted * weights).sum(), np.square(weighted).sum()]
        )
    return sums


def row_count(sums: Array) -> int:
    """Return how many rows have a weight above 0."""
    return int(sums[0])


def total_weight(sums: Array) -> float:
    return float(sums[1])


def mean(sums: Array) -> float:
    return float(sums[3] / sums[1])


def variance(sums: Array) -> float:
    """Return the square of the mean's standard error. It is NaN for fewer than two rows."""
    rows, weight, squared_weights, _, first_moment, second_moment = sums.tolist()
    if rows < 2:
        return math.nan
    centre = mean(sums)
    deviations = second_moment - 2 * centre * first_moment + centre * centre * squared_weights
    return float(max(deviations, 0.0) / weight / weight * rows / (rows - 1))


def interval(
    centre: float, variance: float, low: float = -math.inf, high: float = math.inf
) -> list[float] | None:
    """Return the normal 95% interval, within the values that are possible, or None if it is undefined."""
    if not math.isfinite(variance):
        return None
    margin = _Z * math.sqrt(variance)
    return [max(low, centre - margin), min(high, centre + margin)]


def interval_of(sums: Array, low: float = -math.inf, high: float = math.inf) -> list[float] | None:
    return interval(mean(sums), variance(sums), low, high)
