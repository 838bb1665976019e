"""A number is first cut into fine pre-bins of about equally many rows, at round values."""

import math
from decimal import Decimal

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.thresholds import thresholds_of_sample

PRE_BINS = 50
_LEEWAY = 1 / (4 * PRE_BINS)
"""A cut may pass this share of the rows to reach a rounder value."""


def round_cuts(sample: Array, offset: float) -> list[float]:
    """Return the highest raw value of each pre-bin but the last. The sample is float32, less the offset."""
    values = np.sort(sample[np.isfinite(sample)])
    if not len(values):
        return []
    ranks = np.searchsorted(values, thresholds_of_sample(values, PRE_BINS)[1:-1], "right")
    # A column of few values keeps a cut between each two.
    leeway = int(len(values) * _LEEWAY) if np.count_nonzero(values[1:] != values[:-1]) >= PRE_BINS else 0
    lows = values[np.maximum(ranks - 1 - leeway, 0)]
    highs = values[np.minimum(ranks + leeway, len(values) - 1)]
    cuts = [_roundest(low, high, offset) for low, high in zip(lows, highs, strict=True)]
    return sorted(set(cuts))


@np.errstate(over="ignore")
def _roundest(low: np.float32, high: np.float32, offset: float) -> float:
    """Return a raw value of few digits that is held as `low` or more, and as less than `high`."""
    raw_low, raw_high = float(low) + offset, float(high) + offset
    if raw_low <= 0 < raw_high:
        return 0.0
    middle = Decimal(raw_low / 2 + raw_high / 2)
    coarsest = Decimal(max(abs(raw_low), abs(raw_high))).adjusted()
    for exponent in range(coarsest, coarsest - 17, -1):
        steps = middle.scaleb(-exponent)
        for multiple in (math.floor(steps), math.ceil(steps)):
            cut = float(Decimal(multiple).scaleb(exponent))
            if low <= np.float32(cut - offset) < high:
                return cut
    return raw_low
