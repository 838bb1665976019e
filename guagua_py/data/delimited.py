"""Parses chunks of delimited text with Arrow.

A clean chunk is parsed straight into numbers. Any other is read again as text, which finds what is wrong
and where, or copes with it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
from pyarrow import csv

from guagua_py.arrays import Array
from guagua_py.data.layout import Column, Layout
from guagua_py.data.lines import Chunk, Place
from guagua_py.errors import DataError, quoted


@dataclass(frozen=True)
class Batch:
    numbers: Array
    """Of shape (features, rows), with NaN for a missing value."""
    labels: pa.Array | None
    place: Callable[[int], Place]
    """Where a row stands in its file."""


class DelimitedParser:
    def __init__(self, layout: Layout, dtype: str) -> None:
        self._layout, self._dtype = layout, np.dtype(dtype)
        self._features, self._label = layout.features, layout.label
        self._notation = layout.dialect.notation
        self._separator = layout.dialect.separator
        self._filler = f' \t"{self._separator.character}'.encode()
        self._names = [str(position) for position in range(layout.dialect.width)]
        self._as_numbers = self._conversion(pa.from_numpy_dtype(self._dtype))
        self._as_text = self._conversion(pa.string())
        mark = re.escape(self._separator.character.encode())
        cell = rb'(?:"(?:[^"]++|"")*+"|(?!"))[^' + mark + rb"]*+"
        self._closed_quotes = re.compile(cell + b"(?:" + mark + cell + b")*+")

    def parse(self, chunk: Chunk) -> Batch:
        text = self._separator.normalise(chunk.utf8())
        return self._parse_clean(text, chunk) or self._parse_carefully(text, chunk)

    def _conversion(self, feature_type: pa.DataType) -> csv.ConvertOptions:
        types = {str(column.position): feature_type for column in self._features}
        types |= {str(self._label.position): pa.string()} if self._label else {}
        return csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=self._notation.missing_spellings(),
            decimal_point=self._notation.decimal_marks,
            check_utf8=False,
        )

    def _read(
        self,
        text: bytes,
        conversion: csv.ConvertOptions,
        on_wrong_width: Callable[[csv.InvalidRow], str] | None,
    ) -> pa.Table:
        if not text:
            return pa.schema(conversion.column_types).empty_table()
        return csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(text) + 1),
            csv.ParseOptions(
                delimiter=self._separator.character,
                quote_char='"' if b'"' in text else False,
                invalid_row_handler=on_wrong_width,
            ),
            conversion,
        )

    def _parse_clean(self, text: bytes, chunk: Chunk) -> Batch | None:
        try:
            table = self._read(text, self._as_numbers, None)
        except pa.ArrowInvalid:
            return None
        if b'"' in text:
            # An unclosed quote swallows the lines after it without an error.
            lines = [line for line in text.splitlines() if line]
            if len(lines) != table.num_rows or not self._closed_quotes.fullmatch(lines[-1]):
                return None
        numbers = np.empty((len(self._features), table.num_rows), self._dtype)
        for into, column in zip(numbers, self._features, strict=True):
            into[:] = table[str(column.position)].to_numpy()
        may_hold_blank_rows = np.isnan(numbers[0]).any() and np.isnan(numbers).all(axis=0).any()
        if may_hold_blank_rows or np.isinf(numbers).any():
            return None
        line_numbers = cache(lambda: [n for n, line in enumerate(text.splitlines()) if line])
        return Batch(numbers, self._labels(table), lambda row: chunk.place(line_numbers()[row]))

    def _parse_carefully(self, text: bytes, chunk: Chunk) -> Batch:
        numbered = [(n, line) for n, line in enumerate(text.splitlines()) if line.strip(self._filler)]
        numbered = self._without_repeated_headers(numbered)
        problems: dict[int, str] = {}
        for n, line in numbered:
            if b'"' in line and not self._closed_quotes.fullmatch(line):
                problems[n] = "a quote is not closed on this line; close it, and keep each row on one line"
        numbered = [(n, line) for n, line in numbered if n not in problems]

        def on_wrong_width(row: csv.InvalidRow) -> str:
            problems[numbered[row.number - 1][0]] = self._wrong_width(row.actual_columns, row.text)
            return "skip"

        table = self._read(b"".join(line + b"\n" for _, line in numbered), self._as_text, on_wrong_width)
        line_numbers = [n for n, _ in numbered if n not in problems]
        numbers = np.empty((len(self._features), table.num_rows), self._dtype)
        for into, column in zip(numbers, self._features, strict=True):
            cells = self._notation.trim(table[str(column.position)].combine_chunks())
            into[:] = self._notation.numbers(cells, self._dtype)
            for row in np.flatnonzero(~np.isfinite(into) & np.asarray(cells.is_valid()))[:1]:
                problems.setdefault(
                    line_numbers[row],
                    self._bad_value(column, cells[row].as_py(), line_numbers[row] + chunk.offset == 0),
                )
        if problems:
            raise DataError(f"{chunk.place(min(problems))}: {problems[min(problems)]}")
        return Batch(numbers, self._labels(table), lambda row: chunk.place(line_numbers[row]))

    def _labels(self, table: pa.Table) -> pa.Array | None:
        return table[str(self._label.position)].combine_chunks() if self._label else None

    def _without_repeated_headers(self, numbered: Sequence[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
        """Part files that were joined into one each bring their header."""
        dialect = self._layout.dialect
        if not dialect.header or not dialect.header_lines:
            return list(numbered)
        header = "".join(dialect.header).encode().translate(None, self._filler)
        return [(n, line) for n, line in numbered if line.translate(None, self._filler) != header]

    def _wrong_width(self, found: int, line: str) -> str:
        width = self._layout.dialect.width
        shown = quoted(line.replace(self._separator.character, self._separator.text))
        if found > width:
            remedy = f"column {width} is one too many; quote cells that hold {self._separator.text!r}"
        else:
            absent = next(
                (each for each in self._layout.columns if each.position == found), f"column {found}"
            )
            remedy = f"it ends before {absent}; complete or remove the row"
        return f"the row {shown} has {found} columns instead of {width}: {remedy}"

    def _bad_value(self, column: Column, cell: str, is_first_line: bool) -> str:
        if self._notation.is_number(cell):
            return (
                f"{column} holds {quoted(cell)}, which is too large for {self._dtype}; "
                "correct it, or list it in input.missing"
            )
        if is_first_line:
            remedy = "if the line is a header, set input.header=true, and give every file the same names"
        elif re.fullmatch(r"[-+]?[\d.,' ]*\d", cell):
            remedy = (
                f"the decimal mark is taken to be {self._notation.decimal_marks!r}; "
                "set input.decimal, or save the file without thousands separators"
            )
        else:
            remedy = "correct it, or list it in input.missing if it means that the value is missing"
        return f"{column} holds {quoted(cell)}, which is not a number; {remedy}"
