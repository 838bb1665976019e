"""A finished scorecard is printed above its job's summary."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from guagua_py.errors import listing, quoted

_MOST_COLUMNS = 25
_MOST_REASONS = 10
_WIDTH = 110
_LONGEST_NAME = 26
_LONGEST_LABEL = 60
_NO_BREAK = "\N{NO-BREAK SPACE}"
_ENTRIES = {"base", "columns", "left_out", "offset", "factor", "pdo"}


def scorecard_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    card = summary.get("scorecard")
    if not (isinstance(card, Mapping) and card.keys() == _ENTRIES):
        return
    shown = card["columns"][:_MOST_COLUMNS]
    names = [_printable(column["name"], _LONGEST_NAME) for column in shown]
    width = max(map(len, ["column", *names]))
    yield f"{'column':{width}}  {'IV':6} bins, and the points that they add to {card['base']['points']}"
    for name, column in zip(names, shown, strict=True):
        bins = [f"{_printable(each['label'], _LONGEST_LABEL)}: {each['points']:+}" for each in column["bins"]]
        start = f"{name:{width}}  {column['iv']:<6.3f} "
        text = "   ".join(each.replace(" ", _NO_BREAK) for each in bins)
        lines = textwrap.wrap(text, _WIDTH - len(start), break_long_words=False, break_on_hyphens=False)
        for number, line in enumerate(lines):
            yield (" " * len(start) if number else start) + line.replace(_NO_BREAK, " ")
    if len(card["columns"]) > len(shown):
        yield f"and {len(card['columns']) - len(shown):,} more columns, in scorecard.csv"
    yield from _left_out_lines(card["left_out"])
    yield ""


def _left_out_lines(left_out: list[dict[str, Any]]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for each in left_out:
        by_reason.setdefault(each["reason"], []).append(quoted(each["column"], _LONGEST_NAME))
    reasons = sorted(by_reason.items(), key=lambda item: -len(item[1]))
    for reason, names in reasons[:_MOST_REASONS]:
        yield f"left out {listing(names)}: {reason}"
    if unlisted := sum(len(names) for _, names in reasons[_MOST_REASONS:]):
        yield f"left out {unlisted:,} more, which the report lists"


def _printable(text: str, most: int) -> str:
    shortened = text if len(text) <= most else f"{text[: most - 3]}..."
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in shortened)
