"""This module decides whether a cell holds a number, a missing value or a word, and reads the numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from guagua_py.arrays import Array


def format_number(number: float) -> str:
    """Return one name for a number, however a file wrote it."""
    if number.is_integer() and abs(number) < 1e16:
        return str(int(number))
    return repr(number)


@dataclass(frozen=True)
class Notation:
    """A notation is how a file writes its numbers and its missing values."""

    decimal_marks: str
    missing_words: tuple[str, ...]

    @cached_property
    def _missing(self) -> frozenset[str]:
        return frozenset(["", *(word.lower() for word in self.missing_words)])

    @cached_property
    def _number(self) -> re.Pattern[str]:
        point = f"[{self.decimal_marks}]"
        digits = f"(?:[0-9]+(?:{point}[0-9]*)?|{point}[0-9]+)"
        return re.compile(f"(?i)^[-+]?(?:{digits}(?:e[-+]?[0-9]+)?|inf|infinity)$", re.ASCII)

    def is_number(self, cell: str) -> bool:
        return bool(self._number.match(cell))

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in self._missing

    def is_word(self, cell: str) -> bool:
        return not self.is_missing(cell) and not self.is_number(cell)

    def holds_numbers(self, cells: Iterable[str]) -> bool:
        """Decide by majority, so that a stray word is reported as such and does not retype its column."""
        numbers = words = 0
        for cell in cells:
            if self.is_number(cell):
                numbers += 1
            elif not self.is_missing(cell):
                words += 1
        return numbers >= words

    def missing_variants(self) -> list[str]:
        """Return the likely ways to write a missing value, for a parser that compares exactly."""
        words = {""}
        for word in self.missing_words:
            words |= {word, word.lower(), word.upper()}
        after_a_space = {f" {word}" for word in words}
        return sorted(words | after_a_space)

    def trim(self, cells: pa.Array) -> pa.Array:
        """Remove the spaces and quotes around each cell, and turn missing values into nulls."""
        cells = pc.utf8_trim_whitespace(cells)
        if pc.any(pc.starts_with(cells, '"')).as_py():
            cells = pc.replace_substring_regex(cells, r'^"\s*(.*?)\s*"$', r"\1")
        is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(self._missing)))
        return pc.if_else(is_missing, None, cells)

    def numbers(self, trimmed: pa.Array, dtype: DTypeLike) -> Array:
        """Parse trimmed cells. A cell that is missing, or is no number, becomes NaN."""
        is_number = pc.match_substring_regex(trimmed, self._number.pattern)
        cells = pc.if_else(is_number, trimmed, None)
        if "," in self.decimal_marks:
            cells = pc.replace_substring(cells, ",", ".")
        numbers = pc.cast(cells, pa.from_numpy_dtype(dtype))
        return np.asarray(numbers.to_numpy(zero_copy_only=False))
