"""The count, mean, spread and range of numeric columns merge across shards without losing precision."""

from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array


class Moments(TypedDict):
    """Each array has an entry for each column."""

    count: Array
    mean: Array
    squares: Array
    """The squared deviations from the mean are summed here."""
    low: Array
    high: Array


@np.errstate(over="ignore")  # the layout has a notice for values whose squares overflow
def measure(columns: Array) -> Moments:
    """Measure an array of shape (columns, rows), in which NaN is a missing value."""
    values = columns.astype(np.float64)
    count = np.full(len(values), values.shape[1])
    sums = values.sum(axis=1)
    has_missing = np.isnan(sums).any()
    if has_missing:
        is_missing = np.isnan(values)
        values[is_missing] = 0
        count -= is_missing.sum(axis=1)
        sums = values.sum(axis=1)
    mean = sums / np.maximum(count, 1)
    values -= mean[:, None]
    if has_missing:
        values[is_missing] = 0
    return {
        "count": count,
        "mean": mean,
        "squares": np.square(values, out=values).sum(axis=1),
        "low": np.fmin.reduce(columns, axis=1, initial=np.inf).astype(np.float64),
        "high": np.fmax.reduce(columns, axis=1, initial=-np.inf).astype(np.float64),
    }


@np.errstate(over="ignore")
def merge(left: Moments, right: Moments) -> Moments:
    """Merge by the pairwise formula of Chan, Golub and LeVeque."""
    count = left["count"] + right["count"]
    difference = right["mean"] - left["mean"]
    right_share = right["count"] / np.maximum(count, 1)
    return {
        "count": count,
        "mean": left["mean"] + difference * right_share,
        "squares": left["squares"] + right["squares"] + difference * difference * left["count"] * right_share,
        "low": np.minimum(left["low"], right["low"]),
        "high": np.maximum(left["high"], right["high"]),
    }


def means_and_deviations(moments: Moments) -> tuple[Array, Array]:
    """Return the means and standard deviations. A constant column gets its exact value, and zero."""
    is_constant = moments["low"] == moments["high"]
    deviations = np.sqrt(moments["squares"] / np.maximum(moments["count"], 1))
    return np.where(is_constant, moments["low"], moments["mean"]), np.where(is_constant, 0, deviations)
