"""Spreadsheets and database shells write totals, row counts and notes under a table. These are no rows.

Only the end of a chunk is looked at, and a file's last lines are read again only if that may be such a line.
"""

import math
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Chunk, Line, lines_of, read_chunks
from guagua_py.data.files.splits import Split
from guagua_py.data.formats.delimited.separator import Separator
from guagua_py.errors import DataError

_TAIL_BYTES = 1 << 20
_FIRST_LOOK_BYTES = 1 << 10
_MOST_LINES = 10
_ROWS_TO_TRUST_TOTAL = 30
_ROWS_TO_TRUST_OTHER_WORDS = 1000
_ROWS_TO_COMPARE = 8
_COLUMNS_TO_COMPARE = 12
_FLOAT32_ROUNDING = 1e-6

_WORDS = "totals?|totale|totaal|sum|summe|gesamt|all|average|avg|mean|median|count|min|max"
_WORD_CELL = re.compile(rf"(?i)((grand|sub|overall)[ _-]?)?({_WORDS})( ?:| \(.*\))?")
_WORD_IN_LINE = re.compile(rf"(?i)({_WORDS})\b".encode())
_NOTE = re.compile(
    r"""(?ix)
    [(\[]? \d[\d,.]* \s (rows?|records?) \b
    | (total\s)? (number\sof\s)? (rows|records|(row|record)[\s_]?count) \W+ \d
    | (time\staken|elapsed|(grand\s)?total|sources?|notes?) \s? :
    | (generated|exported|created|printed|downloaded) (:|\s(on|at|by|from)\b)
    | \W* end\sof\s(file|report|data) | (eof|trailer) \b | page\s\d | copyright\s | © | \#\s
    """
)


@dataclass(frozen=True)
class SummaryFinder:
    """A finder gives the same answer for a file, however that is cut into splits and chunks."""

    file: InputFile
    separator: Separator
    width: int
    notation: Notation
    data_offset: int = 0

    def separate(self, chunk: Chunk) -> tuple[Chunk, list[Line]]:
        """Return a chunk without its summary lines, and those lines."""
        try:
            if not self._may_end_in_summary(chunk) or not self._summary:
                return chunk, []
        except DataError:  # the parser meets the file's first fault, rather than its last
            return chunk, []
        end = chunk.offset + len(chunk.data)
        rows_bytes = max(0, self._summary[0].start - chunk.offset)
        own_lines = [line for line in self._summary if chunk.offset <= line.start < end]
        return replace(chunk, data=chunk.data[:rows_bytes]), own_lines

    def count_at_end(self, lines: Sequence[Line]) -> int:
        """Return how many summary lines a small file's first lines reach."""
        if self.file.size > _TAIL_BYTES or not self._may_be_summary(lines):
            return 0
        return sum(line.start <= lines[-1].start for line in self._summary)

    def _may_end_in_summary(self, chunk: Chunk) -> bool:
        if chunk.stored_position < self.file.size - _TAIL_BYTES:
            return False
        lines = self._end_of(chunk)
        has_too_few_to_compare = len(lines) <= _ROWS_TO_COMPARE and chunk.offset > self.data_offset
        return has_too_few_to_compare or self._may_be_summary(lines)

    def _end_of(self, chunk: Chunk) -> list[Line]:
        """Return enough of a chunk's last lines to compare the very last with the others."""
        size = _FIRST_LOOK_BYTES
        while size < len(chunk.data):
            lines = self._with_content(lines_of(chunk.last_lines(size)))
            if len(lines) > _ROWS_TO_COMPARE:
                return lines
            size *= 4
        return self._with_content(lines_of(chunk))

    def _may_be_summary(self, lines: Sequence[Line]) -> bool:
        """Return whether the last of these lines looks like a summary line."""
        if not lines:
            return False
        return self._is_note(lines[-1]) or bool(self._word_in(lines[-1])) or self._ends_far_larger(lines)

    @cached_property
    def _summary(self) -> list[Line]:
        """It starts at a line that is surely no row, and all lines from there on look like summary lines."""
        start = max(0, self.file.size - _TAIL_BYTES) if self.file.is_splittable else 0
        chunks = deque(read_chunks(Split(self.file, start, self.file.size), chunk_bytes=_TAIL_BYTES), 2)
        lines = self._with_content(line for chunk in chunks for line in lines_of(chunk))
        first = len(lines)
        for index in reversed(range(len(lines))[1:][-_MOST_LINES:]):
            if not self._may_be_summary(lines[: index + 1]) or self._has_recurring_word(lines[index], lines):
                break
            if self._is_surely_no_row(lines[index], lines[:index]):
                first = index
            elif not self._word_in(lines[index]):
                break
        return lines[first:]

    def _has_recurring_word(self, line: Line, lines: Sequence[Line]) -> bool:
        """A table of aggregates may well have many rows that are named Total."""
        word = self._word_in(line)
        if not word:
            return False
        others = (self._cells(other) for other in lines if word.encode() in other.text and other is not line)
        return any(word in cells and self._numbers(cells) for cells in others)

    def _is_surely_no_row(self, line: Line, above: Sequence[Line]) -> bool:
        cells = self._cells(line)
        word = self._word_in(line)
        if self._is_note(line) or (word and len(cells) != self.width):
            return True
        # Among a few rows, as in a file to score, a new word may just be another category.
        rows_to_trust = _ROWS_TO_TRUST_TOTAL if "total" in word.lower() else _ROWS_TO_TRUST_OTHER_WORDS
        if word and len(above) >= rows_to_trust:
            return True
        return self._holds_aggregates(cells, above, may_be_means=bool(word))

    def _is_note(self, line: Line) -> bool:
        if not _NOTE.match(line.text.decode().strip(self._padding)):
            return False
        cells = self._cells(line)
        return len(cells) != self.width or (sum(map(bool, cells)) == 1 and bool(cells[0]))

    def _word_in(self, line: Line) -> str:
        """Return a word such as Total, if a line has nothing else but figures."""
        if not _WORD_IN_LINE.search(line.text):
            return ""
        words = {
            cell for cell in self._cells(line) if self.notation.is_word(cell) and re.search(r"[^\W\d]", cell)
        }
        word = words.pop() if len(words) == 1 else ""
        return word if _WORD_CELL.fullmatch(word) else ""

    def _ends_far_larger(self, lines: Sequence[Line]) -> bool:
        """Return whether the last line may be sums without a word, in a file small enough to add it up."""
        if self.file.size > _TAIL_BYTES or len(lines) <= _ROWS_TO_COMPARE:
            return False
        rows = [self._cells(line)[:_COLUMNS_TO_COMPARE] for line in lines[-_ROWS_TO_COMPARE - 1 :]]
        *others, last = map(self._numbers, rows)
        are_larger = [
            abs(number) > 2 * max(abs(other.get(position, 0)) for other in others)
            for position, number in last.items()
        ]
        return bool(are_larger) and sum(are_larger) * 2 >= len(are_larger)

    def _holds_aggregates(self, cells: Sequence[str], above: Sequence[Line], may_be_means: bool) -> bool:
        """Return whether most of a line's numbers are the sums of their columns, or else their means."""
        rows = [self._numbers(row) for row in map(self._cells, above) if len(row) == self.width]
        figures = {position: figure for position, figure in self._numbers(cells).items() if figure}
        matches = 0
        for position, figure in figures.items():
            values = [row[position] for row in rows if position in row]
            decimals = len(cells[position].replace(",", ".").partition(".")[2])
            if len(values) > 1 and _rounds_to(sum(values), figure, decimals):
                matches += 1
            elif may_be_means and decimals and len(values) > _ROWS_TO_COMPARE:
                matches += _rounds_to(sum(values) / len(values), figure, decimals)
        return matches * 2 > len(figures)

    def _numbers(self, cells: Sequence[str]) -> dict[int, float]:
        return {
            position: float(cell.replace(",", "."))
            for position, cell in enumerate(cells)
            if self.notation.is_number(cell)
        }

    def _cells(self, line: Line) -> list[str]:
        return self.separator.cells(line.text)

    def _with_content(self, lines: Iterable[Line]) -> list[Line]:
        padding = self._padding.encode()
        return [line for line in lines if line.text.strip(padding)]

    @property
    def _padding(self) -> str:
        return f' \t"{self.separator.text}'


def _rounds_to(exact: float, figure: float, decimals: int) -> bool:
    return math.isclose(exact, figure, rel_tol=_FLOAT32_ROUNDING, abs_tol=0.5 * 10**-decimals)
