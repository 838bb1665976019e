"""`--by COLUMN` puts rows in groups: dates by their month, and other columns by their value."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.arrays import Array
from guagua_py.config.job import ColumnName, InputSettings
from guagua_py.data.cells.dates import format_date, month_number, to_days
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.cells.text import normalize_number
from guagua_py.data.columns import type_inference
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout
from guagua_py.data.columns.lookup import ColumnLookup
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.formats.sample import Sample, take_sample
from guagua_py.data.rows.batch import Batch
from guagua_py.errors import ConfigError, DataError, quoted

MAX_GROUPS = 250
MISSING_GROUP = "(missing)"
NO_DATE_GROUP = "(not a date)"


@dataclass(frozen=True)
class RowGrouping:
    """A grouping names the group of each row. Its column is the last that the layout passes through."""

    column: Column
    notation: Notation

    def codes(self, batch: Batch) -> tuple[list[str], Array]:
        """Return the names of a batch's groups, and each row's position among those."""
        written = pc.dictionary_encode(batch.passthrough[-1].fill_null(""))
        cells = self.notation.trim(written.dictionary, keeps_quotes=True)
        names = self._months(cells) if self.column.kind == "date" else self._values(cells)
        groups = pc.dictionary_encode(names.fill_null(MISSING_GROUP))
        self.refuse_too_many(groups.dictionary)
        return groups.dictionary.to_pylist(), groups.indices.take(written.indices).to_numpy()

    def rows_by_group(self, batch: Batch) -> Iterator[tuple[str, Array]]:
        """Yield each group's name, with the increasing indices of its rows in the batch."""
        names, codes = self.codes(batch)
        return ((names[code], rows) for code, rows in rows_by_code(codes))

    def refuse_too_many(self, groups: Collection[object]) -> None:
        """Call this wherever groups add up: after each batch, and when shards merge."""
        if len(groups) > MAX_GROUPS:
            found = "months" if self.column.kind == "date" else "different values"
            raise DataError(
                f"--by makes at most {MAX_GROUPS} groups, and {quoted(self.column.name)} has more {found}; "
                "name a coarser column, or select fewer rows with input.where"
            )

    def _months(self, cells: pa.Array) -> pa.Array:
        days = pc.dictionary_encode(pa.array(np.floor(to_days(cells, self.column.date_order))))
        distinct = days.dictionary.to_pylist()
        months = [NO_DATE_GROUP if np.isnan(day) else format_date(day)[:7] for day in distinct]
        return pc.if_else(cells.is_valid(), pa.array(months, pa.string()).take(days.indices), None)

    def _values(self, cells: pa.Array) -> pa.Array:
        """Take 2 and 2.0 for one value, but leave a code such as 007 as it is."""
        distinct = cells.to_pylist()
        names = [cell if cell is None or cell.isdigit() else normalize_number(cell) for cell in distinct]
        return pa.array(names, pa.string())


def grouped_by(
    name: ColumnName, layout: Layout, files: Sequence[InputFile], settings: InputSettings
) -> tuple[Layout, RowGrouping]:
    """Return a layout that also passes the column through, and the grouping that reads it."""
    known_names = [column.name for column in layout.columns] if layout.named else []
    known_format: Any = layout.file_format.name
    sample = take_sample(files, replace(settings, format=known_format), known_names)
    found = ColumnLookup(sample, layout.columns).one(name, "--by")
    column = next(column for column in layout.columns if column.name == found)
    if layout.file_format.is_sparse and column.position is not None:
        raise ConfigError(
            "--by needs a column, and LIBSVM lines have none; use folders such as month=2026-01"
        )
    notation = layout.notation.keeping(column.kept_words)
    if column.role == "ignored" and column.kind != "date":
        column = _as_date_if_it_is_one(column, sample, notation, settings)
    return replace(layout, passthrough=(*layout.passthrough, found)), RowGrouping(column, notation)


def rows_by_code(codes: Array) -> Iterator[tuple[int, Array]]:
    """Yield each code that occurs, with the increasing indices of its rows."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sort numbers by size, then text with `q2` before `q10`, and put the rows without a value last.

    If all the values name months, they are in the order of the year.
    """
    ordered = sorted(names, key=_natural_key)
    if all(month_number(name) for name in ordered if name != MISSING_GROUP):
        ordered.sort(key=lambda name: month_number(name) or math.inf)
    return ordered


def _natural_key(name: str) -> tuple[object, ...]:
    if name in (NO_DATE_GROUP, MISSING_GROUP):
        return 2, name == MISSING_GROUP
    if Notation(".", ()).is_number(name):
        return 0, float(name), name
    parts = re.split(r"([0-9]{1,30})", name.casefold())
    return 1, [int(part) if position % 2 else part for position, part in enumerate(parts)], name


def _as_date_if_it_is_one(
    column: Column, sample: Sample, notation: Notation, settings: InputSettings
) -> Column:
    """Training has not typed a column that it does not use, so the first rows decide."""
    name = column.name if column.position is None else sample.columns[column.position].name
    present = [cell for cell in sample.cells[name] if not notation.is_missing(cell)]
    if present:
        kind = type_inference.kind_of(present, list(filter(notation.is_word, present)), notation)
    else:
        kind = type_inference.kind_of_type(sample.types.get(name, pa.null()))
    if kind != "date":
        return column
    column = replace(column, kind="date")
    return type_inference.with_date_order(column, present, settings.date_order, sample.file_name)
