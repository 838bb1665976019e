"""Which rows are held out or sampled: a function of the seed and the row's number or key."""

import numpy as np

from guagua_py.arrays import Array

TRAIN, VALIDATION, TEST = range(3)
NAMES = ("train", "validation", "test")

SIDE, SAMPLE = 0, 1
"""What a draw is for."""

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def draws(seed: int, numbers: Array, purpose: int = SIDE) -> Array:
    """Uniform in [0, 1), and independent between purposes."""
    start = _mix(np.array([seed + (purpose << 63)], np.uint64))
    return (_mix((numbers.astype(np.uint64) + np.uint64(1)) * _GOLDEN_RATIO + start) >> np.uint64(11)) / 2**53


def _mix(x: Array) -> Array:
    """SplitMix64's output function, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    return x
