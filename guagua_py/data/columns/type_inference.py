"""This module infers from the first rows whether a column holds numbers, dates, categories or an id."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa

from guagua_py.data.cells.dates import format_date, is_date, parse_date, possible_orders
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.cells.text import is_text_type
from guagua_py.data.columns.column import Column, Kind
from guagua_py.errors import DataError, quoted

_FORMATTED_NUMBER = re.compile(r"[-+(]?[$€£¥]?\s?-?\d+([.,'’\s]\d{3})*([.,]\d+)?\s?[%$€£)]?")  # noqa: RUF001
_ID_NAME = re.compile(r"(?i:(.*[_ .-])?id)|.*[a-z]I[dD]")
_ROWS_TO_TELL_AN_ID = 50
_FAR_AHEAD = parse_date("2045-01-01")

log = logging.getLogger(__name__)


def kind_of(present: Sequence[str], words: Sequence[str], notation: Notation) -> Kind:
    """Return the kind of most cells, so that a stray value does not retype its column.

    `present` has the cells that are not missing, and `words` those of them that are no numbers.
    """
    if _are_dates(present, has_words=bool(words)):
        return "date"
    if len(words) * 2 <= len(present) or undeclared_missing_word(present, notation):
        return "number"
    return "category"


def kind_of_type(arrow_type: pa.DataType) -> Kind:
    """Return the kind of a column of which only the type in its file's schema is known."""
    if pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type):
        return "date"
    if is_text_type(arrow_type) or pa.types.is_boolean(arrow_type):
        return "category"
    return "number"


def formatted_number(words: Sequence[str]) -> str | None:
    """Return an example, if most words are numbers with units or thousands separators."""
    formatted = [word for word in words if _FORMATTED_NUMBER.fullmatch(word)]
    return formatted[0] if len(formatted) * 2 > len(words) else None


def _are_dates(cells: Sequence[str], has_words: bool) -> bool:
    if has_words:
        return sum(map(is_date, cells)) * 2 > len(cells)
    # Numbers are dates only if every one is like 20260131.
    return bool(cells) and all(len(cell) == 8 for cell in cells) and all(map(is_date, cells))


def undeclared_missing_word(cells: Iterable[str], notation: Notation) -> str | None:
    """Find a word that stands for a missing value: one of a word or two among many different numbers."""
    distinct = set(cells)
    words = sorted(filter(notation.is_word, distinct))
    if 1 <= len(words) <= 2 and len(distinct) >= 12:
        return words[0]
    return None


def with_date_order(column: Column, cells: Sequence[str], setting: str, source: str) -> Column:
    """Return the column with its date order. Where the cells leave that open, its earlier order stands."""
    orders = possible_orders(cells) if setting == "auto" else [setting]
    if len(orders) == 1:
        _mention_short_years(column, cells, orders[0])
        return replace(column, date_order=orders[0])
    if column.date_order in orders:
        log.warning(
            f"{source}: the dates in {column} can be read in several ways, and are taken as "
            f"{column.date_order}, as in training; input.date_order changes that"
        )
        return column
    example = next(filter(is_date, cells))
    raise DataError(
        f"{source}: in {column}, a date such as {quoted(example)} "
        f"can be read in several ways; set input.date_order to {' or '.join(orders)}"
    )


def _mention_short_years(column: Column, cells: Sequence[str], order: str) -> None:
    for cell in cells:
        days = parse_date(cell, order)
        if days > _FAR_AHEAD:
            year = format_date(days)[:4]
            if year not in cell:
                log.warning(
                    f"{column} holds {quoted(cell)}, which is read as {year}; "
                    "if not, save four digits of years"
                )
                return


def is_row_id(name: str, cells: Sequence[str]) -> bool:
    """Return whether the cells are whole numbers, all different, that count up or are named like an id."""
    if len(cells) < _ROWS_TO_TELL_AN_ID or len(set(cells)) < len(cells):
        return False
    if not all(re.fullmatch(r"[0-9]{1,30}", cell) for cell in cells):
        return False
    if _ID_NAME.fullmatch(name):
        return True
    return all(int(later) - int(earlier) == 1 for earlier, later in pairwise(cells))
