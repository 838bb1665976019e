"""Whether a column holds numbers, dates or categories, judged from the first rows."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from guagua_py.data.cells.dates import is_date, parse_date, possible_orders, spell_date
from guagua_py.data.cells.text import Notation
from guagua_py.data.columns.column import Column
from guagua_py.errors import DataError, quoted

_DRESSED_NUMBER = re.compile(r"[-+(]?[$€£¥]?\s?-?\d+([.,'’\s]\d{3})*([.,]\d+)?\s?[%$€£)]?")  # noqa: RUF001
_ID_NAME = re.compile(r"(?i:(.*[_ .-])?id)|.*[a-z]I[dD]")
_ROWS_TO_TELL_AN_ID = 50
_FAR_AHEAD = parse_date("2045-01-01")

log = logging.getLogger(__name__)


def with_kind(column: Column, cells: Sequence[str], notation: Notation, uri: str) -> Column:
    """By majority, so that a stray value is reported as such and does not retype its column."""
    present = [cell for cell in cells if not notation.is_missing(cell)]
    words = [cell for cell in present if not notation.is_number(cell)]
    if words or (present and all(len(cell) == 8 for cell in present)):
        dates = sum(map(is_date, present))
        if dates * 2 > len(present) and (words or dates == len(present)):
            return replace(column, kind="date")
    if len(words) * 2 <= len(present) or unknown_gap_word(present, notation):
        return replace(column, kind="number")
    dressed = [word for word in words if _DRESSED_NUMBER.fullmatch(word)]
    if len(dressed) * 2 > len(words):
        raise DataError(
            f"{uri}: {column} holds numbers written like {quoted(dressed[0])}; save them without units and "
            "thousands separators, set input.decimal, or name the column in input.categorical or input.ignore"
        )
    return replace(column, kind="category")


def unknown_gap_word(cells: Iterable[str], notation: Notation) -> str | None:
    """A word or two among many different numbers stand for gaps, however many rows they fill."""
    distinct = set(cells)
    words = sorted(filter(notation.is_word, distinct))
    return words[0] if 1 <= len(words) <= 2 and len(distinct) >= 12 else None


def with_date_order(column: Column, cells: Sequence[str], setting: str, uri: str) -> Column:
    """Where the cells leave it open, the order that the column already has stands."""
    orders = possible_orders(cells) if setting == "auto" else [setting]
    if len(orders) == 1:
        _mention_short_years(column, cells, orders[0])
        return replace(column, date_order=orders[0])
    if column.date_order in orders:
        log.warning(
            f"{uri}: the dates in {column} can be read in several ways, and are taken as "
            f"{column.date_order}, as in training; input.date_order changes that"
        )
        return column
    raise DataError(
        f"{uri}: in {column}, a date such as {quoted(next(filter(is_date, cells)))} "
        f"can be read in several ways; set input.date_order to {' or '.join(orders)}"
    )


def _mention_short_years(column: Column, cells: Sequence[str], order: str) -> None:
    for cell in cells:
        if (days := parse_date(cell, order)) > _FAR_AHEAD and (year := spell_date(days)[:4]) not in cell:
            log.warning(
                f"{column} holds {quoted(cell)}, which is read as {year}; if not, save four digits of years"
            )
            return


def numbers_rows(name: str, cells: Sequence[str]) -> bool:
    """Whether whole numbers are an id: all different, and either counting up or named so."""
    if len(set(cells)) < max(len(cells), _ROWS_TO_TELL_AN_ID) or not all(
        re.fullmatch(r"[0-9]{1,30}", cell) for cell in cells
    ):
        return False
    return bool(_ID_NAME.fullmatch(name)) or all(int(b) - int(a) == 1 for a, b in pairwise(cells))
