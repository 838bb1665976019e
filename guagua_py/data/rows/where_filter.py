"""A filter compares columns with constants, as in SQL. It is parsed, and never run as code."""

import ast
import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.config.job import READING_VERSION
from guagua_py.data.cells.dates import is_date, parse_date
from guagua_py.data.cells.numbers_and_missing import FIRST_ROUNDED_INTEGER
from guagua_py.data.cells.text import normalize_text
from guagua_py.errors import ConfigError, quoted

MAX_CHARACTERS = 100_000

ValueType = Literal["number", "date", "text"]
Lookup = Callable[[str, ValueType], pa.Array | None]
"""It returns a column by its lower-case name, as the given type, or None if the column is not known."""

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|<>|[<>!=]=|=|\d[\w.]*|\w+|\s+|#""")
_PYTHON_FOR_SQL = {
    "and": "and",
    "or": "or",
    "not": "not",
    "in": "in",
    "is": "is",
    "null": "None",
    "=": "==",
    "<>": "!=",
    "true": "'true'",
    "false": "'false'",
    "#": "?",  # Python would take it for a comment, and now refuses it
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_NUMERALS = {"true": "1", "false": "0"}
_UNKNOWN = pa.nulls(1, pa.bool_())[0]  # pa.scalar would import pandas


class Condition:
    """A condition is a parsed filter. `columns` has the lower-case names that it mentions."""

    def __init__(self, text: str, reading_version: int = READING_VERSION, key: str = "input.where") -> None:
        self.columns: list[str] = []
        self._compare = _compare_rounded if reading_version == 1 else _compare
        try:
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"it is longer than {MAX_CHARACTERS:,} characters")
            python_text = _TOKEN.sub(self._as_python, text).strip()
            self._tree = ast.parse(python_text, mode="eval").body
            self.evaluate(lambda *_: None)  # this refuses all that is not a comparison
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError) as error:
            cause = str(error) if isinstance(error, ValueError) else "it cannot be parsed"
            raise ConfigError(
                f"{key} is {quoted(text)}: {cause}; "
                "write it like amount > 0 and country in ('DE', 'FR') and dt >= '2026-01-01'"
            ) from None

    def evaluate(self, lookup: Lookup) -> pa.Array | pa.Scalar:
        """Return whether each row matches, or null where a value is missing or a column is not known."""
        return self._evaluate(self._tree, lookup)

    def _as_python(self, match: re.Match[str]) -> str:
        """Translate one token, so that Python's parser can read it. Columns become c0, c1 and so on."""
        token = match[0]
        if token[0] in "'\"":
            return repr(token[1:-1].replace("''", "'"))
        if token.isspace():
            return " "
        if token.lower() in _PYTHON_FOR_SQL:
            return _PYTHON_FOR_SQL[token.lower()]
        if token[0].isdigit() or token[0] in "<>!=":
            return token
        self.columns.append(token.strip("`").lower())
        return f" c{len(self.columns) - 1} "

    def _evaluate(self, node: ast.expr, lookup: Lookup) -> Any:
        match node:
            case ast.BoolOp(operator, parts):
                join = pc.and_kleene if isinstance(operator, ast.And) else pc.or_kleene
                return reduce(join, [self._evaluate(part, lookup) for part in parts])
            case ast.UnaryOp(ast.Not(), part):
                return pc.invert(self._evaluate(part, lookup))
            case ast.Compare(ast.Name(name), [operator], [right]):
                column = self.columns[int(name[1:])]
                return self._compare(column, operator, right, lookup)
        raise ValueError("each test needs a column on the left and a constant on the right")


def _compare(column: str, operator: ast.cmpop, right: ast.expr, lookup: Lookup) -> Any:
    """Compare as `_compare_rounded` does, but with all the digits of an integer, and with true as 1."""
    matches = _compare_rounded(column, operator, right, lookup)
    is_list = isinstance(operator, ast.In | ast.NotIn)
    items = _items(right) if is_list else [right]
    if matches is _UNKNOWN or isinstance(operator, ast.Is | ast.IsNot):
        return matches
    constants = [ast.literal_eval(item) for item in items]
    if any(isinstance(each, int) and abs(each) >= FIRST_ROUNDED_INTEGER for each in constants):
        return _compare_digits(column, operator, constants, lookup, matches)
    words = [str(each).lower() for each in constants]
    numerals = [ast.Constant(_NUMERALS[word]) for word in words if word in _NUMERALS]
    if numerals and isinstance(operator, ast.Eq | ast.In):
        return _is_in(column, ast.Tuple(items + numerals), lookup)
    if numerals and isinstance(operator, ast.NotEq | ast.NotIn):
        return pc.invert(_is_in(column, ast.Tuple(items + numerals), lookup))
    return matches


def _compare_digits(
    column: str, operator: ast.cmpop, constants: list[int | float], lookup: Lookup, matches: Any
) -> Any:
    """Decide again, from their text, the rows that float64 cannot tell from one of the constants."""
    numbers = lookup(column, "number")
    if numbers is None:
        return _UNKNOWN
    is_tied = pc.is_in(numbers, pa.array([float(constant) for constant in constants]))
    text = lookup(column, "text") if pc.any(is_tied).as_py() else None
    if text is None:
        return matches
    values = [Decimal(cell.replace(",", ".")) for cell in text.filter(is_tied).to_pylist()]
    if isinstance(operator, ast.In | ast.NotIn):
        listed = set(constants)
        decided = pa.array([(value in listed) == isinstance(operator, ast.In) for value in values])
    else:
        signs = pa.array([int(value.compare(Decimal(constants[0]))) for value in values])
        decided = pc.call_function(_COMPARISONS[type(operator)], [signs, 0])
    return pc.replace_with_mask(matches, is_tied, decided)


def _compare_rounded(column: str, operator: ast.cmpop, right: ast.expr, lookup: Lookup) -> Any:
    match operator:
        case ast.Is():
            return _is_null(column, right, lookup)
        case ast.IsNot():
            return pc.invert(_is_null(column, right, lookup))
        case ast.In():
            return _is_in(column, right, lookup)
        case ast.NotIn():
            return pc.invert(_is_in(column, right, lookup))
    value_type, constant = _constant(right)
    values = lookup(column, value_type)
    if values is None:
        return _UNKNOWN
    return pc.call_function(_COMPARISONS[type(operator)], [values, constant])


def _is_null(column: str, right: ast.expr, lookup: Lookup) -> Any:
    if not isinstance(right, ast.Constant) or right.value is not None:
        raise ValueError("`is` goes with null")
    values = lookup(column, "text")
    return _UNKNOWN if values is None else values.is_null()


def _is_in(column: str, right: ast.expr, lookup: Lookup) -> Any:
    value_types, constants = zip(*map(_constant, _items(right)), strict=True)
    if len(set(value_types)) > 1:
        raise ValueError("a list mixes numbers, dates and text")
    values = lookup(column, value_types[0])
    if values is None:
        return _UNKNOWN
    is_listed = pc.is_in(values, pa.array(constants))
    return pc.if_else(values.is_null(), None, is_listed)


def _items(node: ast.expr) -> list[ast.expr]:
    return getattr(node, "elts", None) or [node]  # Python reads ('a') as no list


def _constant(node: ast.expr) -> tuple[ValueType, float | str]:
    match node:
        case ast.Constant(int(number) | float(number)):
            return "number", float(number)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return "number", -float(number)
        case ast.Constant(str(text)):
            days = parse_date(text)
            if not math.isnan(days):
                return "date", days
            if not is_date(text):
                return "text", normalize_text(text)
    raise ValueError("text goes in quotes, and so do dates, year first")
