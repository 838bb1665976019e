"""A separator cuts a line into cells. This module also finds the one that a file uses."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.files.lines import MAX_LINE_BYTES, Place
from guagua_py.data.formats.delimited.quoting import Quoting, Rewriter, quoting_for
from guagua_py.data.rows.batch import Problem
from guagua_py.errors import ConfigError

SEPARATORS = ("\x01", "\t", ";", "|", ",", "||", "::", "~", "^", " ")

_SUBSTITUTE = "\x1f"
_ROWS_TO_SCORE = 10

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


@dataclass(frozen=True)
class Separator:
    """A separator is any text. One space stands for any run of spaces and tabs."""

    text: str
    quoting: Quoting = field(default_factory=Quoting)
    drops_lone_quotes: bool = False
    """Under `input.reading_version=1`, a name or a first cell such as 5" loses its quote."""

    @classmethod
    def under(cls, text: str, settings: InputSettings) -> "Separator":
        """Return a separator with the quoting that the settings imply."""
        for key, character in (("input.quote", settings.quote), ("input.escape", settings.escape)):
            if character in text:
                raise ConfigError(f"{key} is {character!r}, which is in the separator; change one of them")
        return cls(text, quoting_for(text, settings), settings.reading_version == 1)

    @property
    def character(self) -> str:
        """This character separates the cells after `normalize`."""
        is_plain = len(self.text) == 1 and self.text.isascii() and self.text != " "
        return self.text if is_plain else _SUBSTITUTE

    def normalize(self, lines: bytes, width: int | None = None) -> bytes:
        """Write lines as the parsers need them: with `character` between cells, and quoted as in RFC 4180."""
        lines = self._rewriter.rewrite(lines, width)
        if self.character == self.text:
            return lines
        substitute = _SUBSTITUTE.encode()
        is_whitespace = self.text == " "
        if is_whitespace:
            stripped = [line.strip() for line in lines.splitlines()]
            lines = b"\n".join([*stripped, b""])
        pattern = rb"[ \t]+" if is_whitespace else re.escape(self.text.encode())
        if b'"' in lines:
            return re.sub(rb'("[^"\r\n]*")|' + pattern, lambda match: match[1] or substitute, lines)
        if is_whitespace and (b"  " in lines or b"\t" in lines):
            return re.sub(pattern, substitute, lines)
        return lines.replace(self.text.encode(), substitute)

    @cached_property
    def _rewriter(self) -> Rewriter:
        return Rewriter(self.quoting, self.text)

    def quotes_close(self, normalized_line: bytes) -> bool:
        """Return whether every quoted cell ends on this line."""
        return b'"' not in normalized_line or bool(self._closed_line.fullmatch(normalized_line))

    @cached_property
    def _closed_line(self) -> re.Pattern[bytes]:
        mark = re.escape(self.character.encode())
        cell = rb'(?:"(?:[^"]++|"")*+"|(?!"))[^' + mark + rb"]*+"
        return re.compile(cell + b"(?:" + mark + cell + b")*+")

    def cells(self, line: bytes) -> list[str]:
        """Cut one line into cells, without the spaces and quotes around them."""
        reader = csv.reader([self.normalize(line).decode()], delimiter=self.character)
        cells = [cell.strip() for cell in next(reader, [])]
        return [self._without_quotes(cell) for cell in cells] if b'"' in line else cells

    def _without_quotes(self, cell: str) -> str:
        is_quoted = cell.startswith('"') and cell.endswith('"')
        return cell.strip('"').strip() if is_quoted or self.drops_lone_quotes else cell


def unclosed_quote(place: Place) -> Problem:
    """Describe a line for which `quotes_close` is False."""
    remedy = (
        "close it, set input.multiline=true if cells hold line breaks, or see input.quote and input.escape"
    )
    return Problem(place, "a quote is not closed on this line", remedy)


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Return the most common count of cells, and of two such the larger."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


class _Score(NamedTuple):
    """A separator is compared with others by these fields, in this order."""

    makes_columns: bool
    cuts_most_rows_equally: bool
    is_plausible: bool
    number_count: int
    minus_empty_count: int


def find_separator(lines: Sequence[bytes], settings: InputSettings) -> Separator:
    """Return the separator that cuts most lines equally, and into the most numbers."""
    notation = Notation(".,", settings.missing)
    texts = [text for text in SEPARATORS if settings.quote not in text and settings.escape not in text]
    present = [
        Separator.under(text, settings) for text in texts if any(text.encode() in line for line in lines)
    ]
    scores = {separator: _score(separator, lines, notation) for separator in present}
    candidates = [separator for separator in present if scores[separator].makes_columns]
    return max(candidates, key=scores.__getitem__, default=Separator.under(",", settings))


def _score(separator: Separator, lines: Sequence[bytes], notation: Notation) -> _Score:
    rows = [separator.cells(line) for line in lines]
    width = usual_width(rows)
    regular_rows = [cells for cells in rows if len(cells) == width]
    last_rows = regular_rows[-_ROWS_TO_SCORE:]
    cells = [cell for row in last_rows for cell in row]
    number_count = sum(map(notation.is_number, cells)) * len(regular_rows) // len(last_rows)
    # Spaces also stand within words and dates, so they win only where nearly all else is a number.
    is_plausible = separator.text != " " or sum(map(notation.is_word, cells)) * 4 < len(cells)
    return _Score(width > 1, len(regular_rows) * 2 >= len(rows), is_plausible, number_count, -cells.count(""))
