"""For `input.multiline`, this module wraps a stream so that every row is on one line."""

import re
from typing import Any

# A quote opens a cell only where no letter or digit stands before it, unlike the one in 5".
_QUOTED = rb'(?<!\w)"(?:[^"]++|"")*+(?:"|\Z)'
_ROW = re.compile(rb'((?:[^"\r\n]++|' + _QUOTED + rb'|")*+)(\r\n|\n|\r(?=.)|\Z)', re.DOTALL)
_BREAK = re.compile(rb"\r\n|\n|\r")
_BADLY_CLOSED = re.compile(rb'(?<!\w)"(?:[^"]++|"")*+(?:"(\w)?|(\Z))')
_READ_BYTES = 1 << 20


class JoinedRows:
    """This stream turns a line break in quotes into a space.

    The break returns as a blank line after its row, so that lines keep their numbers. A quote that is
    never properly closed is left as it is, for the parser to report.
    """

    def __init__(self, stream: Any, max_row_bytes: int) -> None:
        self._stream = stream
        self._max_row_bytes = max_row_bytes
        self._ready = b""
        self._unfinished_row = b""

    def read(self, size: int) -> bytes:
        has_more = True
        while has_more and len(self._ready) < size:
            has_more = self._fill()
        data = self._ready[:size]
        self._ready = self._ready[size:]
        return data

    def _fill(self) -> bool:
        """Make more rows ready. Return False at the end of the stream."""
        more = self._stream.read(max(_READ_BYTES, len(self._unfinished_row)))
        data = self._unfinished_row + more
        self._unfinished_row = b""
        rows = [self._ready]
        for match in _ROW.finditer(data):
            row, line_end = match.groups()
            if not line_end and more and len(row) <= self._max_row_bytes:
                self._unfinished_row = row
                break
            if b'"' in row and _BREAK.search(row) and _quotes_close(row):
                row, breaks = _BREAK.subn(b" ", row)
                line_end += (line_end or b"\n") * breaks
            rows.append(row + line_end)
        self._ready = b"".join(rows)
        return bool(more)


def _quotes_close(row: bytes) -> bool:
    # The pattern's groups catch a letter after a closing quote, and the end of the row before one.
    return all(match.lastindex is None for match in _BADLY_CLOSED.finditer(row))
