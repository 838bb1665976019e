"""The parser cuts chunks of delimited text into cells.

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
from guagua_py.data.formats.delimited.scanner import NumberMatrix, PlainScanner
from guagua_py.data.formats.delimited.separator import unclosed_quote
from guagua_py.data.rows.batch import Cells, Problem
from guagua_py.errors import quoted


class DelimitedParser:
    """A parser reads the given columns from the chunks of one file."""

    def __init__(self, dialect: Dialect, columns: Sequence[Column], matrix: NumberMatrix) -> None:
        self._dialect = dialect
        self._columns = columns
        self._matrix = matrix
        self._scanner = PlainScanner(dialect, columns, matrix)
        self._separator = dialect.separator
        self._row_width = None if dialect.is_fixed_width else dialect.width
        self._padding = f' \t"{self._separator.character}'.encode()
        self._arrow_names = [str(position) for position in range(dialect.width)]
        number_types = dict.fromkeys(matrix.row_by_name, pa.from_numpy_dtype(matrix.dtype))
        self._as_numbers = self._conversion(number_types)
        self._as_text = self._conversion({})
        self._header_line = b""
        if dialect.has_header_lines and dialect.header:
            self._header_line = self._separator.character.join(dialect.header).encode()

    def parse(self, chunk: Chunk) -> Cells:
        """Cut a chunk into cells, and list the lines that cannot be cut."""
        text = self._separator.normalize(chunk.utf8(), self._row_width)
        cells = self._parse_clean(text, chunk)
        if cells is None and self._dialect.is_fixed_width:
            truncated = self._truncate_rows(text)
            if truncated is not None:
                text = truncated
                cells = self._parse_clean(text, chunk)
        return cells or self._parse_carefully(text, chunk)

    def _truncate_rows(self, text: bytes) -> bytes | None:
        """Drop the cells beyond `input.width`. Return None if no row has any."""
        mark = self._separator.character.encode()
        width = self._dialect.width
        lines = text.splitlines()
        if all(line.count(mark) < width for line in lines):
            return None
        rows = (line.split(mark, width)[:width] for line in lines)
        return b"".join(mark.join(cells) + b"\n" for cells in rows)

    def _conversion(self, number_types: dict[str, pa.DataType]) -> csv.ConvertOptions:
        types = {str(column.position): number_types.get(column.name, pa.string()) for column in self._columns}
        return csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=self._dialect.notation.missing_variants(),
            decimal_point=self._dialect.notation.decimal_marks,
            check_utf8=False,
        )

    def _read_with_arrow(
        self,
        text: bytes,
        conversion: csv.ConvertOptions,
        on_wrong_width: Callable[[csv.InvalidRow], str] | None,
    ) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(text or b"\n"),
            csv.ReadOptions(column_names=self._arrow_names, use_threads=False, block_size=len(text) + 1),
            csv.ParseOptions(
                delimiter=self._separator.character,
                quote_char='"' if b'"' in text else False,
                invalid_row_handler=on_wrong_width,
            ),
            conversion,
        )

    def _columns_by_name(self, table: pa.Table) -> dict[str, pa.Array]:
        pairs = zip(self._columns, table.columns, strict=False)
        return {column.name: _as_one_array(cells) for column, cells in pairs}

    def _parse_clean(self, text: bytes, chunk: Chunk) -> Cells | None:
        """Parse straight into numbers. Return None if the chunk may have anything wrong in it."""
        parsed = self._scanner.scan(text) or self._parse_clean_with_arrow(text)
        if not parsed:
            return None
        text_columns, numbers = parsed
        return Cells(text_columns, numbers.shape[1], _RowPlaces(text, chunk), numbers=numbers)

    def _parse_clean_with_arrow(self, text: bytes) -> tuple[dict[str, pa.Array], Array] | None:
        try:
            table = self._read_with_arrow(text, self._as_numbers, None)
        except pa.ArrowInvalid:
            return None
        if b'"' in text:
            # An unclosed quote swallows the lines after it without an error.
            lines = [line for line in text.splitlines() if line]
            if len(lines) != table.num_rows or not self._separator.quotes_close(lines[-1]):
                return None
        columns = self._columns_by_name(table)
        text_columns = {}
        numbers = np.zeros((self._matrix.height, table.num_rows), self._matrix.dtype)
        for name, cells in columns.items():
            if name in self._matrix.row_by_name:
                numbers[self._matrix.row_by_name[name]] = cells.to_numpy(zero_copy_only=False)
            else:
                text_columns[name] = cells
        is_all_text = len(text_columns) == len(columns)
        if is_all_text and self._header_line and self._header_line in text.replace(b'"', b""):
            return None  # no column of numbers has tripped over the repeated header
        if all(map(_has_empty_cells, columns.values())):
            return None  # a row may be blank
        if np.isinf(numbers).any():
            return None  # its text may be a word for a missing value, and belongs in the message if not
        return text_columns, numbers

    def _parse_carefully(self, text: bytes, chunk: Chunk) -> Cells:
        """Parse every column as text, and set aside the lines that are not rows of the table."""
        rows, blank_count = self._numbered_rows(text)
        problems = {
            number: unclosed_quote(chunk.place(number))
            for number, line in rows
            if not self._separator.quotes_close(line)
        }
        rows = [(number, line) for number, line in rows if number not in problems]

        def on_wrong_width(row: csv.InvalidRow) -> str:
            number, line = rows[row.number - 1]
            problems[number] = self._wrong_width(chunk.place(number), row.actual_columns, line.decode())
            return "skip"

        rows_text = b"".join(line + b"\n" for _, line in rows)
        table = self._read_with_arrow(rows_text, self._as_text, on_wrong_width)
        line_numbers = [number for number, _ in rows if number not in problems]
        return Cells(
            self._columns_by_name(table),
            table.num_rows,
            lambda row: chunk.place(line_numbers[row]),
            broken=[problems[number] for number in sorted(problems)],
            blank=blank_count,
        )

    def _numbered_rows(self, text: bytes) -> tuple[list[tuple[int, bytes]], int]:
        """Return the lines with content, each after its number, and the count of rows of separators alone."""
        lines = text.splitlines()
        rows = [
            (number, line)
            for number, line in enumerate(lines)
            if line.strip(self._padding) or line.count(b'"') % 2 == 1
        ]
        blank_count = sum(1 for line in lines if line.strip()) - len(rows)
        if self._header_line:  # part files that were joined into one each bring theirs
            header = self._header_line.translate(None, self._padding)
            rows = [(number, line) for number, line in rows if line.translate(None, self._padding) != header]
        return rows, blank_count

    def _wrong_width(self, place: Place, found: int, line: str) -> Problem:
        width = self._dialect.width
        separator = self._separator.text
        if found == 1:
            cause = f"every file must use {separator!r}"
            remedy = "leave others out with a glob such as '*.csv'"
        elif found > width:
            cause = f"column {width} is one too many"
            remedy = f"quote cells that hold {separator!r}"
        else:
            absent = next((column for column in self._columns if column.position == found), f"column {found}")
            cause = f"it ends before {absent}"
            remedy = "complete the row"
        if '"' in line or "\\" in line:
            remedy += ", see input.quote and input.escape"
        shown = quoted(line[:100].replace(self._separator.character, separator))
        fault = f"the row {shown} has {found} columns instead of {width}: {cause}"
        return Problem(place, fault, f"{remedy}, or set input.bad_rows=skip")


class _RowPlaces:
    """It finds the line of a row. Most calls are about the first rows, so it reads no more than it must."""

    def __init__(self, text: bytes, chunk: Chunk) -> None:
        self._text = text
        self._chunk = chunk
        self._line_numbers: list[int] = []
        self._bytes_read = 0

    def __call__(self, row: int) -> Place:
        while len(self._line_numbers) <= row and self._bytes_read < len(self._text):
            self._bytes_read = max(1 << 14, 4 * self._bytes_read)
            lines = self._text[: self._bytes_read].splitlines()
            self._line_numbers = [number for number, line in enumerate(lines) if line]
        return self._chunk.place(self._line_numbers[row])


def _as_one_array(cells: pa.ChunkedArray) -> pa.Array:
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def _has_empty_cells(cells: pa.Array) -> bool:
    if cells.type == pa.string():
        is_empty = pc.equal(pc.ascii_trim_whitespace(cells), "")
        return bool(pc.any(is_empty).as_py())
    return bool(cells.null_count)
