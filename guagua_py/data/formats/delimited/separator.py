"""What separates the cells of a line, and how that is found."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from guagua_py.data.cells.text import Notation
from guagua_py.data.files.lines import MAX_LINE_BYTES

SEPARATORS = ("\x01", "\t", ";", "|", ",", "||", "::", "~", "^", " ")
UNCLOSED_QUOTE = (
    "a quote is not closed on this line; close it, or set input.multiline=true if cells hold line breaks"
)

_STAND_IN = "\x1f"

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


@dataclass(frozen=True)
class Separator:
    """One space stands for any run of spaces and tabs."""

    text: str

    @property
    def character(self) -> str:
        """What separates the cells after `normalise`."""
        return self.text if len(self.text) == 1 and self.text.isascii() and self.text != " " else _STAND_IN

    def normalise(self, lines: bytes) -> bytes:
        """Parsers split on one ASCII character, so other separators are replaced, except inside quotes."""
        if self.character == self.text:
            return lines
        stand_in, pattern = _STAND_IN.encode(), re.escape(self.text.encode())
        if self.text == " ":
            lines, pattern = b"\n".join([*(line.strip() for line in lines.splitlines()), b""]), rb"[ \t]+"
        if b'"' in lines:
            return re.sub(rb'("[^"\r\n]*")|' + pattern, lambda match: match[1] or stand_in, lines)
        if self.text == " " and (b"  " in lines or b"\t" in lines):
            return re.sub(pattern, stand_in, lines)
        return lines.replace(self.text.encode(), stand_in)

    def quotes_close(self, normalised_line: bytes) -> bool:
        return b'"' not in normalised_line or bool(self._closed_line.fullmatch(normalised_line))

    @cached_property
    def _closed_line(self) -> re.Pattern[bytes]:
        mark = re.escape(self.character.encode())
        cell = rb'(?:"(?:[^"]++|"")*+"|(?!"))[^' + mark + rb"]*+"
        return re.compile(cell + b"(?:" + mark + cell + b")*+")

    def cells(self, line: bytes) -> list[str]:
        row = next(csv.reader([self.normalise(line).decode()], delimiter=self.character), [])
        return [cell.strip().strip('"').strip() for cell in row]


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def find_separator(texts: Sequence[bytes], notation: Notation) -> Separator:
    """The one that cuts most rows equally, and into the most numbers."""

    def merit(separator: Separator) -> tuple[bool, bool, bool, int, int]:
        rows = [separator.cells(text) for text in texts]
        width = usual_width(rows)
        regular = [cells for cells in rows if len(cells) == width]
        cells = [cell for row in regular[-10:] for cell in row]
        numbers = sum(map(notation.is_number, cells)) * len(regular) // len(regular[-10:])
        # Spaces also stand within words and dates, so they win only where all else is a number.
        is_likely = separator.text != " " or sum(map(notation.is_word, cells)) * 4 < len(cells)
        return width > 1, len(regular) * 2 >= len(rows), is_likely, numbers, -cells.count("")

    present = [Separator(mark) for mark in SEPARATORS if any(mark.encode() in text for text in texts)]
    merits = {separator: merit(separator) for separator in present}
    return max((each for each in present if merits[each][0]), key=merits.__getitem__, default=Separator(","))
