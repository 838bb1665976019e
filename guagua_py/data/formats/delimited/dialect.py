"""A dialect is how delimited files are written: their separator, decimal mark and header."""

from dataclasses import dataclass

from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.formats.delimited.separator import Separator


@dataclass(frozen=True)
class Dialect:
    """All files of one input share a dialect, but each may order its columns by a header of its own."""

    separator: Separator
    notation: Notation
    width: int
    header: tuple[str, ...] | None
    """The columns have these names, from a header line or a header file."""
    has_header_lines: bool
    """It is True where a file may start with a header line."""
    is_fixed_width: bool = False
    """Under `input.width`, every line is a row of numbers, of which the first `width` count."""
    may_have_summary_lines: bool = False
