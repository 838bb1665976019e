"""Dates and times in their common spellings, as days since 1970 began in UTC."""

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
_MONTHS = {name[:n]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, 9)}
_MONTH = "|".join(sorted(_MONTHS, key=len, reverse=True))
_SPELLED = re.compile(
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
    """NaN for what is no date. `order` says how to read 01/02/2026, which `auto` does not guess."""
    match = _SPELLED.fullmatch(cell.lower())
    fields = _fields(match, order) if match else None
    if not (match and fields) or len(fields["y"]) not in (2, 4):
        return math.nan
    try:
        year = int(fields["y"])
        year += 0 if len(fields["y"]) == 4 else 1900 if year >= 69 else 2000
        day = date(year, _MONTHS.get(fields["m"]) or int(fields["m"]), int(fields["d"]))
    except ValueError:
        return math.nan
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    zone = match["zone"] or "+0"
    minutes = (
        (hour - int(zone)) * 60 + int(match["minute"] or 0) - int(zone[0] + (match["zone_minute"] or "0"))
    )
    return ((day.toordinal() - _EPOCH) * _DAY_S + minutes * 60 + float(match["second"] or 0)) / _DAY_S


def is_date(cell: str) -> bool:
    return any(not math.isnan(parse_date(cell, order)) for order in ("dmy", "mdy"))


def possible_orders(cells: Sequence[str]) -> list[str]:
    """The orders that read the most cells; only `auto` where the spelling leaves no doubt."""
    orders = ["auto", "dmy", "mdy", *(["ymd"] if any("-" in cell for cell in cells) else [])]
    readings = {order: np.array([parse_date(cell, order) for cell in cells]) for order in orders}
    most = max(np.isfinite(days).sum() for days in readings.values())
    best = [order for order, days in readings.items() if np.isfinite(days).sum() == most]
    return ["auto"] if "auto" in best else best


def to_days(cells: pa.Array, order: str) -> Array:
    """From trimmed text, or from Arrow's dates and timestamps."""
    try:
        seconds = pc.cast(cells, pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False)
        return np.asarray(seconds.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6 / _DAY_S)
    except pa.ArrowInvalid:  # not plain ISO 8601
        encoded = pc.dictionary_encode(cells.fill_null(""))
        days = np.array([parse_date(cell, order) for cell in encoded.dictionary.to_pylist()])
        return np.asarray(days[encoded.indices.to_numpy()])


def spell_date(days: float) -> str:
    return date.fromordinal(min(max(1, _EPOCH + math.floor(days)), date.max.toordinal())).isoformat()


def _fields(match: re.Match[str], order: str) -> dict[str, str] | None:
    if digits := match["compact"]:
        return {"y": digits[:4], "m": digits[4:6], "d": digits[6:]}
    a, b, c = match["a"], match["b"], match["c"]
    if a.isalpha():
        order = "mdy"
    elif len(a) == 4:
        order = "ymd"
    elif b.isalpha():
        order = "dmy"
    elif match["mark"] == " " or (match["mark"] == "." and len(a + b + c) < 6):
        return None  # a list of numbers, or a version
    elif match["mark"] == "." and order == "auto":
        order = "dmy"
    return None if order == "auto" else dict(zip(order, (a, b, c), strict=True))
