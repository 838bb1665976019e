"""Features are kept in float32. This module finds the columns whose digits do not fit it as they are."""

import math
import re
from collections.abc import Sequence

import numpy as np

from guagua_py.data.cells.dates import is_date, parse_date
from guagua_py.data.cells.numbers_and_missing import FIRST_ROUNDED_INTEGER, Notation
from guagua_py.data.columns.column import Column

_CELLS_TO_LOOK_AT = 32
_FEWEST_STEPS = 1024  # between its quartiles, a column keeps this many values apart
_FLOAT32_DIGITS = 24
_LARGEST_PLAIN_INTEGER = 1 << 20
_DIGITS_OF_ROUNDED_INTEGERS = len(str(FIRST_ROUNDED_INTEGER))
_SMALLEST_FLOAT32 = float(np.finfo(np.float32).smallest_normal)
_SMALLEST_TO_SQUARE = math.sqrt(np.finfo(np.float64).smallest_normal)
_LARGEST_TO_SQUARE = math.sqrt(np.finfo(np.float64).max)


def typical_values(column: Column, cells: Sequence[str], notation: Notation) -> list[float]:
    """Return some distinct values of a column of numbers or dates, in order."""
    distinct = list(dict.fromkeys(cells))
    chosen = distinct[:: max(1, len(distinct) // _CELLS_TO_LOOK_AT)]
    present = [cell for cell in chosen if not notation.is_missing(cell)]
    if column.kind == "date":
        values = {parse_date(cell, column.date_order) for cell in present}
    else:
        values = {float(cell.replace(",", ".")) for cell in present if notation.is_number(cell)}
    return sorted(filter(math.isfinite, values))


def offset_for(values: Sequence[float]) -> float:
    """Return the median if the values lie too close together for their size, and otherwise zero.

    The quartiles decide, so that a code such as 0 or 999999999 among the values does not.
    """
    if len(values) < 2:
        return 0.0
    quarter = len(values) // 4
    middle = values[quarter : len(values) - quarter]
    median = values[len(values) // 2]
    if all(value.is_integer() for value in middle) and abs(median) < _LARGEST_PLAIN_INTEGER:
        return 0.0
    step = math.ldexp(1, math.frexp(median)[1] - _FLOAT32_DIGITS)
    return median if step * _FEWEST_STEPS > middle[-1] - middle[0] else 0.0


def may_be_rounded(cell: str, notation: Notation) -> bool:
    """Return whether a cell is a large number or a time of day, whose neighbours float32 may merge."""
    if is_date(cell):
        return ":" in cell and not parse_date(cell).is_integer()
    return notation.is_number(cell) and abs(float(cell.replace(",", "."))) >= 2**_FLOAT32_DIGITS


def merged_integers(cells: Sequence[str]) -> list[str]:
    """Return two integers that float64 takes for one, if it so merges half of a column's values."""
    if len(next(filter(None, cells), "")) < _DIGITS_OF_ROUNDED_INTEGERS:
        return []
    distinct = sorted(set(cells) - {""})
    by_float: dict[float, list[str]] = {}
    for cell in distinct:
        if re.fullmatch(r"-?[1-9][0-9]+", cell):
            by_float.setdefault(float(cell), []).append(cell)
    merged_count = sum(len(group) - 1 for group in by_float.values())
    if merged_count * 2 < len(distinct):
        return []
    return max(by_float.values(), key=len)[:2]


def have_no_variance(values: Sequence[float]) -> bool:
    """Return whether sorted values differ, but by so little or so much that float64 cannot square that."""
    return len(values) > 1 and not _SMALLEST_TO_SQUARE < values[-1] - values[0] < _LARGEST_TO_SQUARE


def are_too_small(values: Sequence[float]) -> bool:
    """Return whether the values differ, but only below the range of float32."""
    return len(values) > 1 and max(map(abs, values)) < _SMALLEST_FLOAT32
