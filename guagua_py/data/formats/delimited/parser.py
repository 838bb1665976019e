"""Cuts chunks of delimited text into cells.

A clean chunk is parsed straight into numbers, by the C scanner if it is plain and else by Arrow.
Any other is read again as text, so that what is wrong can be named or coped with.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from guagua_py.arrays import Array
from guagua_py.data.columns.column import Column
from guagua_py.data.files.lines import Chunk, Place
from guagua_py.data.formats.delimited.dialect import Dialect
from guagua_py.data.formats.delimited.scanner import NumberRows, PlainScanner
from guagua_py.data.formats.delimited.separator import UNCLOSED_QUOTE
from guagua_py.data.rows.batch import Cells, Problem
from guagua_py.errors import quoted


class DelimitedParser:
    def __init__(self, dialect: Dialect, columns: Sequence[Column], numbers: NumberRows) -> None:
        self._dialect, self._columns, self._numbers = dialect, columns, numbers
        self._scanner = PlainScanner(dialect, columns, numbers)
        number_types = dict.fromkeys(numbers.by_name, pa.from_numpy_dtype(numbers.dtype))
        self._separator = dialect.separator
        self._filler = f' \t"{self._separator.character}'.encode()
        self._names = [str(position) for position in range(dialect.width)]
        self._as_numbers, self._as_text = self._conversion(number_types), self._conversion({})
        header = dialect.header if dialect.header_lines else None
        self._header_line = self._separator.character.join(header).encode() if header else None

    def parse(self, chunk: Chunk) -> Cells:
        text = self._separator.normalise(chunk.utf8())
        if self._dialect.is_fixed:
            mark, width = self._separator.character.encode(), self._dialect.width
            if cells := self._parse_clean(text, chunk):
                return cells
            lines = text.splitlines()
            if all(line.count(mark) < width for line in lines):
                return self._parse_carefully(text, chunk)
            text = b"".join(mark.join(line.split(mark, width)[:width]) + b"\n" for line in lines)
        return self._parse_clean(text, chunk) or self._parse_carefully(text, chunk)

    def _conversion(self, number_types: dict[str, pa.DataType]) -> csv.ConvertOptions:
        types = {str(column.position): number_types.get(column.name, pa.string()) for column in self._columns}
        return csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=self._dialect.notation.missing_spellings(),
            decimal_point=self._dialect.notation.decimal_marks,
            check_utf8=False,
        )

    def _read(
        self,
        text: bytes,
        conversion: csv.ConvertOptions,
        on_wrong_width: Callable[[csv.InvalidRow], str] | None,
    ) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(text or b"\n"),
            csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(text) + 1),
            csv.ParseOptions(
                delimiter=self._separator.character,
                quote_char='"' if b'"' in text else False,
                invalid_row_handler=on_wrong_width,
            ),
            conversion,
        )

    def _cells(self, table: pa.Table) -> dict[str, pa.Array]:
        found = zip(self._columns, table.columns, strict=False)
        return {
            column.name: cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
            for column, cells in found
        }

    def _parse_clean(self, text: bytes, chunk: Chunk) -> Cells | None:
        if not (parsed := self._scanner.scan(text) or self._read_clean(text)):
            return None
        texts, numbers = parsed
        return Cells(texts, numbers.shape[1], _places(text, chunk), numbers=numbers)

    def _read_clean(self, text: bytes) -> tuple[dict[str, pa.Array], Array] | None:
        try:
            table = self._read(text, self._as_numbers, None)
        except pa.ArrowInvalid:
            return None
        if b'"' in text:
            # An unclosed quote swallows the lines after it without an error.
            lines = [line for line in text.splitlines() if line]
            if len(lines) != table.num_rows or not self._separator.quotes_close(lines[-1]):
                return None
        columns, rows = self._cells(table), self._numbers.by_name
        texts = {name: cells for name, cells in columns.items() if name not in rows}
        numbers = np.zeros((self._numbers.height, table.num_rows), self._numbers.dtype)
        for name in columns.keys() - texts.keys():
            numbers[rows[name]] = columns[name].to_numpy(zero_copy_only=False)
        may_repeat_header = len(texts) == len(columns) and self._header_line
        if (
            (may_repeat_header and may_repeat_header in text.replace(b'"', b""))
            or all(map(_has_gaps, columns.values()))
            # An infinity's text may be a word for a gap, and belongs in the message if not.
            or np.isinf(numbers).any()
        ):
            return None
        return texts, numbers

    def _parse_carefully(self, text: bytes, chunk: Chunk) -> Cells:
        lines = text.splitlines()
        numbered = [
            (n, line) for n, line in enumerate(lines) if line.strip(self._filler) or line.count(b'"') % 2
        ]
        blank = sum(bool(line.strip()) for line in lines) - len(numbered)
        if self._header_line:  # part files that were joined into one each bring theirs
            header = self._header_line.translate(None, self._filler)
            numbered = [(n, line) for n, line in numbered if line.translate(None, self._filler) != header]
        faults = {n: UNCLOSED_QUOTE for n, line in numbered if not self._separator.quotes_close(line)}
        numbered = [(n, line) for n, line in numbered if n not in faults]

        def on_wrong_width(row: csv.InvalidRow) -> str:
            n, line = numbered[row.number - 1]
            faults[n] = self._wrong_width(row.actual_columns, line.decode())
            return "skip"

        table = self._read(b"".join(line + b"\n" for _, line in numbered), self._as_text, on_wrong_width)
        line_numbers = [n for n, _ in numbered if n not in faults]
        broken = [Problem(chunk.place(n), faults[n]) for n in sorted(faults)]
        return Cells(
            self._cells(table), table.num_rows, lambda row: chunk.place(line_numbers[row]), broken, blank
        )

    def _wrong_width(self, found: int, line: str) -> str:
        width = self._dialect.width
        shown = quoted(line[:100].replace(self._separator.character, self._separator.text))
        if found == 1:
            remedy = (
                f"every file must use {self._separator.text!r}; leave others out with a glob such as '*.csv'"
            )
        elif found > width:
            remedy = f"column {width} is one too many; quote cells that hold {self._separator.text!r}"
        else:
            absent = next((each for each in self._columns if each.position == found), f"column {found}")
            remedy = f"it ends before {absent}; complete the row"
        return f"the row {shown} has {found} columns instead of {width}: {remedy}, or set input.bad_rows=skip"


def _places(text: bytes, chunk: Chunk) -> Callable[[int], Place]:
    """From a row to its line. Most calls are about the first rows, so it looks no further than it must."""
    line_numbers, size = list[int](), 1 << 14

    def place(row: int) -> Place:
        nonlocal line_numbers, size
        while len(line_numbers) <= row and size < 4 * len(text) + (1 << 15):
            line_numbers, size = [n for n, line in enumerate(text[:size].splitlines()) if line], 4 * size
        return chunk.place(line_numbers[row])

    return place


def _has_gaps(cells: pa.Array) -> bool:
    """Only where every column has some can a row be blank."""
    if cells.type == pa.string():
        return bool(pc.any(pc.equal(pc.ascii_trim_whitespace(cells), "")).as_py())
    return bool(cells.null_count)
