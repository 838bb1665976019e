"""The C scanner parses plain delimited text into the same cells as Arrow, several times sooner."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from guagua_py.arrays import Array
from guagua_py.data.columns.column import Column
from guagua_py.data.formats.delimited.dialect import Dialect

try:
    from guagua_py.data.formats.delimited import _scanner
except ImportError:
    COMPILED = False
else:
    COMPILED = True


_SKIPPED_SLOT = -1
_FIRST_TEXT_SLOT = -2  # the text columns count down from here, as scanner.c expects


class NumberMatrix(NamedTuple):
    """A parser puts the columns that it may read as numbers into a matrix with a row per numeric feature."""

    row_by_name: dict[str, int]
    height: int
    dtype: str


class PlainScanner:
    """A scanner reads the chunks of one file, or gives up on a chunk and leaves it to Arrow."""

    def __init__(self, dialect: Dialect, columns: Sequence[Column], matrix: NumberMatrix) -> None:
        self._height = matrix.height
        self._text_names = [column.name for column in columns if column.name not in matrix.row_by_name]
        text_slots = {name: _FIRST_TEXT_SLOT - index for index, name in enumerate(self._text_names)}
        slot_by_name = matrix.row_by_name | text_slots
        self._slots = np.full(dialect.width, _SKIPPED_SLOT, np.int32)
        positions = [column.position or 0 for column in columns]
        self._slots[positions] = [slot_by_name[column.name] for column in columns]

        separator = dialect.separator.character
        point = dialect.notation.decimal_marks
        missing_words = dialect.notation.missing_variants()
        self._separator = separator.encode()
        self._point = point.encode()
        self._missing = "".join(f"{word}\n" for word in missing_words).encode()
        self._is_usable = (
            COMPILED
            and matrix.dtype == "float32"
            and len(self._text_names) < len(columns)  # only a number tells a repeated header from a row
            and separator not in f"0123456789eE+-\0{point}"
            and all(word.isprintable() for word in missing_words)
        )

    def scan(self, text: bytes) -> tuple[dict[str, pa.Array], Array] | None:
        """Return the text columns and the matrix of numbers, or None if the text has anything unusual."""
        if not self._is_usable:
            return None
        most_rows = len(text) // len(self._slots) + 1  # blank lines must not make the matrix huge
        capacity = min(_scanner.count_lines(text), most_rows)
        numbers = np.empty((self._height, capacity), np.float32)
        spans = np.empty((len(self._text_names), 2 * capacity), np.int32)
        rows = _scanner.scan(
            text, self._separator, self._point, self._missing, self._slots, capacity, numbers, spans
        )
        if rows <= 0:
            return None
        # A column's spans cut the text into pieces: the even ones are its cells, the odd ones all the rest.
        buffer = pa.py_buffer(text)
        even_pieces = pa.array(np.arange(0, 2 * rows, 2))
        text_columns = {}
        for name, offsets in zip(self._text_names, spans, strict=True):
            pieces = pa.StringArray.from_buffers(2 * rows - 1, pa.py_buffer(offsets), buffer)
            text_columns[name] = pieces.take(even_pieces)
        return text_columns, numbers[:, :rows]
