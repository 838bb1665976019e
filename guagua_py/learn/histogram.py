"""A histogram of floats that merges across shards, with the same bins for any sharding.

A bin holds the values whose bits agree but for the lowest `shift`. The shift is the least that leaves few
enough occupied bins, so the bins follow the values wherever they lie.
"""

from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array


class Histogram(TypedDict):
    keys: Array
    """Each bin is named by the key of its lowest possible value. The keys rise."""
    weights: Array
    """The weights have a row for each label, and a column for each bin."""
    shift: int
    max_bins: int


def keys_of(values: Array) -> Array:
    """Return integers of the same width that sort as the floats do."""
    bits = (values + 0).view(f"i{values.itemsize}")  # adding 0 turns -0 into 0
    return _flip_negatives(bits)


def values_of(keys: Array) -> Array:
    """Undo `keys_of`."""
    return _flip_negatives(keys).view(f"f{keys.itemsize}")


def build(keys: Array, weights: Array, max_bins: int, shift: int = 0) -> Histogram:
    """Bin the keys, with at least this shift. `weights` has a column for each key."""
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    shift = max(shift, _least_shift(keys, max_bins))
    starts = _bin_starts(keys, shift)
    return {
        "keys": keys[starts] >> shift << shift,
        "weights": np.add.reduceat(weights[:, order], starts, axis=1),
        "shift": shift,
        "max_bins": max_bins,
    }


def merge(left: Histogram | None, right: Histogram) -> Histogram:
    if left is None:
        return right
    keys = np.concatenate([left["keys"], right["keys"]])
    weights = np.concatenate([left["weights"], right["weights"]], axis=1)
    return build(keys, weights, left["max_bins"], max(left["shift"], right["shift"]))


def _least_shift(sorted_keys: Array, max_bins: int) -> int:
    """Neighbours are in different bins while the shift leaves a bit in which they differ."""
    if len(sorted_keys) <= max_bins:
        return 0
    differences = (sorted_keys[1:] ^ sorted_keys[:-1]).view(f"u{sorted_keys.itemsize}")
    return int(np.sort(differences)[-max_bins]).bit_length()


def _bin_starts(sorted_keys: Array, shift: int) -> Array:
    bins = sorted_keys >> shift
    is_first = np.ones(len(bins), bool)
    is_first[1:] = bins[1:] != bins[:-1]
    return np.flatnonzero(is_first)


def _flip_negatives(bits: Array) -> Array:
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
