"""The C kernel's functions stand here in NumPy, as its oracle and for hosts without a compiler.

Both give the same results to the last bit. A span is a row (start, stop): a leaf's rows are
`order[start:stop]`.
"""

import math

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.explanation.numpy_shap import add_shap_values as add_shap_values
from guagua_py.learn.trees.layouts import (
    FEATURE,
    LEAF,
    ROW_COUNT,
    TOTAL,
    BinnedRows,
    goes_left,
    mixed,
)
from guagua_py.learn.trees.numpy_splitting import best_split as best_split

_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_LOG2_E = float.fromhex("0x1.71547652b82fep0")
_ROOT_OF_HALF = float.fromhex("0x1.6a09e667f3bcdp-1")


def exp(values: Array, out: Array) -> None:
    """Write e to the power of the values, which are first clipped to ±700."""
    clipped = np.clip(values, -700, 700)
    exponent = np.rint(clipped * _LOG2_E)
    rest = clipped - exponent * _LN2_HIGH - exponent * _LN2_LOW
    square = rest * rest
    even = odd = np.zeros_like(rest)
    for power in range(10, -1, -2):
        even = even * square + 1 / math.factorial(power)
        odd = odd * square + 1 / math.factorial(power + 1)
    np.ldexp(even + odd * rest, np.nan_to_num(exponent).astype(np.int32), out=out)


def log(values: Array, out: Array) -> None:
    """Write the natural logarithms of the values, which are first raised to 1e-300."""
    mantissa, exponent = np.frexp(np.maximum(values, 1e-300))
    is_small = mantissa < _ROOT_OF_HALF
    mantissa[is_small] *= 2
    exponent -= is_small
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = np.zeros_like(ratio)
    for power in range(17, 0, -2):
        series = series * square + 2 / power
    out[:] = exponent * _LN2_HIGH + (series * ratio + exponent * _LN2_LOW)


def expand_log_loss(log_odds: Array, targets: Array, out: Array) -> None:
    """Write the rows' errors, gradients and hessians under the log loss of two classes."""
    odds = np.empty(len(targets))
    exp(log_odds, odds)
    totals = 1 + odds
    negative_shares = 1 / totals
    shares = odds * negative_shares
    log(totals, out[0])
    out[0] -= targets * log_odds
    out[1] = shares - targets
    out[2] = shares * negative_shares


def bin_values(values: Array, thresholds: Array, out: Array) -> None:
    """Write the first bin whose threshold is not below each float32 value, and 0 for NaN."""
    out[:] = np.where(np.isnan(values), 0, np.searchsorted(thresholds, values))


def transpose_bins(by_feature: Array, shape: tuple[int, ...], by_row: Array) -> None:
    features, _ = shape
    by_row[:, :features] = by_feature.T
    by_row[:, features:] = 0


def quantise(
    gradients: Array,
    hessians: Array,
    keys: Array,
    salt: int,
    scales: tuple[float, float],
    levels: int,
    out: Array,
) -> None:
    """Write the scaled derivatives as pairs of int16 within ±levels, rounded up or down at random."""
    random = mixed(keys, salt)
    fractions = np.column_stack([random >> 16, random & 0xFFFF]) / 65536
    scaled = np.clip(np.column_stack([gradients, hessians]) * scales, -levels, levels)
    out[:] = (scaled + fractions + 32768).astype(np.int32) - 32768


def add_histograms(
    bins: BinnedRows, quantised: Array, order: Array, spans: Array, lanes: int, out: Array
) -> None:
    """Add the rows of each span to its histogram. Sparse rows leave out their zeros."""
    pairs = quantised.T.astype(np.int64)
    addends_by_lane = pairs if lanes == 2 else [(pairs[0] << 32) + pairs[1]]
    for (start, stop), histogram in zip(spans, out, strict=True):
        rows = order[start:stop]
        positions, row_of_cell = _cells(bins, rows)
        for addends, lane in zip(addends_by_lane, histogram, strict=True):
            np.add.at(lane, positions, addends[row_of_cell])
            lane[TOTAL] += addends[rows].sum()
            lane[ROW_COUNT] += len(rows)


def number_leaves(order: Array, spans: Array, out: Array) -> None:
    """Write the leaf of each row in `order` as a uint16."""
    for leaf, (start, stop) in enumerate(spans):
        out[order[start:stop]] = leaf


def add_leaf_sums(
    gradients: Array, hessians: Array, leaf_of_row: Array, scales: tuple[float, float], out: Array
) -> None:
    """Add the scaled and truncated derivatives to the first two of each leaf's three sums."""
    np.add.at(out[:, 0], leaf_of_row, (gradients * scales[0]).astype(np.int64))
    np.add.at(out[:, 1], leaf_of_row, (hessians * scales[1]).astype(np.int64))


def add_leaf_values(leaf_of_row: Array, values: Array, margins: Array) -> None:
    margins += values[leaf_of_row]


def partition(bins: BinnedRows, splits: Array, first: int, order: Array, spans: Array) -> None:
    """Apply the splits from number `first` on to `order` and `spans`."""
    for number, split in enumerate(splits[first:], first):
        start, stop = spans[split[LEAF]]
        rows = order[start:stop]
        is_left = goes_left(split)[_bins_of(bins, split[FEATURE], rows)]
        middle = start + np.count_nonzero(is_left)
        order[start:stop] = np.concatenate([rows[is_left], rows[~is_left]])
        spans[split[LEAF]] = start, middle
        spans[number + 1] = middle, stop


def add_trees(
    bins: BinnedRows, splits: Array, split_counts: Array, values: Array, outputs: int, margins: Array
) -> None:
    """Add each tree's leaf values to the margins of its output. The outputs take turns."""
    first = 0
    for tree, count in enumerate(split_counts.tolist()):
        order = np.arange(bins.rows)
        spans = np.tile([0, bins.rows], (count + 1, 1))
        partition(bins, splits[first : first + count], 0, order, spans)
        leaf_of_row = np.empty(bins.rows, np.intp)
        number_leaves(order, spans, leaf_of_row)
        add_leaf_values(leaf_of_row, values[first + tree :], margins[tree % outputs])
        first += count


def _cells(bins: BinnedRows, rows: Array) -> tuple[Array, Array]:
    """Return the histogram position and the row of each value that these rows store."""
    if not len(bins.starts):
        positions = bins.by_feature[:, rows] + bins.offsets[:-1, None]
        return positions.ravel(), np.tile(rows, len(positions))
    lengths = bins.starts[rows + 1] - bins.starts[rows]
    shifts = bins.starts[rows] - (np.cumsum(lengths) - lengths)
    entries = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
    return bins.positions[entries], np.repeat(rows, lengths)


def _bins_of(bins: BinnedRows, feature: int, rows: Array) -> Array:
    if not len(bins.starts):
        return np.asarray(bins.by_feature[feature, rows])
    positions, row_of_cell = _cells(bins, rows)
    first, stop = bins.offsets[feature : feature + 2]
    is_own = (first <= positions) & (positions < stop)
    column = np.full(bins.rows, bins.zero_bins[feature])
    column[row_of_cell[is_own]] = positions[is_own] - first
    return np.asarray(column[rows])
