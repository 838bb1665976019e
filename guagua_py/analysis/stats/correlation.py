"""Each column's closest correlate is found in a sample: numbers among numbers, and categories likewise."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import numpy as np

from guagua_py.analysis.stats.figures import Correlate
from guagua_py.arrays import Array

MAX_NUMBERS = 2000
MAX_CATEGORIES = 200
"""Only so many columns of each kind are compared, as the pairs grow with the square."""

_MOST_ROWS = 100_000
_MOST_CELLS = 1 << 21
_FEWEST_ROWS_OF_A_PAIR = 30
_COLUMNS_AT_ONCE = 250


def sample_rows(numbers: int, categories: int) -> int:
    """Return how many rows to draw from a table with so many columns of each kind."""
    return min(_MOST_ROWS, _MOST_CELLS // (min(numbers, MAX_NUMBERS) + min(categories, MAX_CATEGORIES)))


def closest_numbers(names: Sequence[str], numbers: Array) -> dict[str, Correlate]:
    """Compare each pair by Pearson's correlation, over the rows where both have a value."""
    is_present = ~np.isnan(numbers)
    present = is_present.astype(np.float64)
    values = np.where(is_present, numbers, 0).astype(np.float64)
    values -= values.sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    values *= present
    values /= np.abs(values).max(axis=1, keepdims=True, initial=1e-300)
    squares = np.square(values)
    found = {}
    for first in range(0, len(numbers), _COLUMNS_AT_ONCE):
        part = slice(first, first + _COLUMNS_AT_ONCE)
        rows = present[part] @ present.T
        own_sums, other_sums = values[part] @ present.T, present[part] @ values.T
        own_spread = _spread(rows, own_sums, squares[part] @ present.T)
        other_spread = _spread(rows, other_sums, present[part] @ squares.T)
        matrix = (rows * (values[part] @ values.T) - own_sums * other_sums) / (own_spread * other_spread)
        matrix[rows < min(_FEWEST_ROWS_OF_A_PAIR, numbers.shape[1] / 2)] = np.nan
        found.update(_closest(names, first, np.clip(matrix, -1, 1), "pearson"))
    return found


def closest_categories(names: Sequence[str], bins: Array) -> dict[str, Correlate]:
    """Compare each pair by Cramér's V over their bins."""
    matrix = np.full((len(bins), len(bins)), np.nan)
    widths = bins.max(axis=1, initial=0).astype(np.intp) + 1
    for left, right in combinations(range(len(bins)), 2):
        cells = bins[left].astype(np.intp) * widths[right] + bins[right]
        table = np.bincount(cells, minlength=widths[left] * widths[right]).reshape(widths[left], -1)
        matrix[left, right] = matrix[right, left] = _cramers_v(table)
    return _closest(names, 0, matrix, "cramers_v")


def _spread(rows: Array, sums: Array, squares: Array) -> Array:
    """It is NaN where a column is constant in the rows of a pair, but for rounding."""
    spread = rows * squares - np.square(sums)
    return np.asarray(np.sqrt(np.where(spread > rows * squares * 1e-12, spread, np.nan)))


def _cramers_v(table: Array) -> float:
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return np.nan
    phi_squared = (np.square(table) / np.outer(table.sum(axis=1), table.sum(axis=0))).sum() - 1
    return float(np.sqrt(np.clip(phi_squared / (min(table.shape) - 1), 0, 1)))


def _closest(
    names: Sequence[str], first: int, matrix: Array, method: Literal["pearson", "cramers_v"]
) -> dict[str, Correlate]:
    found = {}
    for own, row in enumerate(matrix.round(9), first):  # the last digits depend on the host's BLAS
        row[own] = np.nan
        if not np.isnan(row).all():
            other = int(np.nanargmax(np.abs(row)))
            found[names[own]] = Correlate(column=names[other], correlation=float(row[other]), method=method)
    return found
