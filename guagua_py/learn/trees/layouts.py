"""The C kernel and its NumPy form share these layouts of rows, splits and histograms.

A split is a row of int32: its leaf, its feature, `low`, `high`, and a set of 256 bits. A row goes left if its
bin is from `low` to `high`. If `low` is above `high`, it goes left if its bin is in the set. The left side
keeps the leaf's number, and the right side of split s becomes leaf s + 1.

A histogram is int64 of the shape (lanes, positions). The positions are the bins of all features, then the
leaf's total, and then its count of rows. One lane has the gradient in the upper 32 bits and the hessian in
the lower. Two lanes have one each.
"""

from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array

MAX_BINS = 256
"""This counts bin 0, which is for missing values."""
WORD_FEATURES = 8

LEAF, FEATURE, LOW, HIGH, SET = range(5)
SPLIT_WIDTH = SET + MAX_BINS // 32

UNUSED, ORDERED, UNORDERED = range(3)
"""The search treats a feature's bins in one of these ways."""

TOTAL, ROW_COUNT = -2, -1

NOTHING = np.empty(0, np.uint8)

EDGE = np.dtype(
    [
        ("split", np.int32),
        ("is_right", np.int32),
        ("feature", np.int32),  # a position among the features that any tree splits
        ("player", np.int32),
        ("depth", np.int32),  # 1 below the root
        ("earlier_depth", np.int32),  # of the same player's last edge above, or 0
        ("cover", np.float64),  # the product of the rows' shares over that player's edges down to here
        ("value", np.float64),  # of the leaf below, or 0
    ]
)
"""TreeSHAP walks a tree's edges, each of which is one side of a split."""


class BinnedRows(NamedTuple):
    """Dense rows have `by_feature`, and for training `by_row` too. Sparse rows have the last three fields."""

    rows: int
    offsets: Array
    """Each feature's bins start at this position of a histogram. A last entry ends them."""
    by_feature: Array = NOTHING
    by_row: Array = NOTHING
    """Each row is padded to a multiple of `WORD_FEATURES`."""
    starts: Array = NOTHING
    positions: Array = NOTHING
    """Each stored value has its bin's position in a histogram. They rise within a row."""
    zero_bins: Array = NOTHING
    """Each feature has this bin where a row stores no value."""


class SplitRules(NamedTuple):
    """The search needs these. Its minima and the smoothing count quantised hessians."""

    gradient_unit: float
    hessian_unit: float
    l1: float
    l2: float
    min_hessian: float
    lowest: float
    """A leaf's value is bounded by this and the next."""
    highest: float
    category_smoothing: float
    category_min_hessian: float
    category_penalty: float
    """Each category beyond two costs this much gain, as sorting them finds a gain even in noise."""


def goes_left(split: Array) -> Array:
    """Return whether each of the 256 bins goes to a split's left side."""
    bins = np.arange(MAX_BINS)
    if split[LOW] > split[HIGH]:
        return np.asarray((split[SET:][bins // 32] >> (bins % 32)) & 1 == 1)
    return np.asarray((split[LOW] <= bins) & (bins <= split[HIGH]))


def unpacked(histogram: Array) -> tuple[Array, Array]:
    """Return the gradients and the hessians of a histogram, or of some of its positions."""
    if len(histogram) == 2:
        return histogram[0], histogram[1]
    return histogram[0] >> 32, histogram[0] & 0xFFFFFFFF


def row_keys(row_numbers: Array, seed: int) -> Array:
    """Return a random uint32 for each row, from which all its random choices follow."""
    upper_bits = mixed((row_numbers >> 32).astype(np.uint32), seed >> 32)
    return mixed(mixed(row_numbers.astype(np.uint32), seed & 0xFFFFFFFF) ^ upper_bits, 0)


def mixed(keys: Array, salt: int) -> Array:
    """Return 32 random bits for each row's uint32 key. Each salt gives others."""
    bits = keys + np.uint32(salt)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x21F0AAAD)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x735A2D97)
    return np.asarray(bits ^ (bits >> 15))
