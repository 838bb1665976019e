"""This module tells codes from quantities, where both are written in digits."""

import re
from collections.abc import Sequence

from guagua_py.data.cells.numbers_and_missing import Notation

_CODE_NAME = re.compile(r"(?i:(.*[_ .-])?(id|code|zip|(zip|post|postal)code))|.*[a-z](I[dD]|Code)")
_CODE_WITH_LETTERS = re.compile(r"[A-Za-z]{1,3}-?[0-9][\w.]*")
_LEADING_ZERO = re.compile(r"0[0-9]+(\.[0-9]+)?")
_FEWEST_EXAMPLES = 3
_SMALLEST_SHARE_OF_FEW_CODES = 0.05
_LONGEST_PADDED_CODE = 6  # longer ones are more often the amounts of a fixed-width export
_MOST_CODES_WITH_FRACTIONS = 20


def are_codes(name: str, present: Sequence[str], words: Sequence[str]) -> bool:
    """Return whether cells that are mostly numbers are codes. `words` has those that are no numbers."""
    if words:
        return _have_letters_like_codes(words, len(present))
    return _are_padded_with_zeros(present) or _are_named_as_codes(name, present)


def may_be_sorted_codes(name: str, cells: Sequence[str]) -> bool:
    """Return whether a column is named like codes, and its first cells are too few different ones to tell."""
    return bool(_CODE_NAME.fullmatch(name)) and len(set(cells)) < _FEWEST_EXAMPLES


def are_quantities_as_text(cells: Sequence[str], notation: Notation) -> bool:
    """Return whether a column that a schema calls text shows why numbers would have become text."""
    distinct = set(cells) - {""}
    if any(map(notation.is_word, distinct)):
        return False
    if any(map(notation.is_missing, distinct)):
        return True
    return len(distinct) > _MOST_CODES_WITH_FRACTIONS and not all(map(str.isdigit, distinct))


def _have_letters_like_codes(words: Sequence[str], cell_count: int) -> bool:
    """Recognise V57 among 250.8 and 414. A slip or two, or a unit as in 5kg, stays a bad value."""
    codes = [word for word in words if _CODE_WITH_LETTERS.fullmatch(word)]
    if len(codes) * 2 <= len(words) or len(codes) < _FEWEST_EXAMPLES:
        return False
    return len(set(codes)) >= _FEWEST_EXAMPLES or len(codes) >= cell_count * _SMALLEST_SHARE_OF_FEW_CODES


def _are_padded_with_zeros(cells: Sequence[str]) -> bool:
    padded = list(filter(_LEADING_ZERO.fullmatch, cells))
    if len(padded) < _FEWEST_EXAMPLES or max(map(len, cells)) > _LONGEST_PADDED_CODE:
        return False
    fraction_lengths = {len(cell.partition(".")[2]) for cell in cells}
    return fraction_lengths == {0} or len(fraction_lengths) > 1


def _are_named_as_codes(name: str, cells: Sequence[str]) -> bool:
    if not _CODE_NAME.fullmatch(name):
        return False
    distinct = set(cells)
    are_whole = all(cell.removesuffix(".0").isdigit() for cell in distinct)
    return are_whole and _FEWEST_EXAMPLES <= len(distinct) < len(cells)
