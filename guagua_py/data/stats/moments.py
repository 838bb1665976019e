"""Counts, means and spreads of columns, in a form that merges without losing precision."""

from typing import TypeAlias

import numpy as np

from guagua_py.arrays import Array

Moments: TypeAlias = dict[str, Array]


def measure(columns: Array) -> Moments:
    """Of (columns, rows), passing over NaN."""
    values = columns.astype(np.float64)
    count, sums = np.full(len(values), values.shape[1]), values.sum(axis=1)
    if gaps := np.isnan(sums).any():
        absent = np.isnan(values)
        values[absent] = 0
        count, sums = count - absent.sum(axis=1), values.sum(axis=1)
    mean = sums / np.maximum(count, 1)
    values -= mean[:, None]
    if gaps:
        values[absent] = 0
    return {
        "count": count,
        "mean": mean,
        "squares": np.square(values, out=values).sum(axis=1),
        "low": np.fmin.reduce(columns, axis=1, initial=np.inf).astype(np.float64),
        "high": np.fmax.reduce(columns, axis=1, initial=-np.inf).astype(np.float64),
    }


def merge(left: Moments | None, right: Moments) -> Moments:
    """By the pairwise formula of Chan, Golub and LeVeque."""
    if left is None:
        return right
    count = left["count"] + right["count"]
    gap, share = right["mean"] - left["mean"], right["count"] / np.maximum(count, 1)
    return {
        "count": count,
        "mean": left["mean"] + gap * share,
        "squares": left["squares"] + right["squares"] + gap * gap * left["count"] * share,
        "low": np.minimum(left["low"], right["low"]),
        "high": np.maximum(left["high"], right["high"]),
    }


def centre_and_scale(moments: Moments) -> tuple[Array, Array]:
    """The mean and the standard deviation. A constant column becomes exactly zero."""
    deviation = np.sqrt(moments["squares"] / np.maximum(moments["count"], 1))
    constant = moments["low"] == moments["high"]
    return np.where(constant, moments["low"], moments["mean"]), np.where(
        constant | (deviation < 1e-30), 1, deviation
    )
