"""This module decides whether a cell holds a number, a missing value or a word, and reads the numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from guagua_py.arrays import Array

FIRST_ROUNDED_INTEGER = 2**53
"""From here on, float64 takes neighbouring integers for one."""


def format_number(number: float) -> str:
    """Return one name for a number, however a file wrote it."""
    if number.is_integer() and abs(number) < 1e16:
        return str(int(number))
    return repr(number)


def is_usual_spelling(number: str) -> bool:
    """Return whether a number is written as labels are named, unlike 007, 1.10 and 1e3."""
    if re.fullmatch(r"-?[1-9][0-9]*", number):
        return True
    return number == format_number(float(number.replace(",", ".")))


@dataclass(frozen=True)
class Notation:
    """A notation is how a file writes its numbers and its missing values."""

    decimal_marks: str
    missing_words: tuple[str, ...]
    rounds_integers: bool = False
    """Under `input.reading_version=1`, labels and filters see a long integer as the nearest float64."""

    def keeping(self, words: Iterable[str]) -> "Notation":
        """Return the notation of a column in which these words are not missing values."""
        kept = {word.lower() for word in words}
        if not kept:
            return self
        return replace(self, missing_words=tuple(w for w in self.missing_words if w.lower() not in kept))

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

    def trim(self, written: pa.Array, keeps_quotes: bool = False) -> pa.Array:
        """Remove the spaces and quotes around each cell, and turn missing values into nulls.

        With `keeps_quotes`, only quotes after a space go: a parser has removed all others that enclose cells.
        """
        cells = pc.utf8_trim_whitespace(written)
        if pc.any(pc.starts_with(cells, '"')).as_py():
            bare = pc.replace_substring_regex(cells, r'^"\s*(.*?)\s*"$', r"\1")
            cells = pc.if_else(pc.starts_with(written, '"'), cells, bare) if keeps_quotes else bare
        is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(self._missing)))
        return pc.if_else(is_missing, None, cells)

    def plain_numbers(self, cells: pa.Array) -> Array | None:
        """Parse untrimmed text as float64 in one quick step. Return None if a cell needs more care."""
        if self.decimal_marks != "." or cells.type != pa.string():
            return None
        is_missing = pc.is_in(cells, pa.array(self.missing_variants()))
        try:
            numbers = pc.cast(pc.if_else(is_missing, None, cells), pa.float64())
        except pa.ArrowInvalid:
            return None
        values = np.asarray(numbers.to_numpy(zero_copy_only=False))
        is_plain = np.isfinite(values).sum() + numbers.null_count == len(values)
        return values if is_plain else None

    def numbers(self, trimmed: pa.Array, dtype: DTypeLike) -> Array:
        """Parse trimmed cells. A cell that is missing, or is no number, becomes NaN."""
        is_number = pc.match_substring_regex(trimmed, self._number.pattern)
        cells = pc.if_else(is_number, trimmed, None)
        if "," in self.decimal_marks:
            cells = pc.replace_substring(cells, ",", ".")
        numbers = pc.cast(cells, pa.from_numpy_dtype(dtype))
        return np.asarray(numbers.to_numpy(zero_copy_only=False))
