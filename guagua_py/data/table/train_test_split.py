"""Whether a row is held out or sampled depends only on the seed and the row's number or key."""

import numpy as np

from guagua_py.arrays import Array

TRAIN, VALIDATION, TEST = range(3)
NAMES = ("train", "validation", "test")

# A row gets one random number to choose its subset, and another for `input.sample`.
SUBSET, SAMPLE = range(2)

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def draws(seed: int, numbers: Array, purpose: int = SUBSET) -> Array:
    """Return a random number in [0, 1) for each row's number. The two purposes get independent ones."""
    start = _mix(np.array([seed + (purpose << 63)], np.uint64))
    states = (numbers.astype(np.uint64) + np.uint64(1)) * _GOLDEN_RATIO + start
    top_53_bits = _mix(states) >> np.uint64(11)
    return top_53_bits / 2**53


def _mix(states: Array) -> Array:
    """Apply SplitMix64's output function, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        states ^= states >> np.uint64(shift)
        states *= np.uint64(factor)
    return states
