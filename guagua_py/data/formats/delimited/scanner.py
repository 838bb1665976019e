"""Plain delimited text through the C scanner, which gives the same cells as Arrow, several times sooner."""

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


class NumberRows(NamedTuple):
    """Where a parser puts the columns that it may read as numbers, in the matrix of numeric features."""

    by_name: dict[str, int]
    height: int
    dtype: str


class PlainScanner:
    def __init__(self, dialect: Dialect, columns: Sequence[Column], numbers: NumberRows) -> None:
        self._height = numbers.height
        self._texts = [column.name for column in columns if column.name not in numbers.by_name]
        slots = numbers.by_name | {name: -2 - n for n, name in enumerate(self._texts)}
        self._slots = np.full(dialect.width, -1, np.int32)
        self._slots[[column.position or 0 for column in columns]] = [slots[each.name] for each in columns]
        separator, point = dialect.separator.character, dialect.notation.decimal_marks
        gaps = dialect.notation.missing_spellings()
        self._notation = separator.encode(), point.encode(), "".join(f"{gap}\n" for gap in gaps).encode()
        self._applies = (
            COMPILED
            and numbers.dtype == "float32"
            and len(self._texts) < len(columns)  # only a number tells a repeated header from a row
            and separator not in f"0123456789eE+-\0{point}"
            and all(gap.isprintable() for gap in gaps)
        )

    def scan(self, text: bytes) -> tuple[dict[str, pa.Array], Array] | None:
        """The text columns and the numbers, unless the text has anything unusual."""
        if not self._applies:
            return None
        room = min(_scanner.count_lines(text), len(text) // len(self._slots) + 1)
        numbers = np.empty((self._height, room), np.float32)
        spans = np.empty((len(self._texts), 2 * room), np.int32)
        if (rows := _scanner.scan(text, *self._notation, self._slots, room, numbers, spans)) <= 0:
            return None
        # The spans cut the text into one column's cells and, between them, all the rest.
        whole, cells = pa.py_buffer(text), pa.array(np.arange(0, 2 * rows, 2))
        return {
            name: pa.StringArray.from_buffers(2 * rows - 1, pa.py_buffer(own), whole).take(cells)
            for name, own in zip(self._texts, spans, strict=True)
        }, numbers[:, :rows]
