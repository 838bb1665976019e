"""Whether a row is held out or sampled depends only on the seed and the row's number or key."""

import numpy as np

from guagua_py.arrays import Array

TRAIN, VALIDATION, TEST = range(3)
NAMES = ("train", "validation", "test")

# A row gets a random number for each: its subset, `input.sample`, a survey's sample, and its fold.
SUBSET, SAMPLE, SURVEY, FOLD = range(4)

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def hashes(seed: int, keys: Array, purpose: int = SUBSET) -> Array:
    """Return a uniform uint64 for each row's number or key. Each purpose below 2**64 has its own."""
    # The lowest bit is kept apart, so that SUBSET and SAMPLE choose the rows that stored jobs have.
    upper_bits, lowest_bit = divmod(purpose, 2)
    of_seed, of_purpose = _mix(np.array([seed ^ (lowest_bit << 63), upper_bits], np.uint64))
    start = of_seed ^ _mix(np.array([of_purpose], np.uint64))
    return _mix((keys.astype(np.uint64) + np.uint64(1)) * _GOLDEN_RATIO + start)


def draws(seed: int, keys: Array, purpose: int = SUBSET) -> Array:
    """Return a random number in [0, 1) for each row's number or key, from the top bits of its hash."""
    top_53_bits = hashes(seed, keys, purpose) >> np.uint64(11)
    return top_53_bits / 2**53


def _mix(states: Array) -> Array:
    """Apply SplitMix64's output function, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        states ^= states >> np.uint64(shift)
        states *= np.uint64(factor)
    return states
