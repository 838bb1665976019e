"""For `input.multiline`, this module wraps a stream so that every row is on one line."""

import re
from typing import Any

# The patterns write the quote as " and the escape as ~.
# A quote opens a cell only where no letter or digit stands before it, unlike the one in 5".
_ROW_END = rb"(\r\n|\n|\r(?=.)|\r?\Z)"
_ROW = rb'((?:[^"\r\n]++|(?<!\w)"(?:[^"]++|"")*+(?:"|\Z)|")*+)' + _ROW_END
_CELL_END = rb"(?=[,;|:^\x7e\x01\s]|\Z)"
_QUOTED_WITH_ESCAPES = rb'(?<!\w)"(?:[^"~]++|~.?)*+(?:"' + _CELL_END + rb"|(?P<open>\Z))"
_ROW_WITH_ESCAPES = rb'((?:[^"~\r\n]++|~["~]?|' + _QUOTED_WITH_ESCAPES + rb")*+)" + _ROW_END
_BADLY_CLOSED = rb'(?<!\w)"(?:[^"]++|"")*+(?:"(\w)?|(\Z))'
_BREAK = re.compile(rb"\r\n|\n|\r")
_READ_BYTES = 1 << 20


class JoinedRows:
    """This stream turns a line break in quotes into a space.

    The break returns as a blank line after its row, so that lines keep their numbers. A quote that is
    never properly closed is left as it is, for the parser to report.
    """

    def __init__(self, stream: Any, max_row_bytes: int, quote: str = '"', escape: str = "") -> None:
        self._quote = quote.encode()
        self._escaped_quote = (escape + quote).encode() if escape else None
        self._row = _compile(_ROW, quote, escape)
        self._row_with_escapes = _compile(_ROW_WITH_ESCAPES, quote, escape or quote)
        self._badly_closed = _compile(_BADLY_CLOSED, quote, escape)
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
        start = 0
        while start < len(data):
            match = self._match_row(data, start, is_all=not more)
            row = match[1]
            line_end = data[match.end(1) : match.end()]
            start = match.end()
            if more and start == len(data) and len(row) <= self._max_row_bytes:
                self._unfinished_row = match[0]
                break
            if self._quote in row and _BREAK.search(row) and self._quotes_close(match):
                row, breaks = _BREAK.subn(b" ", row)
                line_end += (line_end or b"\n") * breaks
            rows.append(row + line_end)
        self._ready = b"".join(rows)
        return bool(more)

    def _match_row(self, data: bytes, start: int, is_all: bool) -> re.Match[bytes]:
        """Take an escape as such only where the row's quotes then close, unlike those of "C:\\"."""
        match = self._row.match(data, start)
        assert match is not None  # any text starts with a row
        if not self._escaped_quote or self._escaped_quote not in match[1]:
            return match
        escaped = self._row_with_escapes.match(data, start)
        if escaped is None:
            return match
        may_yet_close = not is_all and len(escaped[1]) <= self._max_row_bytes
        return escaped if escaped["open"] is None or may_yet_close else match

    def _quotes_close(self, row: re.Match[bytes]) -> bool:
        if row.re is self._row_with_escapes:
            return True
        # The pattern's groups catch a letter after a closing quote, and the end of the row before one.
        return all(match.lastindex is None for match in self._badly_closed.finditer(row[1]))


def _compile(pattern: bytes, quote: str, escape: str) -> re.Pattern[bytes]:
    characters = {b'"': re.escape(quote.encode()), b"~": re.escape(escape.encode())}
    return re.compile(re.sub(rb'["~]', lambda match: characters[match[0]], pattern), re.DOTALL)
