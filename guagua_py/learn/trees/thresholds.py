"""A column's values are cut into bins that hold about equally many rows."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn import histogram

_FARTHEST_THRESHOLD = 1e300
_NEXT_TO_ZERO = np.float32(1e-30)
"""Some runtimes take a smaller threshold for zero."""


def thresholds_for(values: Array, counts: Array, max_bins: int) -> Array:
    """Return each bin's highest value, given distinct, rising float32 values and their counts.

    The first threshold, -inf, belongs to the missing bin, and the last is inf.
    """
    last_values = np.arange(len(values) - 1)
    if len(values) > max_bins:
        last_values = _equal_frequency_cuts(counts, max_bins)
    lower = values[last_values]
    upper = values[last_values + 1]
    middle = lower / 2 + upper / 2
    between = np.where((lower <= middle) & (middle < upper), middle, lower)  # neighbours have no middle
    return np.concatenate([[-np.inf], between, [np.inf]], dtype=np.float32)


def thresholds_of_sample(sample: Array, max_bins: int, zeros: int = 0) -> Array:
    """Return the thresholds for a sample of a column. `zeros` more rows, which it leaves out, hold 0."""
    present = sample[~np.isnan(sample)]
    if zeros:
        present = np.append(present, np.float32(0))
    values, counts = np.unique(present + np.float32(0), return_counts=True)  # adding 0 turns -0 into 0
    if zeros:
        counts[values == 0] += zeros - 1
    return thresholds_for(values, counts, max_bins)


def thresholds_around(codes: Array, sample: Array, max_bins: int) -> Array:
    """Return the thresholds for a sample of a column, in which each of these codes has a bin of its own."""
    bins = max(2, max_bins - 2 * len(codes))
    others = thresholds_of_sample(sample[~np.isin(sample, codes)], bins)
    below = np.minimum(np.nextafter(codes, np.float32(-np.inf)), codes - _NEXT_TO_ZERO)
    return np.unique(np.concatenate([others, below, codes], dtype=np.float32))


@np.errstate(over="ignore")
def largest_values_up_to(thresholds: Array, offsets: Array) -> Array:
    """Return the largest float64 for which `value - offset`, rounded as the thresholds are, is at most each.

    Both steps round, so this bisects among all values. The result is finite even if the threshold is not.
    """
    low = histogram.keys_of(np.full(len(thresholds), -_FARTHEST_THRESHOLD))
    high = histogram.keys_of(np.full(len(thresholds), _FARTHEST_THRESHOLD))
    for _ in range(64):
        middle = (low & high) + ((low ^ high) >> 1)  # low + high would overflow
        is_within = (histogram.values_of(middle) - offsets).astype(thresholds.dtype) <= thresholds
        low = np.where(is_within, middle, low)
        high = np.where(is_within, high, middle)
    return histogram.values_of(low)


def _equal_frequency_cuts(counts: Array, bins: int) -> Array:
    """Return the position of each bin's last value, but for the last bin."""
    # A very common value counts as one bin's worth, so that it does not use up the bins of the others.
    commonest = np.sort(counts)[::-1][:bins]
    rows_left = counts.sum() - (np.cumsum(commonest) - commonest)
    rows_per_bin = rows_left / np.arange(bins, 0, -1)
    bin_rows = rows_per_bin[np.argmax(commonest <= rows_per_bin)]
    capped = np.minimum(counts, bin_rows)
    middles = np.cumsum(capped) - capped / 2
    bin_of_value = np.minimum(np.floor(middles / bin_rows), bins - 1)
    return np.flatnonzero(np.diff(bin_of_value))
