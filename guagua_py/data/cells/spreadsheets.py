"""Text that goes into a CSV file must stay text when a spreadsheet opens it."""

from guagua_py.data.cells.numbers_and_missing import Notation

_NUMBERS = Notation(".,", ())


def without_formula(text: str) -> str:
    """A spreadsheet would run text like =1+1 as a formula."""
    is_formula = len(text) > 1 and text[0] in "=+-@" and not _NUMBERS.is_number(text)
    return f"'{text}" if is_formula else text
