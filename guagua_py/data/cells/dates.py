"""This module reads dates and times in their common formats, as days since 1970 began in UTC."""

import math
import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.arrays import Array

_DAY_S = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_NAMES = "january february march april may june july august september october november december"
_NAME_LENGTHS = (3, 4, 9)  # as in sep, sept and september
_MONTHS = {
    name[:length]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for length in _NAME_LENGTHS
}
_MONTH = "|".join(sorted(_MONTHS, key=len, reverse=True))
_DATE_AND_TIME = re.compile(
    rf"""(?:[a-z]{{3,9}},\ )?
    (?: (?P<compact>(?:19|20)\d{{6}})
      | (?P<a>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/. ])\ ?
        (?P<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?[-/., ]\ ?(?P<c>\d{{4}}|\d\d?) )
    (?: [t, ]+(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))?
        \ ?(?P<half>[ap]m)?\ ?(?:z|utc|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)? )?""",
    re.VERBOSE | re.ASCII,
)


@lru_cache(maxsize=1 << 14)
def parse_date(cell: str, order: str = "auto") -> float:
    """Return days, or NaN for what is no date. `order` says how to read 01/02/2026; `auto` does not guess."""
    match = _DATE_AND_TIME.fullmatch(cell.lower())
    if not match:
        return math.nan
    fields = _date_fields(match, order)
    if not fields or len(fields["y"]) not in (2, 4):
        return math.nan
    try:
        month = _MONTHS.get(fields["m"]) or int(fields["m"])
        day = date(_full_year(fields["y"]), month, int(fields["d"]))
    except ValueError:
        return math.nan
    whole_seconds = (day.toordinal() - _EPOCH) * _DAY_S + _utc_minutes(match) * 60
    return (whole_seconds + float(match["second"] or 0)) / _DAY_S


def month_number(name: str) -> int | None:
    """Return the number of the month that has this English name, whole or shortened."""
    return _MONTHS.get(name.lower())


def is_date(cell: str) -> bool:
    """Return whether a cell is a date, with either the day or the month first."""
    return any(not math.isnan(parse_date(cell, order)) for order in ("dmy", "mdy"))


def possible_orders(cells: Sequence[str]) -> list[str]:
    """Return the orders that read the most cells, or only `auto` where the format leaves no doubt."""
    orders = ["auto", "dmy", "mdy"]
    if any("-" in cell for cell in cells):
        orders.append("ymd")
    dates_read = {order: _count_dates(cells, order) for order in orders}
    most = max(dates_read.values())
    if dates_read["auto"] == most:
        return ["auto"]
    return [order for order in orders if dates_read[order] == most]


def to_days(cells: pa.Array, order: str) -> Array:
    """Convert trimmed text, or Arrow's dates and timestamps, to days."""
    time_zone = getattr(cells.type, "tz", None)
    try:
        timestamps = pc.cast(cells, pa.timestamp("us", time_zone), safe=False)
        microseconds = timestamps.cast(pa.int64()).to_numpy(zero_copy_only=False)
        return np.asarray(microseconds / 1e6 / _DAY_S)
    except pa.ArrowInvalid:  # they are not all plain ISO 8601
        encoded = pc.dictionary_encode(cells.fill_null(""))
        days = np.array([parse_date(cell, order) for cell in encoded.dictionary.to_pylist()])
        return np.asarray(days[encoded.indices.to_numpy()])


def format_date(days: float) -> str:
    """Write days as an ISO date, held within the years 1 to 9999."""
    ordinal = max(1, _EPOCH + math.floor(days))
    ordinal = min(ordinal, date.max.toordinal())
    return date.fromordinal(ordinal).isoformat()


def _count_dates(cells: Sequence[str], order: str) -> int:
    return sum(not math.isnan(parse_date(cell, order)) for cell in cells)


def _date_fields(match: re.Match[str], order: str) -> dict[str, str] | None:
    """Return the text of the year, month and day under y, m and d, or None if their order is not known."""
    if digits := match["compact"]:
        return {"y": digits[:4], "m": digits[4:6], "d": digits[6:]}
    first, second, third = match.group("a", "b", "c")
    mark = match["mark"]
    if first.isalpha():
        order = "mdy"
    elif len(first) == 4:
        order = "ymd"
    elif second.isalpha():
        order = "dmy"
    elif mark == " ":
        return None  # it is a list of numbers
    elif mark == "." and len(first + second + third) < 6:
        return None  # it is a version
    elif mark == "." and order == "auto":
        order = "dmy"
    if order == "auto":
        return None
    return dict(zip(order, (first, second, third), strict=True))


def _full_year(digits: str) -> int:
    """Read two digits as POSIX does: they name a year from 1969 to 2068."""
    year = int(digits)
    if len(digits) == 4:
        return year
    century = 1900 if year >= 69 else 2000
    return century + year


def _utc_minutes(match: re.Match[str]) -> int:
    """Return the minutes from the date's midnight in UTC."""
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour %= 12
        if match["half"] == "pm":
            hour += 12
    minutes = hour * 60 + int(match["minute"] or 0)
    if zone := match["zone"]:
        sign = zone[0]
        minutes -= int(zone) * 60 + int(sign + (match["zone_minute"] or "0"))
    return minutes
