"""Which rows are held out for testing: a function of the seed and the row's number in the whole input."""

import numpy as np

from guagua_py.arrays import Array

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def is_test(seed: int, first_row: int, rows: int, fraction: float) -> Array:
    counter = np.arange(first_row + 1, first_row + rows + 1, dtype=np.uint64)
    draws = _mix(counter * _GOLDEN_RATIO + _mix(np.array([seed], np.uint64)))
    return (draws >> np.uint64(11)) < np.uint64(fraction * 2**53)


def _mix(x: Array) -> Array:
    """SplitMix64's output function, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    return x
