"""New rows that are unlike those of training are counted and pointed out, for any kind of model."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.cells.dates import format_date
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats.special_values import find_special
from guagua_py.data.table.schema import Schema
from guagua_py.errors import listing, quoted

InputCounts: TypeAlias = dict[str, dict[str, int]]
"""Each finding has a count of rows for each column that it applies to."""

_MISSING = "missing values were filled in"
_KEPT_MISSING = "values are missing"
_UNKNOWN = "values are rare or new"
_FAR_OUTSIDE = "values lie far outside those of training"

_FAR_RANGE_WIDTHS = 3
_FAR_DEVIATIONS = 100
"""A model of the first release has no ranges, so it goes by the standard deviation."""


class InputNotice(NamedTuple):
    text: str
    subjects: set[tuple[str, str, bool]]
    """Each is a finding, a column, and whether most rows are affected."""


class InputChecker:
    def __init__(self, schema: Schema, takes_raw_values: bool = False) -> None:
        self._schema = schema
        self._missing_finding = _KEPT_MISSING if takes_raw_values else _MISSING
        self._numeric = schema.features("number", "date")
        self._special = schema.special_values
        offsets = np.array([column.offset for column in self._numeric])
        lowest, highest = _usual_bounds(schema)
        self._lowest = lowest - offsets
        self._highest = highest - offsets

    def count(self, features: Features) -> InputCounts:
        missing: dict[str, int] = {}
        unknown: dict[str, int] = {}
        for encoder in self._schema.encoders:
            missing |= encoder.count_missing(features)
            unknown |= encoder.count_unknown(features)
        numbers = features.numbers
        if self._special:
            numbers = np.where(find_special(numbers, self._numeric, self._special), np.nan, numbers)
        reaches_below = np.fmin.reduce(numbers, axis=1, initial=np.inf) < self._lowest
        reaches_above = np.fmax.reduce(numbers, axis=1, initial=-np.inf) > self._highest
        far_outside = {}
        for n in np.flatnonzero(reaches_below | reaches_above):
            is_far = (numbers[n] < self._lowest[n]) | (numbers[n] > self._highest[n])
            far_outside[self._numeric[n].name] = int(is_far.sum())
        return {
            self._missing_finding: _found(missing),
            _UNKNOWN: _found(unknown),
            _FAR_OUTSIDE: _found(far_outside),
        }

    def notices(self, counts: InputCounts, rows: int) -> Iterator[InputNotice]:
        """Yield a line for each finding, with the columns that it affects most first."""
        for finding, by_column in counts.items():
            remarks = self._trained_values() if finding == _FAR_OUTSIDE and by_column else {}
            most_first = sorted(by_column.items(), key=lambda item: -item[1])
            shares = [
                f"{count:,} ({count / rows:.0%}) in {quoted(name)}{remarks.get(name, '')}"
                for name, count in most_first
            ]
            if shares:
                subjects = {(finding, name, count * 2 > rows) for name, count in most_first}
                yield InputNotice(f"{finding}: {listing(shares)}", subjects)

    def _trained_values(self) -> dict[str, str]:
        schema = self._schema
        remarks = {}
        for n, column in enumerate(self._numeric):
            # Seven digits would show the rounding of float32, but times in seconds need ten.
            digits = 6 if abs(schema.mean[n]) < 1000 * schema.scale[n] else 12
            show = format_date if column.kind == "date" else f"{{:.{digits}g}}".format
            if schema.minimum:
                remarks[column.name] = f" (trained on {show(schema.minimum[n])} to {show(schema.maximum[n])})"
            else:
                remarks[column.name] = f" (trained around {show(schema.mean[n])})"
        return remarks


def _usual_bounds(schema: Schema) -> tuple[Array, Array]:
    if not schema.minimum:
        margin = _FAR_DEVIATIONS * np.array(schema.scale)
        return np.array(schema.mean) - margin, np.array(schema.mean) + margin
    minimum = np.array(schema.minimum)
    maximum = np.array(schema.maximum)
    margin = _FAR_RANGE_WIDTHS * (maximum - minimum)
    return minimum - margin, maximum + margin


def _found(counts: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count}
