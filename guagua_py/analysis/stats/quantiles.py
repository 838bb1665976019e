"""A column's histogram gives its quantiles and the edges of its bins, as short decimal numbers."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.cells.dates import format_date
from guagua_py.data.columns.column import Column
from guagua_py.data.stats.special_values import as_features
from guagua_py.learn import histogram
from guagua_py.learn.histogram import Histogram

_SHARES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
_MOST_DIGITS = 17


def quantiles(binned: Histogram, column: Column, low: float, high: float) -> dict[str, float | str]:
    """`low` and `high` are the extremes, as the rows store them."""
    rows_up_to = np.cumsum(binned["weights"].sum(axis=0))
    ranks = np.floor(np.array(_SHARES) * (rows_up_to[-1] - 1))
    lowest = _shortest(low, low, column, _dtype(binned))
    highest = _shortest(high, high, column, _dtype(binned))
    found = {"min": lowest}
    for share, cell in zip(_SHARES, np.searchsorted(rows_up_to, ranks, "right"), strict=True):
        found[f"{share:.0%}"] = min(max(_value_in(binned, cell, column), lowest), highest)
    found["max"] = highest
    return {name: format_date(value) if column.kind == "date" else value for name, value in found.items()}


def edges(binned: Histogram, column: Column, bins: int) -> list[float]:
    """Return the highest value of each bin but the last. The bins have about equal numbers of rows."""
    rows = binned["weights"].sum(axis=0)
    if len(rows) <= bins:
        cells = np.arange(len(rows))
    else:
        at_quantiles = np.searchsorted(np.cumsum(rows), rows.sum() * np.arange(1, bins) / bins)
        # A value that fills a bin by itself, such as the zero of an amount, shares it with no other.
        common = np.flatnonzero(rows * bins >= rows.sum())
        cells = np.unique(np.concatenate([at_quantiles, common - 1, common]))
    values = [_value_in(binned, cell, column) for cell in cells.tolist() if 0 <= cell < len(rows) - 1]
    return sorted(set(np.floor(values).tolist() if column.kind == "date" else values))


def written(stored: np.floating, column: Column) -> float:
    """Return a stored value as the file most likely has it."""
    return _shortest(float(stored), float(stored), column, stored.dtype)


def _value_in(binned: Histogram, cell: int, column: Column) -> float:
    key: Array = binned["keys"][cell : cell + 1]
    low, high = histogram.values_of(np.concatenate([key, key | ((1 << binned["shift"]) - 1)])).tolist()
    return _shortest(low, high, column, _dtype(binned))


def _shortest(low: float, high: float, column: Column, dtype: np.dtype) -> float:
    """Return the number with the fewest digits that is stored between `low` and `high`."""
    middle = low / 2 + high / 2 + column.offset
    for digits in range(1, _MOST_DIGITS):
        value = float(f"{middle:.{digits}g}")
        if low <= float(as_features(value, column, dtype)) <= high:
            return value
    return middle


def _dtype(binned: Histogram) -> np.dtype:
    return np.dtype(f"f{binned['keys'].itemsize}")
