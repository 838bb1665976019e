"""What the text of a cell means: a number, a missing value, or a word."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from guagua_py.arrays import Array
from guagua_py.errors import DataError

_NUMBER = r"[-+]?(?:(?:[0-9]+(?:POINT[0-9]*)?|POINT[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"
_DECIMAL = re.compile(r"[-+]?[0-9]{1,15}([.,][0-9]+)?(e[-+][0-9]+)?")


def spell(number: float) -> str:
    """One name for a number, however a file wrote it."""
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


def fold(cell: str) -> str:
    """What is left of a category or key without its letter case, and with a number spelled one way."""
    cell = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    if cell.isascii() and cell.isdigit():
        return cell.lstrip("0") or "0"
    return spell(float(cell.replace(",", "."))) if _DECIMAL.fullmatch(cell) else cell


def as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        raise DataError(
            f"a column of type {cells.type} cannot be read; leave it out with input.ignore"
        ) from None


def map_distinct(cells: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Applies `change` to each distinct value once."""
    encoded = pc.dictionary_encode(cells)
    return change(encoded.dictionary).take(encoded.indices)


def fold_all(cells: pa.Array) -> pa.Array:
    return map_distinct(cells, lambda words: pa.array(map(fold, words.to_pylist()), pa.string()))


def _number_pattern(decimal_marks: str) -> str:
    return "(?i)^" + _NUMBER.replace("POINT", f"[{decimal_marks}]") + "$"


@dataclass(frozen=True)
class Notation:
    """How a file writes its numbers and its gaps."""

    decimal_marks: str
    missing_words: tuple[str, ...]

    @cached_property
    def _missing(self) -> frozenset[str]:
        return frozenset(["", *(word.lower() for word in self.missing_words)])

    @cached_property
    def _number(self) -> re.Pattern[str]:
        return re.compile(_number_pattern(self.decimal_marks), re.ASCII)

    def is_number(self, cell: str) -> bool:
        return bool(self._number.match(cell))

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in self._missing

    def is_word(self, cell: str) -> bool:
        return not self.is_missing(cell) and not self.is_number(cell)

    def holds_numbers(self, cells: Iterable[str]) -> bool:
        """By majority, so that a stray word is reported as such and does not retype its column."""
        return sum(self.is_number(cell) or -self.is_word(cell) for cell in cells) >= 0

    def missing_spellings(self) -> list[str]:
        """The likely ones, for a parser that compares exactly."""
        words = {case(word) for word in ("", *self.missing_words) for case in (str, str.lower, str.upper)}
        return sorted(words | {f" {word}" for word in words})

    def trim(self, cells: pa.Array) -> pa.Array:
        """Without the spaces and quotes around each cell, and with nulls for missing values."""
        cells = pc.utf8_trim_whitespace(cells)
        if pc.any(pc.starts_with(cells, '"')).as_py():
            cells = pc.replace_substring_regex(cells, r'^"\s*(.*?)\s*"$', r"\1")
        return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(sorted(self._missing))), None, cells)

    def numbers(self, trimmed: pa.Array, dtype: DTypeLike) -> Array:
        """NaN where a cell is missing or is no number."""
        cells = pc.if_else(pc.match_substring_regex(trimmed, self._number.pattern), trimmed, None)
        if "," in self.decimal_marks:
            cells = pc.replace_substring(cells, ",", ".")
        return np.asarray(pc.cast(cells, pa.from_numpy_dtype(dtype)).to_numpy(zero_copy_only=False))
