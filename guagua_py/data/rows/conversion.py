"""From cells to typed rows, for every format: filters them, converts them, and finds the bad ones."""

import re
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from guagua_py.arrays import Array
from guagua_py.config.job import InputSettings
from guagua_py.data.cells.dates import to_days
from guagua_py.data.cells.text import as_text, fold, fold_all, map_distinct
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout
from guagua_py.data.rows.batch import MAX_EXAMPLES, Batch, Cells, Features, Problem
from guagua_py.data.rows.where_filter import Condition, Reading
from guagua_py.errors import DataError, quoted

_CORRECT = "correct it, list it in input.missing if it means a gap, or set input.bad_rows=skip"


class RowConverter:
    def __init__(self, layout: Layout, settings: InputSettings, dtype: DTypeLike) -> None:
        self._layout, self._settings, self._dtype = layout, settings, np.dtype(dtype)
        self._notation = layout.notation
        self._condition = Condition(settings.where) if settings.where else None
        self._by_name = {column.name.lower(): column for column in layout.columns}

    def refine(self, cells: Cells) -> Batch:
        layout, verdicts = self._layout, _Verdicts(cells)
        if self._condition:
            holds = self._condition.holds(partial(self._for_condition, verdicts))
            verdicts.wanted = np.asarray(holds.fill_null(False)) | verdicts.bad
        numeric = layout.numeric_features
        numbers = (
            np.empty((len(numeric), cells.rows), self._dtype) if cells.numbers is None else cells.numbers
        )
        for n, column in enumerate(numeric):
            if column.name in cells.columns:
                numbers[n] = self._values(column, column.kind, self._dtype, verdicts, is_feature=True)
            if self._settings.gaps == "refuse":
                verdicts.condemn(np.isnan(numbers[n]), partial(_no_value, column))
        gaps = np.isnan(numbers) if self._settings.gaps == "zero" else np.zeros((0, cells.rows), bool)
        numbers[: len(gaps)][gaps] = 0
        verdicts.zeroed = gaps.sum(axis=0)
        others = [
            cells.columns[column.name] if column.kind == "sparse" else self._text(column, cells)
            for column in layout.other_features
        ]
        label, weight, key = map(layout.with_role, ("label", "weight", "key"))
        labels = self._labels(label, verdicts) if label else None
        weights = self._weights(weight, verdicts) if weight else None
        keys = _hashes(self._text(key, cells)) if key else None
        carried = [as_text(cells.columns[name]) for name in layout.carried]

        problems = verdicts.problems()
        if problems and self._settings.bad_rows == "fail":
            raise DataError(str(problems[0]))
        features, kept = Features(numbers, others), np.flatnonzero(verdicts.wanted & ~verdicts.bad)
        if len(kept) < cells.rows:
            features, carried = features.take(kept), [column.take(kept) for column in carried]
            labels, weights, keys = (
                None if each is None else each.take(kept) for each in (labels, weights, keys)
            )
        filtered, skipped = int((~verdicts.wanted).sum()), int(verdicts.bad.sum()) + len(cells.broken)
        return Batch(
            features,
            lambda row: cells.place(int(kept[row])),
            labels,
            weights,
            keys,
            carried,
            filtered,
            skipped,
            problems,
            int(verdicts.zeroed[kept].sum()),
        )

    def _text(self, column: Column, cells: Cells) -> pa.Array:
        return map_distinct(as_text(cells.columns[column.name]), self._notation.trim)

    def _for_condition(self, verdicts: "_Verdicts", name: str, reading: Reading) -> pa.Array:
        column = self._by_name[name]
        if reading == "text":
            return fold_all(self._text(column, verdicts.cells))
        return pa.array(self._values(column, reading, np.dtype(np.float64), verdicts), from_pandas=True)

    def _values(
        self, column: Column, kind: str, dtype: np.dtype, verdicts: "_Verdicts", is_feature: bool = False
    ) -> Array:
        """A column as numbers or as days."""
        cells = verdicts.cells.columns[column.name]
        with np.errstate(over="ignore"):
            if kind == "number" and (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
                values = cells.to_numpy(zero_copy_only=False).astype(dtype, copy=False)
                bad = np.isinf(values)
            else:
                if not (
                    kind == "date" and (pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type))
                ):
                    cells = self._notation.trim(as_text(cells))
                values = (
                    to_days(cells, column.date_order)
                    if kind == "date"
                    else self._notation.numbers(cells, dtype)
                )
                bad = ~np.isfinite(values) & np.asarray(cells.is_valid())
        if is_feature and self._settings.gaps == "zero":
            return np.where(bad, np.nan, values)
        verdicts.condemn(bad, lambda row: self._bad_value(column, kind, str(cells[row].as_py()), dtype))
        return np.asarray(values)

    def _bad_value(self, column: Column, kind: str, cell: str, dtype: np.dtype) -> str:
        if kind == "date":
            fault = f"is not a date like the others; set input.date_order, {_CORRECT}"
        elif self._notation.is_number(cell):
            fault = f"is too large for {dtype}; {_CORRECT}"
        elif re.fullmatch(r"[-+]?[\d.,' ]*\d", cell):
            fault = (
                f"is not a number with the decimal mark {self._notation.decimal_marks!r}; "
                "set input.decimal, or save the file without thousands separators"
            )
        else:
            fault = f"is not a number; {_CORRECT}; if it belongs there, see input.categorical or input.header"
        return f"{column} holds {quoted(cell)}, which {fault}"

    def _labels(self, column: Column, verdicts: "_Verdicts") -> pa.Array:
        written = as_text(verdicts.cells.columns[column.name]).fill_null("")
        encoded = pc.dictionary_encode(written)
        names = self._notation.trim(encoded.dictionary)
        for old, new in self._settings.label_map.items():
            names = pc.if_else(pc.equal(pc.utf8_trim_whitespace(encoded.dictionary), old), new, names)
        numbers = self._notation.numbers(names, np.float64)
        which = encoded.indices.to_numpy()
        if self._settings.gaps == "zero" and column.kind == "number":
            unread = ~np.isfinite(numbers)
            names, numbers = pc.if_else(pa.array(unread), "0", names), np.where(unread, 0, numbers)
            verdicts.zeroed += unread[which]

        def fault(text: str) -> Callable[[int], str]:
            return lambda row: (
                f"the label {quoted(written[row].as_py())} in {column} {text}; "
                "correct it, rename it with input.label_map, or set input.bad_rows=skip"
            )

        verdicts.condemn(
            (np.asarray(names.is_null()) | (np.abs(numbers) > 1e38))[which],
            fault("is missing or out of range"),
        )
        if column.kind == "number":
            verdicts.condemn(np.isnan(numbers)[which], fault("is not a number like the others"))
        return names.take(encoded.indices)

    def _weights(self, column: Column, verdicts: "_Verdicts") -> Array:
        weights = self._values(column, "number", self._dtype, verdicts)
        verdicts.condemn(
            ~((weights >= 0) & (weights <= 1e15)),
            lambda row: f"the weight in {column} is {weights[row]}; it must be a number from 0 to 1e15",
        )
        return weights


class _Verdicts:
    """Which rows `input.where` wants, and which of those are bad."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.wanted, self.bad = np.ones(cells.rows, bool), np.zeros(cells.rows, bool)
        self.zeroed = np.zeros(cells.rows, np.int64)
        self._problems = cells.broken[:MAX_EXAMPLES]

    def condemn(self, rows: Array, reason: Callable[[int], str]) -> None:
        if rows.any():
            new = np.flatnonzero(rows & self.wanted & ~self.bad)
            self.bad[new] = True
            self._problems += [
                Problem(self.cells.place(row), reason(row)) for row in new[:MAX_EXAMPLES].tolist()
            ]

    def problems(self) -> list[Problem]:
        return sorted(self._problems, key=lambda problem: problem.place.line)[:MAX_EXAMPLES]


def _no_value(column: Column, row: int) -> str:
    return f"{column} has no value; fill it in, or see input.gaps"


def _hashes(keys: pa.Array) -> Array:
    def hashed(distinct: pa.Array) -> pa.Array:
        return pa.array([zlib.crc32(fold(key).encode()) for key in distinct.to_pylist()], pa.uint64())

    return np.asarray(map_distinct(keys.fill_null(""), hashed).to_numpy())
