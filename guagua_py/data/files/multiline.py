"""For `input.multiline`: a stream in which every row is on one line."""

import re
from typing import Any

# A quote opens a cell only where no letter or digit stands before it, unlike the one in 5".
_QUOTED = rb'(?<!\w)"(?:[^"]++|"")*+(?:"|\Z)'
_ROW = re.compile(rb'((?:[^"\r\n]++|' + _QUOTED + rb'|")*+)(\r\n|\n|\r(?=.)|\Z)', re.DOTALL)
_BREAK = re.compile(rb"\r\n|\n|\r")
_BADLY_CLOSED = re.compile(rb'(?<!\w)"(?:[^"]++|"")*+(?:"(\w)?|(\Z))')
_READ_BYTES = 1 << 20


class JoinedRows:
    """A line break in quotes becomes a space. It returns as a blank line after its row, so lines keep
    their numbers. A quote that is never properly closed is left as it is, for the parser to report."""

    def __init__(self, stream: Any, max_row_bytes: int) -> None:
        self._stream, self._max_row_bytes = stream, max_row_bytes
        self._ready, self._unfinished = b"", b""

    def read(self, size: int) -> bytes:
        while len(self._ready) < size and self._fill():
            pass
        data, self._ready = self._ready[:size], self._ready[size:]
        return data

    def _fill(self) -> bool:
        more = self._stream.read(max(_READ_BYTES, len(self._unfinished)))
        data, self._unfinished = self._unfinished + more, b""
        rows = [self._ready]
        for match in _ROW.finditer(data):
            row, end = match.groups()
            if not end and more and len(row) <= self._max_row_bytes:
                self._unfinished = row
                break
            if (
                b'"' in row
                and _BREAK.search(row)
                and all(each.lastindex is None for each in _BADLY_CLOSED.finditer(row))
            ):
                row, breaks = _BREAK.subn(b" ", row)
                end += (end or b"\n") * breaks
            rows.append(row + end)
        self._ready = b"".join(rows)
        return bool(more)
